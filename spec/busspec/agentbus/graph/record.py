"""A graph is one record, replaced whole. It is locked as a Task is, but nothing goes in `tasks/`.

    task-graphs/PARENT.json              the definition, every state, the integration and the reviews
    worktrees/PARENT/SUBTASK/            a git worktree on the branch coordinate-agents/PARENT/SUBTASK
    worktrees/PARENT/__integration__/    the aggregate, on coordinate-agents/PARENT/__integration__
    evidence/PARENT/SUBTASK/             what is kept of a subtask when its worktree goes

A subtask's worktree has a bus of its own, with a copy of the registry. Its messages and its Session are
there, so that two subtasks of one agent share neither.
"""

from busspec.agentbus import instants, records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import definition, states
from busspec.agentbus.graph.definition import FORMAT
from busspec.agentbus.queue.registry import is_portable_id
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact
from busspec.agentbus.sources import OVERVIEW
from busspec.agentbus.task import record as task_record
from busspec.rules import must, should

STORED = should(
    "graph.record.stored",
    "A graph is the file `task-graphs/PARENT.json`, with each subtask and its state.",
    FORMAT,
)
SURVIVES = must(
    "graph.restart.survives",
    "A graph, its verified commits, its aggregate and its review outlast a restart.",
    OVERVIEW,
)
SCHEMA = should("graph.record.schema", "The record fits the Task Graph v1 schema after every step.", FORMAT)
UNIQUE = should("graph.record.unique", "Creating a graph with a taken id is refused, and changes nothing.")
DAMAGED = should("graph.record.damaged", "A damaged record is refused, and left as it is.")
JOURNALED = should(
    "graph.record.journaled", "The journal has an event for each change of a subtask's state.", FORMAT
)

DIRECTORY = task_record.GRAPH_FOLDER
AGGREGATE = "__integration__"  # no subtask's id starts with `_`
BRANCHES = "coordinate-agents"

INTEGRATION_STATES = (states.PENDING, states.RUNNING, states.SUCCEEDED, states.FAILED)

MAX_BYTES = 4 * definition.MAX_FILE_BYTES
MAX_REASON_BYTES = 8192
MAX_HISTORY = 64


def path(parent: str) -> str:
    return task_record.path(parent, DIRECTORY)


def worktree(parent: str, name: str) -> str:
    return f"worktrees/{parent}/{name}"


def branch(parent: str, name: str) -> str:
    return f"{BRANCHES}/{parent}/{name}"


def ref(parent: str, name: str) -> str:
    return f"refs/heads/{branch(parent, name)}"


def evidence_folder(parent: str, name: str) -> str:
    return f"evidence/{parent}/{name}"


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
        "parentTask": {**valid["parentTask"], **begun(states.CREATED)},
        **begun(states.CREATED),
        "maxConcurrency": valid["maxConcurrency"],
        "subtasks": [
            {
                "id": each["id"],
                "subtaskId": each["id"],
                "parentTaskId": parent,
                **each,
                **begun(states.PENDING),
            }
            for each in valid["subtasks"]
        ],
        "frontier": None,
        "integration": None,
        "review": None,
        "reviewHistory": [],
    }
    return states.change(graph, now)


def subtask(graph: Record, name: str) -> Record:
    for each in graph["subtasks"]:
        if each["id"] == name:
            found: Record = each
            return found
    raise Failure("TASK_NOT_FOUND", f"{graph['id']} has no subtask {name!r:.80}", taskId=graph["id"])


def reason(text: str) -> str:
    """A reason is one line, redacted, of bounded length."""
    line = "".join(char if char.isprintable() else " " for char in redact(text)[:MAX_REASON_BYTES])
    return line.encode()[:MAX_REASON_BYTES].decode(errors="ignore")


def conflict(graph: Record, message: str, *, recoverable: bool = True, **facts: object) -> Failure:
    """The refusal of an operation that the states do not allow."""
    return Failure("TASK_STATE_CONFLICT", message, recoverable=recoverable, taskId=graph["id"], **facts)


def parse(data: bytes, parent: str) -> Record:
    """Read a stored graph, whoever wrote it. Keys that this chapter does not name are kept."""
    try:
        graph = {"integration": None, "review": None, "reviewHistory": [], **records.parse(data, MAX_BYTES)}
        _check(graph, parent)
    except (ValueError, Failure) as error:
        raise Failure("TASK_STATE_CONFLICT", f"{path(parent)} is damaged: {error}", taskId=parent) from None
    return {**graph, "subtasks": sorted(graph["subtasks"], key=lambda each: each["id"])}


_TEXT, _OBJECT = str | None, dict | None
_GRAPH = {"parentTask": dict, "subtasks": list, "maxConcurrency": int, "reviewHistory": list}
_GRAPH_MAY = {"baseCommit": _TEXT, "reason": _TEXT, "integration": _OBJECT, "review": _OBJECT}
_PARENT = dict.fromkeys(("title", "planner", "reviewer"), str)
_SUBTASK = {"id": str, "implementer": str, "spec": str, "dependsOn": list, "evidence": list}
_SUBTASK_MAY = {
    **dict.fromkeys(("reason", "implementationCommit", "earlierCommit", "startCommit", "sessionId"), _TEXT),
    **dict.fromkeys(("dispatch", "conflict", "rework", "lastError", "cleanup"), _OBJECT),
    "round": int | None,
}
_INTEGRATION = {"appliedCommits": list | None, "conflict": _OBJECT}


def _check(graph: Record, parent: str) -> None:
    if (graph.get("schemaVersion"), graph.get("kind"), graph.get("id")) != (1, "task-graph", parent):
        raise ValueError(f"it is not version 1 of the graph {parent}")
    _require(graph, "the graph", {**_GRAPH, **_GRAPH_MAY}, states.GRAPH_STATES)
    _require(graph["parentTask"], "parentTask", _PARENT, states.GRAPH_STATES)
    if graph["integration"] is not None:
        _require(
            {"reason": None, **graph["integration"]}, "the integration", _INTEGRATION, INTEGRATION_STATES
        )
    for each in graph["subtasks"]:
        _require(each, "a subtask", {**_SUBTASK, **_SUBTASK_MAY}, states.SUBTASK_STATES)
        if not is_portable_id(each["id"]) or not set(map(type, each["dependsOn"])) <= {str}:
            raise ValueError(f"the subtask {each['id']!r:.80} has a malformed id or dependency")
    if not 1 <= len(states.order(graph)) == len(graph["subtasks"]) <= definition.MAX_SUBTASKS:
        raise ValueError("it has no subtasks, too many, or two with one id")


def _require(holder: object, where: str, types: Record, known: tuple[str, ...]) -> None:
    if not isinstance(holder, dict) or holder.get("state") not in known or "reason" not in holder:
        raise ValueError(f"{where} lacks a known state, or a reason")
    for key, kind in types.items():
        if not isinstance(holder.get(key), kind):
            raise ValueError(f"{where} has a missing or ill-typed {key}")
