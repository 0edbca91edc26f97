"""Performing steps, and looking at what they did."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress

from buscheck.agentbus.queue.driver import housekeeping, locking, mail, peer, surroundings
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Unanswered
from buscheck.engine.typed_steps import Record
from busspec.agentbus.queue import claiming, layout, lifetime, names, recovery, sending, states
from busspec.agentbus.queue.state import key_of


class QueueDriver(BusDriver):
    name = "queue"
    resynchronises = True
    incidental = ("pass-time",)
    steps = mail.STEPS | housekeeping.STEPS | peer.STEPS | locking.STEPS | surroundings.STEPS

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

    def phases(self) -> Mapping[Hashable, str]:
        soon = self.now() + 1000
        claims = {number: each.lease for number, each in self.state.inside(layout.PROCESSING).items()}
        return {
            **{number: each.stage for number, each in self.state.messages.items()},
            **{
                number: "unleased"
                if not (lease and lease.ends)
                else "expired"
                if lease.ends.first < soon
                else "claimed"
                for number, lease in claims.items()
            },
        }

    def touches(self, step: Record) -> tuple[str, Hashable] | None:
        """A request that touches every message is counted for the newest."""
        bus = self.state
        match step:
            case sending.Send():
                return "send", bus.keys.get(key_of(step.draft))
            case claiming.Wait(agent, lease_seconds):
                return "wait" + " briefly" * (lease_seconds < 1), next(
                    iter(bus.inside(layout.NEW, agent)), None
                )
            case mail.Complete(pick) if bus.claims:
                claim = bus.claims[-1 - pick % len(bus.claims)]
                return f"complete a claim that went to {claim.went_to}", claim.message
            case (
                recovery.Recover() | peer.EditLease() | states.Status() | lifetime.Init() | lifetime.Restart()
            ):
                return type(step).__name__.lower(), bus.next_number - 1
        return None

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        yield from super().simpler(step)
        if step.get("then", "status") == "status" and step["op"] == "edit-config":
            yield {"op": "status"}
        for name in ("count", "size"):
            yield from ({**step, name: step[name] // part} for part in (10, 2) if step.get(name, 0) >= part)
        if step["op"] == "churn" and step["times"] > 1:
            yield from ({**step, "times": times} for times in (step["times"] * 3 // 4, step["times"] - 1))
