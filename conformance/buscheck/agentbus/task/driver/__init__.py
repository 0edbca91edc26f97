"""The driver: `requesting` and `dispatching` ask the target, and `planting` does what others on the bus would."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from buscheck.agentbus import texts
from buscheck.agentbus.project import AGENTS, WORKFLOW, Project
from buscheck.agentbus.task.driver import dispatching, hooked, looking, planting, requesting
from buscheck.engine import typed_steps
from buscheck.engine.trial import Derailed, Driver, NotApplicable
from busspec.agentbus.records import Record
from busspec.agentbus.task import completion, recovery, release, requests, stopping
from busspec.agentbus.task.state import State
from busspec.harness import Reply
from busspec.model import Clause
from busspec.rules import Rule


class TaskDriver(Driver[State]):
    name = "task"
    steps = requesting.STEPS | dispatching.STEPS | planting.STEPS | hooked.STEPS

    def start(self) -> None:
        trial = self.trial
        self.timeout = max(trial.connection.timeout, dispatching.PATIENCE_SECONDS)
        self.project = Project(trial.root, self.timeout)
        self._serial = 0
        trial.cleanup.callback(self.project.agents.end_all)
        trial.open(root=str(self.project.root), home=str(self.project.home))
        trial.can("release", release.EXACT, release.REVIEWED, release.OPENS, release.ONE_COMMIT)
        trial.can("hold-back", recovery.HELD_BACK, recovery.RETURNED, recovery.EARLIER_COMMIT)
        trial.can("explains", completion.VISIBLE, recovery.SHOWN)
        trial.can("task-error", stopping.MARKS_FAILED)
        capabilities = frozenset(trial.connection.hello.capabilities)
        self.state = State(agents=AGENTS, workflow=WORKFLOW, capabilities=capabilities)
        self.refresh()

    def finish(self) -> None:
        self.refresh()
        self.trial.judge(requests.at_the_end(self.state), after=self.state, observed=str(self.state.released))

    def observe(self) -> State:
        return looking.observe(self.project, self.state)

    def phases(self) -> Mapping[Hashable, str]:
        runs = self.state.agent_runs
        return {key: task["status"] + " with an agent" * runs(key) for key, task in self.state.tasks.items()}

    def touches(self, step: typed_steps.Record) -> tuple[str, Hashable] | None:
        manner = getattr(step, "decision", "") or getattr(step, "agent", "")
        return f"{type(step).__name__.lower()} {manner}".strip(), getattr(step, "task", None)

    def refresh(self, **parts: Any) -> None:
        """Look again, and set these parts. A change to a Task's record is believed only once it is judged."""
        self.state = self.observe()._replace(**{"tasks": self.state.tasks, **parts})

    def remember(self, task_id: str, **facts: Any) -> None:
        pasts = {**self.state.pasts, task_id: self.state.past(task_id)._replace(**facts)}
        self.state = self.state._replace(pasts=pasts)

    def call(self, verb: str, fields: Mapping[str, object], patience: float = 0) -> Reply:
        reply = self.trial.call(f"task.{verb}", fields, patience=patience)
        self.trial.say(
            f"-> {reply['task']['status'] if reply.ok and reply.get('task') else reply.error or 'ok'}"
        )
        return reply

    def judge(self, clauses: Iterable[Clause], reply: Reply | None = None) -> list[Rule]:
        """Look, have the spec judge what changed, and then believe it, so that one broken rule hides no other."""
        before, after = self.state, self.observe()
        self.state = after
        broken = self.trial.judge(clauses, before, after, lambda: looking.told(reply, before, after))
        if not before.tasks.keys() <= after.tasks.keys() or len(after.tasks) < len(after.misfits):
            raise Derailed
        return broken

    def task(self, task_id: str) -> Record:
        if task_id not in self.state.tasks:
            raise NotApplicable
        return self.state.tasks[task_id]

    def require(self, capability: str) -> None:
        if capability not in self.state.capabilities:
            raise NotApplicable

    def unique(self, words: str, style: texts.Style = "plain") -> str:
        """Words that are in no other text of this trial, unless they are to be `repeated`."""
        if style == "repeated":
            return f"{words} as ever."
        self._serial += 1
        return texts.styled(style, f"{words} number {self._serial}.")
