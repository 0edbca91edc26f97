"""The completions and look-alikes that a trial has sent, and which of them a Task may take.

The suite knows what each message is because it wrote it, so none of this reads a message as the spec does.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

from buscheck.engine.trial import Trial
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.agentbus.task import completion, workflow
from busspec.rules import Rule

SECRET = "made-up-4417"


class Sent(NamedTuple):
    id: str
    task: str
    round: int
    sender: str
    type: str
    commit: str | None
    """None unless it gives a commit that exists."""
    stage: str = layout.NEW
    secret: bool = False

    def __str__(self) -> str:
        return f"{self.sender}'s {self.type} for {self.task}, round {self.round}"


class Ledger:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.sent: list[Sent] = []
        self._dispatched_after: dict[str, int] = {}

    def dispatching(self, task_id: str) -> None:
        """Whatever has been sent so far is too early for this Task."""
        self._dispatched_after[task_id] = len(self.sent)

    def since_dispatch(self, task_id: str) -> list[Sent]:
        return self.sent[self._dispatched_after.get(task_id, len(self.sent)) :]

    def objection(self, sent: Sent, task: Record) -> Rule | None:
        """The rule that taking this message would break; of several, the first."""
        broken = {
            completion.OWN_TASK: sent.task != task["id"],
            completion.ONLY_TYPE: sent.type != completion.TYPE,
            completion.SENDER: sent.sender != task["implementer"],
            completion.NOT_ENDED: task["status"] in workflow.ENDED,
            completion.OWN_ROUND: sent.round != task["round"],
            completion.NOT_EARLY: task["status"] not in workflow.RUNNING
            or sent not in self.since_dispatch(task["id"]),
            completion.COMMIT: sent.commit is None,
        }
        return next((rule for rule, applies in broken.items() if applies), None)

    def faulty(self, task: Record) -> list[Sent]:
        """The implementer's own completions that do not count. A target may take one for a failure."""
        objections = [(sent, self.objection(sent, task)) for sent in self.sent]
        return [sent for sent, rule in objections if rule and rule.level == "should"]

    def judge_taking(self, task: Record, after: Record) -> bool:
        """`task` has taken a completion and become `after`. False if no message could be the cause."""
        old, new = json.dumps(task), json.dumps(after)
        traced = [
            sent
            for sent in self.sent
            if any(mark and new.count(mark) > old.count(mark) for mark in (sent.id, sent.commit))
        ]
        suspects = traced or self.sent
        if not suspects:
            return False
        # Where the record does not tell, the target gets the benefit of the doubt.
        taken = min(reversed(suspects), key=lambda sent: _gravity(self.objection(sent, task)))
        if rule := self.objection(taken, task):
            moved = f"it became {after['status']}" + (f", by {taken}" if traced else "")
            self._trial.check(rule, False, f"{task['id']} stays {task['status']}", moved)
        else:
            self._judge_evidence(taken, after, bool(traced))
        return True

    def _judge_evidence(self, taken: Sent, after: Record, traced: bool) -> None:
        commit = after.get("implementationCommit") or "none"
        self._trial.check(
            completion.COUNTS if taken.stage == layout.NEW else completion.ANY_STAGE,
            traced and str(taken.commit).startswith(commit) and after["evidence"],
            f"the commit {taken.commit}, and evidence",
            f"the commit {commit}, and {len(after['evidence'])} entries of evidence",
        )
        if taken.secret:
            kept = SECRET in json.dumps(after)
            self._trial.check(
                completion.REDACTED, not kept, "no password in the record", f"it holds {SECRET}"
            )

    def judge_leaving(self, task: Record, may_fail: bool) -> None:
        """`status` has looked at `task` and taken nothing."""
        objections = {sent: self.objection(sent, task) for sent in self.sent}
        for rule in filter(None, objections.values()):
            if task["status"] in workflow.RUNNING or rule is completion.NOT_ENDED:
                self._trial.check(rule, True, "", "")
        # A target may look no further than the implementer's newest completion.
        own = [sent for sent, rule in objections.items() if rule is None or rule.level == "should"]
        if own and objections[own[-1]] is None and not may_fail:
            rule = completion.COUNTS if own[-1].stage == layout.NEW else completion.ANY_STAGE
            self._trial.check(rule, False, f"REVIEWING, by {own[-1]}", "the completion was not taken")

    def judge_listing(self, task: Record, listed: Iterable[Record]) -> None:
        shown = {each["id"] for each in listed}
        for sent in self.sent:
            if self.objection(sent, task) not in (None, completion.OWN_TASK, completion.ONLY_TYPE):
                # One that an earlier round took was not ignored.
                held = sent.id in shown or sent.id in json.dumps(task) or sent.commit in _commits_in(task)
                self._trial.check(completion.VISIBLE, held, f"{sent} among the ignored", "it is not listed")


def _commits_in(task: Record) -> list[str]:
    return [str(entry.get("relatedCommit")) for entry in task["evidence"]]


def _gravity(rule: Rule | None) -> int:
    return 0 if rule is None else 1 if rule.level == "should" else 2
