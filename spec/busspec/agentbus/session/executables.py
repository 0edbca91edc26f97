"""An agent's id, its adapter and its executable are three separate things.

The command and the arguments are each taken from the first of these that gives one:

    project            the agent's entry in `.agent-bus/config.json`
    user               `~/.coordinate-agents/config.json`: {"version": 1, "agents": {ID: {"command": ...}}}
    adapter-default    the adapter

A command is one file name and is never split. With a slash it is a path; without, it is looked up on PATH.
"""

from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.session import coded, refusal
from busspec.agentbus.session.state import Command, Process, Setup, no_strays
from busspec.agentbus.sources import protocol, session_runtime
from busspec.harness import Reply
from busspec.model import Clauses, Holds
from busspec.rules import must, should
from busspec.text import shown

PRECEDENCE = must(
    "session.executable.precedence",
    "The program that starts is the project's command, or the user's if the project gives none.",
    session_runtime("Executable identity and configuration"),
)
ARGUMENTS = must(
    "session.executable.arguments",
    "The configured arguments reach the process one for one, and no shell reads them.",
    session_runtime("Executable identity and configuration"),
)
ORDINARY = should(
    "session.executable.ordinary",
    "A symbolic link to an executable, and a script that starts with `#!/usr/bin/env`, can be run.",
)


def started(setup: Setup, process: Process) -> Clauses:
    wanted = setup.command.program
    yield Holds(PRECEDENCE, process.program == wanted, f"the program `{wanted}`", f"`{process.program}`")
    if process.program == wanted:
        # An adapter may put arguments of its own around the configured ones. Braces are its matter too.
        plain = [word for word in setup.args if "{" not in word]
        passed = [word for word in process.args if word in plain]
        yield Holds(ARGUMENTS, passed == plain, shown(plain), shown(process.args))


NO_FALLBACK = must(
    "session.executable.no-fallback",
    "If an agent's configured command is missing or cannot be run, `open` starts nothing, and refuses with"
    " `EXECUTABLE_NOT_FOUND` or `EXECUTABLE_NOT_RUNNABLE`.",
    protocol("User-level executable configuration"),
    follows=("session.executable.precedence",),
)

NOT_FOUND, NOT_RUNNABLE = "EXECUTABLE_NOT_FOUND", "EXECUTABLE_NOT_RUNNABLE"


def cannot_run(command: Command, reply: Reply) -> Clauses:
    """A file that has the permission may just as well be tried: see `lifecycle.never_started`."""
    if command.kind == "no-interpreter":
        yield from coded(reply, NOT_RUNNABLE, NOT_FOUND)
    elif command.kind in ("missing", "unrunnable"):
        yield from refusal(NO_FALLBACK, reply, NOT_FOUND if command.kind == "missing" else NOT_RUNNABLE)
        yield no_strays(NO_FALLBACK)


USER_FILE = ".coordinate-agents/config.json"

DAMAGED = should(
    "session.executable.user-file",
    "If the project gives an agent no command and the user's file cannot be used, `open` refuses and starts"
    " nothing.",
)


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
