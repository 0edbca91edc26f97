"""The queue's model: one function for each kind of step."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from buscheck.agentbus import workspace
from buscheck.agentbus.queue import (
    agents,
    bystanders,
    complete,
    contention,
    lifetime,
    peer,
    recover,
    send,
    tampering,
    wait,
)
from buscheck.agentbus.queue.scene import Scene
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Model, Unanswered
from busspec.agentbus.queue import recovery, sending

STEPS: dict[str, Callable[[Scene, Step], None]] = {
    "init": lifetime.init,
    "send": send.send,
    "wait": wait.wait,
    "complete": complete.complete,
    "complete-other": complete.complete_other,
    "recover": recover.recover,
    "churn": recover.churn,
    "state": agents.set_state,
    "status": agents.status,
    "agent-add": agents.add_agent,
    "clean": lifetime.clean,
    "restart": lifetime.restart,
    "pass-time": recover.pass_time,
    "lose-directory": lifetime.lose_directory,
    "contend": contention.contend,
    "interrupt": contention.interrupt,
    "save": peer.save,
    "save-state": peer.save_state,
    "save-stranger": peer.save_stranger,
    "edit-lease": peer.edit_lease,
    "damage-dedupe": peer.damage_dedupe_record,
    "edit-config": tampering.edit_config,
    "link": tampering.link_directory,
}

# After one of these a message is stuck for good, and would fail every later step.
STRANDING = {sending.DELIVERABLE, recovery.REPEATABLE}


class QueueModel(Model):
    name = "queue"
    resynchronises = True
    plain = {  # noqa: RUF012 - declared as a ClassVar in the base class
        "send": send.PLAINEST,
        "wait": wait.PLAINEST,
        "recover": recover.PLAINEST,
        "state": agents.PLAINEST_STATE,
        "save": peer.PLAINEST,
        "complete": {"pick": 0},
    }

    def start(self) -> None:
        self.scene = Scene(self.trial)
        self.trial.open(root=str(workspace.new_repository(self.scene.repository)))
        with suppress(Unanswered):
            self._judged(lifetime.create)

    def apply(self, step: Step) -> None:
        self._judged(lambda scene: STEPS[step["op"]](scene, step))
        if self.scene.faults & STRANDING:
            raise Derailed

    def _judged(self, act: Callable[[Scene], None]) -> None:
        scene = self.scene
        scene.effects, scene.faults, scene.narrating = [], set(), True
        try:
            act(scene)
            for effect in scene.effects:
                bystanders.judge(scene, effect)
        finally:
            scene.put_right()

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        yield from super().simpler(step)
        if step["op"] == "churn" and step["times"] > 1:
            yield from ({**step, "times": times} for times in (step["times"] * 3 // 4, step["times"] - 1))
