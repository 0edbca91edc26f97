"""The `busref` command. Agents run it once per message, so it imports only the part that was asked for."""

import gc
import os
import sys
from itertools import takewhile

from busref import startup, streams
from busspec import NOT_ON_WINDOWS, VERSION
from busspec.refusal import Refused

QUEUE = "busref.agentbus.queue.cli"
TASK = "busref.agentbus.task.cli"
SESSION = "busref.agentbus.session.cli"

# Each module has `main(words)`, which takes the whole command line and returns the exit status.
COMMANDS = {
    "init": (QUEUE, "create the bus in this git repository"),
    "send": (QUEUE, "publish a message"),
    "wait": (QUEUE, "claim the oldest message, waiting for one if need be"),
    "complete": (QUEUE, "mark a claimed message as processed"),
    "messages": (QUEUE, "list messages or read one, claiming nothing"),
    "recover": (QUEUE, "return stale claims to their inboxes"),
    "state": (QUEUE, "record an agent's state"),
    "status": (QUEUE, "show states and queue lengths"),
    "agent-add": (QUEUE, "register an agent"),
    "agent-list": (QUEUE, "show the registered agents"),
    "task": (TASK, "create, dispatch and review Tasks and Task Graphs"),
    "release": (TASK, "open or check the release gate"),
    "session": (SESSION, "open, read, write to and close Sessions"),
    "launch": (SESSION, "run an agent on this terminal, once or under supervision"),
    "clean": (QUEUE, "delete the bus"),
    "events": ("busref.agentbus.events.cli", "show or follow the event journal"),
    "drain": ("busref.aotx.drain.cli", "render aotx records, from a live ring or stored segments"),
    "harness": ("busref.harness", "answer the conformance suite on standard input and output"),
}


def script() -> int:
    """`main` as a whole process."""
    if sys.platform == "win32":
        return main()
    if sys.getfilesystemencoding() != "utf-8" and not sys.flags.utf8_mode:
        # A bus is UTF-8 in every locale. Only as it starts can Python be told so, for arguments and paths too.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    streams.adopt()
    # Collecting during imports, and taking the interpreter down, would be a fifth of a queue command's time.
    gc.set_threshold(100_000)
    if not sys.argv[1:] or COMMANDS.get(sys.argv[1], ("",))[0] != QUEUE:
        status = main()
        gc.freeze()
        return status
    if sys.argv[1] in startup.HURRIED:
        startup.hurry()
    os._exit(main())  # these commands start no thread and leave no file open


def main() -> int:
    if sys.platform == "win32":
        streams.remark(NOT_ON_WINDOWS)
        return 2
    try:
        try:
            return _run(sys.argv[1:])
        finally:
            sys.stdout.flush()
    except Refused as refusal:
        streams.remark(f"{refusal} [{refusal.reason}]")
    except BrokenPipeError:
        return 141
    except OSError as error:
        streams.remark(f"{explained(error)} [system]")
    except KeyboardInterrupt:
        return 130
    return 1


def explained(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def _run(words: list[str]) -> int:
    match words:
        case ["--version", *_]:
            print(f"busref {VERSION}")
        case ["help", command, *_] if command != "help" and not command.startswith("-"):
            return _run([*takewhile(lambda word: not word.startswith("-"), words[1:]), "--help"])
        case [] | ["help" | "-h" | "--help", *_]:
            from busref.arguments import listing

            summaries = {name: summary for name, (_, summary) in COMMANDS.items()}
            last_line = "`busref help COMMAND` lists its flags, and `busref --version` gives the version."
            print(listing("COMMAND [FLAG VALUE]...", summaries, last_line))
        case [command, *_] if command in COMMANDS:
            status: int = __import__(COMMANDS[command][0], fromlist=["main"]).main(words)
            return status
        case _:
            hint = "flags come after the command" if words[0].startswith("-") else "see `busref help`"
            raise Refused("usage", f"there is no command {words[0]!r}; {hint}")
    return 0
