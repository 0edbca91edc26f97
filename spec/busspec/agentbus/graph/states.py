"""States. Operations set four of a subtask's states, and the other three are *derived* from its dependencies.

    WAITING ──> READY ──dispatch──> RUNNING ──verified commit──> SUCCEEDED
       ^│                              ├──anything else──> FAILED
       │v                              └──stop──> STOPPED
    BLOCKED

`resume` hands a FAILED or STOPPED subtask back to derivation, and so does rework for a SUCCEEDED one.
Nothing is retried unasked.
"""

from collections.abc import Mapping, Sequence

from busspec.agentbus import instants
from busspec.agentbus.graph.definition import FORMAT, in_order
from busspec.agentbus.records import Record
from busspec.rules import should

READY, WAITING, BLOCKED = "READY", "WAITING", "BLOCKED"
RUNNING, SUCCEEDED, FAILED, STOPPED = "RUNNING", "SUCCEEDED", "FAILED", "STOPPED"
PENDING = "PENDING"
"""Not derived yet. It is never stored."""

SUBTASK_STATES = (READY, WAITING, BLOCKED, RUNNING, SUCCEEDED, FAILED, STOPPED)
DERIVED_STATES = (PENDING, READY, WAITING, BLOCKED)
LIVE = (READY, WAITING, RUNNING)

CREATED, ERROR, REVIEWING, APPROVED = "CREATED", "ERROR", "REVIEWING", "APPROVED"
GRAPH_STATES = (CREATED, RUNNING, ERROR, STOPPED, REVIEWING, APPROVED)

DERIVED = should(
    "graph.state.derived",
    "An unstarted subtask is BLOCKED behind one that failed or stopped, READY once all that it depends on"
    " have succeeded, and otherwise WAITING.",
    FORMAT,
)
STEADY = should(
    "graph.state.steady", "An operation moves no subtask but its own and those derived from them."
)
FRONTIER = should(
    "graph.state.frontier",
    "The frontier lists the subtasks by state, and as eligible the first READY ones that fit the bound.",
    FORMAT,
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


def plan(graph: Record) -> Record:
    """What `run` would start, and why it would not start the rest."""
    now = frontier(graph["subtasks"], graph["maxConcurrency"])
    if graph["state"] == STOPPED:
        now["eligible"] = []
    decisions = [
        {
            "subtaskId": each["id"],
            "eligible": each["id"] in now["eligible"],
            **{key: each[key] for key in ("state", "reason", "implementer")},
        }
        for each in graph["subtasks"]
    ]
    return {key: now[key] for key in ("eligible", "capacityLimited", "availableSlots")} | {
        "decisions": decisions
    }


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


def order(graph: Record) -> list[str]:
    return in_order({subtask["id"]: subtask["dependsOn"] for subtask in graph["subtasks"]})


def change(graph: Record, now: int, subtasks: Mapping[str, Record] = {}, **fields: object) -> Record:
    """The graph with new values for some of its subtasks' fields and its own, and all else derived afresh."""
    fresh = {each["id"]: {**each, **subtasks.get(each["id"], {})} for each in graph["subtasks"]}
    state_of: dict[str, str] = {}
    for name in order(graph):
        if fresh[name]["state"] in DERIVED_STATES:
            fresh[name]["state"], fresh[name]["reason"] = derive(fresh[name]["dependsOn"], state_of)
        state_of[name] = fresh[name]["state"]
    listed = [_dated(fresh[each["id"]], each, now) for each in graph["subtasks"]]
    changed = {**graph, **fields, "subtasks": listed, "frontier": frontier(listed, graph["maxConcurrency"])}
    changed["state"] = graph_state(changed["state"], set(state_of.values()))
    parent = {**graph["parentTask"], "state": changed["state"], "reason": changed["reason"]}
    return _dated({**changed, "parentTask": _dated(parent, graph["parentTask"], now)}, graph, now)


def _dated(after: Record, before: Record, now: int) -> Record:
    """Every `state` has a twin, `status`. A field that an operation sets to `ABSENT` is dropped."""
    after = {key: value for key, value in after.items() if value is not ABSENT} | {"status": after["state"]}
    return before if after == before else {**after, "updatedAt": instants.iso(now)}


ABSENT = object()
