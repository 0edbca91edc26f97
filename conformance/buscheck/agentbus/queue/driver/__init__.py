"""Performing steps, and looking at what they did."""

from collections.abc import Iterator
from contextlib import suppress

from buscheck.agentbus.queue.driver import housekeeping, mail, peer, surroundings
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Unanswered
from busspec.agentbus.queue import claiming, lifetime, names, recovery, registry, sending, states


class QueueDriver(BusDriver):
    name = "queue"
    resynchronises = True
    steps = {  # noqa: RUF012 - declared as a ClassVar in the base class
        sending.Send: mail.send,
        claiming.Wait: mail.wait,
        mail.Complete: mail.complete,
        mail.CompleteOther: mail.complete_other,
        recovery.Recover: mail.recover,
        mail.Churn: mail.churn,
        lifetime.Init: housekeeping.init,
        registry.AgentAdd: housekeeping.agent_add,
        states.State: housekeeping.set_state,
        states.Status: housekeeping.status,
        lifetime.Restart: housekeeping.restart,
        lifetime.Clean: housekeeping.clean,
        peer.Save: peer.save,
        peer.SaveState: peer.save_state,
        peer.SaveStranger: peer.save_stranger,
        peer.EditLease: peer.edit_lease,
        peer.DamageDedupe: peer.damage_dedupe,
        peer.PassTime: peer.pass_time,
        surroundings.Contend: surroundings.contend,
        surroundings.Interrupt: surroundings.interrupt,
        surroundings.LoseDirectory: surroundings.lose_directory,
        surroundings.Link: surroundings.link,
        surroundings.EditConfig: surroundings.edit_config,
    }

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
