"""An agent's id, its adapter and its executable are three separate things.

The command and the arguments are each taken from the first of these that gives one:

    project            the agent's entry in `.agent-bus/config.json`
    user               `~/.coordinate-agents/config.json`: {"version": 1, "agents": {ID: {"command": ...}}}
    adapter-default    the adapter

A command is one file name and is never split. With a slash it is a path; without, it is looked up on PATH.
"""

from typing import NamedTuple

from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW, PROTOCOL, SESSION_RUNTIME
from busspec.rules import must, should

USER_FILE = ".coordinate-agents/config.json"

PRECEDENCE = must(
    "session.executable.precedence",
    "The program that starts is the project's command, or the user's if the project gives none.",
    OVERVIEW,
)
NO_FALLBACK = must(
    "session.executable.no-fallback",
    "If the chosen command is missing or cannot be run, `open` starts nothing, and refuses with"
    " `EXECUTABLE_NOT_FOUND` or `EXECUTABLE_NOT_RUNNABLE`.",
    PROTOCOL,
)
ORDINARY = should(
    "session.executable.ordinary",
    "A symbolic link to an executable, and a script that starts with `#!/usr/bin/env`, can be run.",
)
DAMAGED = should(
    "session.executable.user-file",
    "If the command is the user's to give and the user's file cannot be used, `open` refuses and starts nothing.",
)
ARGUMENTS = must(
    "session.executable.arguments",
    "The configured arguments reach the process one for one, and no shell reads them.",
    SESSION_RUNTIME,
)


class Choice(NamedTuple):
    command: str | None
    source: str
    args: list[str]


def choose(project: Record, user: Record, default: str | None) -> Choice:
    """`project` and `user` are the agent's two entries. A command that fails is not chosen again."""
    args: list[str] = (user | project).get("args", [])
    for source, entry in (("project", project), ("user", user)):
        if "command" in entry:
            return Choice(entry["command"].strip(), source, args)
    return Choice(default, "adapter-default", args)


def user_entry(data: bytes, agent: str, path: str) -> Record:
    """A damaged user file is refused: passing over it would run some other program."""
    try:
        config = records.parse(data)
        if config.get("version", 1) != 1:
            raise ValueError("its version is not 1")
        agents = config.get("agents", {})
        entry = agents.get(agent, {}) if isinstance(agents, dict) else None
        if not isinstance(entry, dict):
            raise ValueError("`agents` is not an object that holds an object for each agent")
        if "command" in entry and not (isinstance(entry["command"], str) and entry["command"].strip()):
            raise ValueError(f"the command of {agent!r} is blank or not a string")
        args = entry.get("args", [])
        if not isinstance(args, list) or not all(isinstance(word, str) for word in args):
            raise ValueError(f"the args of {agent!r} are not a list of strings")
    except ValueError as error:
        raise Failure("INVALID_AGENT_CONFIG", f"{path} cannot be used: {error}", agent=agent) from None
    return entry


def interpreters(head: bytes) -> list[bytes]:
    """The programs that a file starting with these bytes needs: none, one, or `env` and what it runs.

    As for the kernel, only a line feed ends the first line, so a carriage return is part of a name.
    """
    if not head.startswith(b"#!"):
        return []
    words = [word for word in head[2:].partition(b"\n")[0].replace(b"\t", b" ").split(b" ") if word]
    plain_env = len(words) == 2 and words[0].endswith(b"/env") and not words[1].startswith(b"-")
    return words[: 2 if plain_env else 1]
