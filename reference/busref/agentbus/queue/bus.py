"""The queue's Python API. Agents start a process for each message, so a method imports its own verb."""

import os
from collections.abc import Callable

from busref.agentbus import repository
from busref.agentbus.queue import setup
from busref.agentbus.store import Clock, Store, system_clock
from busspec.agentbus.queue import registry
from busspec.agentbus.queue.durations import (
    DEFAULT_LEASE_SECONDS,
    DEFAULT_POLL_SECONDS,
    DEFAULT_STALE_AFTER_SECONDS,
    DEFAULT_TIMEOUT_SECONDS,
    milliseconds,
)
from busspec.agentbus.records import Record


class Bus:
    """The bus of the git work tree that holds `directory`. It keeps nothing in memory.

    The first operation creates the bus. A method that returns a path returns an absolute one. Each raises
    `Refused` when it declines, and `OSError` when the disk fails. `clock` gives milliseconds since 1970.
    """

    def __init__(self, directory: str | os.PathLike[str] = ".", clock: Clock = system_clock) -> None:
        self.store = Store(repository.locate(os.fspath(directory)), clock)

    def init(self) -> Record:
        """Create whatever is missing of the bus, and return its registry."""
        return setup.prepare(self.store)

    def send(
        self,
        sender: str,
        recipient: str,
        type: str,
        subject: str,
        body: str,
        *,
        dedupe_key: str = "",
        related_commit: str = "",
    ) -> str:
        """Publish a message and return its path. If the key has been used, return the earlier one's."""
        from busref.agentbus.queue import sending
        from busspec.agentbus.queue import message

        draft = message.tidy(
            message.Draft(sender, recipient, type, subject, body, dedupe_key, related_commit)
        )
        registry.require(self.init(), sender, recipient)
        return sending.send(self.store, draft)

    def wait(
        self,
        agent: str,
        *,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
        poll_seconds: float = DEFAULT_POLL_SECONDS,
        lease_seconds: float = DEFAULT_LEASE_SECONDS,
    ) -> str | None:
        """Claim the oldest message and return its path, or None at the timeout, which may be zero."""
        from busref.agentbus.queue import claiming

        timeout_ms = milliseconds(timeout_seconds, "the timeout") if timeout_seconds else 0
        poll_ms, lease_ms = milliseconds(poll_seconds, "the poll"), milliseconds(lease_seconds, "the lease")
        config = self.init()
        registry.require(config, agent)
        return claiming.wait(self.store, config, agent, timeout_ms, poll_ms, lease_ms)

    def complete(self, path: str | os.PathLike[str]) -> str:
        """Move a claim to `processed/` and return its path there. Doing so again is harmless."""
        from busref.agentbus.queue import claiming

        return claiming.complete(self.store, self.init(), os.fspath(path))

    def recover(
        self,
        agent: str | None = None,
        *,
        stale_after_seconds: float = DEFAULT_STALE_AFTER_SECONDS,
        force: bool = False,
        on_hold: Callable[[Record], object] = lambda claim: None,
    ) -> list[Record]:
        """Return stale claims to `new/`, for one agent or all, and list what was recovered.

        Unless forced, a Task's claim whose work may be done stays where it is, and `on_hold` is told why.
        """
        from busref.agentbus.queue import recovery

        stale_after_ms = milliseconds(stale_after_seconds, "the age of a stale claim")
        config = self.init()
        agents = registry.agent_ids(config) if agent is None else [agent]
        registry.require(config, *agents)
        known = None

        def is_held(path: str) -> bool:
            nonlocal known
            if force or not self.store.exists("tasks"):
                return False
            from busref.agentbus.task import claims, evidence  # too heavy for a bus with no Tasks

            known = known or evidence.Evidence(self.store, registry.agent_ids(config))
            held = claims.held_back(known, path)
            if held:
                on_hold(held)
            return held is not None

        return recovery.recover(self.store, agents, stale_after_ms, is_held)

    def set_state(self, agent: str, state: str, *, details: str = "", related_commit: str = "") -> str:
        """Append a state record and return its path."""
        from busref.agentbus.queue import states
        from busspec.agentbus.queue.states import require as require_state

        require_state(state)
        registry.require(self.init(), agent)
        return states.append(self.store, agent, state, details, related_commit)

    def status(self) -> Record:
        """What `busref status` prints."""
        from busref.agentbus.queue import states

        return states.status(self.store, self.init())

    def add_agent(
        self, agent: str, adapter: str, *, command: str | None = None, args: list[str] | None = None
    ) -> Record:
        """Register an agent and return the new registry."""
        entry = registry.entry(agent, adapter, command, args)
        self.init()
        return setup.add_agent(self.store, entry)

    def clean(self, confirmation: str) -> None:
        """Delete the bus, even a damaged one. The confirmation is `DELETE_AGENT_BUS`."""
        setup.clean(self.store, confirmation)
