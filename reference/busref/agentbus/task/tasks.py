"""The Python API for Tasks."""

import os
from collections.abc import Callable

from busref.agentbus import locks, repository
from busref.agentbus.queue import setup
from busref.agentbus.store import Clock, Store, new_uuid, system_clock
from busref.agentbus.task import choices, completing, dispatching, gate, inspection, reviewing, storage
from busref.agentbus.task.choices import DEFAULT_GRACE_MS
from busspec.agentbus import envelope
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue.claiming import milliseconds
from busspec.agentbus.queue.recovery import DEFAULT_STALE_AFTER_SECONDS
from busspec.agentbus.records import Record
from busspec.agentbus.task import record, review
from busspec.refusal import Refused

MAX_WAIT_MS = 24 * 3600 * 1000


class Tasks:
    """The Tasks of the git work tree that holds `directory`. It keeps nothing in memory.

    Each method returns the fields of its JSON envelope. It raises `Refused` when it declines, and `OSError`
    when the disk fails. `home` stands in for the directory that holds the user's settings.
    """

    def __init__(
        self, directory: str | os.PathLike[str] = ".", clock: Clock = system_clock, home: str | None = None
    ) -> None:
        self.store = Store(repository.locate(os.fspath(directory)), clock)
        self._home = home

    def create(
        self,
        title: str,
        *,
        task_id: str | None = None,
        spec: str = "",
        planner: str | None = None,
        implementer: str | None = None,
        reviewer: str | None = None,
    ) -> Record:
        task_id = f"task-{new_uuid()}" if task_id is None else task_id
        path = record.path(task_id)
        given = zip(record.ROLES, (planner, implementer, reviewer), strict=True)
        named = {role: agent for role, agent in given if agent}
        task = choices.new(task_id, title, spec, named, self._prepare(), self.store.now())
        with locks.hold(self.store, task_id):
            if storage.is_taken(self.store, task_id):
                raise record.conflict(f"{task_id} already exists", recoverable=True)
            self.store.publish_record(path, task)
            facts = {key: task[key] for key in ("title", "status", "round")}
            storage.note(self.store, task, "TASK_CREATED", facts, "planner")
        return {"task": task}

    def dispatch(self, task_id: str, *, spec: str = "", wait_ms: int = DEFAULT_GRACE_MS) -> Record:
        """Hand the Task to its implementer, and wait up to `wait_ms` for the completion."""
        if not 0 <= wait_ms <= MAX_WAIT_MS:
            raise Refused("usage", f"the wait is from 0 to {MAX_WAIT_MS} ms")
        return dispatching.dispatch(self.store, self._prepare(), task_id, spec, wait_ms, self._home)

    def status(self, task_id: str) -> Record:
        """Take the Task's completion if it has come, and list those that do not count."""
        config = self._prepare()
        verdict = completing.refresh(self.store, config, task_id)
        session = inspection.session_of(self.store, verdict.task)
        task = dispatching.notice_loss(self.store, config, verdict.task, session)
        return {"task": task, "ignoredCompletions": verdict.ignored, "session": session}

    def review(
        self, task_id: str, decision: str, *, feedback: str = "", evidence: Record | None = None
    ) -> Record:
        config = self._prepare()
        feedback = review.checked_feedback(decision, feedback, evidence)
        with storage.locked(self.store, task_id) as task:
            last = review.latest(task)
            if not (
                choices.is_unannounced(task)
                and (last["decision"], last.get("feedback")) == (decision, feedback)
            ):
                task = completing.settle(self.store, config, task).task
                task = reviewing.decide(self.store, config, task, decision, feedback, evidence)
            task, path = reviewing.finish(self.store, task)
        return {"task": task, "review": {"decision": decision, "feedback": feedback, "messagePath": path}}

    def stop(self, task_id: str, *, reason: str = "") -> Record:
        def stopped(task: Record) -> Record:
            task = storage.save(self.store, task, choices.stop(task, reason))
            storage.note(self.store, task, "TASK_STOPPED", {"reason": task["stopReason"]}, "planner")
            return task

        return self._change(task_id, stopped)

    def resume(self, task_id: str) -> Record:
        def resumed(before: Record) -> Record:
            task = storage.save(self.store, before, choices.resume(before))
            if task != before:
                change = {"from": before["status"], "to": task["status"], "round": task["round"]}
                storage.note(self.store, task, "TASK_RESUMED", change, "planner")
            return task

        return self._change(task_id, resumed)

    def error(self, task_id: str, *, code: str = envelope.CATCH_ALL, reason: str = "") -> Record:
        """Put the Task in ERROR, for a failure that the runtime cannot see."""
        if code not in envelope.CODES:
            raise Refused("usage", f"{code!r} is not an error code; use one of {', '.join(envelope.CODES)}")
        failure = Failure(code, record.text("reason", reason) or "marked as failed", recoverable=True)
        return self._change(task_id, lambda task: dispatching.mark_failed(self.store, task, failure))

    def all(self) -> Record:
        """Every Task as it is stored, latest first, and the records that cannot be read."""
        self._prepare()
        tasks, damaged = storage.read_all(self.store)
        return {"tasks": tasks, "damaged": damaged}

    def recover_inspect(
        self, task_id: str, *, stale_after_seconds: float = DEFAULT_STALE_AFTER_SECONDS
    ) -> Record:
        """The facts about the Task, its Session and its stale claims. This changes nothing."""
        stale_after_ms = milliseconds(stale_after_seconds, "the age of a stale claim")
        return inspection.inspect(self.store, task_id, stale_after_ms, self._home)

    def approve_release(self, task_id: str, confirmation: str, *, commit: str | None = None) -> Record:
        """Open the gate for the reviewed commit. The confirmation is `RELEASE_APPROVED`."""
        self._prepare()
        return {"release": gate.approve(self.store, task_id, confirmation, commit)}

    def check_release(self, task_id: str, *, commit: str | None = None) -> Record:
        """Refuse unless the gate is open, and open for `commit` if that is given."""
        return {"release": gate.check(self.store, task_id, commit)}

    def _prepare(self) -> Record:
        config = setup.prepare(self.store)
        self.store.ensure_directories(record.FOLDER)
        return config

    def _change(self, task_id: str, change: Callable[[Record], Record]) -> Record:
        self._prepare()
        with storage.locked(self.store, task_id) as task:
            return {"task": change(task)}
