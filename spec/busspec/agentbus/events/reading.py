"""Reading. No command or tool is promised for it, so this holds for a harness that offers its reader."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from busspec.agentbus.events import journal, record
from busspec.agentbus.events.state import State
from busspec.agentbus.records import Record
from busspec.agentbus.sources import event_journal
from busspec.harness import Reply
from busspec.model import Clauses, Holds, Stays
from busspec.refusal import Refused
from busspec.rules import must, should
from busspec.text import shown

READ = must(
    "events.read.selects",
    "A read gives the sound events that match, in order, as they are stored.",
    event_journal("Contract and storage"),
)
READ_NO_LINK = should("events.read.link", "A read gives no event from behind a link.")
READ_ONLY = should("events.read.read-only", "A read changes no byte of the journal.")

DEFAULT_LIMIT = 100
"""The harness protocol's. A reader may stop at 500 events, and the protocol never asks for more."""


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


def may_break(state: State) -> bool:
    """A read that meets a block may also be refused, or give nothing."""
    return state.is_blocked


def read(state: State, ask: Query, reply: Reply) -> Clauses:
    given = reply.get("events")
    if not state.is_blocked:
        # Where sequences do not rise along the file, a reader may go by either order.
        by_sequence = ask.select(sorted(state.journal.events, key=lambda event: event["sequence"]))
        expected = by_sequence if given == by_sequence else ask.select(state.journal.events)
        yield Stays(READ_ONLY, ("journal", "data"), "the journal as it was")
        yield Holds(
            READ,
            given == expected,
            lambda: _listed(expected),
            lambda: _listed(given) if reply.ok else str(reply),
        )
    elif foreign := record.sound_events(state.linked):
        leaked = any(event in (given or ()) for event in foreign)
        yield Holds(READ_NO_LINK, not leaked, "a refusal, or no event of that file", reply.__str__)
    yield from journal.grows(state)


def _listed(events: list[Record]) -> str:
    return f"the events {[event.get('sequence') for event in events]}: {shown(events)}"
