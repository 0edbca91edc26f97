"""An agent says what it is doing by adding a record to `state/AGENT/`. Any state may follow any."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW, PROTOCOL
from busspec.refusal import Refused
from busspec.rules import must, should

STATES = (
    "IDLE",
    "CLARIFYING",
    "SPEC_READY",
    "IMPLEMENTING",
    "WAITING",
    "REVIEWING",
    "CHANGES_REQUESTED",
    "APPROVED",
    "RELEASING",
    "STOPPED",
    "ERROR",
)

APPENDED = must(
    "queue.state.appended",
    "Setting a state adds one record, named from its stamp, with the agent, state, details and time.",
    PROTOCOL,
)
APPEND_ONLY = must("queue.state.append-only", "No state record is ever changed or deleted.", OVERVIEW)
KNOWN = must(
    "queue.state.known", "A state that is not one of the eleven is refused with `bad-value`.", PROTOCOL
)


def require(state: str) -> None:
    if state not in STATES:
        raise Refused("bad-value", f"{state!r} is not a state; use one of {', '.join(STATES)}")


def name(stamp: str, nonce: str) -> str:
    """`stamp` is `instants.next_stamp` over the agent's records, and `nonce` is 8 random hex digits."""
    return f"{stamp}-{nonce}.json"


def record(agent: str, state: str, details: str, commit: str, now: int, pid: int, host: str) -> Record:
    return {
        "agent": agent,
        "state": state,
        "details": details,
        "related_commit": commit,
        "updated_at": instants.iso(now),
        "process_id": pid,
        "machine_name": host,
    }


# The current state.

CURRENT = must(
    "queue.state.current", "An agent's current state is its newest record, whoever wrote it.", PROTOCOL
)
SKIPS_DAMAGE = should(
    "queue.state.damaged", "A damaged record is passed over in favour of the one before it."
)
LAST_WINS = should(
    "queue.state.last-wins",
    "The state that was set last is current, even if a clock stood still or went back.",
)


def is_valid(state: Record | None, agent: str) -> bool:
    return (
        state is not None
        and state.get("agent") == agent
        and state.get("state") in STATES
        and instants.read(state.get("updated_at")) is not None
    )


class Current(NamedTuple):
    record: Record | None
    passed_over: int


def current(agent: str, names: Iterable[str], read: Callable[[str], Record | None]) -> Current:
    newest_first = sorted((each for each in names if each.endswith(".json")), reverse=True)
    for passed_over, each in enumerate(newest_first):
        if is_valid(state := read(each), agent):
            return Current(state, passed_over)
    return Current(None, len(newest_first))


# A planner that waits for a failed implementer would wait for hours, so `wait` looks at states before each
# attempt to claim. Whether an agent's own ERROR ends its `wait` is the implementation's choice.

ERROR_ENDS_WAIT = must(
    "queue.wait.error",
    "The planner's or reviewer's `wait` refuses with `agent-failed` as soon as the implementer is in ERROR.",
    PROTOCOL,
)
UNAFFECTED = must(
    "queue.wait.unaffected",
    "Another agent's state ends no other `wait`, and neither does an ERROR that is no longer current.",
    PROTOCOL,
)


def watched_implementer(config: Record, agent: str) -> str | None:
    roles: dict[str, str] = config.get("workflow", {})
    return roles.get("implementer") if agent in (roles.get("planner"), roles.get("reviewer")) else None


# `status` takes no lock, so on a busy bus its counts need not come from one moment.

COUNTS = must(
    "queue.status.counts",
    "`status` gives the number of messages in each stage of each registered agent.",
    OVERVIEW,
)
