"""A Task is the record `tasks/ID.json`, which fits the schema `task/record`.

A writer holds the lock named like the Task from its read to its publication. Not every implementation does,
so two of them can take turns with a Task but should not change it at the same moment.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.sources import mcp, overview, protocol
from busspec.agentbus.task.state import State, status_of
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Holds, Like, Reads, Stays
from busspec.rules import Rule, implied, must, shared, should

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
UNSTARTED = ("CREATED", "PLANNING", "SPEC_READY")
"""A new Task may have any of these."""


def conflict(explanation: str, *, recoverable: bool = False) -> Failure:
    return Failure("TASK_STATE_CONFLICT", explanation, recoverable=recoverable)


# Ids.

ID = "task-[A-Za-z0-9][A-Za-z0-9_-]{1,127}"

VALID_ID = must(
    "task.record.id",
    "No Task is stored under an id that is not `task-` and 2 to 128 of `A-Z a-z 0-9 _ -`.",
    mcp("Protocol schemas"),
)
UNIQUE = should("task.record.unique", "Creating a Task with a taken id is refused, and the first is kept.")
UNKNOWN = must(
    "task.record.unknown",
    "An operation on a Task that does not exist is refused.",
    implied(mcp("Tools"), "every Task tool but the one that creates acts on the Task that it names"),
)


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
    protocol("Agent Identity vs Workflow Role"),
)
NAMED = should(
    "task.roles.named",
    "An agent that is named for a role at creation keeps that role.",
    "the documents let a role be named at creation, and do not say that this outranks the registry",
)
REGISTERED = must(
    "task.roles.registered",
    "No Task is dispatched from or to an agent that is not registered.",
    overview("Architecture"),
)


def has_registered_roles(state: State, task: Record) -> bool:
    return all(task[role] in state.agents for role in ROLES)


# Answers.

ANSWERED = must(
    "task.record.answered",
    "An answer gives the Task's status and round as its record has them.",
    shared("another implementation goes by the record"),
    follows=("task.workflow.steady",),
)


def answer(reply: Reply, stored: Record) -> Clauses:
    """An implementation with a watcher of its own may have moved a running Task on since it answered."""
    if reply.ok and reply.get("task"):
        given, held = ([each[key] for key in ("id", "status", "round")] for each in (reply["task"], stored))
        moved_on = given[1] in ("IMPLEMENTING", "WAITING_IMPLEMENTER") and held[1] in ("REVIEWING", "ERROR")
        yield Holds(ANSWERED, given == held or moved_on, lambda: f"{held}, as stored", given.__str__)


# Creating.

CREATED = must(
    "task.record.created",
    "Creating a Task stores its id, title and specification in `tasks/ID.json`, and starts nothing.",
    implied(mcp("Tools"), "later requests find the Task by its id, and dispatch is a tool of its own"),
)


class Create(NamedTuple):
    task: str | None
    """None leaves the id to the implementation."""
    title: str
    spec: str = ""
    roles: Mapping[str, str] = {}


def obstacle(state: State, ask: Create) -> Rule | None:
    """The rule under which this Task may not be created."""
    return VALID_ID if ask.task and not is_id(ask.task) else UNIQUE if state.is_taken(ask.task) else None


def create(state: State, ask: Create, reply: Reply) -> Clauses:
    """A role that names no registered agent may be refused now, or only at the dispatch."""
    if rule := obstacle(state, ask):
        yield Holds(rule, not reply.ok, "a refusal")
        yield Reads(("files",), lambda files: [_stores_nothing(rule, ask, files)])
    elif reply.ok:
        task_id = ask.task or reply["task"]["id"]
        given = {"title": ask.title, "spec": ask.spec}
        stored = Like(f"a new Task with {given}", lambda task: task and given.items() <= task.items())
        yield Becomes(CREATED, ("tasks", task_id), [stored], stored.words)
        yield Becomes(CREATED, status_of(task_id), UNSTARTED)
        yield Stays(CREATED, ("sent",), "no message")
        yield Stays(CREATED, ("sessions_opened",), "no new Session")
        yield IF_ALL_HELD
        yield Reads(("tasks", task_id), lambda task: answer(reply, task))
        for role in ROLES:
            agent = ask.roles.get(role) or state.workflow[role]
            yield Becomes(NAMED if role in ask.roles else FROM_WORKFLOW, ("tasks", task_id, role), [agent])
    elif all(agent in state.agents for agent in ask.roles.values()):
        yield Holds(CREATED, reply.ok, "a new Task")


def _stores_nothing(rule: Rule, ask: Create, files: Mapping[str, Mapping[str, bytes]]) -> Holds:
    """A bad id can lead into any folder. A log or a draft may hold the title."""
    paths = [
        f"{folder}/{name}".rstrip("/")
        for folder in files
        for name, data in files[folder].items()
        if ask.title.encode() in data
    ]
    found = [
        each
        for each in paths
        if (each.endswith(".json") if rule is VALID_ID else each == path(ask.task or ""))
    ]
    return Holds(rule, not found, "no record of it", f"it is in {', '.join(found)}")


# Reading.

SHAPE = must("task.record.shape", "Every stored Task fits the schema `task/record`.", mcp("Protocol schemas"))
READ = must(
    "task.record.read",
    "A Task that fits the schema is used as it stands, whoever wrote it.",
    shared("either may have written the record"),
)
EXTRA_KEYS = should("task.record.extra-keys", "Keys that the schema does not name survive every operation.")
DAMAGED = should(
    "task.record.damaged",
    "A damaged record is refused and left as it is, and other Tasks go on working.",
    follows=("task.record.unknown",),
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


def shapes(misfits: Mapping[str, str]) -> Clauses:
    for file, problem in misfits.items():
        yield Holds(SHAPE, not problem, f"{file} fits task/record", problem)


# A record is replaced in one step.

WHOLE = must(
    "task.record.atomic",
    "At no instant is a Task's record missing, or there in part.",
    shared("a reader takes no lock"),
)


def at_any_instant(data: bytes | None) -> Clauses:
    """`data` is what a reader finds in the file of an existing Task, however far a writer has got."""
    found = "no record" if data is None else f"{len(data)} bytes that are not JSON"
    yield Holds(WHOLE, records.read(data), "the whole record", found)
