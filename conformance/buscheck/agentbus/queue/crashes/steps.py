"""The steps of crash and race trials: some that set a state, and then one that runs under the controller."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

Agent = Literal["codex", "antigravity"]
Verb = Literal["send", "wait", "complete", "recover", "state", "agent-add", "init", "status", "clean"]
AGENTS: tuple[Agent, ...] = ("codex", "antigravity")


class NewBus(NamedTuple):
    op: Literal["bus"] = "bus"


class Message(NamedTuple):
    is_: Literal["waiting", "unreadable", "claimed", "expired", "done"]
    agent: Agent = "antigravity"
    key: str = ""
    recorded: bool = True
    """Whether its key has a dedupe record."""


class Lock(NamedTuple):
    """A lock whose holder died an hour ago, perhaps before it had written its name."""

    lock: Literal["queue", "dedupe", "config"]
    agent: Agent = "antigravity"
    key: str = "k"
    owned: bool = True


class Ask(NamedTuple):
    """One request of a race. `complete` takes its process's last claim, or else one that was planted."""

    verb: Verb
    agent: str = "antigravity"
    key: str = ""
    brief: bool = False
    """Whether a `wait` asks for the shortest of leases, or a `recover` for claims of any age."""


class Strike(NamedTuple):
    """A request that meets trouble at one of its steps. `kill-and-hurry` recovers straight after the kill."""

    op: Literal[
        "count", "kill", "tear", "full-disk", "io-error", "short-write", "power-cut", "kill-and-hurry"
    ]
    verb: Verb
    agent: str = "antigravity"
    key: str = ""
    at: int = -1


class Race(NamedTuple):
    processes: Sequence[Sequence[Mapping[str, Any]]]
    """For each, the fields of its `Ask`s."""
    turns: Sequence[Mapping[str, int | bool]]
