"""The search. Most moves draw a status in turn and act on a Task that has it, so every row of the table is met."""

from collections.abc import Iterator
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import initialize

from buscheck.agentbus.project import NAMESAKES
from buscheck.agentbus.task.driver import TaskDriver
from buscheck.agentbus.task.driver import steps as do
from buscheck.agentbus.task.scenarios import BAD_IDS, WRONG_WORDS
from buscheck.engine.machine import Machine, in_turn, move
from buscheck.engine.typed_steps import Record
from busspec.agentbus.task.state import State
from busspec.agentbus.task.workflow import ENDED, RUNNING, TRANSITIONS, allows

WAITING, REVIEWING, CHANGES = "WAITING_IMPLEMENTER", "REVIEWING", "CHANGES_REQUESTED"
READY = [each for each in TRANSITIONS if allows(each, "dispatch")]
UNREADY = [each for each in TRANSITIONS if each not in READY]
REQUESTS = (do.Status, do.Inspect, do.Stop, do.Resume, do.Review, do.Dispatch, do.Error)
FLAWS: list[dict[str, Any]] = [
    *({"from_": agent} for agent in ("codex", "other", *NAMESAKES.values())),
    *({"type": word} for word in ("QUESTION", "ANSWER")),
    *({"commit": kind} for kind in ("none", "invented", "tree")),
    {"earlier_round": True},
    {"type": "QUESTION", "name_ends": "-r0badcafe.md"},
]


def _handed_out(state: State) -> list[str]:
    """The Tasks that an agent has had, and that can have another round."""
    return [
        key for key, task in state.tasks.items() if state.past(key).process and task["status"] != "APPROVED"
    ]


def around_the_newest(state: State) -> Iterator[Record]:
    """Whatever can be done to the newest Task, and a new one once that is approved."""
    task = max((key for key in state.tasks if key.startswith("task-a1")), default="")
    if not task or state.tasks[task]["status"] == "APPROVED" or state.tasks[task]["planner"] != "codex":
        yield do.Create(f"{task or 'task-a1'}1")
    yield from (request(task) for request in (*REQUESTS, do.Send, do.Approve))
    yield from (do.Review(task, CHANGES), do.Dispatch(task, "idles"), do.Dispatch(task, "fails"))
    yield from [do.AgentExits(task, 3)] * state.agent_runs(task)


class TaskMachine(Machine[State]):
    driver = TaskDriver
    length = 24
    examples = 20

    def _new_id(self) -> str:
        """Each id is the start of the next."""
        return "task-a1" + "0" * min(len(self.state.tasks) + len(self.state.damaged), 120)

    def _planted(self, status: str, **fields: Any) -> str:
        self.perform(do.Plant(task := self._new_id(), status, **fields))
        return task

    def _task_in(self, status: str) -> str:
        """The newest Task with this status and with registered roles, or else one that a peer leaves."""
        known = [
            key
            for key, task in self.state.tasks.items()
            if (task["status"], task["planner"]) == (status, "codex")
        ]
        count = len(self.state.tasks)
        return max(known, default="") or self._planted(status, round=1 + count % 2, leftovers=count % 4 == 3)

    def _perform_on(self, task: str, *kinds: Any) -> None:
        for kind in kinds:
            self.perform(kind(task))

    @initialize(first=in_turn("claim", "namesake", "earlier commit"))
    def begin(self, first: str) -> None:
        """Only on an empty bus is it certain that nothing matches a claim."""
        if first == "earlier commit":
            self._perform_on(task := self._new_id(), do.Create, do.CommitFirst)
            self.perform(do.Dispatch(task, "idles"))
        else:
            task = self._planted(WAITING)
        if first == "namesake":
            self.take(do.Send(self._planted(WAITING)), do.Status(task))
        else:
            self._perform_on(task, do.Claim, do.Inspect)
            self.perform(do.Recover())

    @move(share=2, data=st.data())
    def meet_new_situations(self, data: st.DataObject) -> None:
        self.wander(data, around_the_newest, 16)

    # Records.

    @move(
        share=2, spec=in_turn(True, False), roles=in_turn({}, {"implementer": "other"}, {"reviewer": "other"})
    )
    def create(self, spec: bool, roles: dict[str, Any]) -> None:
        self.take(do.Create(task := self._new_id(), spec, **roles), do.Status(task))

    @move(share=2, bad=in_turn(*BAD_IDS, None))
    def create_badly(self, bad: str | None) -> None:
        self.perform(do.Create(bad or min(self.state.tasks, default=None)))

    @move(share=2, request=in_turn(*REQUESTS[1:]), is_damaged=in_turn(False, False, False, True))
    def ask_about_no_task(self, request: Any, is_damaged: bool) -> None:
        self._perform_on(self._new_id(), do.Store if is_damaged else do.Status, request)

    @move(share=5, status=in_turn(*TRANSITIONS))
    def look(self, status: str) -> None:
        self._perform_on(self._task_in(status), do.Inspect, do.Status)

    @move(when=lambda state: len(state.tasks) > 8)
    def restart(self) -> None:
        """It is costly, so it is made to count for every status at rest."""
        for status in (each for each in TRANSITIONS if each not in RUNNING):
            self._task_in(status)
        self.perform(do.Restart())

    # Stopping and resuming.

    @move(share=5, status=in_turn(*TRANSITIONS), then=in_turn(do.Resume, do.Dispatch, do.Error, do.Resume))
    def stop(self, status: str, then: Any) -> None:
        self._perform_on(self._task_in(status), do.Stop, then)

    @move(share=2, status=in_turn(*TRANSITIONS), request=in_turn(do.Resume, do.Error))
    def resume_or_fail(self, status: str, request: Any) -> None:
        self._perform_on(self._task_in(status), request)

    # Dispatch.

    @move(
        share=3,
        status=in_turn(*READY),
        agent=in_turn("idles", "completes", "fails"),
        hurry=in_turn(False, True),
    )
    def dispatch(self, status: str, agent: Any, hurry: bool) -> None:
        self.perform(do.Dispatch(task := self._task_in(status), agent, status == "PLANNING", hurry))
        self._perform_on(task, do.Inspect, do.Status)

    @move(share=3, when=_handed_out, exit_code=in_turn(None, 0, None, 3), agent=in_turn("idles", "completes"))
    def next_round(self, exit_code: int | None, agent: Any) -> None:
        """The Task comes back by a review if it can, and otherwise by `stop` and `resume`."""
        task = max(_handed_out(self.state), key=self.state.agent_runs, default="")
        if self.state.tasks[task]["status"] in RUNNING:
            self._perform_on(task, do.Send, do.Status)
        if self.state.tasks[task]["status"] == REVIEWING:
            self.perform(do.Review(task, CHANGES))
        else:
            self._perform_on(task, do.Stop, do.Resume)
        if exit_code is not None:
            self.perform(do.AgentExits(task, exit_code))
            self._perform_on(task, do.Inspect if exit_code else do.LoseSession)
        self.perform(do.Dispatch(task, agent))

    @move(share=3, status=in_turn(*UNREADY))
    def dispatch_out_of_turn(self, status: str) -> None:
        self.perform(do.Dispatch(self._task_in(status)))

    @move(status=in_turn(*READY))
    def dispatch_in_vain(self, status: str) -> None:
        """With no planner, and then with no executable."""
        self.perform(do.Dispatch(self._planted("SPEC_READY", planner="nobody"), "idles"))
        task = self._task_in(status)
        self.take(do.Install(False), do.Dispatch(task, spec=True), do.Install(True), do.Inspect(task))

    # Completions.

    @move(share=2, stage=in_turn("new", "processing", "processed"), then=in_turn(do.Status, do.Review))
    def complete(self, stage: str, then: Any) -> None:
        task = self._task_in(WAITING)
        repeats = then is do.Review and self.state.tasks[task].get("implementationCommit")
        self.perform(do.Send(task, "same" if repeats else "real", stage=stage, secret=stage == "new"))
        self._perform_on(task, do.Inspect, then)

    @move(share=4, flaw=in_turn(*FLAWS))
    def complete_badly(self, flaw: dict[str, Any]) -> None:
        self.take(do.Send(task := self._task_in(WAITING), **flaw), do.Status(task))

    @move(share=2, status=in_turn(*ENDED, "SPEC_READY", REVIEWING))
    def complete_out_of_turn(self, status: str) -> None:
        self._perform_on(self._task_in(status), do.Send, do.Status)

    @move(match=in_turn(do.Commit, do.Send, do.Status))
    def recover(self, match: Any) -> None:
        self._perform_on(self._task_in(WAITING), do.Claim, match, do.Inspect)
        for force in (False, True):
            self.perform(do.Recover(force))

    # Review and release.

    @move(
        share=3,
        decision=in_turn("REVIEW_APPROVED", CHANGES),
        wrong=in_turn("RELEASE_APPROVED", "MAYBE", CHANGES),
    )
    def review(self, decision: str, wrong: str) -> None:
        task = self._planted(REVIEWING, own_reviewer=True) if wrong == "MAYBE" else self._task_in(REVIEWING)
        self.take(do.Review(task, wrong, feedback=wrong != CHANGES), do.Review(task, decision))

    @move(share=4, status=in_turn(*(each for each in TRANSITIONS if each != REVIEWING)))
    def review_out_of_turn(self, status: str) -> None:
        self.take(do.Review(task := self._task_in(status)), do.Review(task, CHANGES))

    @move(share=2, words=in_turn(*WRONG_WORDS))
    def release(self, words: str) -> None:
        self._perform_on(task := self._task_in(REVIEWING), do.Approve, do.Review, do.ImitateUser)
        self.perform(do.Approve(task, words))
        self._perform_on(task, do.Approve, do.Check)
