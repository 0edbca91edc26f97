"""`busref task graph-OP`, with coordinate-agents' words and envelope."""

import sys

from busref import arguments, streams
from busref.agentbus import commandline
from busref.agentbus.commandline import Command
from busref.agentbus.graph import display, storage
from busref.agentbus.graph.graphs import Graphs
from busref.agentbus.store import Store
from busref.agentbus.task import texts
from busref.arguments import REQUIRED, Flag, Given
from busref.streams import printable
from busspec.agentbus.graph import definition
from busspec.agentbus.graph.dispatch import DEFAULT_WAIT_MS
from busspec.agentbus.records import Record
from busspec.agentbus.session.lifecycle import DEFAULT_CLOSE_MS
from busspec.refusal import Refused


def _definition(given: Given) -> Record:
    return definition.parse(streams.read(given.input, definition.MAX_FILE_BYTES + 1))


def _stored(store: Store, given: Given) -> Record:
    return {"graph": storage.read(store, given.id)}


def _dispatch(graphs: Graphs, given: Given) -> Record:
    spec = texts.text(given, "spec")
    return graphs.dispatch(given.id, given.subtask, spec=spec, wait_ms=given.session_wait_ms)


def _run(graphs: Graphs, given: Given) -> Record:
    shown = {each["id"]: each["state"] for each in graphs.plan(given.id)["subtasks"]}
    width = max(map(len, shown))

    def progress(graph: Record) -> None:
        done = f"{sum(each['state'] == 'SUCCEEDED' for each in graph['subtasks'])}/{len(shown)}"
        for subtask in graph["subtasks"]:
            if shown[subtask["id"]] != subtask["state"] != "READY" and not given.json:
                line = f"[{done}] {subtask['id']:<{width}}  {display.describe(subtask)}"
                print(printable(line), file=sys.stderr)
            shown[subtask["id"]] = subtask["state"]

    return graphs.run(given.id, wait_ms=given.session_wait_ms, until_done=given.until_done, progress=progress)


def _review(graphs: Graphs, given: Given) -> Record:
    feedback, evidence = texts.text(given, "feedback"), texts.evidence(given)
    return graphs.review(given.id, given.decision, feedback=feedback, evidence=evidence)


def _stop(graphs: Graphs, given: Given) -> Record:
    return graphs.stop(
        given.id, given.subtask, reason=given.reason, force=given.force, timeout_ms=given.timeout_ms
    )


def _cleanup(graphs: Graphs, given: Given) -> Record:
    return graphs.cleanup(given.id, given.subtask, force=given.force, timeout_ms=given.timeout_ms)


_INPUT = Flag("input", "the definition's file, or - for standard input", REQUIRED, is_path=True)
_ID = Flag("id", "the graph; as the first word, it needs no flag", REQUIRED)
# An empty --subtask, as from an unset shell variable, must not pass for all of them.
_SOME = (_ID, Flag("subtask", "only this one; as the second word, it needs no flag", None))
_WAIT = Flag("session-wait-ms", "how long to wait for completions", DEFAULT_WAIT_MS)
_CLEANING = (
    *_SOME,
    Flag("force", "discard uncommitted work", False),
    Flag("timeout-ms", "how long an agent has to end", DEFAULT_CLOSE_MS),
)

COMMANDS: dict[str, Command[Graphs]] = {
    "validate": Command(
        "check a definition, writing nothing",
        lambda graphs, given: graphs.validate(_definition(given)),
        _INPUT,
        only_shows=True,
    ),
    "create": Command("create a graph", lambda graphs, given: graphs.create(_definition(given)), _INPUT),
    "status": Command(
        "take any completions, and draw the graph",
        lambda graphs, given: graphs.status(given.id),
        _ID,
        stored=_stored,
    ),
    "inspect": Command(
        "show the graph, its Sessions and its events, changing nothing",
        lambda graphs, given: graphs.inspect(given.id),
        _ID,
        stored=_stored,
    ),
    "plan": Command(
        "show what graph-run would start", lambda graphs, given: graphs.plan(given.id), _ID, only_shows=True
    ),
    "dispatch": Command(
        "start one subtask",
        _dispatch,
        _ID,
        Flag("subtask", "as the second word, it needs no flag", REQUIRED),
        *texts.SPEC,
        _WAIT,
    ),
    "run": Command(
        "start the eligible subtasks; with --until-done, those that they unlock too",
        _run,
        _ID,
        _WAIT,
        Flag("until-done", "go on until nothing more can start; exit 1 unless all succeeded", False),
    ),
    "integrate": Command("build the aggregate", lambda graphs, given: graphs.integrate(given.id), _ID),
    "review": Command(
        "decide: REVIEW_APPROVED, or CHANGES_REQUESTED with feedback", _review, _ID, *texts.REVIEW
    ),
    "recover": Command(
        "settle subtasks after an interruption",
        lambda graphs, given: graphs.recover(given.id, given.subtask),
        *_SOME,
    ),
    "resume": Command(
        "make failed and stopped subtasks ready, or reopen one for rework",
        lambda graphs, given: graphs.resume(given.id, given.subtask),
        *_SOME,
    ),
    "stop": Command("stop subtasks, and clean them up", _stop, *_CLEANING, Flag("reason", "why")),
    "cleanup": Command(
        "close Sessions and remove worktrees; --force discards uncommitted work", _cleanup, *_CLEANING
    ),
}


def main(words: list[str]) -> int:
    _, word, *rest = words
    operation = word.removeprefix("graph-")
    if operation in ("graph", "help"):
        print(commandline.usage("task graph-OP", {name: each.summary for name, each in COMMANDS.items()}))
        return 0
    name = commandline.PARSE
    try:
        if not (command := COMMANDS.get(operation)):
            raise arguments.misuse("task graph", f"there is no `task {word}`")
        given = arguments.parse(f"task {word}", command.summary, command.flags, _flagged(rest))
        name = f"task.{word}"
        texts.require_utf8(command.flags, given)
        _, perform = command.bound(Graphs, given)
        result = perform()
    except (Refused, OSError) as error:
        return commandline.refuse(name, error, rest)
    command.answer(name, result, given, _text)
    # A script that waits for the whole graph needs to know whether it can go on to integrate.
    return int(vars(given).get("until_done", False) and result["state"] != "REVIEWING")


def _flagged(words: list[str]) -> list[str]:
    """The graph's id, and then the subtask's, may come first without their flags."""
    for index, flag in enumerate(("id", "subtask")):
        if index == len(words) or words[index].startswith("-"):
            break
        words = [*words[:index], f"--{flag}={words[index]}", *words[index + 1 :]]
    return words


def _text(result: Record) -> str:
    return "".join(f"{printable(line)}\n" for line in display.lines(result))
