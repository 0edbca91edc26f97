"""States. Operations set four of a subtask's states, and the other three are *derived* from its dependencies.

    WAITING ──> READY ──dispatch──> RUNNING ──verified commit──> SUCCEEDED
       ^│                              ├──anything else──> FAILED
       │v                              └──stop──> STOPPED
    BLOCKED

`resume` hands a FAILED or STOPPED subtask back to derivation, and so does rework for a SUCCEEDED one.
Nothing is retried unasked.
"""

from collections.abc import Iterable, Mapping, Sequence

from busspec.agentbus.graph import sections
from busspec.agentbus.records import Record
from busspec.model import Clauses, Holds
from busspec.rules import must

READY, WAITING, BLOCKED = "READY", "WAITING", "BLOCKED"
RUNNING, SUCCEEDED, FAILED, STOPPED = "RUNNING", "SUCCEEDED", "FAILED", "STOPPED"
PENDING = "PENDING"
"""Not derived yet. It is never stored."""

SUBTASK_STATES = (READY, WAITING, BLOCKED, RUNNING, SUCCEEDED, FAILED, STOPPED)
UNSTARTED = (READY, WAITING, BLOCKED)
DERIVED_STATES = (PENDING, *UNSTARTED)
LIVE = (READY, WAITING, RUNNING)

CREATED, ERROR, REVIEWING, APPROVED = "CREATED", "ERROR", "REVIEWING", "APPROVED"
GRAPH_STATES = (CREATED, RUNNING, ERROR, STOPPED, REVIEWING, APPROVED)

DERIVED = must(
    "graph.state.derived",
    "An unstarted subtask is BLOCKED behind one that failed or stopped, READY once all that it depends on"
    " have succeeded, and otherwise WAITING.",
    sections.CREATION,
)
FRONTIER = must(
    "graph.state.frontier",
    "A graph's frontier lists the subtasks by state, and as eligible the first READY ones by id that fit"
    " `maxConcurrency`.",
    sections.PREFLIGHT,
    follows=("graph.record.unique",),
)


def derive(dependencies: Sequence[str], state_of: Mapping[str, str]) -> tuple[str, str]:
    """A state and its reason. Other readers compare the reason too, so the wording is part of the format."""
    unfinished = [name for name in dependencies if state_of[name] != SUCCEEDED]
    if blockers := [name for name in unfinished if state_of[name] not in LIVE]:
        return BLOCKED, f"Blocked by dependencies: {', '.join(f'{b} ({state_of[b]})' for b in blockers)}."
    if unfinished:
        return WAITING, f"Waiting for dependencies: {', '.join(unfinished)}."
    return READY, "Ready: all dependencies succeeded." if dependencies else "Ready: no dependencies."


def frontier(subtasks: Sequence[Record], bound: int) -> Record:
    lists: dict[str, list[str]] = {state.lower(): [] for state in SUBTASK_STATES}
    for subtask in subtasks:
        lists[subtask["state"].lower()].append(subtask["id"])
    slots = max(0, bound - len(lists["running"]))
    return {
        **lists,
        "eligible": lists["ready"][:slots],
        "capacityLimited": lists["ready"][slots:],
        "maxConcurrency": bound,
        "runningCount": len(lists["running"]),
        "availableSlots": slots,
        "reasons": {subtask["id"]: subtask["reason"] for subtask in subtasks},
    }


FRONTIER_LISTS = (*(state.lower() for state in SUBTASK_STATES), "eligible", "capacityLimited")
"""A reply's frontier is judged by those of these that it has."""
FRONTIER_COUNTS = ("maxConcurrency", "runningCount", "availableSlots")


def derived(needs: Mapping[str, Sequence[str]], state_of: Mapping[str, str]) -> Clauses:
    for name, state in state_of.items():
        if state in DERIVED_STATES:
            due = derive(needs[name], state_of)[0]
            yield Holds(DERIVED, state == due, f"{name} {due}, by its dependencies", f"{name} {state}")


def lists_the_frontier(
    given: Record, keys: Iterable[str], state_of: Mapping[str, str], bound: int
) -> Clauses:
    due = frontier(
        [{"id": name, "state": state_of[name], "reason": None} for name in sorted(state_of)], bound
    )
    for key in keys:
        yield Holds(FRONTIER, given.get(key) == due[key], f"{key} {due[key]}", f"{key} {given.get(key)}")


def graph_state(before: str, states: set[str]) -> str:
    """Only review leads to APPROVED, and only `resume` leads out of STOPPED."""
    if before in (APPROVED, STOPPED):
        return before
    if states & {FAILED, BLOCKED}:
        return ERROR
    if states == {SUCCEEDED}:
        return REVIEWING
    if states.isdisjoint(LIVE):
        return STOPPED
    return CREATED if before == CREATED and states <= {READY, WAITING} else RUNNING
