"""Making a graph's record, and changing it."""

from collections.abc import Mapping

from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.records import Record

ABSENT = object()


def create(valid: Record, now: int) -> Record:
    parent = valid["parentTask"]["id"]
    times = dict.fromkeys(("createdAt", "updatedAt"), instants.iso(now))

    def begun(state: str) -> Record:
        return {"state": state, "status": state, "reason": None, "evidence": [], **times}

    graph = {
        "schemaVersion": 1,
        "kind": "task-graph",
        "id": parent,
        "parentTaskId": parent,
        "parentTask": {**valid["parentTask"], **begun(lifecycle.CREATED)},
        **begun(lifecycle.CREATED),
        "maxConcurrency": valid["maxConcurrency"],
        "subtasks": [
            {
                "id": each["id"],
                "subtaskId": each["id"],
                "parentTaskId": parent,
                **each,
                **begun(lifecycle.PENDING),
            }
            for each in valid["subtasks"]
        ],
        "frontier": None,
        "integration": None,
        "review": None,
        "reviewHistory": [],
    }
    return change(graph, now)


def change(graph: Record, now: int, subtasks: Mapping[str, Record] = {}, **fields: object) -> Record:
    """The graph with new values for some of its subtasks' fields and its own, and all else derived afresh."""
    fresh = {each["id"]: {**each, **subtasks.get(each["id"], {})} for each in graph["subtasks"]}
    state_of: dict[str, str] = {}
    for name in record.order(graph):
        if fresh[name]["state"] in lifecycle.DERIVED_STATES:
            fresh[name]["state"], fresh[name]["reason"] = lifecycle.derive(fresh[name]["dependsOn"], state_of)
        state_of[name] = fresh[name]["state"]
    listed = [_dated(fresh[each["id"]], each, now) for each in graph["subtasks"]]
    changed = {
        **graph,
        **fields,
        "subtasks": listed,
        "frontier": lifecycle.frontier(listed, graph["maxConcurrency"]),
    }
    changed["state"] = lifecycle.graph_state(changed["state"], set(state_of.values()))
    parent = {**graph["parentTask"], "state": changed["state"], "reason": changed["reason"]}
    return _dated({**changed, "parentTask": _dated(parent, graph["parentTask"], now)}, graph, now)


def _dated(after: Record, before: Record, now: int) -> Record:
    """Every `state` has a twin, `status`. A field that an operation sets to `ABSENT` is dropped."""
    after = {key: value for key, value in after.items() if value is not ABSENT} | {"status": after["state"]}
    return before if after == before else {**after, "updatedAt": instants.iso(now)}


def plan(graph: Record) -> Record:
    """What `run` would start, and why it would not start the rest."""
    now = lifecycle.frontier(graph["subtasks"], graph["maxConcurrency"])
    if graph["state"] == lifecycle.STOPPED:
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


def conflict(graph: Record, message: str, *, recoverable: bool = True, **facts: object) -> Failure:
    """The refusal of an operation that the states do not allow."""
    return Failure("TASK_STATE_CONFLICT", message, recoverable=recoverable, taskId=graph["id"], **facts)
