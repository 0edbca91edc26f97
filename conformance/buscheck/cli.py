"""The `buscheck` command."""

import argparse
import os
import sys
from importlib import import_module

from buscheck import signals
from buscheck.errors import NoVerdict, UsageError
from busspec import NOT_ON_WINDOWS, VERSION
from busspec.text import printable

COMMANDS = {
    "run": "check an implementation, or the reference if none is named",
    "replay": "play saved failures again, or steps of your own",
    "report": "put saved reports side by side, or say what changed between two",
    "validate": "check the files that an implementation left behind",
    "rules": "list or search the rules, or explain one",
    "export": "write the schemas, vectors and kits for use without Python",
}

EXIT_CODES = "exit status: 0 conforms, 1 a rule is broken, 2 bad usage or unreadable input, 3 no verdict"


def main() -> int:
    if sys.platform == "win32":
        print(f"buscheck: {NOT_ON_WINDOWS}", file=sys.stderr)
        return 2
    signals.unwind_when_stopped()
    if sys.argv[1:2] == ["run"]:
        signals.hold()  # until it can leave a report that says so
    parser = argparse.ArgumentParser("buscheck", description="The conformance suite.", epilog=EXIT_CODES)
    parser.add_argument("--version", action="version", version=f"buscheck {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(
                name, help=summary, description=summary, epilog=EXIT_CODES, allow_abbrev=False
            )
            if name in sys.argv[1:2]:  # each command pays only for its own imports
                import_module(f"buscheck.commands.{name}").add_flags(command)
        arguments = parser.parse_args()
        status: int = import_module(f"buscheck.commands.{arguments.command}").main(arguments)
        sys.stdout.flush()
    except (UsageError, NoVerdict) as error:
        print(f"buscheck: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("buscheck: interrupted", file=sys.stderr)
        return 130
    return status
