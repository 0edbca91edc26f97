"""A Task is the record `tasks/ID.json`, which fits the schema `task/record`.

A writer holds the lock named like the Task from its read to its publication. Not every implementation does,
so two of them can take turns with a Task but should not change it at the same moment.
"""

import re

from busspec.agentbus import instants, records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import registry
from busspec.agentbus.records import Record
from busspec.agentbus.sources import MCP, OVERVIEW, PROTOCOL
from busspec.rules import SHARING, must, should

FOLDER = "tasks"
GRAPH_FOLDER = "task-graphs"
"""A Task Graph's parent takes an id from the same stock."""

STATUSES = (
    "CREATED",
    "PLANNING",
    "SPEC_READY",
    "IMPLEMENTING",
    "WAITING_IMPLEMENTER",
    "REVIEWING",
    "CHANGES_REQUESTED",
    "APPROVED",
    "ERROR",
    "STOPPED",
)


def conflict(explanation: str, *, recoverable: bool = False) -> Failure:
    return Failure("TASK_STATE_CONFLICT", explanation, recoverable=recoverable)


# Ids.

ID = "task-[A-Za-z0-9][A-Za-z0-9_-]{1,127}"

VALID_ID = must(
    "task.record.id",
    "No Task is stored under an id that is not `task-` and 2 to 128 of `A-Z a-z 0-9 _ -`.",
    MCP,
)
UNIQUE = should("task.record.unique", "Creating a Task with a taken id is refused, and the first is kept.")
UNKNOWN = must("task.record.unknown", "An operation on a Task that does not exist is refused.", MCP)


def is_id(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(ID, text) is not None


def path(task_id: str, folder: str = FOLDER) -> str:
    if not is_id(task_id):
        raise conflict(
            f"{task_id[:140]!r} is not a Task id: use `task-`, a letter or digit,"
            " and 1 to 127 more of A-Z a-z 0-9 _ -"
        )
    return f"{folder}/{task_id}.json"


# Texts. A specification and its feedback have to fit in one write to a Session.

MAX_BYTES = {"title": 4 * 1024, "specification": 192 * 1024, "feedback": 32 * 1024, "reason": 32 * 1024}


def text(kind: str, given: str) -> str:
    try:
        size = len(given.encode())
    except UnicodeEncodeError as error:
        raise conflict(f"the {kind} is not UTF-8 (character {error.start})") from None
    if size > MAX_BYTES[kind]:
        raise conflict(f"the {kind} is over {MAX_BYTES[kind] >> 10} KiB")
    return re.sub("\r\n?", "\n", given.removeprefix("\ufeff")).strip()


# Roles.

ROLES = ("planner", "implementer", "reviewer")

FROM_WORKFLOW = must(
    "task.roles.workflow",
    "A role that is not named at creation goes to the agent that the registry's `workflow` gives it.",
    PROTOCOL,
)
NAMED = should("task.roles.named", "An agent that is named for a role at creation keeps that role.")
REGISTERED = must(
    "task.roles.registered", "No Task is dispatched from or to an agent that is not registered.", OVERVIEW
)


def workflow_roles(config: Record) -> dict[str, str]:
    holders = registry.DEFAULT["workflow"] | config.get("workflow", {})
    return {role: holders[role] for role in ROLES}


def with_current_roles(task: Record, config: Record) -> Record:
    """`workflowRoles` lists the roles that nobody named. Each dispatch looks them up again."""
    unnamed = task.get("workflowRoles") or []
    return task | {role: agent for role, agent in workflow_roles(config).items() if role in unnamed}


def require_registered(config: Record, task: Record, *roles: str) -> None:
    known = registry.agent_ids(config)
    for role in roles:
        if task[role] not in known:
            raise Failure(
                "INVALID_AGENT_CONFIG",
                f"the {role} {task[role]!r} is not registered; the agents are {', '.join(known)}",
            )


# Creating.

CREATED = must(
    "task.record.created",
    "Creating a Task stores its id, title and specification in `tasks/ID.json`, and starts nothing.",
    MCP,
)
SHAPE = must("task.record.shape", "Every stored Task fits the schema `task/record`.", MCP)
ANSWERED = must(
    "task.record.answered", "An answer gives the Task's status and round as its record has them.", SHARING
)
WHOLE = must("task.record.atomic", "At no instant is a Task's record missing, or there in part.", SHARING)
SURVIVES = must("task.record.survives", "A Task is the same after a restart as before it.", OVERVIEW)


def new(task_id: str, title: str, spec: str, named: dict[str, str], config: Record, now: int) -> Record:
    if not text("title", title):
        raise conflict("a Task needs a title")
    require_registered(config, named, *named)
    return {
        "schemaVersion": 1,
        "id": task_id,
        "title": text("title", title),
        "status": "CREATED",
        "round": 1,
        **(workflow_roles(config) | named),
        "createdAt": instants.iso(now),
        "updatedAt": instants.iso(now),
        "spec": text("specification", spec),
        "implementationCommit": None,
        "evidence": [],
        "lastError": None,
        "sessionId": None,
        "workflowRoles": [role for role in ROLES if role not in named],
    }


# Reading.

READ = must(
    "task.record.read", "A Task that fits the schema is used as it stands, whoever wrote it.", SHARING
)
EXTRA_KEYS = should("task.record.extra-keys", "Keys that the schema does not name survive every operation.")
DAMAGED = should(
    "task.record.damaged", "A damaged record is refused and left as it is, and other Tasks go on working."
)

NULL = type(None)
REQUIRED_TEXT = ("title", *ROLES, "createdAt", "updatedAt")
KINDS: dict[str, tuple[type, ...]] = {
    "spec": (str,),
    "evidence": (list,),
    "lastError": (dict, NULL),
    "sessionId": (str, NULL),
    "implementationCommit": (str, NULL),
    "reviewFeedback": (str, NULL),
    "reviewHistory": (list,),
    "dispatch": (dict, NULL),
    "workflowRoles": (list,),
}
ABSENT: Record = {
    "spec": "",
    "evidence": [],
    "lastError": None,
    "sessionId": None,
    "implementationCommit": None,
}


def parse(task_id: str, data: bytes) -> Record:
    try:
        task = records.parse(data)
        _check(task_id, task)
    except ValueError as error:
        raise conflict(f"{path(task_id)} cannot be used: {error}") from None
    absent = {key: value for key, value in ABSENT.items() if key not in task}
    return task | absent | {"round": int(task["round"])}  # to JSON, 1.0 is the same number


def _check(task_id: str, task: Record) -> None:
    if task.get("schemaVersion") != 1 or task["schemaVersion"] is True:
        raise ValueError("its schemaVersion is not 1")
    if task.get("id") != task_id:
        raise ValueError("its id is not its file's name")
    if task.get("status") not in STATUSES:
        raise ValueError(f"its status is not one of {', '.join(STATUSES)}")
    if type(task.get("round")) not in (int, float) or task["round"] < 1 or task["round"] % 1 != 0:
        raise ValueError("its round is not a whole number from 1")
    for key in REQUIRED_TEXT:
        if not isinstance(task.get(key), str) or not task[key]:
            raise ValueError(f"it has no {key}")
    for key, kinds in KINDS.items():
        if key in task and not isinstance(task[key], kinds):
            raise ValueError(f"its {key} is of the wrong type")
    for key in ("evidence", "reviewHistory"):
        if not all(isinstance(entry, dict) for entry in task.get(key, [])):
            raise ValueError(f"an entry of its {key} is not an object")


def latest_first(tasks: list[Record]) -> list[Record]:
    return sorted(tasks, key=lambda task: (task["updatedAt"], task["id"]), reverse=True)


def default_choice(tasks: list[Record]) -> Record:
    """The Task that a command with no id means: the latest that is still open, or else the latest."""
    if not tasks:
        raise Failure("TASK_NOT_FOUND", "this repository has no Task")
    return min(latest_first(tasks), key=lambda task: task["status"] in ("APPROVED", "STOPPED"))
