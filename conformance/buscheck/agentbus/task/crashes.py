"""Dispatch, review and stop under the step controller."""

from functools import partial
from typing import Any, Literal, NamedTuple

from buscheck.agentbus import leftovers, scopes
from buscheck.agentbus.task.driver import TaskDriver, planting, steps
from buscheck.agentbus.task.driver.dispatching import LONGEST_GRACE_SECONDS, PATIENCE_SECONDS, stored
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed
from buscheck.engine.typed_steps import performed_by, script
from buscheck.stepping import faults, race
from buscheck.stepping.actor import Request
from buscheck.stepping.calls import Call
from busspec.agentbus.task import dispatch, record, review, stopping, workflow
from busspec.harness import Reply

TASK = "task-crash"
REPEAT_SECONDS = 0.3
DISPATCH = dispatch.Dispatch(TASK)
REVIEWS = {decision: review.Review(TASK, decision, "Mend the fault.") for decision in review.EVENTS}


class Plant(NamedTuple):
    status: str


class Interrupt(NamedTuple):
    """A review with this decision, or else a dispatch, is cut short and then repeated."""

    op: faults.How
    at: int = -1
    decision: Literal["REVIEW_APPROVED", "CHANGES_REQUESTED"] | None = None
    stop: bool = False
    """Whether the Task is stopped in between."""


class Race(NamedTuple):
    verb: Literal["dispatch", "review", "stop"]
    turns: list[dict[str, Any]]


def _review(ask: review.Review) -> Request:
    return Request(f"review {TASK}: {ask.decision}", "task.review", ask._asdict(), PATIENCE_SECONDS)


class SteppedTaskDriver(TaskDriver, race.Racing):
    name = "task.stepped"

    def plant(self, step: Plant) -> None:
        planting.plant_task(self, steps.Plant(TASK, step.status))
        self.scope = scopes.bus(self.project.root)

    def interrupt(self, step: Interrupt) -> None:
        self.task(TASK)
        request = _review(REVIEWS[step.decision]) if step.decision else self._dispatch()
        actor, _ = self.strike(request, step.op, step.at, lambda _: self._is_whole())
        if step.op == faults.COUNT or not self._is_whole():
            raise Derailed
        leftovers.an_hour_later(self.trial, self.project.bus, actor)
        if step.stop:
            if self._call(Request(f"stop {TASK}", "task.stop", {"task": TASK})).ok:
                self.refresh()
                self.judge(dispatch.after_a_stop(self.state, DISPATCH, self._call(request)))
            raise Derailed
        reply = self._call(request)
        if step.decision:
            self.judge(review.repeated(self.state, REVIEWS[step.decision]))
            raise Derailed
        if not reply.ok and not self._times_heard(0):
            for verb in ("stop", "resume"):
                self._call(Request(f"{verb} {TASK}", f"task.{verb}", {"task": TASK}))
            reply = self._call(request)
        self.judge(
            dispatch.repeated(self.state, DISPATCH, reply, self._times_heard(PATIENCE_SECONDS * reply.ok))
        )
        raise Derailed

    def run_race(self, step: Race) -> None:
        self.task(TASK)
        if step.verb == "stop":
            self._stop_beside_a_status(step)
        requests = map(_review, REVIEWS.values()) if step.verb == "review" else [self._dispatch()] * 2
        replies = self.run_pair(step.turns, *requests, after_step=self._is_whole)
        if step.verb == "review":
            self.judge(review.raced(self.state, list(REVIEWS.values()), replies))
        else:
            is_due = (
                any(each.ok for each in replies)
                and stored(self.project, TASK).get("status") not in workflow.ENDED
            )
            self.judge(
                dispatch.raced(self.state, DISPATCH, replies, self._times_heard(PATIENCE_SECONDS * is_due))
            )
        raise Derailed

    def _stop_beside_a_status(self, step: Race) -> None:
        requests = (Request(f"{verb} {TASK}", f"task.{verb}", {"task": TASK}) for verb in ("status", "stop"))
        _, reply = self.run_pair(step.turns, *requests, after_step=self._is_whole)
        self.judge(stopping.raced(stopping.Stop(TASK), reply))
        raise Derailed

    def _is_whole(self) -> bool:
        return not self.trial.judge(record.at_any_instant(self.project.task_files().get(TASK)))

    def _call(self, request: Request) -> Reply:
        reply = self.then(request)
        self.trial.timeline[-1][1] += f"; the Task is {stored(self.project, TASK).get('status')}"
        return reply

    def _dispatch(self) -> Request:
        can_hurry = "dispatch-wait" in self.state.capabilities
        if not can_hurry:  # only a completion cuts the wait short
            done = {"do": "send", "sender": "impl", "to": "codex"}
            self.project.agents.script(handover=[{"do": "commit", "text": "work\n"}, done])
        fields = {"task": TASK, "wait_ms": 0} if can_hurry else {"task": TASK}
        return Request(f"dispatch {TASK}", "task.dispatch", fields, LONGEST_GRACE_SECONDS)

    def _times_heard(self, seconds: float) -> int:
        # A Host that has recorded its agent's pid has started it, and the agent may not have logged that yet.
        agents, spec = self.project.agents, self.state.tasks[TASK]["spec"]
        pids = {each.get("pid") for each in self.project.sessions().values()} - {None}
        agents.wait(lambda: len(agents.runs()) >= len(pids), PATIENCE_SECONDS)
        self.project.catch_up()
        agents.wait(lambda: self.project.heard(spec), seconds)

        def count() -> int:
            return sum(self.project.heard(spec).values())

        # A Host may hold a text back until the agent has read the one before.
        if (times := count()) and agents.wait(lambda: count() > times, REPEAT_SECONDS):
            self.project.catch_up()
        return count()

    steps = performed_by(plant, interrupt, run_race) | {steps.Send: TaskDriver.steps[steps.Send]}


READY, UNDER_REVIEW = script(Plant("SPEC_READY")), script(Plant("REVIEWING"))
COMPLETED = script(Plant("WAITING_IMPLEMENTER"), steps.Send(TASK))


def _any(call: Call) -> bool:
    return True


def _crash_dispatch(explorer: Explorer) -> None:
    hows = explorer.budget([faults.KILL], [faults.KILL, faults.FAIL], [*faults.KILLS, *faults.ERRORS])
    faults.at_every_step(
        explorer, READY, {}, hows, explorer.budget(scopes.ends_a_phase, scopes.ends_a_phase, _any)
    )


def _crash_and_stop(explorer: Explorer) -> None:
    faults.at_every_step(
        explorer,
        READY,
        {"stop": True},
        [faults.KILL],
        lambda call: scopes.publishes(call) and "/tasks/" in call.changed,
    )


def _crash_review(explorer: Explorer) -> None:
    where = explorer.budget(scopes.publishes, scopes.is_shared, _any)
    for decision in explorer.budget(
        [review.CHANGES_REQUESTED], [review.CHANGES_REQUESTED], list(review.EVENTS)
    ):
        faults.at_every_step(explorer, UNDER_REVIEW, {"decision": decision}, where=where)


def _locks_or_saves(call: Call) -> bool:
    """A pause before the lock is taken shows a look that came too early."""
    return "/tasks/" in call.changed or (call.kind == "mkdir" and "/locks/task-" in call.path)


def _race(before: list[Step], verb: str, explorer: Explorer) -> None:
    race.with_two_pauses(
        explorer,
        before,
        {"op": "race", "verb": verb},
        first_at=explorer.budget(_locks_or_saves, scopes.publishes, _any),
        both_at=explorer.budget(lambda call: False, lambda call: "/tasks/" in call.changed, scopes.publishes),
        alike=verb == "dispatch",
    )


CHECKS = [
    faults.check(
        "task.crash.dispatch",
        SteppedTaskDriver,
        [record.WHOLE, dispatch.RESUMES, dispatch.ONCE_AFTER_CRASH],
        _crash_dispatch,
    ),
    faults.check("task.crash.stop", SteppedTaskDriver, [dispatch.NEEDS_RESUME], _crash_and_stop),
    faults.check(
        "task.crash.review", SteppedTaskDriver, [record.WHOLE, review.AGREES_AFTER_CRASH], _crash_review
    ),
    faults.check(
        "task.race.dispatch", SteppedTaskDriver, [dispatch.ONCE_IN_RACE], partial(_race, READY, "dispatch")
    ),
    faults.check(
        "task.race.review", SteppedTaskDriver, [review.AGREES_IN_RACE], partial(_race, UNDER_REVIEW, "review")
    ),
    faults.check(
        "task.race.stop", SteppedTaskDriver, [stopping.STOPS_IN_RACE], partial(_race, COMPLETED, "stop")
    ),
]
