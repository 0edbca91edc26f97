"""`busref task`, `busref release` and `busref recover inspect`, with coordinate-agents' words and envelope."""

from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from busref.agentbus.task import commandline, display, storage
from busref.agentbus.task.choices import DEFAULT_GRACE_MS
from busref.agentbus.task.tasks import Tasks
from busspec.agentbus import envelope
from busspec.agentbus.queue.recovery import DEFAULT_STALE_AFTER_SECONDS
from busspec.agentbus.records import Record
from busspec.agentbus.task import record
from busspec.refusal import Refused

GRAPH = "busref.agentbus.graph.cli"
ALSO_FOR_GRAPHS = ("task.status", "task.inspect", "task.review")


def _create(tasks: Tasks, given: Namespace) -> Record:
    roles = {role: getattr(given, role) for role in record.ROLES}
    return tasks.create(given.title, task_id=given.id, spec=commandline.text(given, "spec"), **roles)


def _review(tasks: Tasks, given: Namespace) -> Record:
    return tasks.review(
        given.id,
        given.decision,
        feedback=commandline.text(given, "feedback"),
        evidence=commandline.evidence(given),
    )


class Command(NamedTuple):
    summary: str
    perform: Callable[[Tasks, Namespace], Record]
    flags: commandline.Defaults


_STATUS = Command(
    "take any completion, and show the Task", lambda tasks, given: tasks.status(given.id), {"id": ""}
)

COMMANDS = {
    "task.create": Command(
        "create a Task",
        _create,
        {"title": None, "id": "", "spec": "", "spec-file": "", **dict.fromkeys(record.ROLES, "")},
    ),
    "task.dispatch": Command(
        "hand a Task to its implementer",
        lambda tasks, given: tasks.dispatch(
            given.id, spec=commandline.text(given, "spec"), wait_ms=given.wait_ms
        ),
        {"id": "", "spec": "", "spec-file": "", "wait-ms": DEFAULT_GRACE_MS},
    ),
    "task.status": _STATUS,
    "task.inspect": _STATUS,
    "task.list": Command("list the Tasks, latest first", lambda tasks, _: tasks.all(), {}),
    "task.review": Command(
        "decide: REVIEW_APPROVED, or CHANGES_REQUESTED with feedback",
        _review,
        {"id": "", "decision": None, "feedback": "", "feedback-file": "", "evidence": ""},
    ),
    "task.stop": Command(
        "stop a Task; its Session goes on",
        lambda tasks, given: tasks.stop(given.id, reason=given.reason),
        {"id": "", "reason": ""},
    ),
    "task.resume": Command(
        "make a stopped or failed Task ready to dispatch",
        lambda tasks, given: tasks.resume(given.id),
        {"id": ""},
    ),
    "task.error": Command(
        "mark a Task as failed",
        lambda tasks, given: tasks.error(given.id, code=given.error_code, reason=given.reason),
        {"id": "", "error-code": envelope.CATCH_ALL, "reason": ""},
    ),
    "recover.inspect": Command(
        "show a Task, its Session and its stale claims, changing nothing",
        lambda tasks, given: tasks.recover_inspect(given.id, stale_after_seconds=given.stale_after_seconds),
        {"id": "", "stale-after-seconds": float(DEFAULT_STALE_AFTER_SECONDS)},
    ),
    "release.approve": Command(
        "open the gate for the reviewed commit, with --confirm RELEASE_APPROVED",
        lambda tasks, given: tasks.approve_release(given.id, given.confirm, commit=given.commit),
        {"id": None, "confirm": None, "commit": ""},
    ),
    "release.check": Command(
        "exit 0 only if the gate is open, and for --commit if that is given",
        lambda tasks, given: tasks.check_release(given.id, commit=given.commit),
        {"id": None, "commit": ""},
    ),
}


def main(words: list[str]) -> int:
    group, word, *rest = words if len(words) > 1 else [*words, "--help"]
    if group == "task" and word.split("-")[0] == "graph":
        named = word == "graph" and rest and not rest[0].startswith("-")
        return _graph([f"graph-{rest[0]}", *rest[1:]] if named else [word, *rest])
    if word in ("help", "-h", "--help"):
        print(_usage(group))
        return 0
    name = "parse"
    try:
        given = _parse(group, word, rest)
        name = f"{group}.{word}"
        tasks = Tasks(given.root or ".")
        if vars(given).get("id", "") is None and name != "task.create":
            given.id = storage.default_id(tasks.store)
        if name in ALSO_FOR_GRAPHS and storage.is_graph(tasks.store, given.id):
            return _graph([f"graph-{word}", *rest])
        result = {"root": tasks.store.root, **COMMANDS[name].perform(tasks, given)}
    except (Refused, OSError) as error:
        return commandline.refuse(name, error, rest)
    commandline.answer(name, result, given, display.text)
    return 0


def _graph(words: list[str]) -> int:
    status: int = import_module(GRAPH).main(["task", *words])
    return status


def _usage(group: str) -> str:
    rows = {name.partition(".")[2]: each.summary for name, each in COMMANDS.items() if name.startswith(group)}
    if group == "task":
        rows["graph-OP"] = "work with a Task Graph; see `busref task graph --help`"
    table = "".join(f"  {word:<10}{summary}\n" for word, summary in rows.items())
    return f"usage: busref {group} WORD [FLAG VALUE]... [--json]\n\n{table}\n`--help` after a word lists its flags."


def _parse(group: str, word: str, rest: list[str]) -> Namespace:
    command = COMMANDS.get(f"{group}.{word}")
    if command is None:
        raise Refused("usage", f"there is no `{group} {word}`; see `busref {group} --help`")
    return commandline.parse(f"{group} {word}", command.summary, command.flags, rest)
