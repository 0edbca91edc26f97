"""A graph is one record, replaced whole. It is locked as a Task is, but nothing goes in `tasks/`.

    task-graphs/PARENT.json              the definition, every state, the integration and the reviews
    worktrees/PARENT/SUBTASK/            a git worktree on the branch coordinate-agents/PARENT/SUBTASK
    worktrees/PARENT/__integration__/    the aggregate, on coordinate-agents/PARENT/__integration__
    evidence/PARENT/SUBTASK/             what is kept of a subtask when its worktree goes

A subtask's worktree has a bus of its own, with a copy of the registry. Its messages and its Session are
there, so that two subtasks of one agent share neither.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import definition, lifecycle, sections
from busspec.agentbus.graph.state import (
    Graph,
    State,
    state_of,
    states_in,
)
from busspec.agentbus.queue.registry import is_portable_id
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact
from busspec.agentbus.sources import overview
from busspec.agentbus.task import record as task_record
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Reads
from busspec.rules import Rule, must, should

STORED = must(
    "graph.record.stored",
    "A graph is the file `task-graphs/PARENT.json`, with each subtask and its state.",
    sections.CREATION,
)
SURVIVES = must(
    "graph.restart.survives",
    "A graph, its verified commits, its aggregate and its review outlast a restart.",
    overview("Architecture"),
)
SCHEMA = should(
    "graph.record.schema",
    "A graph's record fits the schema `graph/record` after every operation.",
    "the documents list what a graph's record holds, and name few of its keys",
    follows=("graph.review.needs-aggregate",),
)
UNIQUE = should("graph.record.unique", "Creating a graph with a taken id is refused, and changes nothing.")
DAMAGED = should("graph.record.damaged", "A graph's damaged record is refused, and left as it is.")
JOURNALED = must(
    "graph.record.journaled",
    "The journal has an event for each change of a subtask's state.",
    sections.CREATION,
    follows=("graph.record.unique",),
)

DIRECTORY = task_record.GRAPH_FOLDER
AGGREGATE = "__integration__"  # no subtask's id starts with `_`
BRANCHES = "coordinate-agents"

INTEGRATION_STATES = (lifecycle.PENDING, lifecycle.RUNNING, lifecycle.SUCCEEDED, lifecycle.FAILED)

CLEANED, SKIPPED, KEPT = "CLEANED", "SKIPPED", "FAILED"
"""The `status` of a worktree's `cleanup`."""

SUBTASK_CHANGED = "TASK_GRAPH_SUBTASK_STATE_CHANGED"

MAX_BYTES = 4 * definition.MAX_FILE_BYTES
MAX_REASON_BYTES = 8192
MAX_HISTORY = 64


class Create(NamedTuple):
    graph: Record
    """A valid definition. `definition.offer` says that it is accepted."""


def create(state: State, ask: Create, reply: Reply) -> Clauses:
    if state.graph.state:
        bound = state.graph.record.get("maxConcurrency")
        yield Holds(UNIQUE, not reply.ok, "a refusal")
        yield Becomes(UNIQUE, ("graph", "record", "maxConcurrency"), [bound], "the graph as it was")


def is_stored(state: State) -> Clauses:
    record, problem = state.stored
    yield Holds(STORED, record is not None, "a graph's record", problem or "none that can be read")
    if record is not None:
        yield Holds(SCHEMA, not problem, "a record that fits", problem)
    if record and not problem:
        due, stored = state.graph.states, states_in(record)
        yield Holds(STORED, stored == due, f"the stored states {due}", f"the stored states {stored}")


def still_there(graph: Graph) -> Clauses:
    """Of the graph that any later operation answers with, or that `status` gives after a refusal."""
    if not graph.state:
        yield Holds(SURVIVES, False, "the graph with all its subtasks")


def restart(state: State) -> Clauses:
    """An implementation may add to these facts whenever it looks, and so on starting too."""
    graph = state.graph
    for name in graph.those(lifecycle.SUCCEEDED):
        if commit := graph.subtasks[name].commit.named:
            yield Becomes(SURVIVES, state_of(name), [lifecycle.SUCCEEDED], f"{name} still SUCCEEDED")
            yield Becomes(SURVIVES, ("graph", "subtasks", name, "commit", "named"), [commit])
    if commit := graph.aggregate.commit.named:
        yield Becomes(
            SURVIVES, ("graph", "aggregate", "commit", "named"), [commit], f"the aggregate {commit}"
        )
    if decision := graph.review.decision:
        yield Becomes(SURVIVES, ("graph", "review", "decision"), [decision], f"the review {decision}")


def when_damaged(damaged: bytes, reply: Reply, left: bytes | None) -> Clauses:
    """Any operation on a graph whose file is `damaged`. `left` is what the file holds afterwards."""
    yield Holds(DAMAGED, not reply.ok, "a refusal")
    yield Holds(DAMAGED, left == damaged, "the record as it was", "it changed")


def blame_for_breaking_on_damage() -> Rule:
    """The documents promise nothing of a damaged record, so to break or die on one is no breach of a *must*."""
    return DAMAGED


def journals(state: State, graph: Graph) -> Clauses:
    """There may be more events than changes seen: a subtask can pass through a state between two looks."""

    def tells(name: str, to: str, told: Sequence[object]) -> Clauses:
        new = list(told[state.past.journaled.get(name, 0) :])
        yield Holds(
            JOURNALED,
            events_up_to(to, new),
            f"a {SUBTASK_CHANGED} of {name} to {to}",
            f"new ones only to {new}",
        )

    for name, to in graph.states.items():
        if state.journal is not None and to != state.graph.subtasks[name].state:
            yield Reads(("journal", name), partial(tells, name, to))


def events_up_to(state: str, told: Sequence[object]) -> int:
    """How many of a subtask's events it takes to reach one that tells of this state, or 0 if none does.

    The documents do not name the key `to`, so an event without it may tell of any.
    """
    return next((count for count, each in enumerate(told, 1) if each in (state, None)), 0)


def journal_of(events: Iterable[Record], parent: str, name: str) -> tuple[object, ...]:
    """The states that a subtask went to, by these events."""
    return tuple(
        each["data"].get("to")
        for each in events
        if (each["type"], each.get("taskId"), each.get("subtaskId")) == (SUBTASK_CHANGED, parent, name)
        and isinstance(each.get("data"), dict)
    )


# The format.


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


def subtask(graph: Record, name: str) -> Record:
    for each in graph["subtasks"]:
        if each["id"] == name:
            found: Record = each
            return found
    raise Failure("TASK_NOT_FOUND", f"{graph['id']} has no subtask {name!r:.80}", taskId=graph["id"])


def order(graph: Record) -> list[str]:
    return definition.in_order({subtask["id"]: subtask["dependsOn"] for subtask in graph["subtasks"]})


def fingerprint(merged: Sequence[Record]) -> str:
    """It ties an aggregate to the commits that it was made from."""
    by_id = sorted(merged, key=lambda source: source["subtaskId"])
    listed = [{key: source[key] for key in ("subtaskId", "ref", "commit")} for source in by_id]
    return hashlib.sha256(records.compact(listed)[:-1]).hexdigest()


def reason(text: str) -> str:
    """A reason is one line, redacted, of bounded length."""
    line = "".join(char if char.isprintable() else " " for char in redact(text)[:MAX_REASON_BYTES])
    return line.encode()[:MAX_REASON_BYTES].decode(errors="ignore")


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
    _require(graph, "the graph", {**_GRAPH, **_GRAPH_MAY}, lifecycle.GRAPH_STATES)
    _require(graph["parentTask"], "parentTask", _PARENT, lifecycle.GRAPH_STATES)
    if graph["integration"] is not None:
        _require(
            {"reason": None, **graph["integration"]}, "the integration", _INTEGRATION, INTEGRATION_STATES
        )
    for each in graph["subtasks"]:
        _require(each, "a subtask", {**_SUBTASK, **_SUBTASK_MAY}, lifecycle.SUBTASK_STATES)
        if not is_portable_id(each["id"]) or not set(map(type, each["dependsOn"])) <= {str}:
            raise ValueError(f"the subtask {each['id']!r:.80} has a malformed id or dependency")
    if not 1 <= len(order(graph)) == len(graph["subtasks"]) <= definition.MAX_SUBTASKS:
        raise ValueError("it has no subtasks, too many, or two with one id")


def _require(holder: object, where: str, types: Record, known: tuple[str, ...]) -> None:
    if not isinstance(holder, dict) or holder.get("state") not in known or "reason" not in holder:
        raise ValueError(f"{where} lacks a known state, or a reason")
    for key, kind in types.items():
        if not isinstance(holder.get(key), kind):
            raise ValueError(f"{where} has a missing or ill-typed {key}")
