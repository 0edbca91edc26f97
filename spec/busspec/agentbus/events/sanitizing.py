"""An event quotes what agents wrote, and people paste the journal into bug reports.

So data is *sanitized* before it is stored: secrets are hidden, and its size is bounded. Hiding comes first,
because a cut can part a secret from the label that gives it away.
How a secret is hidden, and where a text is cut, is the writer's choice.
"""

import re

from busspec.agentbus import records
from busspec.agentbus.events.state import Journal, Secret
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact
from busspec.agentbus.sources import OVERVIEW
from busspec.model import Clauses, Holds
from busspec.rules import must, should
from busspec.text import shown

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

HIDDEN = "[REDACTED]"

SECRET_KEY = "authorization|credential|cookie|env|password|passwd|secret|token|(private|api)[_-]?key"
"""A key that contains one of these, in any case, has its value hidden. That catches `maxTokens` too."""

_HIDDEN_BY = {"labelled": TEXT, "labelled-and-long": CUT, "under-a-key": KEYS}


def hides(secret: Secret | None, added: bytes) -> Clauses:
    """An event may quote an earlier request, so a secret stays one for good."""
    if secret and added:
        hidden = secret.value.encode() not in added
        yield Holds(_HIDDEN_BY[secret.given], hidden, f"no {secret.value}", lambda: shown(added))


def looks_clean(event: Record) -> Holds:
    """For a stored journal, whose secrets nobody knows. This is a suspicion and no proof."""
    suspicion = "its data holds what looks like a labelled credential"
    return Holds(TEXT, not _leaks(event["data"]), "no credential", suspicion)


def _leaks(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_leaks, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and HIDDEN not in value and redact(value) != value


# A writer may hide or cut whatever is large, deep or suspect. The rest is what the journal is for.

PLAIN = should("events.sanitize.plain", "Small data with no secret in it is stored as it was given.")

SMALL_BYTES, SMALL_DEPTH, SMALL_ENTRIES, SMALL_TEXT = 8192, 3, 10, 100


def stores(data: Record, after: Journal) -> Clauses:
    """Of an append that succeeded."""
    if is_plain(data):
        stored = [event["data"] for event in after.new_events]
        yield Holds(
            PLAIN, stored == [data], f"one event, with the data {shown(data)}", f"the data {shown(stored)}"
        )


def is_plain(data: Record) -> bool:
    small = len(records.compact(data)) <= SMALL_BYTES and not records.nested_deeper(data, SMALL_DEPTH)
    return small and _is_harmless(data)


def _is_harmless(value: object) -> bool:
    if isinstance(value, dict | list):
        inside = [*value, *value.values()] if isinstance(value, dict) else value
        return len(value) <= SMALL_ENTRIES and all(map(_is_harmless, inside))
    if isinstance(value, str):
        suspect = re.search(SECRET_KEY, value.lower()) or redact(value) != value
        return len(value) <= SMALL_TEXT and not suspect and not re.search("[\ud800-\udfff]", value)
    return not isinstance(value, int | float) or abs(value) < 2**53
