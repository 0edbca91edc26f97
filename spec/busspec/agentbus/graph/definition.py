"""A graph's *definition* is what a user writes:

    {"schemaVersion": 1, "maxConcurrency": 2,
     "parentTask": {"id": "task-demo", "title": "Demo", "planner": "codex", "reviewer": "codex"},
     "subtasks": [{"id": "api", "implementer": "antigravity", "spec": "Add the endpoint."},
                  {"id": "ui", "implementer": "antigravity", "spec": "Call it.", "dependsOn": ["api"]}]}

The parent may add `spec` and `implementer`, and a subtask `title`. Any other key is a fault, because a
misspelt `dependsOn` would otherwise start work too early. Every fault is `TASK_GRAPH_INVALID`.

coordinate-agents refuses three things that its documents allow, so an implementation may take them or not: a text of
white space alone, a Windows device name as an id, and a title that is too long only when counted in UTF-16 units.
"""

import heapq
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import sections
from busspec.agentbus.queue.registry import is_portable_id
from busspec.agentbus.records import Record
from busspec.agentbus.task.record import is_id as is_task_id
from busspec.harness import Reply
from busspec.model import Clauses, Holds
from busspec.rules import Rule, must, should

ACCEPTED = must(
    "graph.definition.accepted",
    "A valid definition of a graph is accepted, up to its limits.",
    sections.INPUT,
)
SHAPE = must(
    "graph.definition.shape",
    "A definition with a missing, unknown, empty or ill-typed field is refused.",
    sections.INPUT,
)
IDS = must(
    "graph.definition.ids",
    "A definition with a malformed, repeated or unknown subtask id is refused.",
    sections.INPUT,
)
ACYCLIC = must(
    "graph.definition.acyclic", "A cycle of dependencies is refused, however long.", sections.INPUT
)
CYCLE_SHOWN = should(
    "graph.definition.cycle-shown",
    "A refusal that shows a cycle, as `a -> b -> a`, shows a real one.",
    "the documents promise a stable diagnostic, and do not say what it holds",
)
AGENTS = must(
    "graph.definition.agents",
    "A definition that names an agent which is not registered is refused.",
    sections.INPUT,
)
LIMITS = must(
    "graph.definition.limits",
    "A definition with over 256 subtasks, a `maxConcurrency` outside 1 to 32, or an overlong text is refused.",
    sections.INPUT,
)
NO_EFFECT = must(
    "graph.definition.no-effect",
    "Validating, or creating from a faulty definition, writes nothing.",
    sections.VALIDATION,
)

SUBTASK_ID = "[a-z][a-z0-9_-]{0,63}"
MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_SUBTASKS = 256
MAX_CONCURRENCY = 32
MAX_TITLE_UNITS = 1024
MAX_SPEC_BYTES = 256 * 1024
LONGEST_CYCLE_SHOWN = 12
"""A longer one may be cut short, even in the middle of an id."""


class Fault(Failure):
    """The refusal of a faulty definition, which knows the rule that forbids it."""

    def __init__(self, rule: Rule, words: str, *, may_pass: bool = False) -> None:
        super().__init__("TASK_GRAPH_INVALID", words, stage="graph-validation")
        self.rule = rule
        self.may_pass = may_pass
        self.is_a_cycle = rule == ACYCLIC


class Offer(NamedTuple):
    """A definition is given to `validate`, or else to `create` under an id that is free."""

    graph: Any
    creates: bool = False


def offer(agents: Collection[str], ask: Offer, reply: Reply, written: Sequence[str]) -> Clauses:
    """`agents` are those that are registered, and `written` the paths that the request changed."""
    if (fault := fault_in(ask.graph, agents)) is None:
        yield Holds(ACCEPTED, reply.ok, "acceptance")
    elif not fault.may_pass:
        refused = reply.refused_with(fault.reason)
        yield Holds(fault.rule, refused, f"{fault.reason}, as {fault}")
        path = cycle_in(ask.graph, reply) if refused and fault.is_a_cycle else None
        if path and len(subtasks := ask.graph["subtasks"]) <= LONGEST_CYCLE_SHOWN:
            edges = {(each["id"], needed) for each in subtasks for needed in each.get("dependsOn", [])}
            real = any(edges.issuperset(pairwise(way)) for way in (path, path[::-1]))
            yield Holds(CYCLE_SHOWN, real, "a cycle of its dependencies", " -> ".join(path))
    if not (ask.creates and reply.ok):
        yield Holds(NO_EFFECT, not written, "nothing written", ", ".join(written[:8]))


def cycle_in(graph: Record, reply: Reply) -> list[str] | None:
    """A refusal's wording is free. Only a path of ids that comes round is judged, and it may run either way."""
    found = re.search(r"[\w-]+( -> [\w-]+)+", str(reply.get("detail")))
    path = found[0].split(" -> ") if found else [""]
    ids = {each["id"] for each in graph["subtasks"]}
    return path if path[-1] in path[:-1] and ids.issuperset(path) else None


def fault_in(given: object, agents: Collection[str]) -> Fault | None:
    try:
        validate(given, agents)
    except Fault as fault:
        return fault
    return None


# The format.


def parse(data: bytes) -> Record:
    try:
        return records.parse(data, MAX_FILE_BYTES)
    except ValueError as error:
        raise Fault(SHAPE, f"the definition cannot be read: {error}") from None


def validate(given: object, agents: Collection[str]) -> Record:
    """The definition in its normal form: texts trimmed, and subtasks and dependencies sorted by id."""
    graph = _object(given, "the graph", ("schemaVersion", "parentTask", "subtasks", "maxConcurrency"))
    if graph["schemaVersion"] != 1 or graph["schemaVersion"] is True:
        raise Fault(SHAPE, "schemaVersion is not 1")
    parent = _parent(graph["parentTask"], agents)
    is_list = isinstance(graph["subtasks"], list)
    if not is_list or not 1 <= len(graph["subtasks"]) <= MAX_SUBTASKS:
        raise Fault(LIMITS if is_list else SHAPE, f"subtasks is not a list of 1 to {MAX_SUBTASKS}")
    bound = graph["maxConcurrency"]
    if bound not in range(1, MAX_CONCURRENCY + 1) or bound is True:
        raise Fault(LIMITS, f"maxConcurrency is not a whole number from 1 to {MAX_CONCURRENCY}")
    subtasks: dict[str, Record] = {}
    for index, each in enumerate(graph["subtasks"]):
        subtask = _subtask(each, f"subtasks[{index}]", agents)
        if subtasks.setdefault(subtask["id"], subtask) is not subtask:
            raise Fault(IDS, f"two subtasks have the id {subtask['id']}")
    in_order({name: subtask["dependsOn"] for name, subtask in subtasks.items()})
    ordered = [subtasks[name] for name in sorted(subtasks)]
    return {"schemaVersion": 1, "parentTask": parent, "subtasks": ordered, "maxConcurrency": int(bound)}


def given_spec(spec: str) -> str:
    """A specification that comes with a dispatch has the same limit. Empty means that none was given."""
    return _texts({"spec": spec}, "dispatch")["spec"] if spec else ""


def in_order(dependencies: Mapping[str, Sequence[str]]) -> list[str]:
    """*Dependency order*: at each turn, the least id whose dependencies have all been taken."""
    dependents: dict[str, list[str]] = {name: [] for name in dependencies}
    for name in sorted(dependencies):
        for needed in dependencies[name]:
            if needed not in dependents:
                raise Fault(IDS, f"{name} depends on {needed!r:.80}, which is not a subtask")
            dependents[needed].append(name)
    missing = {name: len(needed) for name, needed in dependencies.items()}
    free, order = sorted(name for name in missing if not missing[name]), []
    while free:
        order.append(heapq.heappop(free))
        for name in dependents[order[-1]]:
            missing[name] -= 1
            if not missing[name]:
                heapq.heappush(free, name)
    if stuck := {name for name in missing if missing[name]}:
        raise Fault(ACYCLIC, f"the dependencies form a cycle: {' -> '.join(_cycle(dependencies, stuck))}")
    return order


def _cycle(dependencies: Mapping[str, Sequence[str]], stuck: set[str]) -> list[str]:
    """Each stuck subtask waits for another, so following them has to come round."""
    path = [min(stuck)]
    while path[-1] not in path[:-1]:
        path.append(min(stuck.intersection(dependencies[path[-1]])))
    return path[path.index(path[-1]) :]


def _parent(given: object, agents: Collection[str]) -> Record:
    parent = _object(given, "parentTask", ("id", "title", "planner", "reviewer"), ("spec", "implementer"))
    if not is_task_id(parent["id"]):
        raise Fault(SHAPE, "parentTask.id is not `task-`, a letter or digit, and 1 to 127 of A-Z a-z 0-9 _ -")
    for role in ("planner", "implementer", "reviewer"):
        if role in parent:
            _agent(parent[role], f"parentTask.{role}", agents)
    return {**parent, **_texts(parent, "parentTask")}


def _subtask(given: object, where: str, agents: Collection[str]) -> Record:
    subtask = _object(given, where, ("id", "implementer", "spec"), ("title", "dependsOn"))
    # An id names a directory and a branch.
    if not is_portable_id(subtask["id"]):
        raise Fault(
            IDS,
            f"{where}.id is not a-z and then up to 63 of a-z 0-9 _ -, or is a Windows device name",
            may_pass=isinstance(subtask["id"], str) and bool(re.fullmatch(SUBTASK_ID, subtask["id"])),
        )
    _agent(subtask["implementer"], f"{where}.implementer", agents)
    needed = subtask.get("dependsOn", [])
    if not isinstance(needed, list) or not set(map(type, needed)) <= {str}:
        raise Fault(SHAPE, f"{where}.dependsOn is not a list of ids")
    if len(set(needed)) < len(needed):
        raise Fault(IDS, f"{where}.dependsOn names a subtask twice")
    return {**subtask, **_texts(subtask, where), "dependsOn": sorted(needed)}


def _object(given: object, where: str, required: Sequence[str], optional: Sequence[str] = ()) -> Record:
    if not isinstance(given, dict):
        raise Fault(SHAPE, f"{where} is not an object")
    if unknown := given.keys() - {*required, *optional}:
        raise Fault(
            SHAPE,
            f"{where} has the key {min(unknown)!r:.80}; it may have {', '.join([*required, *optional])}",
        )
    for key in required:
        if key not in given:
            raise Fault(SHAPE, f"{where} has no {key}")
    return {key: given[key] for key in (*required, *optional) if key in given}


def _agent(name: object, where: str, agents: Collection[str]) -> None:
    if not isinstance(name, str) or name not in agents:
        raise Fault(
            AGENTS, f"{where} is {name!r:.80}, which is not registered; the agents are {', '.join(agents)}"
        )


def _texts(holder: Record, where: str) -> dict[str, str]:
    texts: dict[str, str] = {}
    for key in ("title", "spec"):
        if key in holder:
            if not isinstance(holder[key], str) or not holder[key].strip():
                is_space = isinstance(holder[key], str) and holder[key] != ""
                raise Fault(SHAPE, f"{where}.{key} is blank or not a string", may_pass=is_space)
            texts[key] = holder[key].strip()
    if len(texts.get("title", "").encode("utf-16-le", "surrogatepass")) > 2 * MAX_TITLE_UNITS:
        fits = len(texts["title"]) <= MAX_TITLE_UNITS
        raise Fault(LIMITS, f"{where}.title is over {MAX_TITLE_UNITS} characters", may_pass=fits)
    if len(texts.get("spec", "").encode("utf-8", "surrogatepass")) > MAX_SPEC_BYTES:
        raise Fault(LIMITS, f"{where}.spec is over {MAX_SPEC_BYTES >> 10} KiB")
    return texts
