"""What the commands of Tasks and of Task Graphs share: their flags, and how they answer."""

import sys
from argparse import Namespace
from collections.abc import Callable

from busref.flags import Flags, joined
from busspec.agentbus import envelope, records
from busspec.agentbus.records import Record
from busspec.agentbus.task import record
from busspec.refusal import Refused

Defaults = dict[str, str | int | float | None]
"""Each flag with its default. None marks a required flag, and False one that takes no value."""


def parse(command: str, summary: str, defaults: Defaults, rest: list[str]) -> Namespace:
    flags = Flags(command, summary)
    for name, default in {**defaults, "root": "."}.items():
        if default is False:
            flags.add_argument(f"--{name}", action="store_true")
            continue
        flags.add_argument(
            f"--{name}",
            # An empty --id or --commit, as from an unset shell variable, must not pass for an absent one.
            default=None if name in ("id", "subtask", "commit") else default,
            type=str if default is None else type(default),
            help="required" if default is None else f"default: {default}" if default else None,
        )
    flags.add_argument("--json", action="store_true", help="print the envelope on one line")
    given = flags.parse_args(joined(rest))
    for name, default in defaults.items():
        if default is None and getattr(given, name) is None:
            flags.error(f"--{name} is required")
    return given


def text(given: Namespace, name: str) -> str:
    """A text from `--NAME`, or from the file that `--NAME-file` names."""
    path = getattr(given, f"{name}_file")
    if not path:
        return str(getattr(given, name))
    if getattr(given, name):
        raise Refused("usage", f"give --{name} or --{name}-file, not both")
    limit = record.MAX_BYTES["specification" if name == "spec" else name]
    with open(path, "rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise record.conflict(f"{path} is over {limit >> 10} KiB")
    try:
        decoded = data.decode()
    except UnicodeDecodeError as error:
        raise Refused("bad-value", f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    if "\0" in decoded:
        raise Refused("bad-value", f"{path} holds NUL bytes, as UTF-16 does; save it as UTF-8")
    if not decoded.strip():
        raise Refused("bad-value", f"{path} is empty")
    return decoded


def evidence(given: Namespace) -> Record | None:
    try:
        return records.parse(given.evidence.encode(errors="replace")) if given.evidence else None
    except ValueError as error:
        raise Refused("bad-value", f"--evidence cannot be used: {error}") from None


def answer(command: str, result: Record, given: Namespace, show: Callable[[Record], str]) -> None:
    output = records.compact(envelope.success(command, result)) if given.json else show(result).encode()
    sys.stdout.buffer.write(output)


def refuse(command: str, error: Refused | OSError, rest: list[str]) -> int:
    """Print the envelope and return the exit status. Without `--json`, the error goes to stderr as any other."""
    if "--json" not in rest:
        raise error
    refusal = error if isinstance(error, Refused) else Refused("system", str(error))
    sys.stdout.buffer.write(records.compact(envelope.failure(command, refusal)))
    return 2 if command == "parse" else 1
