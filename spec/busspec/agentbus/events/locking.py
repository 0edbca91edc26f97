"""Writers take turns through a lock file. An append takes well under a millisecond, so nobody waits long for one.

The file is created exclusively, and holds its writer's pid in decimal and a line feed. `queue.locks.owner_of` says
whether that writer is gone. A writer that cannot have the lock drops its event, and may say so.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from busspec.agentbus.records import Record
from busspec.agentbus.sources import event_journal
from busspec.model import Clauses, Holds, Reads
from busspec.rules import should

if TYPE_CHECKING:  # every `send` imports this chapter, and needs no state
    from busspec.agentbus.events.state import Journal, State

# The documents promise a lock with bounded waiting, but give it no name, form or age.
_A_LOCK = event_journal("Contract and storage")

LOCKED = should(
    "events.lock.respected",
    "Nothing is appended to the journal while a living writer holds a fresh lock on it.",
    _A_LOCK,
)
UNLOCKED = should(
    "events.lock.abandoned", "A lock on the journal that is over 30 seconds old stops no append."
)
ORPHANED = should(
    "events.lock.orphaned",
    "A lock on the journal whose writer has died costs no event, even while it is fresh.",
    follows=(UNLOCKED.id,),
)
AWAITED = should(
    "events.lock.awaited",
    "A lock on the journal that is released within half a second costs no event.",
    _A_LOCK,
)

BRIEF_MS = 500
"""The least patience that is asked of any writer."""
PATIENCE_MS = 2000
"""A writer that stands still for this long as it takes the lock may lose it."""
FRESH_MS = 20_000
"""A living writer's lock is safe up to this age. The rest of the way to `STALE_MS` allows for slow machines."""
STALE_MS = 30_000


def owner_in(data: bytes | None, host: str) -> Record | None:
    """The lock file as an owner's record. It names no host, so the writer is taken to be on this one."""
    digits = (data or b"").strip()
    return {"pid": int(digits), "host": host} if digits.isdigit() and len(digits) <= 10 else None


def respects(state: State, after: Journal) -> Clauses:
    if state.obstacle == "lock" and after.lock_age_ms < FRESH_MS:
        yield Holds(LOCKED, after.data == state.journal.data, "nothing appended", "an append under the lock")


def send_past_orphan(state: State) -> Clauses:
    """A send, by an implementation that records them, meets the fresh lock of a process that has died."""
    yield Reads(("journal",), lambda after: [Holds(ORPHANED, has_gained(state, after), "its event", "none")])


def send_under_lock(state: State, held_ms: float) -> Clauses:
    """The same, but the holder lives and lets go. `held_ms` is the longest that it can have held the lock."""

    def awaited(after: Journal) -> Clauses:
        if (told := has_gained(state, after)) or held_ms <= BRIEF_MS:
            yield Holds(AWAITED, told, "its event", f"none, though the lock was held for under {BRIEF_MS} ms")

    yield Reads(("journal",), awaited)


def has_gained(state: State, after: Journal) -> bool:
    return len(after.events) > len(state.journal.events)
