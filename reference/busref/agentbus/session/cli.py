"""`busref session` and `busref launch`."""

import os
import re
import sys
from contextlib import suppress

from busref import arguments, streams
from busref.agentbus import commandline
from busref.agentbus.commandline import Command
from busref.agentbus.queue.bus import Bus
from busref.agentbus.session import executables, files, manager
from busref.agentbus.session.executables import Executable
from busref.agentbus.session.launching import Launch
from busref.agentbus.store import Store
from busref.arguments import REQUIRED, Flag, Given
from busspec.agentbus.records import Record
from busspec.agentbus.session import keyboard, lifecycle, output, record
from busspec.refusal import Refused

MAX_FILE_BYTES = 4 * keyboard.MAX_CHARACTERS + 3


def _text(given: Given, name: str) -> str:
    """A text from `--NAME`, or from the file that `--NAME-file` names."""
    path = commandline.file_of(given, name)
    return _read_text(path) if path else str(getattr(given, name))


def _prompt(given: Given) -> str:
    prompt = _text(given, "prompt")
    if given.prompt_file and not prompt.strip():
        streams.remark(f"{streams.name_of(given.prompt_file)} is empty, so it gives no prompt")
    return prompt


def _read_text(path: str) -> str:
    def too_large(file: str) -> Refused:
        return Refused("too-large", f"{file} is over {keyboard.MAX_CHARACTERS} characters")

    text = commandline.read_text(path, MAX_FILE_BYTES, too_large)
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).strip("\n")


def _open(bus: Bus, given: Given) -> Record:
    prompt = _prompt(given)
    executable = executables.resolve(bus.store.root, bus.init(), given.agent)
    return manager.open_session(bus.store, executable, prompt, language=given.language)._asdict()


def _write(bus: Bus, given: Given) -> Record:
    return {"session": manager.write(bus.store, given.id, _text(given, "input"), submit=not given.no_submit)}


def _close(bus: Bus, given: Given) -> Record:
    graceful = not given.no_grace
    return {"session": manager.close(bus.store, given.id, graceful=graceful, timeout_ms=given.timeout_ms)}


def _launch(bus: Bus, given: Given) -> Record:
    if given.timeout_ms is not None and not 0 < given.timeout_ms < 2**40:
        raise Refused("usage", "--timeout-ms is a number of milliseconds above zero")
    prompt, config = _prompt(given), bus.init()

    def run(executable: Executable, text: str) -> Record:
        stdout = sys.stderr if given.json else sys.stdout  # the envelope has standard output to itself
        launch = Launch(bus.store, executable, given.timeout_ms, stdout.fileno())
        return launch.run(text, given.language, once=given.once or given.id is not None)

    if given.id is None:
        executable = executables.resolve(bus.store.root, config, given.agent)
        return run(executable, _standing_prompt(bus.store, given.agent, prompt))
    from busref.agentbus.task import launching  # too heavy for the other commands

    lead = f"{prompt}\n\n" if prompt else ""
    return launching.launch(
        bus.store, config, given.id, given.agent, lambda each, order: run(each, lead + order)
    )


def _standing_prompt(store: Store, agent: str, prompt: str) -> str:
    stored = store.path(f"launch/{agent}.txt")
    if not prompt and os.path.islink(stored):
        raise Refused("unsafe-path", f"{stored} is a symbolic link")
    if not prompt and os.path.isfile(stored):
        prompt = _read_text(stored)
    if not prompt.strip():
        raise Refused("usage", f"give --prompt or --prompt-file, or write the prompt in {stored}")
    return prompt


def _all_stored(store: Store, given: Given) -> Record:
    sessions = []
    for session_id in files.ids(store):
        with suppress(Refused):  # as in a repository, a damaged record hides no other
            sessions.append(record.public(files.load(store, session_id)))
    return {"sessions": sorted(sessions, key=lambda session: str(session.get("createdAt")))}


_ID = Flag("id", "the Session", REQUIRED)
_LINES = Flag("max-lines", "the most lines to show", output.DEFAULT_LINES)
_PROMPT = (
    *commandline.text_flags("prompt", "the agent's first prompt"),
    Flag("language", "for its adapter", "en"),
)

COMMANDS: dict[str, Command[Bus]] = {
    "session.open": Command(
        "reuse or start an agent's Session", _open, Flag("agent", "whose", REQUIRED), *_PROMPT
    ),
    "session.list": Command(
        "list the Sessions", lambda bus, _: {"sessions": manager.listing(bus.store)}, stored=_all_stored
    ),
    "session.status": Command(
        "show a Session",
        lambda bus, given: {"session": manager.status(bus.store, given.id)},
        _ID,
        stored=lambda store, given: {"session": record.public(files.load(store, given.id))},
    ),
    "session.inspect": Command(
        "show a Session and its last output",
        lambda bus, given: manager.inspect(bus.store, given.id, given.max_lines, given.max_bytes),
        _ID,
        _LINES,
        Flag("max-bytes", "the most bytes to show", output.INSPECT_BYTES),
        only_shows=True,
    ),
    "session.read": Command(
        "show the output after a cursor, or the last output",
        lambda bus, given: manager.read(bus.store, given.id, given.cursor, given.max_lines, given.max_bytes),
        _ID,
        Flag("cursor", "where an earlier read ended", None, kind=int),
        _LINES,
        Flag("max-bytes", "the most bytes to show", output.MAX_BYTES),
        only_shows=True,
    ),
    "session.write": Command(
        "type text, then Enter",
        _write,
        _ID,
        *commandline.text_flags("input", "what to type"),
        Flag("no-submit", "leave out the Enter", False),
    ),
    "session.resize": Command(
        "resize the terminal",
        lambda bus, given: {"session": manager.resize(bus.store, given.id, given.cols, given.rows)},
        _ID,
        Flag("cols", "its width", REQUIRED, kind=int),
        Flag("rows", "its height", REQUIRED, kind=int),
    ),
    "session.interrupt": Command(
        "type Ctrl-C", lambda bus, given: {"session": manager.interrupt(bus.store, given.id)}, _ID
    ),
    "session.close": Command(
        "end the process",
        _close,
        _ID,
        Flag("timeout-ms", "how long it has to end", lifecycle.DEFAULT_CLOSE_MS),
        Flag("no-grace", "type no Ctrl-C first", False),
    ),
    "launch": Command(
        "run an agent on this terminal, once or under supervision",
        _launch,
        Flag("agent", "which; required without --id", None),
        Flag("id", "dispatch this Task, and run its implementer once with the order", None),
        *_PROMPT,
        Flag("once", "do not start it again for new messages", False),
        Flag("timeout-ms", "end a run that takes longer", None, kind=int),
    ),
}


def main(words: list[str]) -> int:
    if words[0] == "session" and words[1:2] in ([], ["help"], ["-h"], ["--help"]):
        summaries = {name.partition(".")[2]: each.summary for name, each in COMMANDS.items() if "." in name}
        print(commandline.usage("session WORD", summaries))
        return 0
    named = words[: 2 if words[0] == "session" else 1]
    name = commandline.PARSE
    try:
        if not (command := COMMANDS.get(".".join(named))):
            raise arguments.misuse("session", f"there is no `{' '.join(named)}`")
        given = arguments.parse(" ".join(named), command.summary, command.flags, words[len(named) :])
        if named == ["launch"] and given.agent is None and given.id is None:
            raise arguments.misuse("launch", "--agent or --id is required")
        name = ".".join(named)
        arguments.require_utf8(command.flags, given)
        _, perform = command.bound(Bus, given)
        result = perform()
    except (Refused, OSError) as error:
        return commandline.refuse(name, error, words)
    command.answer(name, result, given, lambda result: _shown(name, result))
    if not given.json and (excerpt := _excerpt(name, result)).get("truncated"):
        streams.remark(f"some output was left out; the next cursor is {excerpt['nextCursor']}")
    interrupted_by = result.get("launch", {}).get("interruptedBy")
    return 128 + interrupted_by if interrupted_by else 0


def _excerpt(name: str, result: Record) -> Record:
    return result if name == "session.read" else result.get("output", {})


def _shown(name: str, result: Record) -> str:
    if name == "launch" and "task" in result:
        from busref.agentbus.task import display

        return display.text(result)
    if name == "session.open":
        lines = [result["session"]["id"]]
    elif name == "session.read":
        lines = []
    else:
        lines = list(
            map(_summary, result.get("sessions", [result["session"]] if "session" in result else []))
        )
    heading = "".join(f"{streams.printable(line)}\n" for line in lines)
    return heading + _plain(_excerpt(name, result).get("output", ""))


def _summary(session: Record) -> str:
    facts = [f"{key} {session[key]}" for key in ("pid", "exitCode", "signal") if session.get(key) is not None]
    line = "  ".join(
        map(str, (session["id"], session["agent"], session["state"], session["command"], *facts))
    )
    return line + (f"  ({session['error']})" if session.get("error") else "")


def _plain(text: str) -> str:
    """An agent's output with no power over this terminal: colours and moves go, other controls are spelt out."""
    text = re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|\r(?=\n)", "", text).replace("\r", "\n")
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)
