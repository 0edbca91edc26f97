"""The journal is `events/runtime.jsonl`: a plain file that only its owner can read, made on first use.

To append:

1. Create `events/.append.lock` exclusively, holding the writer's pid and a line feed.
2. Look back from the end of the journal for the last sound event. The new one is numbered one higher.
3. Write the line with one call, after a line feed if the journal does not end in one.
4. Delete the lock.

So a line that a crash tore stays as a line of its own, and uses up no number. Readers take no lock.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from busspec.agentbus.events import record
from busspec.agentbus.records import Record
from busspec.agentbus.sources import MCP, OVERVIEW
from busspec.refusal import Refused
from busspec.rules import SHARING, must, should

DIRECTORY = "events"
JOURNAL = "events/runtime.jsonl"
LOCK = "events/.append.lock"
MODE = 0o600

APPEND_ONLY = must(
    "events.journal.append-only", "No operation changes or drops an event that the journal holds.", OVERVIEW
)
SEQUENCE = must(
    "events.journal.sequence",
    "An event's sequence is above that of the last sound event in the journal, whoever wrote that one.",
    SHARING,
)
NO_GAP = should("events.journal.no-gap", "Sequences start at 1 and rise by 1; a damaged line uses up none.")
TORN = should(
    "events.journal.torn", "After a torn or damaged line, even the first, events go on lines of their own."
)
PRIVATE = should("events.journal.private", "A new journal can be read by its owner alone.")
NO_LINK = must("events.journal.link", "Nothing is appended through a symbolic link.", MCP)
NO_HARD_LINK = should("events.journal.hard-link", "Nothing is appended to a file that has another name too.")


def next_sequence(last: Record | None) -> int:
    return 1 if last is None else int(last["sequence"]) + 1


# The lock. An append takes well under a millisecond, so nobody waits long for one.

PATIENCE_MS = 2000
STALE_MS = 30_000
BRIEF_MS = 500
"""The least patience that is asked of any writer."""

IN_TURN = must(
    "events.race.in-turn",
    "Events that are appended at the same time are on lines of their own, with rising sequences.",
    SHARING,
)
GOES_ON = should(
    "events.crash.goes-on",
    "After an append is killed or fails at any point, the next event is appended, and numbered next.",
)
LOCKED = should("events.lock.respected", "Nothing is appended while a living writer holds a fresh lock.")
UNLOCKED = should("events.lock.abandoned", "A lock that is over 30 seconds old stops no append.")
ORPHANED = should(
    "events.lock.orphaned", "A lock whose writer has died costs no event, even while it is fresh."
)
AWAITED = should("events.lock.awaited", "A lock that is released within half a second costs no event.")


def abandoned(alive: bool | None, age_ms: int) -> bool:
    """Whether a lock may be broken. `alive` is None if it names no pid: its maker died before writing one."""
    return alive is False or age_ms > (STALE_MS if alive else PATIENCE_MS)


# History only. An operation changes the state first and appends afterwards. If the append fails, the event
# is lost and the operation still succeeds: to report a failure would invite a retry of what was done.

NO_STATE = must(
    "events.history.no-state",
    "Deleting, tearing, forging or blocking the journal changes no message, Task or other state.",
    OVERVIEW,
)
NO_FAILURE = should(
    "events.history.no-failure", "No operation fails because the journal is missing, damaged or blocked."
)

# Reading. The documents name no reader, so these hold for an implementation that offers one.

READ = should(
    "events.read.selects", "A read gives the sound events that match, in order, as they are stored."
)
READ_NO_LINK = should("events.read.link", "A read gives no event from behind a link.")
READ_ONLY = should("events.read.read-only", "A read changes no byte of the journal.")

DEFAULT_LIMIT = 100


class Query(NamedTuple):
    """Without `after`, a read gives the last `limit` matches. With it, the first beyond that sequence."""

    ids: Mapping[str, str] = {}
    types: Sequence[str] = ()
    after: int | None = None
    limit: int | None = DEFAULT_LIMIT

    def check(self) -> None:
        for name in self.types:
            record.require_type(name)
        if self.limit is not None and not 1 <= self.limit <= record.MAX_SEQUENCE:
            raise Refused("bad-value", f"the limit is {self.limit}, and has to be from 1 to 2^53 - 1")
        if self.after is not None and self.after < 0:
            raise Refused("bad-value", f"{self.after} is not a sequence; they start at 1")

    def matches(self, event: Record) -> bool:
        return (
            event["sequence"] > (self.after or 0)
            and (not self.types or event["type"] in self.types)
            and all(event.get(name) == wanted for name, wanted in self.ids.items())
        )

    def select(self, events: Sequence[Record]) -> list[Record]:
        found = list(filter(self.matches, events))
        return found[: self.limit] if self.after is not None else found[-(self.limit or len(found)) :]
