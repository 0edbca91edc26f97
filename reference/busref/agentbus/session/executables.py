"""Finding an agent's adapter and executable. Nothing here starts a process or changes a file."""

import os
from typing import NamedTuple

from busref.agentbus.session import choices
from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import registry
from busspec.agentbus.records import Record
from busspec.agentbus.session import adapters, executables
from busspec.agentbus.session.adapters import Activation, Adapter, Policy

ENTRY_POINTS = "busref.adapters"


class Executable(NamedTuple):
    agent: str
    adapter_name: str
    adapter: Adapter
    command: str
    source: str
    args: list[str]
    path: str

    def facts(self) -> Record:
        """As a dispatch, a launch or a recovery reports them."""
        named = {"agent": self.agent, "adapter": self.adapter_name, "command": self.command}
        return {**named, "commandSource": self.source, "resolvedCommand": self.path}


def resolve(root: str, config: Record, agent: str, home: str | None = None) -> Executable:
    """The program that the agent runs, or a `Failure` that says why it cannot be run."""
    if agent not in registry.agent_ids(config):
        known = ", ".join(registry.agent_ids(config))
        raise Failure(
            "INVALID_AGENT_CONFIG", f"{agent!r} is not registered; the agents are {known}", agent=agent
        )
    entry = next(each for each in config["agents"] if each["id"] == agent)
    facts: Record = {"agent": agent, "adapter": entry["adapter"], "root": root}
    try:
        adapter = _adapter(entry["adapter"])
        command, source, args = choices.choose(entry, _user_entry(agent, home), adapter.default_command)
        if command is None:
            message = f"{agent} has no command in the project's or the user's config.json"
            raise Failure("INVALID_AGENT_CONFIG", message, stage="adapter")
        facts |= {"command": command, "commandSource": source}
        adapter.session_arguments(Activation(root, agent, args))
        path = _find(command, root, f"the {source} command")
        _check_interpreters(path, root)
    except Failure as failure:
        failure.facts = facts | failure.facts
        raise
    return Executable(agent, entry["adapter"], adapter, command, source, args, path)


def describe(root: str, config: Record, agent: str, home: str | None = None) -> Record:
    """The same as facts, for `recover inspect`. It never refuses."""
    try:
        return {
            **resolve(root, config, agent, home).facts(),
            "available": True,
            "code": None,
            "details": None,
        }
    except Failure as failure:
        named = ("agent", "adapter", "command", "commandSource", "resolvedCommand")
        problem = {"available": False, "code": failure.reason, "details": str(failure)}
        return {name: failure.facts.get(name) for name in named} | problem


def _adapter(name: str) -> Adapter:
    if name in adapters.BUILT_IN:
        return adapters.BUILT_IN[name]()
    from importlib.metadata import entry_points  # slow, and the built-in adapters do without it

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        known = ", ".join([*adapters.BUILT_IN, *sorted(installed.names)])
        raise Failure("UNSUPPORTED_CAPABILITY", f"there is no adapter {name!r}; use {known}", stage="adapter")
    try:
        adapter: Adapter = installed[name].load()()
        if not isinstance(adapter, Adapter):
            raise TypeError("it is not a subclass of busref.agentbus.adapters.Adapter")
        adapter.policy = Policy(adapter.policy)
    except Exception as error:
        message = f"the adapter {name!r} ({installed[name].value}) cannot be loaded: {error}"
        raise Failure("INVALID_ADAPTER_CONFIG", message, stage="adapter") from None
    return adapter


def _user_entry(agent: str, home: str | None) -> Record:
    home = home or os.environ.get("COORDINATE_AGENTS_HOME") or os.path.expanduser("~")
    path = os.path.join(home, executables.USER_FILE)
    try:
        with open(path, "rb") as file:
            return executables.user_entry(file.read(records.MAX_BYTES + 1), agent, path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise Failure("INVALID_AGENT_CONFIG", f"{path} cannot be read: {error.strerror}") from None


def _find(command: str, root: str, what: str) -> str:
    # Links are left as they are: a virtual environment's python, or busybox, goes by the name it is run by.
    directories = [""] if "/" in command else os.get_exec_path()
    present = [path for each in directories if os.path.exists(path := os.path.join(root, each, command))]
    for path in present:
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    if present:
        raise _not_runnable(f"{what} {present[0]!r} is not an executable file")
    message = f"{what} {command!r} " + ("does not exist" if "/" in command else "is not on PATH")
    raise Failure(
        "EXECUTABLE_NOT_FOUND", message, recoverable=True, stage="executable", legacyCode="COMMAND_NOT_FOUND"
    )


def _check_interpreters(path: str, root: str) -> None:
    if not os.access(path, os.R_OK):
        return
    with open(path, "rb") as file:
        head = file.read(256)
    if head.startswith(b"\xef\xbb\xbf#!"):
        raise _not_runnable(f"{path} starts with a byte order mark; save it without one")
    for name in choices.interpreters(head):
        if name.endswith(b"\r"):
            raise _not_runnable(f"{path} has CRLF line ends; save it with LF")
        try:
            _find(os.fsdecode(name), root, "its interpreter")
        except Failure as failure:
            raise _not_runnable(f"{path} cannot be run: {failure}") from None


def _not_runnable(message: str) -> Failure:
    facts = {"stage": "executable", "legacyCode": "COMMAND_NOT_EXECUTABLE"}
    return Failure("EXECUTABLE_NOT_RUNNABLE", message, recoverable=True, **facts)
