"""Every way to name a target on the command line."""

import pkgutil
from collections.abc import Mapping
from typing import NamedTuple

from buscheck.errors import UsageError
from buscheck.targets.base import Target
from buscheck.targets.in_process import Factory, InProcess


class Kind(NamedTuple):
    metavar: str
    help: str
    target: str
    """The `Target` class, as `module:name`, imported when it is used."""


class Option(NamedTuple):
    metavar: str
    help: str
    kinds: tuple[str, ...]


REFERENCE = "buscheck.targets.stdio:Reference"

KINDS = {
    "harness": Kind("CMD", "a harness on standard input and output", "buscheck.targets.stdio:Harness"),
    "python": Kind("MODULE:FACTORY", "a Python object with a handle method", "buscheck.targets.stdio:Python"),
    "tcp": Kind("HOST:PORT", "a harness that listens on a socket", "buscheck.targets.tcp:Tcp"),
    "serial": Kind("PORT", "a harness on a serial port", "buscheck.targets.serial_port:Serial"),
    "agent-bus-cli": Kind(
        "CMD",
        "a program with the command line of agent-bus.mjs",
        "buscheck.agentbus.queue.driver.command_line:CommandLine",
    ),
    "agent-bus-mcp": Kind("CMD", "an MCP server with coordinate-agents' tools", "buscheck.agentbus.mcp:Mcp"),
    "aotx-drain": Kind(
        "CMD",
        "a program with the command line of aotx's drain",
        "buscheck.aotx.drain.driver.command_line:DrainCommand",
    ),
}

OPTIONS = {
    "baud": Option("N", "the speed of --serial (default: 115200)", ("serial",)),
    "reset-command": Option("CMD", "brings back a target that has reset or gone silent", ("tcp", "serial")),
}


def make_target(flags: Mapping[str, str], factory: Factory | None = None) -> Target:
    """`flags` holds at most one kind with its value, and any options of that kind. `factory` is that of `python`."""
    kinds = [name for name in flags if name in KINDS]
    if len(kinds) > 1:
        raise UsageError(f"name one target, not --{' and --'.join(kinds)}")
    options = {name: value for name, value in flags.items() if name not in KINDS}
    for name in options:
        if name not in OPTIONS:
            raise UsageError(f"there is no target or option {name!r}")
        if not set(kinds) & set(OPTIONS[name].kinds):
            raise UsageError(f"--{name} goes with --{' or --'.join(OPTIONS[name].kinds)}")
    if factory:
        return InProcess(factory)
    path, value = (KINDS[kinds[0]].target, flags[kinds[0]]) if kinds else (REFERENCE, "")
    target: Target = pkgutil.resolve_name(path)(value, options)
    return target
