"""Dispatch and review under the step controller."""

from collections import Counter
from functools import partial

from buscheck.agentbus import leftovers, scopes
from buscheck.agentbus.task import recording
from buscheck.agentbus.task.scene import PATIENCE_SECONDS, Scene
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.stepping import faults, race
from buscheck.stepping.actor import Request
from buscheck.stepping.calls import Call
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.task import dispatch, record, review, workflow
from busspec.harness import Reply
from busspec.rules import Rule

RULES = [
    record.WHOLE,
    *(dispatch.RESUMES, dispatch.ONCE_AFTER_CRASH, dispatch.ONCE_IN_RACE),
    *(review.AGREES_AFTER_CRASH, review.AGREES_IN_RACE),
]

TASK = "task-crash"
LONGEST_GRACE_SECONDS = 60
STATUS_AFTER = {review.APPROVED: "APPROVED", review.CHANGES_REQUESTED: "CHANGES_REQUESTED"}


def _review(decision: str) -> Request:
    fields = {"task": TASK, "decision": decision, "feedback": "Mend the fault."}
    return Request(f"review {TASK}: {decision}", "task.review", fields, PATIENCE_SECONDS)


class SteppedTasks(race.Racing):
    name = "task.stepped"

    def start(self) -> None:
        self._scene = Scene(self.trial)
        self._project = project = self._scene.project
        self.scope = scopes.bus(project.root)
        self.trial.cleanup.callback(project.agents.end_all)
        self.trial.open(root=str(project.root), home=str(project.home))

    def apply(self, step: Step) -> None:
        if step["op"] == "plant":
            recording.plant(self._scene, {"task": TASK, "status": step["status"]})
            return
        if TASK not in self._scene.tasks:
            raise NotApplicable
        if step["op"] == "race":
            self._race_reviews(step) if step["verb"] == "review" else self._race_dispatches(step)
        else:
            self._interrupt(step)
        raise Derailed

    def _stored(self) -> Record:
        return records.read(self._project.task_files().get(TASK)) or {}

    def _judge_record(self) -> bool:
        data = self._project.task_files().get(TASK)
        found = "no record" if data is None else f"{len(data)} bytes that are not JSON"
        return self.trial.check(record.WHOLE, records.read(data), "the whole record", found)

    def _call(self, request: Request) -> Reply:
        reply = self.trial.call(request.op, request.fields, patience=request.patience, may_break=True)
        outcome = f"{reply.error or 'ok'}; the Task is {self._stored().get('status')}"
        self.trial.timeline.append(["then", f"{request.words} -> {outcome}"])
        return reply

    def _interrupt(self, step: Step) -> None:
        request = _review(step["decision"]) if "decision" in step else self._dispatch()
        actor, _ = self.strike(request, step["op"], step.get("at", -1), lambda _: self._judge_record())
        if step["op"] == faults.COUNT or not self._judge_record():
            return
        if leftovers.locks_in(self._project.bus):
            actor.kill()
        leftovers.age_locks(self._project.bus)
        self.trial.timeline.append(["later", "the locks have grown stale"])
        if "decision" in step:
            self._call(request)
            self._judge_decision(review.AGREES_AFTER_CRASH, step["decision"])
        else:
            self._dispatch_again(request)

    # Dispatch.

    def _dispatch(self) -> Request:
        fields: Record = {"task": TASK}
        if self.trial.can("dispatch-wait"):
            fields["wait_ms"] = 0
        else:  # only a completion cuts the wait short
            done = {"do": "send", "sender": "impl", "to": "codex"}
            self._project.agents.script(handover=[{"do": "commit", "text": "work\n"}, done])
        return Request(f"dispatch {TASK}", "task.dispatch", fields, LONGEST_GRACE_SECONDS)

    def _times_heard(self) -> int:
        return sum(self._project.heard(self._scene.tasks[TASK]["spec"]).values())

    def _is_heard(self, seconds: float | None = None) -> bool:
        # A Host that has recorded its agent's pid has started it, and the agent may not have logged that yet.
        agents = self._project.agents
        pids = {each.get("pid") for each in self._project.sessions().values()} - {None}
        agents.wait(lambda: len(agents.runs()) >= len(pids), PATIENCE_SECONDS)
        self._project.catch_up()
        return agents.wait(self._times_heard, seconds)

    def _dispatch_again(self, request: Request) -> None:
        reply = self._call(request)
        if not reply.ok and not self._is_heard(0):
            for verb in ("stop", "resume"):
                self._call(Request(f"{verb} {TASK}", f"task.{verb}", {"task": TASK}))
            reply = self._call(request)
        heard = self._is_heard(PATIENCE_SECONDS if reply.ok else 0)
        seen = f"{'an' if heard else 'no'} agent has it, and the last dispatch gave {reply.error or 'ok'}"
        if self.trial.check(dispatch.RESUMES, heard, "an agent that has the specification", seen):
            self._judge_once(dispatch.ONCE_AFTER_CRASH)

    def _judge_once(self, rule: Rule) -> None:
        orders = Counter(each.parsed.get("type") for each in self._project.mail().values())["IMPLEMENT"]
        heard, rounds = self._times_heard(), self._stored().get("round", 1)
        self.trial.check(
            rule,
            max(orders, heard) <= rounds,
            f"at most {rounds} of each, in as many rounds",
            f"{orders} IMPLEMENT, and the specification given to an agent {heard} times",
        )

    def _race_dispatches(self, step: Step) -> None:
        request = self._dispatch()
        replies = self.run_pair(step["turns"], request, request, after_step=self._judge_record)
        if any(reply.ok for reply in replies) and self._stored().get("status") not in workflow.ENDED:
            self._is_heard(PATIENCE_SECONDS)
            self._judge_once(dispatch.ONCE_IN_RACE)

    # Review.

    def _race_reviews(self, step: Step) -> None:
        replies = self.run_pair(step["turns"], *map(_review, STATUS_AFTER), after_step=self._judge_record)
        accepted = [decision for decision, reply in zip(STATUS_AFTER, replies, strict=True) if reply.ok]
        if accepted and self.trial.equal(
            review.AGREES_IN_RACE, "the decisions accepted:", accepted[:1], accepted
        ):
            self._judge_decision(review.AGREES_IN_RACE, accepted[0])

    def _judge_decision(self, rule: Rule, decision: str) -> None:
        task, types = self._stored(), (each.parsed.get("type") for each in self._project.mail().values())
        found = [task.get("status"), [each for each in types if each in STATUS_AFTER]]
        if self.trial.equal(
            rule, "the status and the decisions sent:", [STATUS_AFTER[decision], [decision]], found
        ):
            self.trial.equal(
                rule, "entries in reviewHistory:", 1, len(task.get("reviewHistory") or [decision])
            )


READY, UNDER_REVIEW = ([{"op": "plant", "status": status}] for status in ("SPEC_READY", "REVIEWING"))


def _any(call: Call) -> bool:
    return True


def _crash_dispatch(explorer: Explorer) -> None:
    hows = explorer.budget([faults.KILL], [faults.KILL, faults.FAIL], [*faults.KILLS, *faults.ERRORS])
    faults.at_every_step(
        explorer, READY, {}, hows, explorer.budget(scopes.ends_a_phase, scopes.ends_a_phase, _any)
    )


def _crash_review(explorer: Explorer) -> None:
    where = explorer.budget(scopes.publishes, scopes.is_shared, _any)
    for decision in explorer.budget(
        [review.CHANGES_REQUESTED], [review.CHANGES_REQUESTED], list(STATUS_AFTER)
    ):
        faults.at_every_step(explorer, UNDER_REVIEW, {"decision": decision}, where=where)


def _race(before: list[Step], verb: str, explorer: Explorer) -> None:
    race.with_two_pauses(
        explorer,
        before,
        {"op": "race", "verb": verb},
        first_at=explorer.budget(lambda call: "/tasks/" in call.changed, scopes.publishes, _any),
        both_at=explorer.budget(lambda call: False, lambda call: "/tasks/" in call.changed, scopes.publishes),
        alike=verb == "dispatch",
    )


CHECKS = [
    faults.check(
        "task.crash.dispatch",
        SteppedTasks,
        [record.WHOLE, dispatch.RESUMES, dispatch.ONCE_AFTER_CRASH],
        _crash_dispatch,
    ),
    faults.check("task.crash.review", SteppedTasks, [record.WHOLE, review.AGREES_AFTER_CRASH], _crash_review),
    faults.check(
        "task.race.dispatch", SteppedTasks, [dispatch.ONCE_IN_RACE], partial(_race, READY, "dispatch")
    ),
    faults.check(
        "task.race.review", SteppedTasks, [review.AGREES_IN_RACE], partial(_race, UNDER_REVIEW, "review")
    ),
]
