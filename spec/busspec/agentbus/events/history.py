"""The journal is history only. An operation changes the state first and appends afterwards.

If the append fails, the event is lost and the operation still succeeds: to report a failure would invite a retry
of what was done. While the journal is undisturbed, whether an operation works is for its own profile to say.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from busspec.agentbus.events.state import State
from busspec.agentbus.sources import OVERVIEW
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds
from busspec.rules import Rule, must, should

NO_STATE = must(
    "events.history.no-state",
    "Deleting, tearing, forging or blocking the journal changes no message, Task or other state.",
    OVERVIEW,
)
NO_FAILURE = should(
    "events.history.no-failure", "No operation fails because the journal is missing, damaged or blocked."
)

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
        yield Holds(rule, reply.ok, f"{ask.op} to succeed", reply.__str__)


def unaffected(state: State, outcomes: Sequence[object], words: str) -> Clauses:
    """`outcomes` are the subjects that the request could leave if there were no journal at all."""
    yield Becomes(NO_STATE if state.disturbed else None, ("subjects",), outcomes, words)
