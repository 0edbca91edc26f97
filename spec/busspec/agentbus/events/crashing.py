"""Appends that are cut short, and appends that race. A send is what makes an implementation append."""

from itertools import pairwise

from busspec.agentbus.events import history, journal, locking
from busspec.agentbus.events.history import Operation
from busspec.agentbus.events.state import Journal, State
from busspec.agentbus.sources import event_journal
from busspec.harness import Reply
from busspec.model import Clauses, Holds, Reads
from busspec.rules import must, should
from busspec.text import shown

GOES_ON = should(
    "events.crash.goes-on",
    "After an append is killed or fails at any point, the next event is appended, and numbered next.",
    follows=(journal.TORN.id, journal.NO_GAP.id, locking.UNLOCKED.id),
)
IN_TURN = must(
    "events.race.in-turn",
    "Events that are appended at the same time are on lines of their own, with rising sequences.",
    event_journal("Contract and storage"),
)


def struck_send(ask: Operation, reply: Reply | None) -> Clauses:
    """A send is killed as it appends, and so has no reply, or its disk fails there."""
    yield from history.succeeds(State(disturbed=True), ask, reply)


def send_after_crash(state: State, left: Journal) -> Clauses:
    """That send `left` its event whole, torn or missing. Its locks grow stale, and another is sent."""

    def goes_on(after: Journal) -> Clauses:
        yield from journal.keeps(state.journal.events, after)
        sequences, count = [event["sequence"] for event in after.events], len(left.events)
        yield Holds(
            GOES_ON,
            len(sequences) > count and sequences == list(range(1, len(sequences) + 1)),
            f"a sound event after the {count} that were left, and sequences that rise by 1",
            lambda: f"the sequences {sequences}, in a journal that ends {shown(after.data[-300:])}",
        )

    yield Reads(("journal",), goes_on)


def sends_at_once(state: State, took_ms: float) -> Clauses:
    """Either may drop its event. If they took long, one may rightly have broken the other's lock."""

    def in_turn(after: Journal) -> Clauses:
        sequences = [event["sequence"] for event in after.events]
        lines = sum(bool(line.strip()) for line in after.data.splitlines())
        rising = all(earlier < later for earlier, later in pairwise(sequences))
        yield Holds(
            IN_TURN,
            after.data.startswith(state.journal.data) and lines == len(sequences) and rising,
            "the earlier lines, then sound events with rising sequences",
            f"{lines} lines, with the sequences {sequences}",
        )

    if took_ms <= locking.PATIENCE_MS:
        yield Reads(("journal",), in_turn)
