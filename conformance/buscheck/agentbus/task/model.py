"""The model of the `task` profile: one function for each kind of step, over one `Scene`."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from buscheck.agentbus.task import completing, dispatching, recording, recovering, reviewing
from buscheck.agentbus.task.scene import Scene
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Model, NotApplicable

STEPS: dict[str, Callable[[Scene, Step], None]] = {
    "create": recording.create,
    "plant": recording.plant,
    "store": recording.store,
    "stop": recording.stop,
    "resume": recording.resume,
    "error": recording.error,
    "restart": recording.restart,
    "dispatch": dispatching.dispatch,
    "agent-exits": dispatching.agent_exits,
    "lose-session": dispatching.lose_session,
    "install": dispatching.install,
    "send": completing.send,
    "send-unnamed": completing.send_unnamed,
    "status": completing.status,
    "review": reviewing.review,
    "plead": reviewing.plead,
    "approve": reviewing.approve,
    "check": reviewing.check,
    "inspect": recovering.inspect,
    "claim": recovering.claim,
    "commit": recovering.commit,
    "commit-first": recovering.commit_first,
    "recover": recovering.recover,
}


class TaskModel(Model):
    name = "task"
    plain: ClassVar[Mapping[str, Step]] = {
        "plant": {"round": 1, "own_reviewer": False},
        "dispatch": {"spec": False, "hurry": False},
        "send": {"stage": "new", "secret": False},
    }

    def start(self) -> None:
        self.scene = Scene(self.trial)
        project = self.scene.project
        self.trial.cleanup.callback(project.agents.end_all)
        self.trial.open(root=str(project.root), home=str(project.home))

    def apply(self, step: Step) -> None:
        if step["op"] not in STEPS:
            raise NotApplicable
        STEPS[step["op"]](self.scene, step)

    def finish(self) -> None:
        dispatching.judge_starts(self.scene)
        if self.scene.dispatches:
            reviewing.judge_repository(self.scene)
