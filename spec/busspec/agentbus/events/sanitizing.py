"""An event quotes what agents wrote, and people paste the journal into bug reports.

So data is *sanitized* before it is stored: secrets are hidden, and its size is bounded. Hiding comes first,
because a cut can part a secret from the label that gives it away.
How a secret is hidden, and where a text is cut, is the writer's choice.
"""

import re
from functools import lru_cache
from itertools import repeat
from typing import Any

from busspec.agentbus import records
from busspec.agentbus.events import record
from busspec.agentbus.events.state import Journal, Secret
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import holds_credential, redact
from busspec.agentbus.sources import event_journal
from busspec.model import Clauses, Holds
from busspec.rules import Rule, implied, must, should
from busspec.text import shown

_SECURITY = event_journal("Security")

TEXT = must(
    "events.sanitize.text",
    "The journal holds no credential that was labelled as one, as in `token=...` or `Bearer ...`.",
    _SECURITY,
)
CUT = must(
    "events.sanitize.cut",
    "A labelled credential stays hidden wherever a long text is cut.",
    implied(_SECURITY, "data is both bounded and redacted"),
    follows=(TEXT.id,),
)
KEYS = must(
    "events.sanitize.keys",
    "The value of a key such as `password` or `apiKey` is hidden, however deep in an event's data it is.",
    _SECURITY,
)

HIDDEN, SECRET_KEY = record.HIDDEN, record.SECRET_KEY

_HIDDEN_BY = {"labelled": TEXT, "labelled-and-long": CUT, "under-a-key": KEYS}


def hides(secret: Secret | None, added: bytes) -> Clauses:
    """An event may quote an earlier request, so a secret stays one for good."""
    if secret and added:
        hidden = secret.value.encode() not in added
        yield Holds(_HIDDEN_BY[secret.given], hidden, f"no {secret.value}", lambda: shown(added))


_CREDENTIAL_KEY = re.compile(
    "(?:[a-z]*[_-])*(?:authorization|credentials?|cookie|passw(?:or)?d|secret|token|(?:private|api)[_-]?key)"
)
_HINTS = "token", "key", "passw", "secret", "bearer", "authorization", "credential", "cookie", "://", "\\u00"


def has_a_hint(text: str) -> bool:
    """Each label has one of these words, or its JSON spells one with an escape. Most events have none."""
    return any(map(text.lower().__contains__, _HINTS))


def suspicion(data: Record) -> Rule | None:
    """The rule that a stored event's data seems to break. Nobody knows its secrets, so this is no proof."""
    pending: list[Any] = [data]
    for holder in pending:
        for key, value in holder.items() if type(holder) is dict else zip(repeat(""), holder):
            if type(value) is str:
                if value and HIDDEN not in value:
                    if _names_a_credential(key):
                        return KEYS
                    if len(value) > 5 and _is_labelled(value):
                        return TEXT
            elif type(value) in (dict, list):
                pending.append(value)
    return None


@lru_cache(256)
def _is_labelled(text: str) -> bool:
    return holds_credential(text)


@lru_cache(256)
def _names_a_credential(key: str) -> bool:
    return len(key) < 64 and _CREDENTIAL_KEY.fullmatch(key.lower()) is not None


# A writer may hide or cut whatever is large, deep or suspect. The rest is what the journal is for.

PLAIN = should(
    "events.sanitize.plain",
    "Small data with no secret in it is stored as it was given.",
    f"{_SECURITY}, gives no bounds; to hide or cut plain data loses it",
)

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
