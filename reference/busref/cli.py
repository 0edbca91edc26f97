"""The `busref` command. Agents run it once per message, so it imports only the part that was asked for."""

import gc
import os
import sys
from importlib import import_module

from busspec import NOT_ON_WINDOWS
from busspec.refusal import Refused

QUEUE = "busref.agentbus.queue.cli"
TASK = "busref.agentbus.task.cli"

# Each module has `main(words)`, which takes the whole command line and returns the exit status.
COMMANDS = {
    "init": (QUEUE, "create the bus in this git repository"),
    "send": (QUEUE, "publish a message"),
    "wait": (QUEUE, "claim the oldest message, waiting for one if need be"),
    "complete": (QUEUE, "mark a claimed message as processed"),
    "recover": (QUEUE, "return stale claims to their inboxes"),
    "state": (QUEUE, "record an agent's state"),
    "status": (QUEUE, "show states and queue lengths"),
    "agent-add": (QUEUE, "register an agent"),
    "agent-list": (QUEUE, "show the registered agents"),
    "task": (TASK, "create, dispatch and review Tasks and Task Graphs"),
    "release": (TASK, "open or check the release gate"),
    "session": ("busref.agentbus.session.cli", "open, read, write to and close Sessions"),
    "launch": ("busref.agentbus.session.cli", "run an agent on this terminal, once or under supervision"),
    "clean": (QUEUE, "delete the bus"),
    "events": ("busref.agentbus.events.cli", "show or follow the event journal"),
    "drain": ("busref.aotx.drain.cli", "render aotx records, from a live ring or stored segments"),
    "harness": ("busref.harness", "answer the conformance suite on standard input and output"),
}


def usage() -> str:
    rows = "".join(f"  {name:<12}{summary}\n" for name, (_, summary) in COMMANDS.items())
    return f"usage: busref COMMAND [FLAG VALUE]...\n\n{rows}\n`busref COMMAND --help` lists its flags."


def script() -> int:
    """`main` as a whole process."""
    if len(sys.argv) < 2 or COMMANDS.get(sys.argv[1], ("",))[0] != QUEUE:
        return main()
    # Collecting during imports, and taking the interpreter down, would be a fifth of a queue command's time.
    # These commands start no thread and leave no file open.
    gc.set_threshold(100_000)
    status = main()
    if status != 0:
        return status
    os._exit(status)


def main() -> int:
    if sys.platform == "win32":
        print(f"busref: {NOT_ON_WINDOWS}", file=sys.stderr)
        return 2
    words = sys.argv[1:]
    if not words or words[0] in ("help", "-h", "--help"):
        print(usage())
        return 0
    try:
        if words[0] not in COMMANDS:
            raise Refused("usage", f"there is no command {words[0]!r}; see `busref help`")
        status: int = import_module(COMMANDS[words[0]][0]).main(words)
        sys.stdout.flush()
    except Refused as refusal:
        return _fail(str(refusal), refusal.reason)
    except BrokenPipeError:
        # Python flushes once more as it exits, which would print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), "system")
    except KeyboardInterrupt:
        return 130
    return status


def _fail(explanation: str, reason: str) -> int:
    # The explanation may quote another agent's text, which must not steer the terminal.
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in explanation)
    print(f"busref: {shown} [{reason}]", file=sys.stderr)
    return 1
