"""Performing steps, and looking at what they did."""

from collections.abc import Iterator
from contextlib import suppress

from buscheck.agentbus.queue.driver import housekeeping, mail, peer, surroundings
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Unanswered
from busspec.agentbus.queue import names


class QueueDriver(BusDriver):
    name = "queue"
    resynchronises = True
    steps = mail.STEPS | housekeeping.STEPS | peer.STEPS | surroundings.STEPS

    def start(self) -> None:
        super().start()
        with suppress(Unanswered):
            housekeeping.create(self)
        self.repair()

    def apply(self, step: Step) -> None:
        self.broken, self.sending = set(), None
        try:
            super().apply(step)
        finally:
            self.repair()
        if self.broken & names.STRANDING:
            raise Derailed

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        yield from super().simpler(step)
        if step.get("then", "status") == "status" and step["op"] == "edit-config":
            yield {"op": "status"}
        if step["op"] == "churn" and step["times"] > 1:
            yield from ({**step, "times": times} for times in (step["times"] * 3 // 4, step["times"] - 1))
