"""An event quotes what agents wrote, and people paste the journal into bug reports.

So data is *sanitized* before it is stored: secrets are hidden, and its size is bounded. Hiding comes first,
because a cut can part a secret from the label that gives it away.
"""

import math
import re
from itertools import islice

from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact
from busspec.agentbus.sources import OVERVIEW
from busspec.rules import must, should

TEXT = must(
    "events.sanitize.text",
    "The journal holds no credential that was labelled as one, as in `token=...` or `Bearer ...`.",
    OVERVIEW,
)
CUT = must(
    "events.sanitize.cut",
    "A labelled credential stays hidden wherever a long text is cut.",
    OVERVIEW,
)
KEYS = should("events.sanitize.keys", "The value of a key such as `password` or `apiKey` is hidden.")
PLAIN = should("events.sanitize.plain", "Small data with no secret in it is stored as it was given.")

HIDDEN, TOO_DEEP = "[REDACTED]", "[TRUNCATED]"

SECRET_KEY = "authorization|credential|cookie|env|password|passwd|secret|token|(private|api)[_-]?key"
"""A key that contains one of these, in any case, has its value hidden. That catches `maxTokens` too."""

MAX_TEXT_UNITS = 8192
MAX_ENTRIES = 100
MAX_DEPTH = 6
MAX_DATA_BYTES = 32768


def sanitize(data: object) -> Record:
    """The `data` of an event. What is still too large is replaced by the end of its own JSON."""
    kept = _value(data, 0)
    if not isinstance(kept, dict):
        return {}
    encoded = records.compact(kept)[:-1]
    return kept if len(encoded) <= MAX_DATA_BYTES else {"summary": text(encoded.decode())}


def text(given: str, max_units: int = MAX_TEXT_UNITS) -> str:
    """Redact, then keep the last so many UTF-16 units. A character that the cut splits is dropped."""
    units = redact(given)[-max_units:].encode("utf-16-le", errors="replace")
    return units[-2 * max_units :].decode("utf-16-le", errors="ignore")


def _value(value: object, depth: int) -> object:
    if isinstance(value, dict | list | tuple) and depth == MAX_DEPTH:
        return TOO_DEEP
    if isinstance(value, dict):
        return {
            text(str(key)): HIDDEN if re.search(SECRET_KEY, str(key).lower()) else _value(each, depth + 1)
            for key, each in islice(value.items(), MAX_ENTRIES)
        }
    if isinstance(value, list | tuple):
        return [_value(each, depth + 1) for each in value[:MAX_ENTRIES]]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else text(str(value))
