"""`busref task graph-OP`, with coordinate-agents' words and envelope."""

import sys
from argparse import Namespace
from collections.abc import Callable

from busref.agentbus.graph import display
from busref.agentbus.graph.graphs import Graphs
from busref.agentbus.task import commandline
from busref.agentbus.task.commandline import Defaults
from busref.agentbus.task.display import printable
from busspec.agentbus.graph import definition
from busspec.agentbus.graph.dispatch import DEFAULT_WAIT_MS
from busspec.agentbus.records import Record
from busspec.agentbus.session.lifecycle import DEFAULT_CLOSE_MS
from busspec.refusal import Refused


def _definition(given: Namespace) -> Record:
    with open(given.input, "rb") as file:
        return definition.parse(file.read(definition.MAX_FILE_BYTES + 1))


def _dispatch(graphs: Graphs, given: Namespace) -> Record:
    spec = commandline.text(given, "spec")
    return graphs.dispatch(given.id, given.subtask, spec=spec, wait_ms=given.session_wait_ms)


def _run(graphs: Graphs, given: Namespace) -> Record:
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


def _review(graphs: Graphs, given: Namespace) -> Record:
    feedback, evidence = commandline.text(given, "feedback"), commandline.evidence(given)
    return graphs.review(given.id, given.decision, feedback=feedback, evidence=evidence)


def _stop(graphs: Graphs, given: Namespace) -> Record:
    return graphs.stop(
        given.id, given.subtask, reason=given.reason, force=given.force, timeout_ms=given.timeout_ms
    )


def _cleanup(graphs: Graphs, given: Namespace) -> Record:
    return graphs.cleanup(given.id, given.subtask, force=given.force, timeout_ms=given.timeout_ms)


_ALL: Defaults = {"id": None}
_SOME: Defaults = {"id": None, "subtask": ""}
_CLEANING: Defaults = {**_SOME, "force": False, "timeout-ms": DEFAULT_CLOSE_MS}

COMMANDS: dict[str, tuple[str, Callable[[Graphs, Namespace], Record], Defaults]] = {
    "validate": (
        "check a definition, writing nothing",
        lambda graphs, given: graphs.validate(_definition(given)),
        {"input": None},
    ),
    "create": ("create a graph", lambda graphs, given: graphs.create(_definition(given)), {"input": None}),
    "status": (
        "take any completions, and draw the graph",
        lambda graphs, given: graphs.status(given.id),
        _ALL,
    ),
    "inspect": (
        "show the graph, its Sessions and its events, changing nothing",
        lambda graphs, given: graphs.inspect(given.id),
        _ALL,
    ),
    "plan": ("show what graph-run would start", lambda graphs, given: graphs.plan(given.id), _ALL),
    "dispatch": (
        "start one subtask",
        _dispatch,
        {"id": None, "subtask": None, "spec": "", "spec-file": "", "session-wait-ms": DEFAULT_WAIT_MS},
    ),
    "run": (
        "start the eligible subtasks; with --until-done, those that they unlock too",
        _run,
        {"id": None, "session-wait-ms": DEFAULT_WAIT_MS, "until-done": False},
    ),
    "integrate": ("build the aggregate", lambda graphs, given: graphs.integrate(given.id), _ALL),
    "review": (
        "decide: REVIEW_APPROVED, or CHANGES_REQUESTED with feedback",
        _review,
        {"id": None, "decision": None, "feedback": "", "feedback-file": "", "evidence": ""},
    ),
    "recover": (
        "settle subtasks after an interruption",
        lambda graphs, given: graphs.recover(given.id, given.subtask),
        _SOME,
    ),
    "resume": (
        "make failed and stopped subtasks ready, or reopen one for rework",
        lambda graphs, given: graphs.resume(given.id, given.subtask),
        _SOME,
    ),
    "stop": ("stop subtasks, and clean them up", _stop, {**_CLEANING, "reason": ""}),
    "cleanup": (
        "close Sessions and remove worktrees; --force discards uncommitted work",
        _cleanup,
        _CLEANING,
    ),
}


def main(words: list[str]) -> int:
    _, word, *rest = words
    operation = word.removeprefix("graph-")
    if operation in ("graph", "help"):
        rows = "".join(f"  {name:<11}{summary}\n" for name, (summary, _, _) in COMMANDS.items())
        print(
            f"usage: busref task graph-OP [FLAG VALUE]... [--json]\n\n{rows}\n`--help` after one lists its flags."
        )
        return 0
    name = "parse"
    try:
        if operation not in COMMANDS:
            raise Refused("usage", f"there is no `task {word}`; see `busref task graph --help`")
        summary, perform, defaults = COMMANDS[operation]
        given = commandline.parse(f"task {word}", summary, defaults, _flagged(rest))
        name = f"task.{word}"
        graphs = Graphs(given.root or ".")
        result = {"root": graphs.store.root, **perform(graphs, given)}
    except (Refused, OSError) as error:
        return commandline.refuse(name, error, rest)
    commandline.answer(name, result, given, _text)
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
