"""What the model knows, and the rules that every operation has to keep.

The records on disk are the state. They are read after each request, judged against what they were, and then
believed, so one broken rule does not hide the next.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from buscheck import schemas
from buscheck.agentbus.fake_agent import Run
from buscheck.agentbus.project import Project
from buscheck.agentbus.task.ledger import Ledger
from buscheck.engine.trial import Derailed, NotApplicable, Trial
from busspec.agentbus import records
from busspec.agentbus.queue.message import Parsed
from busspec.agentbus.records import Record
from busspec.agentbus.task import dispatch, record, release, workflow
from busspec.harness import Reply
from busspec.refusal import Refused

PATIENCE_SECONDS = 10
"""How long something that the target has already promised may take to show."""

EXTRA_KEY = "x-note"
DECIDED = ("APPROVED", "CHANGES_REQUESTED")


class Act(NamedTuple):
    """One operation on a Task that exists."""

    reply: Reply
    before: Record
    after: Record
    status: str
    """The status that the operation met: REVIEWING, if it first took a completion."""
    took: bool
    mail: list[Parsed]
    sessions: set[str]
    """Like `mail`, only those that are new."""

    def sent(self, message_type: str) -> list[Parsed]:
        return [each for each in self.mail if each.get("type") == message_type]

    def __str__(self) -> str:
        answer = "ok" if self.reply.ok else str(self.reply)
        sent = ", ".join(
            f"{each.get('type')} from {each.get('from')} to {each.get('to')}" for each in self.mail
        )
        started = ", and it started a Session" if self.sessions else ""
        return f"{answer}; the Task is {self.after['status']}; it sent {sent or 'nothing'}{started}"


class Scene:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.timeout = max(trial.connection.timeout, PATIENCE_SECONDS)
        self.project = Project(trial.root, self.timeout)
        self.ledger = Ledger(trial)
        self.tasks: dict[str, Record] = {}
        self.damaged: dict[str, bytes] = {}
        self.named: dict[str, dict[str, str]] = {}
        self.runs: dict[str, Run] = {}
        """The process that each Task was last given to."""
        self.exits: dict[int, int] = {}
        self.rounds: dict[str, int] = {}
        self.gates: dict[str, bool | None] = {}
        """True once the user has opened it, and None once the target has opened it wrongly."""
        self.committed: dict[str, int] = {}
        """The round in which the implementer last made a commit that names each Task."""
        self.earlier_commits: list[str] = []
        """The user's own, newest first, from before any dispatch."""
        self.dispatches = 0
        self.installed = True
        self._serial = 0

    def unique(self, word: str) -> str:
        """Words that are in no other text of this trial."""
        self._serial += 1
        return f"{word} number {self._serial}."

    def task(self, task_id: str) -> Record:
        if task_id not in self.tasks:
            raise NotApplicable
        return self.tasks[task_id]

    def is_free(self, task_id: str) -> bool:
        return task_id not in self.tasks and task_id not in self.damaged

    def may_fail(self, task: Record) -> bool:
        """Whether the target may put this running Task in ERROR unasked."""
        run = self.runs.get(task["id"])
        return task["status"] in workflow.RUNNING and bool(
            not run or not run.alive or self.ledger.faulty(task)
        )

    def perform(
        self,
        verb: str,
        task_id: str,
        fields: Mapping[str, object] = {},
        *,
        patience: float = 0,
        meanwhile: AbstractContextManager[object] | None = None,
    ) -> Act | None:
        """Make a request about one Task. None if there is no such Task, which has then been judged."""
        known, mail, sessions = dict(self.tasks), self.project.mail(), self.project.sessions()
        with meanwhile or nullcontext():
            reply = self.trial.call(f"task.{verb}", {"task": task_id, **fields}, patience=patience)
        self.trial.say(
            f"-> {reply['task']['status'] if reply.ok and reply.get('task') else reply.error or 'ok'}"
        )
        if task_id not in known:
            rule = record.DAMAGED if task_id in self.damaged else record.UNKNOWN
            self.trial.check(rule, not reply.ok, "a refusal", reply.__str__)
        took = self.read_back(verb, task_id)
        new_mail = [each.parsed for key, each in self.project.mail().items() if key not in mail]
        new_sessions = self.project.sessions().keys() - sessions.keys()
        self._judge_effects(verb, new_mail, new_sessions)
        if task_id not in known or task_id not in self.tasks:
            return None
        before, after = known[task_id], self.tasks[task_id]
        if reply.ok and reply.get("task") and verb != "recover-inspect":
            self.judge_answer(reply, after)
        met = "REVIEWING" if took and before["status"] in workflow.RUNNING else before["status"]
        return Act(reply, before, after, met, took, new_mail, new_sessions)

    def judge_answer(self, reply: Reply, stored: Record) -> None:
        answered, held = (
            [each[key] for key in ("id", "status", "round")] for each in (reply["task"], stored)
        )
        # A target with a watcher of its own may have moved the Task on since it answered.
        moved_on = answered[1] in workflow.RUNNING and held[1] in ("REVIEWING", "ERROR")
        self.trial.check(record.ANSWERED, answered == held or moved_on, f"{held}, as stored", f"{answered}")

    def read_back(self, verb: str = "", subject: str = "") -> bool:
        """Judge and adopt every record. Return whether `subject`, which `verb` acted on, took a completion."""
        files, took = self.project.task_files(), False
        for task_id, data in self.damaged.items():
            self.trial.check(
                record.DAMAGED, files.pop(task_id, None) == data, "the record as it was", "it changed"
            )
        for task_id in self.tasks.keys() - files.keys():
            self.trial.check(workflow.STEADY, False, f"{task_id} is still stored", "its record is gone")
            raise Derailed
        for task_id, data in files.items():
            before, after = self.tasks.get(task_id), records.read(data)
            if after is None or after != before:
                after = self._judge_shape(task_id, after)
            self.tasks[task_id] = after
            if before is not None:
                own_verb = verb if task_id == subject else ""
                took |= self._judge_change(own_verb, before, after) and task_id == subject
        return took

    def _judge_shape(self, task_id: str, task: Record | None) -> Record:
        problem = "it is not a JSON object" if task is None else schemas.problem("task/record", task)
        self.trial.check(
            record.SHAPE, not problem, "a record that fits task/record", f"{task_id}.json {problem}"
        )
        if task is not None and not problem:
            return task
        try:
            return record.parse(task_id, records.compact(task))
        except Refused:
            raise Derailed from None

    def _judge_change(self, verb: str, before: Record, after: Record) -> bool:
        trial, was, now = self.trial, before["status"], after["status"]
        if EXTRA_KEY in before and after != before:
            trial.equal(
                record.EXTRA_KEYS, f"the key {EXTRA_KEY} holds", before[EXTRA_KEY], after.get(EXTRA_KEY)
            )
        if was == "APPROVED":
            if verb:
                old, new = ([each["status"], each.get("implementationCommit")] for each in (before, after))
                trial.equal(workflow.FINAL, "the status and commit are", old, new)
            if verb not in ("", "status", "recover-inspect"):
                return False
        took = (now == "REVIEWING" != was) or (was in workflow.RUNNING and now in DECIDED)
        if took:
            # A dispatch that went ahead was waiting, and a resumed Task has not ended.
            met = {"dispatch": "WAITING_IMPLEMENTER", "resume": "SPEC_READY"}.get(verb, was)
            waiting = before if was in workflow.RUNNING else before | {"status": met, "round": after["round"]}
            took = self.ledger.judge_taking(waiting | {"implementer": after["implementer"]}, after)
        if verb in ("", "status", "recover-inspect", "release-approve", "release-check"):
            settled = was == "IMPLEMENTING" and now == "WAITING_IMPLEMENTER"
            held = (
                was == now
                or (took and now == "REVIEWING")
                or settled
                or (now == "ERROR" and self.may_fail(before))
            )
            trial.check(workflow.STEADY, held, f"{before['id']} stays {was}", f"it became {now}")
        return took

    def _judge_effects(self, verb: str, mail: list[Parsed], sessions: set[str]) -> None:
        self.dispatches += verb == "dispatch"
        if verb not in ("resume", "recover-inspect"):  # they have rules of their own
            allowed = int(verb == "dispatch")
            self.trial.check(
                dispatch.NO_RETRY,
                len(sessions) <= allowed,
                f"at most {allowed} new Sessions after {verb}",
                f"{len(sessions)} new Sessions",
            )
        else:
            self.dispatches += len(sessions)
        if not self.gates:
            words = [
                each.get("type")
                for each in mail
                if each.get("type") in (release.CONFIRMATION, "RELEASE_RESULT")
            ]
            states = (records.read(data) or {} for data in self.project.files("state").values())
            words += ["the state RELEASING" for state in states if state.get("state") == "RELEASING"]
            if words or verb == "review":
                self.trial.check(
                    release.SHUT, not words, "no word of a release", f"it wrote {', '.join(words)}"
                )
