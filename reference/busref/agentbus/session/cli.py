"""`busref session` and `busref launch`."""

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple

from busref.agentbus.queue.bus import Bus
from busref.agentbus.session import executables, manager
from busref.agentbus.session.launching import Launch
from busref.flags import Flags, joined
from busspec.agentbus import envelope
from busspec.agentbus.records import Record
from busspec.agentbus.session import keyboard, lifecycle, output
from busspec.refusal import Refused

MAX_FILE_BYTES = 4 * keyboard.MAX_CHARACTERS + 3


def _text(given: Namespace, name: str) -> str:
    """A text from `--NAME`, or from the file that `--NAME-file` names."""
    text, path = getattr(given, name), getattr(given, f"{name}_file")
    if text and path:
        raise Refused("usage", f"give --{name} or --{name}-file, not both")
    return _read_text(path) if path else str(text)


def _read_text(path: str) -> str:
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Refused("too-large", f"{path} is over {keyboard.MAX_CHARACTERS} characters")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refused("bad-value", f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    if "\0" in text:
        raise Refused("bad-value", f"{path} holds NUL bytes, as UTF-16 does; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text).strip("\n")


def _open(bus: Bus, given: Namespace) -> Record:
    prompt = _text(given, "prompt")
    executable = executables.resolve(bus.store.root, bus.init(), given.agent)
    return manager.open_session(bus.store, executable, prompt, language=given.language)._asdict()


def _write(bus: Bus, given: Namespace) -> Record:
    return {"session": manager.write(bus.store, given.id, _text(given, "input"), submit=not given.no_submit)}


def _close(bus: Bus, given: Namespace) -> Record:
    graceful = not given.no_grace
    return {"session": manager.close(bus.store, given.id, graceful=graceful, timeout_ms=given.timeout_ms)}


def _launch(bus: Bus, given: Namespace) -> Record:
    if given.timeout_ms is not None and not 0 < given.timeout_ms < 2**40:
        raise Refused("usage", "--timeout-ms is a number of milliseconds above zero")
    executable = executables.resolve(bus.store.root, bus.init(), given.agent)
    prompt, stored = _text(given, "prompt"), bus.store.path(f"launch/{given.agent}.txt")
    if not prompt and os.path.islink(stored):
        raise Refused("unsafe-path", f"{stored} is a symbolic link")
    if not prompt and os.path.isfile(stored):
        prompt = _read_text(stored)
    if not prompt.strip():
        raise Refused("usage", f"give --prompt or --prompt-file, or write the prompt in {stored}")
    stdout = sys.stderr if given.json else sys.stdout  # the envelope has standard output to itself
    return Launch(bus.store, executable, given.timeout_ms, stdout.fileno()).run(
        prompt, given.language, once=given.once
    )


class Command(NamedTuple):
    summary: str
    perform: Callable[[Bus, Namespace], Record]
    required: dict[str, type]
    optional: dict[str, object]
    """Each flag with its default. False makes it a switch, and None a number with no default."""


_ID: dict[str, type] = {"id": str}
_PROMPT = {"prompt": "", "prompt-file": "", "language": "en"}

COMMANDS = {
    "session.open": Command("reuse or start an agent's Session", _open, {"agent": str}, {**_PROMPT}),
    "session.list": Command(
        "list the Sessions", lambda bus, _: {"sessions": manager.listing(bus.store)}, {}, {}
    ),
    "session.status": Command(
        "show a Session", lambda bus, given: {"session": manager.status(bus.store, given.id)}, _ID, {}
    ),
    "session.inspect": Command(
        "show a Session and its last output",
        lambda bus, given: manager.inspect(bus.store, given.id, given.max_lines, given.max_bytes),
        _ID,
        {"max-lines": output.DEFAULT_LINES, "max-bytes": output.INSPECT_BYTES},
    ),
    "session.read": Command(
        "show the output after a cursor, or the last output",
        lambda bus, given: manager.read(bus.store, given.id, given.cursor, given.max_lines, given.max_bytes),
        _ID,
        {"cursor": None, "max-lines": output.DEFAULT_LINES, "max-bytes": output.MAX_BYTES},
    ),
    "session.write": Command(
        "type text, then Enter", _write, _ID, {"input": "", "input-file": "", "no-submit": False}
    ),
    "session.resize": Command(
        "resize the terminal",
        lambda bus, given: {"session": manager.resize(bus.store, given.id, given.cols, given.rows)},
        {**_ID, "cols": int, "rows": int},
        {},
    ),
    "session.interrupt": Command(
        "type Ctrl-C", lambda bus, given: {"session": manager.interrupt(bus.store, given.id)}, _ID, {}
    ),
    "session.close": Command(
        "end the process", _close, _ID, {"timeout-ms": lifecycle.DEFAULT_CLOSE_MS, "no-grace": False}
    ),
    "launch": Command(
        "run an agent on this terminal, once or under supervision",
        _launch,
        {"agent": str},
        {**_PROMPT, "once": False, "timeout-ms": None},
    ),
}


def main(words: list[str]) -> int:
    if words[0] == "session" and words[1:2] in ([], ["help"], ["-h"], ["--help"]):
        rows = "".join(f"  {name[8:]:<11}{each.summary}\n" for name, each in COMMANDS.items() if "." in name)
        print(
            f"usage: busref session WORD [FLAG VALUE]... [--json]\n\n{rows}\n`--help` after a word lists its flags."
        )
        return 0
    named = words[: 2 if words[0] == "session" else 1]
    name = "parse"
    try:
        given = _parse(named, words[len(named) :])
        name = ".".join(named)
        bus = Bus(given.root or ".")
        result = {"root": bus.store.root, **COMMANDS[name].perform(bus, given)}
    except (Refused, OSError) as error:
        if "--json" not in words:
            raise
        print(
            json.dumps(
                envelope.failure(name, error if isinstance(error, Refused) else Refused("system", str(error)))
            )
        )
        return 2 if name == "parse" else 1
    if given.json:
        print(json.dumps(envelope.success(name, result)))
    else:
        _show(name, result)
    interrupted_by = result.get("launch", {}).get("interruptedBy")
    return 128 + interrupted_by if interrupted_by else 0


def _parse(named: list[str], words: list[str]) -> Namespace:
    command = COMMANDS.get(".".join(named))
    if command is None:
        raise Refused("usage", f"there is no `{' '.join(named)}`; see `busref session --help`")
    flags = Flags(" ".join(named), command.summary)
    for name, kind in command.required.items():
        flags.add_argument(f"--{name}", type=kind, required=True)
    for name, default in {**command.optional, "root": ".", "json": False}.items():
        if default is False:
            flags.add_argument(f"--{name}", action="store_true")
        else:
            kind = str if isinstance(default, str) else int
            flags.add_argument(
                f"--{name}", type=kind, default=default, help=f"default: {default}" if default else None
            )
    return flags.parse_args(joined(words))


def _show(name: str, result: Record) -> None:
    if name == "session.open":
        lines = [result["session"]["id"]]
    elif name == "session.read":
        lines = []
    else:
        lines = list(
            map(_summary, result.get("sessions", [result["session"]] if "session" in result else []))
        )
    excerpt = result if name == "session.read" else result.get("output", {})
    text = "".join(f"{line}\n" for line in lines) + excerpt.get("output", "")
    sys.stdout.buffer.write(_plain(text).encode())
    if excerpt.get("truncated"):
        sys.stdout.flush()
        print(
            f"busref: some output was left out; the next cursor is {excerpt['nextCursor']}", file=sys.stderr
        )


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
