"""`config.json` lists the agents, and says which of them plans, implements and reviews.

People edit it by hand, and other processes replace it, so every operation reads it afresh.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from busspec.agentbus import records
from busspec.agentbus.queue import layout
from busspec.agentbus.queue.state import Bus, refusal
from busspec.agentbus.records import Record
from busspec.agentbus.sources import protocol
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Like, Reads, Stays
from busspec.refusal import Refused
from busspec.rules import implied, must, should
from busspec.text import shown

DEFAULT: Record = {
    "version": 1,
    "agents": [{"id": "codex", "adapter": "codex-cli"}, {"id": "antigravity", "adapter": "antigravity-cli"}],
    "workflow": {"planner": "codex", "implementer": "antigravity", "reviewer": "codex"},
}

_CONFIGURATION = protocol("Dynamic configuration (`.agent-bus/config.json`)")

# An id becomes a directory's name.

AGENT_ID = must(
    "queue.agent.id",
    "An agent id that is not 1 to 64 of `a-z 0-9 _ -` is refused with `bad-value`.",
    protocol("Agent Identity vs Workflow Role"),
)

WINDOWS_DEVICES = {
    "con",
    "prn",
    "aux",
    "nul",
    *(f"{port}{n}" for port in ("com", "lpt") for n in range(1, 10)),
}


def is_documented_id(text: str) -> bool:
    return re.fullmatch("[a-z0-9_-]{1,64}", text) is not None


def is_portable_id(text: object) -> bool:
    """Every implementation takes these. One may take or refuse the other documented ids, such as `9a`."""
    return (
        isinstance(text, str) and is_documented_id(text) and text[0].isalpha() and text not in WINDOWS_DEVICES
    )


# Reading the registry.

READ = must("queue.config.read", "A valid registry is used as it stands, whoever wrote it.", _CONFIGURATION)
KEPT = must(
    "queue.config.kept",
    "Nothing but `agent-add` and `clean` changes an existing registry, even a damaged one.",
    implied(_CONFIGURATION, "setup is idempotent, and people edit the file"),
)
DAMAGED = should(
    "queue.config.damaged",
    "While the registry is not valid, operations refuse with `bad-config`.",
    follows=("queue.config.kept",),
)


def parse(data: bytes) -> Record:
    try:
        config = records.parse(data)
        _check(config)
    except ValueError as error:
        raise Refused("bad-config", f"config.json cannot be used: {error}") from None
    return config


def read(data: bytes | None) -> Record | None:
    """None stands for any damage."""
    try:
        return parse(data or b"")
    except Refused:
        return None


def _check(config: Record) -> None:
    if config.get("version") != 1 or config["version"] is True:
        raise ValueError("its version is not 1")
    if not isinstance(config.get("agents"), list) or not config["agents"]:
        raise ValueError("`agents` is not a list of at least one agent")
    known = set()
    for agent in config["agents"]:
        _check_agent(agent)
        if agent["id"] in known:
            raise ValueError(f"the agent {agent['id']!r} is listed twice")
        known.add(agent["id"])
    workflow = config.get("workflow", {})
    if not isinstance(workflow, dict):
        raise ValueError("`workflow` is not an object")
    for role, holder in workflow.items():
        if not isinstance(holder, str) or holder not in known:
            raise ValueError(f"the role {role!r} is held by {holder!r}, which is not a listed agent")


def _check_agent(agent: object) -> None:
    if not isinstance(agent, dict):
        raise ValueError("an agent is not an object")
    name = agent.get("id")
    if not is_portable_id(name):
        raise ValueError(
            f"{name!r} is not an agent id: use 1 to 64 of a-z, 0-9, _ and -, start with a letter,"
            " and avoid Windows device names"
        )
    if not isinstance(agent.get("adapter"), str) or not agent["adapter"]:
        raise ValueError(f"{name!r} has no adapter")
    if "command" in agent and not (isinstance(agent["command"], str) and agent["command"].strip()):
        raise ValueError(f"the command of {name!r} is blank or not a string")
    for key in ("args", "versionArgs"):
        words = agent.get(key, [])
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise ValueError(f"the {key} of {name!r} are not a list of strings")


def agent_ids(config: Record) -> list[str]:
    return [agent["id"] for agent in config["agents"]]


def status_after_edit(bus: Bus, reply: Reply) -> Clauses:
    """Someone has saved another valid registry."""
    agents = sorted(bus.agents)
    yield Holds(READ, sorted(reply.get("queues", {})) == agents, f"the agents {shown(agents)}")


def while_damaged(bus: Bus, op: str, reply: Reply) -> Clauses:
    """Any request but `clean`, which may also break."""
    # An implementation that finds nothing wrong with the file may add to it.
    if not (op == "agent-add" and reply.ok and records.read(bus.files[layout.CONFIG])):
        yield Stays(KEPT, ("files", layout.CONFIG), "config.json as it was")
    yield from refusal(DAMAGED, bus, reply, "bad-config")


def while_incomplete(bus: Bus, op: str, reply: Reply) -> Clauses:
    """Any request but `clean`, while a key of the default registry is left out.

    The documents do not say whether roles may be, so the request may succeed, refuse or break. Valid or damaged, the
    registry is not to be filled in.
    """
    if not bus.config:
        yield from while_damaged(bus, op, reply)
    elif not (op == "agent-add" and reply.ok):
        yield Stays(KEPT, ("config",), "config.json as it was")


KNOWN = must(
    "queue.agent.known",
    "An operation that names an unregistered agent is refused with `unknown-agent`.",
    implied(protocol("Queues and message routing"), "only a registered agent has a queue"),
)


def require(config: Record, *agents: str) -> None:
    known = dict.fromkeys(agent_ids(config))
    for agent in agents:
        if agent not in known:
            raise Refused("unknown-agent", f"{agent!r} is not registered; the agents are {', '.join(known)}")


def unknown_agent(bus: Bus, reply: Reply) -> Clauses:
    return refusal(KNOWN, bus, reply, "unknown-agent", "bad-value")


# Adding an agent. Holding the `config` lock: read the registry, create the agent's directories, and publish
# the new registry. The default registry is published under the same lock, or it could replace this one.

ADDED = must(
    "queue.agent.added",
    "`agent-add` registers the agent as given, creates its directories, and keeps the other entries.",
    _CONFIGURATION,
)
UNIQUE = must(
    "queue.agent.unique",
    "Adding an agent whose id is registered already is refused with `duplicate-agent`.",
    protocol("Agent Identity vs Workflow Role"),
)
LASTS = must(
    "queue.agent.lasts",
    "A registration that succeeded stays, whatever runs at the same time, first-time setup included.",
    _CONFIGURATION,
    follows=("queue.lock.exclusive",),
)
EXTRA_KEYS = should(
    "queue.config.extra-keys", "Keys of the registry that the protocol does not name survive `agent-add`."
)
NO_COMMAND = should(
    "queue.agent.command",
    "An agent that is added without a command is stored with none, or with its own id.",
)


def entry(agent: str, adapter: str, command: str | None = None, args: list[str] | None = None) -> Record:
    given = {"id": agent, "adapter": adapter, "command": command, "args": args}
    added = {key: value for key, value in given.items() if value is not None}
    try:
        _check_agent(added)
    except ValueError as error:
        raise Refused("bad-value", str(error)) from None
    return added


def with_agent(config: Record, added: Record) -> Record:
    if added["id"] in agent_ids(config):
        raise Refused("duplicate-agent", f"{added['id']!r} is already registered")
    return {**config, "agents": [*config["agents"], added]}


class AgentAdd(NamedTuple):
    """Register an agent."""

    agent: str
    command: str | None = None
    args: Sequence[str] | None = None
    adapter: str = "generic-cli"

    @property
    def settings(self) -> Record:
        given = {"adapter": self.adapter, "command": self.command, "args": self.args}
        return {key: value for key, value in given.items() if value is not None}


def agent_add(bus: Bus, ask: AgentAdd, reply: Reply) -> Clauses:
    if ask.agent in bus.agents:
        yield from refusal(UNIQUE, bus, reply, "duplicate-agent")
    elif not is_documented_id(ask.agent):
        yield from refusal(AGENT_ID, bus, reply, "bad-value", "usage")
    elif is_portable_id(ask.agent) and (reply.ok or ask.command is not None):
        yield from _addition(bus, ask, reply)
    else:  # an id such as `9a`, or a generic agent with no command, may be taken or refused
        yield Reads(("config",), lambda _: ())


def _addition(bus: Bus, ask: AgentAdd, reply: Reply) -> Clauses:
    wanted = {"id": ask.agent, **ask.settings}
    expected = f"{shown(wanted)} added to the registry, and its five directories"

    def is_added(config: Record | None) -> bool:
        stored, others = _without(ask.agent, config or {"agents": []})
        return wanted.items() <= stored.items() and _named(others) == _named(bus.registry)

    def in_detail(config: Record) -> Clauses:
        stored, others = _without(ask.agent, config)
        needed = set(layout.agent_directories(ask.agent))
        yield Reads(("directories",), lambda made: [Holds(ADDED, reply.ok and needed <= made, expected)])
        if ask.command is None:
            command = stored.get("command", ask.agent)
            yield Holds(NO_COMMAND, command == ask.agent, "no command, or the id", shown(stored))
        if _named(bus.registry) != bus.registry:
            kept = bus.registry.items() <= others.items()
            yield Holds(EXTRA_KEYS, kept, shown(bus.registry, 400), shown(others, 400))

    yield Becomes(ADDED, ("config",), [Like(expected, is_added)], expected)
    yield Reads(("config",), in_detail)


def _without(agent: str, config: Record) -> tuple[Record, Record]:
    """An agent's entry, and the rest of the registry."""
    stored: Record = next((each for each in config["agents"] if each["id"] == agent), {})
    return stored, {**config, "agents": [each for each in config["agents"] if each is not stored]}


def _named(config: Record) -> Record:
    """A registry, or one agent, with only the keys that the documents name."""
    named = ("version", "agents", "workflow", "id", "adapter", "command", "args")
    kept = {key: value for key, value in config.items() if key in named}
    return {**kept, "agents": [_named(each) for each in kept["agents"]]} if "agents" in kept else kept
