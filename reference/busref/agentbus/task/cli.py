"""`busref task`, `busref release` and `busref recover inspect`, with coordinate-agents' words and envelope."""

from busref import arguments
from busref.agentbus import commandline
from busref.agentbus.commandline import Command
from busref.agentbus.store import Store
from busref.agentbus.task import display, storage, texts
from busref.agentbus.task.choices import DEFAULT_GRACE_MS
from busref.agentbus.task.tasks import Tasks
from busref.arguments import REQUIRED, Flag, Given
from busspec.agentbus import envelope
from busspec.agentbus.queue.durations import DEFAULT_STALE_AFTER_SECONDS
from busspec.agentbus.records import Record
from busspec.agentbus.task import record
from busspec.refusal import Refused

ALSO_FOR_GRAPHS = ("task.status", "task.inspect", "task.review")


def _create(tasks: Tasks, given: Given) -> Record:
    roles = {role: getattr(given, role) for role in record.ROLES}
    return tasks.create(given.title, task_id=given.id, spec=texts.text(given, "spec"), **roles)


def _review(tasks: Tasks, given: Given) -> Record:
    feedback, evidence = texts.text(given, "feedback"), texts.evidence(given)
    return tasks.review(given.id, given.decision, feedback=feedback, evidence=evidence)


def _all_stored(store: Store, given: Given) -> Record:
    return dict(zip(("tasks", "damaged"), storage.read_all(store), strict=True))


# An empty --id or --commit, as from an unset shell variable, must not pass for an absent one.
_ID = Flag("id", "the Task (default: the latest that is open)", None)
_RELEASE = (
    Flag("id", "the Task", REQUIRED),
    Flag("commit", "refuse unless this is the reviewed commit", None),
)
_REASON = Flag("reason", "why")

_STATUS = Command[Tasks](
    "take any completion, and show the Task",
    lambda tasks, given: tasks.status(given.id),
    _ID,
    stored=lambda store, given: {"task": storage.read(store, given.id)},
)

COMMANDS: dict[str, Command[Tasks]] = {
    "task.create": Command(
        "create a Task",
        _create,
        Flag("title", "a few words", REQUIRED),
        Flag("id", "task- and a name (default: a new one)", None),
        *texts.SPEC,
        *(Flag(role, "an agent (default: the registry's)") for role in record.ROLES),
    ),
    "task.dispatch": Command(
        "hand a Task to its implementer",
        lambda tasks, given: tasks.dispatch(given.id, spec=texts.text(given, "spec"), wait_ms=given.wait_ms),
        _ID,
        *texts.SPEC,
        Flag("wait-ms", "how long to wait for the completion", DEFAULT_GRACE_MS),
    ),
    "task.status": _STATUS,
    "task.inspect": _STATUS,
    "task.list": Command("list the Tasks, latest first", lambda tasks, _: tasks.all(), stored=_all_stored),
    "task.review": Command(
        "decide: REVIEW_APPROVED, or CHANGES_REQUESTED with feedback", _review, _ID, *texts.REVIEW
    ),
    "task.stop": Command(
        "stop a Task; its Session goes on",
        lambda tasks, given: tasks.stop(given.id, reason=given.reason),
        _ID,
        _REASON,
    ),
    "task.resume": Command(
        "make a stopped or failed Task ready to dispatch", lambda tasks, given: tasks.resume(given.id), _ID
    ),
    "task.error": Command(
        "mark a Task as failed",
        lambda tasks, given: tasks.error(given.id, code=given.error_code, reason=given.reason),
        _ID,
        Flag("error-code", "one of the envelope's codes", envelope.CATCH_ALL),
        _REASON,
    ),
    "recover.inspect": Command(
        "show a Task, its Session and its stale claims, changing nothing",
        lambda tasks, given: tasks.recover_inspect(given.id, stale_after_seconds=given.stale_after_seconds),
        _ID,
        Flag(
            "stale-after-seconds",
            "the age at which a claim with no lease is stale",
            float(DEFAULT_STALE_AFTER_SECONDS),
        ),
        only_shows=True,
    ),
    "release.approve": Command(
        "open the gate for the reviewed commit, with --confirm RELEASE_APPROVED",
        lambda tasks, given: tasks.approve_release(given.id, given.confirm, commit=given.commit),
        *_RELEASE,
        Flag("confirm", "RELEASE_APPROVED", REQUIRED),
    ),
    # Its exit status is its answer, so that stands even if nothing can be printed.
    "release.check": Command(
        "exit 0 only if the gate is open, and for --commit if that is given",
        lambda tasks, given: tasks.check_release(given.id, commit=given.commit),
        *_RELEASE,
    ),
}


def main(words: list[str]) -> int:
    group, word, *rest = words if len(words) > 1 else [*words, "--help"]
    if group == "task" and word.split("-")[0] == "graph":
        named = word == "graph" and rest and not rest[0].startswith("-")
        return _graph([f"graph-{rest[0]}", *rest[1:]] if named else [word, *rest])
    if word in ("help", *arguments.HELP):
        print(_usage(group))
        return 0
    name = commandline.PARSE
    try:
        if not (command := COMMANDS.get(f"{group}.{word}")):
            raise arguments.misuse(group, f"there is no `{group} {word}`")
        given = arguments.parse(f"{group} {word}", command.summary, command.flags, rest)
        name = f"{group}.{word}"
        texts.require_utf8(command.flags, given)
        store, perform = command.bound(Tasks, given)
        if _ID in command.flags and given.id is None:
            given.id = storage.default_id(store)
        if name in ALSO_FOR_GRAPHS and storage.is_graph(store, given.id):
            return _graph([f"graph-{word}", *rest])
        result = perform()
    except (Refused, OSError) as error:
        return commandline.refuse(name, error, words)
    command.answer(name, result, given, display.text)
    return 0


def _graph(words: list[str]) -> int:
    from busref.agentbus.graph import cli  # too heavy for a plain Task

    return cli.main(["task", *words])


def _usage(group: str) -> str:
    rows = {name.partition(".")[2]: each.summary for name, each in COMMANDS.items() if name.startswith(group)}
    if group == "task":
        rows["graph-OP"] = "work with a Task Graph; see `busref task graph --help`"
    return commandline.usage(f"{group} WORD", rows)
