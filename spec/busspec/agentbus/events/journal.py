"""What any request may do to the journal.

To append:

1. Create `events/.append.lock` exclusively, holding the writer's pid and a line feed.
2. Look back from the end of the journal for the last sound event. The new one is numbered one higher.
3. Write the line with one call, after a line feed if the journal does not end in one.
4. Delete the lock.

So a line that a crash tore stays as a line of its own, and uses up no number. Readers take no lock.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from busspec.agentbus.events import layout, locking, record, sanitizing
from busspec.agentbus.events.state import Journal, State
from busspec.agentbus.records import Record
from busspec.agentbus.sources import event_journal, mcp
from busspec.harness import Reply
from busspec.model import Clause, Clauses, Holds, Reads, Stays
from busspec.rules import must, should

DIRECTORY, JOURNAL, LOCK, MODE = layout.DIRECTORY, layout.JOURNAL, layout.LOCK, layout.MODE

_STORAGE = event_journal("Contract and storage")

APPEND_ONLY = must(
    "events.journal.append-only", "No operation changes or drops an event that the journal holds.", _STORAGE
)
SEQUENCE = must(
    "events.journal.sequence",
    "An event's sequence is above that of the last sound event in the journal, whoever wrote that one.",
    _STORAGE,
)
NO_GAP = should(
    "events.journal.no-gap",
    "Sequences start at 1 and rise by 1; a damaged line uses up none.",
    f"{_STORAGE}, asks only that they rise; with gaps, nobody can see that lines were removed",
)
TORN = should(
    "events.journal.torn",
    "After a torn or damaged line, even the first, events go on lines of their own.",
    f"{_STORAGE}, has readers skip such a line, and does not say how a writer goes on",
)
PRIVATE = should("events.journal.private", "A new journal can be read by its owner alone.")
NO_LINK = must(
    "events.journal.link", "Nothing is appended through a symbolic link.", mcp("Fallback and security")
)
NO_HARD_LINK = should("events.journal.hard-link", "Nothing is appended to a file that has another name too.")


def grows(state: State, due: Callable[[Journal], Iterable[Clause]] = lambda after: ()) -> Clauses:
    """Any request may append any number of events, and every verb says so with this. `due` is what it has to append."""
    if state.obstacle in ("link", "dangling-link", "linked-directory"):
        yield Stays(NO_LINK, ("linked",), "the linked file as it was")
    if state.obstacle == "hard-link":
        yield Stays(NO_HARD_LINK, ("linked",), "the linked file as it was")
    yield Reads(("journal",), lambda after: (*_appended(state, after), *due(after)))


def _appended(state: State, after: Journal) -> Clauses:
    before, earlier = state.journal, state.journal.events
    yield from locking.respects(state, after)
    if after.data and not before.settled and not state.disturbed:
        yield Holds(
            PRIVATE, not after.mode & 0o077, "no access for others", f"the mode {after.mode & 0o777:o}"
        )
    yield from keeps(earlier, after)

    kept = before.kept_in(after.data)  # to cut a torn line off is the other way to mend it
    if after.added and kept and not kept.endswith(b"\n"):
        yield Holds(TORN, after.added.startswith(b"\n"), "a line feed first", "an event on the torn line")

    last, used = earlier[-1]["sequence"] if earlier else 0, set(state.used_ids)
    for line in after.new_lines:
        yield record.bounded(line)
        yield record.well_formed(line)
        if not line.misfit:
            yield record.new_id(line.fields, used)
            used.add(line.fields["eventId"])
        if line.is_event:
            yield from follows(last, line.fields["sequence"])
            last = line.fields["sequence"]
    yield from sanitizing.hides(state.secret, after.added)


def keeps(earlier: list[Record], after: Journal) -> Clauses:
    """Events are compared as JSON, and damaged lines may go."""
    if earlier:
        kept = Journal(after.data).events[: len(earlier)] == earlier
        yield Holds(APPEND_ONLY, kept, "the earlier events as they were", "some changed or gone")


def follows(last: int, given: int) -> Iterator[Holds]:
    """`last` is the sequence of the last sound event, or 0."""

    def seen() -> str:
        return f"the sequence {given} follows {last}" if last else f"the first sequence is {given}"

    yield Holds(SEQUENCE, given > last, lambda: f"a sequence above {last}", seen)
    if given > last:
        yield Holds(NO_GAP, given == last + 1, lambda: f"the sequence {last + 1}", seen)


class Append(NamedTuple):
    """Sanitize and append one event, as a hook would. Only an implementation with the `journal` capability is asked."""

    type: str
    data: Record


def append(state: State, ask: Append, reply: Reply) -> Clauses:
    """It may be refused."""
    yield from grows(state, lambda after: sanitizing.stores(ask.data, after) if reply.ok else ())
