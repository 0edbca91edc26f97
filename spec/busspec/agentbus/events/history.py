"""The journal is history only. An operation changes the state first and appends afterwards.

If the append fails, the event is lost. The operation may still succeed, or may answer `RUNTIME_EVENT_WRITE_FAILED`,
which tells its caller to look at the state. Any other failure would invite a retry of what was done. While the
journal is undisturbed, whether an operation works is for its own profile to say.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from busspec.agentbus.events.state import State
from busspec.agentbus.sources import event_journal
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds
from busspec.rules import Rule, must, should

NO_STATE = must(
    "events.history.no-state",
    "Deleting, tearing, forging or blocking the journal changes no message, Task or other state.",
    event_journal("Purpose"),
)
NO_FAILURE = should(
    "events.history.no-failure",
    "A missing, damaged or blocked journal fails no operation, except with `RUNTIME_EVENT_WRITE_FAILED`.",
    f"{event_journal('Contract and storage')}, allows that error; any other hides that the work may be done",
)

WRITE_FAILED = "RUNTIME_EVENT_WRITE_FAILED"

LONG_REQUEST = 1000
"""A request of this many characters may be refused for its length."""


class Operation(NamedTuple):
    """A request of the `queue`, `task` or `session` profile, which that profile has no other reason to refuse."""

    op: str
    fields: Mapping[str, object]


def failing_breaks(state: State, ask: Operation) -> Rule | None:
    """The rule of this chapter that is broken if the request is refused, breaks, or kills the implementation."""
    return NO_FAILURE if state.disturbed and len(str(ask.fields)) < LONG_REQUEST else None


def succeeds(state: State, ask: Operation, reply: Reply | None) -> Clauses:
    """`reply` is None if there was neither a result nor a refusal."""
    if reply and (rule := failing_breaks(state, ask)):
        held = reply.ok or reply.refused_with(WRITE_FAILED)
        yield Holds(rule, held, f"{ask.op} to succeed, or to answer {WRITE_FAILED}", reply.__str__)


def unaffected(state: State, outcomes: Sequence[object], words: str) -> Clauses:
    """`outcomes` are the subjects that the request could leave if there were no journal at all."""
    yield Becomes(NO_STATE if state.disturbed else None, ("subjects",), outcomes, words)
