"""A machine whose trials are the starting states of crash checks."""

from typing import Any

from buscheck.agentbus.queue.crashes import steps
from buscheck.agentbus.queue.crashes.driver import SteppedDriver
from buscheck.engine.machine import Machine, in_turn, move
from busspec.agentbus.queue.state import Bus


class StartingStates(Machine[Bus]):
    driver = SteppedDriver

    @move(when=lambda bus: not bus.directories)
    def create(self) -> None:
        self.perform(steps.NewBus())

    @move(
        share=3,
        when=lambda bus: bus.directories,
        stage=in_turn("waiting", "unreadable", "claimed", "expired", "done"),
        agent=in_turn(*steps.AGENTS),
        keyed=in_turn(("", True), ("k", True), ("k", False)),
    )
    def plant_message(self, stage: Any, agent: steps.Agent, keyed: tuple[str, bool]) -> None:
        self.perform(steps.Message(stage, agent, *keyed))

    @move(
        when=lambda bus: bus.directories,
        lock=in_turn("queue", "dedupe", "config"),
        agent=in_turn(*steps.AGENTS),
        owned=in_turn(True, False),
    )
    def plant_lock(self, lock: Any, agent: steps.Agent, owned: bool) -> None:
        self.perform(steps.Lock(lock, agent, owned=owned))
