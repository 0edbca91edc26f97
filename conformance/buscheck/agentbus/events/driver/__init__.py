"""It works the bus, a Task and a Session, harms the journal between operations, and looks at what they append."""

import json
import os
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

from buscheck import schemas
from buscheck.agentbus import dialects, leftovers
from buscheck.agentbus.events.driver import step_types
from buscheck.agentbus.events.driver.files import LINKS_TO_EVENTS, JournalFiles, event_line
from buscheck.agentbus.events.driver.step_types import BIG_DATA, HARMS, SECRET, TASK, TEXTS
from buscheck.agentbus.fake_agent import eventually
from buscheck.agentbus.project import Project
from buscheck.engine import typed_steps
from buscheck.engine.trial import Derailed, Driver, NotApplicable, Unanswered
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import records
from busspec.agentbus.events import history, hooks, journal, locking, reading, record, sanitizing
from busspec.agentbus.events.state import Life, Obstacle, Secret, State, standing
from busspec.agentbus.queue import layout
from busspec.agentbus.task import record as task_record
from busspec.harness import Reply
from busspec.model import Clauses
from busspec.text import clipped, shown

RECIPIENT = "impl"
MAX_DEPTH, MAX_NOTES = 16, 2000
HOLD_SECONDS = 0.1
"""From when the message is in the inbox, and so its event is due."""
HOLD_ATTEMPTS = 3
TASK_STANDING = {"create": None, "stop": "open", "resume": "stopped", "review": "open", "approve": "open"}
"""What each op needs the Task to be."""

misfit = partial(schemas.problem, "events/event")


def question(text: str = "Hello.", to: str = RECIPIENT) -> dict[str, object]:
    return {"from": "codex", "to": to, "type": "QUESTION", "subject": text, "body": text}


def in_background(condition: Callable[[], object]) -> bool:
    return eventually(condition, hooks.BACKGROUND_MS / 1000)


class EventsDriver(Driver[State]):
    name = "events"
    needs = ("queue",)
    resynchronises = True

    def start(self) -> None:
        self.project = Project(self.trial.root, self.trial.connection.timeout)
        self.files = JournalFiles(self.project.bus, self.trial.root / "outside")
        self.state, self._is_silent = State(), False
        self.trial.open(root=str(self.project.root), home=str(self.project.home))

    def observe(self) -> State:
        """After a request."""
        subjects = {message_id: mail.path.split("/")[2] for message_id, mail in self.project.mail().items()}
        subjects |= {
            task: standing(records.read(data) or {}) for task, data in self.project.task_files().items()
        }
        found = self.state.journal.followed_by(self.files.observe(), misfit)
        return self.state.then(found, subjects, self.files.linked())

    def phases(self) -> Mapping[Hashable, str]:
        found = self.state.journal
        return {
            "journal": self.state.obstacle
            or ("torn" if found.is_damaged else "sound" if found.data else "empty")
        }

    def touches(self, step: typed_steps.Record) -> tuple[str, Hashable] | None:
        return typed_steps.as_json(step)["op"], "journal"

    def _judge(self, clauses: Clauses) -> None:
        before, self.state = self.state, self.observe()
        self.trial.judge(clauses, before, self.state, partial(before.differences, self.state))

    # Operations with hooks.

    def work(self, step: step_types.Work) -> None:
        text, secret = TEXTS[step.text]
        saying = f"saying {shown(clipped(text, 60))}"
        if step.op in TASK_STANDING and "task" not in self.trial.connection.hello.profiles:
            self.trial.skip("the target does not declare the task profile", hooks.TASK, hooks.REVIEW)
            raise NotApplicable
        if step.op in TASK_STANDING and self.state.subjects.get(TASK) != TASK_STANDING[step.op]:
            raise NotApplicable
        self._confide(secret if step.op in ("send", "create", "stop", "review", "approve") else None)
        match step.op:
            case "send":
                self._operate(f"send a message, {saying}", "queue.send", **question(text))
            case "claim":
                self._in_inbox(layout.NEW)
                self._operate("claim a message", "queue.wait", agent=RECIPIENT, timeout_seconds=0.01)
            case "complete":
                self._operate("complete a claim", "queue.complete", path=self._in_inbox(layout.PROCESSING))
                self._end("bus")
            case "create":
                self._operate(
                    f"create a Task, {saying}",
                    "task.create",
                    task=TASK,
                    title=text[:200].splitlines()[0],
                    spec=text,
                )
            case "stop":
                self._operate(f"stop the Task, {saying}", "task.stop", task=TASK, reason=text)
            case "resume":
                self._operate("resume the Task", "task.resume", task=TASK)
                self._end("task")
            case "review" | "approve":
                decision = "CHANGES_REQUESTED" if step.op == "review" else "REVIEW_APPROVED"
                self.trial.say(f"put the Task under review, and decide {decision}, {saying}")
                task = records.parse(self.project.task_files()[TASK])
                task |= {"status": "REVIEWING", "implementationCommit": self.project.base}
                self.project.put(task_record.path(TASK), records.pretty(task))
                self._conclude("review", "task.review", task=TASK, decision=decision, feedback=text)

    def in_vain(self, step: step_types.InVain) -> None:
        if self.state.disturbed or self.state.at(layout.NEW):
            raise NotApplicable
        unsent = self.project.bus / layout.folder(RECIPIENT, layout.PROCESSING) / "never-sent.md"
        requests: dict[str, Mapping[str, object]] = {
            "queue.send": question(to="nobody"),
            "queue.wait": {"agent": RECIPIENT, "timeout_seconds": 0.01},
            "queue.complete": {"path": str(unsent)},
        }
        if "task" in self.trial.connection.hello.profiles:
            requests |= {
                "task.stop": {"task": "task-none", "reason": "None."},
                "task.resume": {"task": "task-none"},
            }
        self.trial.say(f"ask in vain for {', '.join(requests)}")
        for op, fields in requests.items():
            self._call(history.Operation(op, fields))
        self._judge(hooks.in_vain(self.state))

    def session(self, step: step_types.Session) -> None:
        if "session" not in self.trial.connection.hello.profiles:
            self.trial.skip("the target does not declare the session profile", hooks.SESSION)
            raise NotApplicable
        self.trial.say("open a Session, and close it")
        self.trial.cleanup.callback(self.project.agents.end_all)
        if (opened := self.trial.call("session.open", {"agent": RECIPIENT}, patience=10)).ok:
            self._conclude("session", "session.close", session=opened["session"]["id"], timeout_ms=200)

    def status(self, step: step_types.Status) -> None:
        if step.op == "restart":
            self.trial.say("restart the target, and")
            self.trial.restart()
        self._operate("ask for the status", "queue.status")
        for op in ("task.status", "task.recover-inspect") if TASK in self.state.subjects else ():
            self._operate(f"and {op}", op, task=TASK)

    def _in_inbox(self, stage: str) -> str:
        for mail in self.project.mail().values():
            if mail.path.startswith(layout.folder(RECIPIENT, stage)):
                return str(self.project.bus / mail.path)
        raise NotApplicable

    def _confide(self, secret: Secret | None) -> None:
        self.state = self.state._replace(secret=secret or self.state.secret)

    def _call(self, ask: history.Operation) -> Reply | None:
        with suppress(Unanswered):
            return self.trial.call(*ask, patience=10, blame=history.failing_breaks(self.state, ask))
        return None

    def _operate(self, words: str, op: str, **fields: object) -> None:
        self.trial.say(words)
        before, reply = self.state, self._call(ask := history.Operation(op, fields))
        self._judge(hooks.operate(before, ask, reply))
        if not hooks.went_as_asked(before, ask, reply, self.state.subjects):
            raise Derailed
        self.state = hooks.credited(self.state, ask)
        is_late = hooks.owes_an_event(self.state, ask, reply) and not self.state.journal.new_lines
        if not self._is_silent:  # one wait in vain is enough for a trial
            clauses = hooks.is_recorded(self.state, ask, reply, is_late and self._grows())
            self._is_silent = bool(self.trial.judge(clauses))

    def _grows(self) -> bool:
        seen = self.state.journal.settled
        return in_background(lambda: self.files.observe().data != seen)

    def _conclude(self, life: Life, op: str, **fields: object) -> None:
        reply = self._call(ask := history.Operation(op, fields))
        self._judge(hooks.review_or_close(self.state, ask, reply))
        if reply and reply.ok:
            self._end(life)

    def _end(self, life: Life) -> None:
        grew = hooks.is_awaited(self.state, life) and self._grows()
        self.trial.judge(hooks.life_ends(self.state, life, grew))

    # What others do to the journal.

    def damage(self, step: step_types.Damage) -> None:
        self.trial.say(HARMS[step.how])
        self.files.plant_damage(step.how)
        self._planted(step.how if step.how in get_args(Obstacle) else None)

    def unblock(self, step: step_types.Unblock) -> None:
        if not self.state.is_blocked:
            raise NotApplicable
        self.trial.say("lift the block")
        self.files.unblock()
        self._planted()

    def forge(self, step: step_types.Forge) -> None:
        self.trial.say("append events saying that every message was completed and the Task was stopped")
        lies = [(hooks.PROCESSED, {"messageId": each}) for each in self.state.subjects if each != TASK]
        lies.append((hooks.TASK_STOPPED, {"taskId": TASK}))
        self._plant_events(step.skip, [(kind, "é€😀" * 900, ids) for kind, ids in lies])

    def notes(self, step: step_types.Notes) -> None:
        count, size = min(step.count_, MAX_NOTES), min(step.size, record.MAX_LINE_BYTES)
        self.trial.say(f"another writer appends {count} NOTE" + (f", of {size:,} bytes" if size else ""))
        self.trial.say(dialects.WORDS[step.dialect] * (step.dialect != "usual"))
        self._plant_events(1, [("NOTE", "", {})] * count, size, step.dialect)

    def _plant_events(
        self,
        skip: int,
        events: list[tuple[str, str, dict[str, str]]],
        size: int = 0,
        dialect: dialects.Dialect = "usual",
    ) -> None:
        if self.state.is_blocked:
            raise NotApplicable
        self.files.unblock()
        first = skip + max((event["sequence"] for event in self.state.journal.events), default=0)
        self.files.plant_lines(
            *(event_line(n, *each, size, dialect) for n, each in enumerate(events, int(first)))
        )
        self._planted()

    def _planted(self, obstacle: Any = None) -> None:
        found, linked = self.files.observe(), self.files.linked()
        self.state = self.state._replace(journal=found, linked=linked, disturbed=True, obstacle=obstacle)

    def contend(self, step: step_types.Contend) -> None:
        if self.state.obstacle:
            raise NotApplicable
        self.trial.say("send a message;")
        if not self._send_and_wait():
            self.trial.skip("a send appends no event, even with no lock", locking.ORPHANED, locking.AWAITED)
            raise Derailed
        if step.op == "hold":
            return self._hold()
        self.trial.say("a process died with the append lock 5 s ago; send another")
        self._take_lock(leftovers.NO_SUCH_PID, 5)
        self._send_and_wait()
        self._judge(locking.send_past_orphan(self.state))
        return self.files.lock.unlink(missing_ok=True)

    def _hold(self) -> None:
        self.trial.say("take the append lock, send another, and release the lock a moment later")
        inbox = self.project.bus / layout.folder(RECIPIENT, layout.NEW)

        def release(waiting: set[Path], since: float) -> float:
            eventually(lambda: set(inbox.glob("*")) != waiting, locking.BRIEF_MS / 1000)
            time.sleep(HOLD_SECONDS)
            self.files.lock.unlink(missing_ok=True)
            return (time.monotonic() - since) * 1000

        # A loaded machine may keep the lock for so long that the spec has nothing to say.
        for _ in range(HOLD_ATTEMPTS):
            self._take_lock(os.getpid(), 0)
            with ThreadPoolExecutor(1) as holder:
                held_ms = holder.submit(release, set(inbox.glob("*")), self.files.locked_at)
                self._send_and_wait()
            self._judge(locking.send_under_lock(self.state, held_ms.result()))
            if self.state.journal.new_events or held_ms.result() <= locking.BRIEF_MS:
                return
        self.trial.skip("the machine or the target is too slow for a brief lock", locking.AWAITED)

    def _take_lock(self, pid: int, age_seconds: float) -> None:
        in_background(lambda: not self.files.lock.exists())  # a writer may not have released its own yet
        self.state = self.observe()._replace(disturbed=True)
        self.files.plant_lock(pid, age_seconds)

    def _send_and_wait(self) -> bool:
        """Whether it may fail under a lock is for another step to find out."""
        try:
            self.trial.call("queue.send", question(), patience=10, may_break=self.files.lock.exists())
        except Unanswered:
            raise Derailed from None
        return in_background(lambda: locking.has_gained(self.state, self.files.observe()))

    # The `journal` capability.

    def append(self, step: step_types.Append) -> None:
        if not self.trial.can("journal", sanitizing.KEYS, sanitizing.PLAIN) or self.state.is_blocked:
            raise NotApplicable
        text, secret = TEXTS[step.text]
        data = step.data or {"nested": [{"text": text}]}
        if step.big:
            data = BIG_DATA[step.big] | ({"last": text} if secret else {})
        if step.copies:
            data = {str(n): "€" * min(step.width, 20_000) for n in range(min(step.copies, 200))}
        if step.key is not None:
            data, secret = {"nested": [{step.key: SECRET}]}, Secret(SECRET, "under-a-key")
        for level in range(min(step.depth, MAX_DEPTH)):
            data = {"in": [data] if level % 3 == 2 else data}
        self.trial.say(f"append {step.type} with {clipped(json.dumps(data), 80)}")
        self._confide(secret)
        ask = journal.Append(step.type, data)
        about = {} if step.task is None else {"taskId": step.task}
        reply = self.trial.call("events.append", {**ask._asdict(), **about}, patience=10)
        self._judge(journal.append(self.state, ask, reply))

    def read(self, step: step_types.Read) -> None:
        able = self.trial.can("journal", reading.READ, reading.READ_ONLY, reading.READ_NO_LINK)
        if not able or (self.state.is_blocked and self.state.obstacle not in LINKS_TO_EVENTS):
            raise NotApplicable
        # No filter may hide an event that comes from behind a link.
        given = {} if self.state.is_blocked else {k: v for k, v in step._asdict().items() if v is not None}
        self.trial.say(f"read {shown(given)}")
        reply = self.trial.call("events.read", given, may_break=reading.may_break(self.state))
        ids = {"taskId": given.pop("taskId")} if "taskId" in given else {}
        self._judge(reading.read(self.state, reading.Query(ids, **given), reply))

    steps = performed_by(work, in_vain, session, status, damage, unblock, forge, notes, contend, append, read)
