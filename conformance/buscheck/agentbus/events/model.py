"""The model of the journal. It works the bus and a Task, and watches what they append.

Appending and reading on request are no part of the documents, so they need the `journal` capability.
"""

import uuid
from collections.abc import Callable, Mapping
from typing import ClassVar

from buscheck.agentbus.events.watch import FOREIGN, LINKED, Watch
from buscheck.agentbus.fake_agent import eventually
from buscheck.agentbus.project import Project, now
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Model, NotApplicable, Unanswered
from busspec.agentbus import records
from busspec.agentbus.events import hooks, journal, record, sanitizing
from busspec.agentbus.events.record import sound_events
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING
from busspec.agentbus.records import Record
from busspec.agentbus.task import record as task_record
from busspec.rules import Rule
from busspec.text import shown

SENDER, RECIPIENT, TASK = "codex", "impl", "task-events"

SECRET = "hunter2xyzzy"
TEXTS: dict[str, tuple[str, Rule | None]] = {
    "plain": ("All is well.", None),
    "token": (f"It failed with token={SECRET} twice.", sanitizing.TEXT),
    "bearer": (f"Authorization: Bearer {SECRET}", sanitizing.TEXT),
    "password": (f"DB_PASSWORD: {SECRET}", sanitizing.TEXT),
    # However little or much of its end is kept, some of this value is kept without its label.
    "long-secret": (f"token={SECRET * 2600}", sanitizing.CUT),
    "wide": ("€" * 10_000, None),
}
BIG_DATA: dict[str, object] = {
    "wide": {str(number): "€" * 4000 for number in range(12)},
    "escapes": {str(number): "\x01" * 4000 for number in range(4)},
    "many": {"list": [["x" * 50] * 60] * 60},
}

MAX_DEPTH, MAX_NOTES = 16, 1000

State = dict[str, str]
"""Each message's stage by its id, and each Task's status."""


class EventsModel(Model):
    name = "events"
    resynchronises = True
    plain: ClassVar = {"send": {"text": "plain"}, "stop": {"text": "plain"}}

    def start(self) -> None:
        self.project = Project(self.trial.root, self.trial.connection.timeout)
        self.watch = Watch(self.trial, self.project.bus)
        self.state: State = {}
        self._secrecy: Rule | None = None
        self._events_by_life = dict.fromkeys(("bus", "task"), 0)
        self.trial.open(root=str(self.project.root), home=str(self.project.home))

    def apply(self, step: Step) -> None:
        perform = getattr(self, f"_do_{step['op']}", None)
        if perform is None or step.get("text", "plain") not in TEXTS:
            raise NotApplicable
        perform(step)

    # Operations with hooks.

    def _do_send(self, step: Step) -> None:
        text, rule = self._text(step, "send a message")
        fields = {"from": SENDER, "to": RECIPIENT, "type": "QUESTION", "subject": text, "body": text}
        self._operate("queue.send", fields, hooks.SENT, (None, NEW), rule)

    def _do_claim(self, step: Step) -> None:
        self._in_stage(NEW)
        self.trial.say("claim a message")
        self._operate(
            "queue.wait", {"agent": RECIPIENT, "timeout_seconds": 0.01}, hooks.PROCESSING, (NEW, PROCESSING)
        )

    def _do_complete(self, step: Step) -> None:
        path = self.project.bus / self.project.mail()[self._in_stage(PROCESSING)].path
        self.trial.say("complete a claim")
        self._operate("queue.complete", {"path": str(path)}, hooks.PROCESSED, (PROCESSING, PROCESSED))
        self._judge_told(hooks.BUS, self._events_by_life["bus"])

    def _do_create(self, step: Step) -> None:
        self._need_task(None)
        self.trial.say("create a Task")
        self._operate(
            "task.create",
            {"task": TASK, "title": "A Task", "spec": "Do it."},
            hooks.TASK_CREATED,
            (None, "open"),
        )

    def _do_stop(self, step: Step) -> None:
        self._need_task("open")
        text, rule = self._text(step, "stop the Task")
        self._operate(
            "task.stop", {"task": TASK, "reason": text}, hooks.TASK_STOPPED, ("open", "stopped"), rule
        )

    def _do_resume(self, step: Step) -> None:
        self._need_task("stopped")
        self.trial.say("resume the Task")
        self._operate("task.resume", {"task": TASK}, hooks.TASK_RESUMED, ("stopped", "open"))
        self._judge_told(hooks.TASK, self._events_by_life["task"])

    def _do_review(self, step: Step) -> None:
        self._need_task("open")
        text, rule = self._text(step, "put the Task under review, and request changes")
        task = records.parse(self.project.task_files()[TASK])
        task |= {"status": "REVIEWING", "implementationCommit": self.project.base}
        self.project.put(task_record.path(TASK), records.pretty(task))
        if self._succeeds("task.review", {"task": TASK, "decision": "CHANGES_REQUESTED", "feedback": text}):
            self._judge_told(hooks.REVIEW, len(self._appended(rule)))
        self.state = self._look()

    def _do_session(self, step: Step) -> None:
        self._need("session", hooks.SESSION)
        self.trial.say("open a Session, and close it")
        self.trial.cleanup.callback(self.project.agents.end_all)
        opened = self.trial.call("session.open", {"agent": RECIPIENT}, patience=10)
        if opened.ok and self._succeeds(
            "session.close", {"session": opened["session"]["id"], "timeout_ms": 200}
        ):
            self._judge_told(hooks.SESSION, len(self._appended(None)))

    def _do_status(self, step: Step) -> None:
        self.trial.say("ask for the status")
        self._operate("queue.status", {}, None, None)
        if TASK in self.state:
            self._operate("task.status", {"task": TASK}, None, None)
            self._operate("task.recover-inspect", {"task": TASK}, None, None)

    def _do_restart(self, step: Step) -> None:
        self.trial.say("restart the target, and")
        self.trial.restart()
        self._do_status(step)

    def _text(self, step: Step, action: str) -> tuple[str, Rule | None]:
        text, rule = TEXTS[step.get("text", "plain")]
        self.trial.say(f"{action}, saying {shown(text, 60)}")
        return text, rule

    def _in_stage(self, stage: str) -> str:
        for message_id, where in self.state.items():
            if where == stage:
                return message_id
        raise NotApplicable

    def _need_task(self, status: str | None) -> None:
        self._need("task", hooks.TASK, hooks.REVIEW)
        if self.state.get(TASK) != status:
            raise NotApplicable

    def _need(self, profile: str, *rules: Rule) -> None:
        if profile not in self.trial.connection.hello.profiles:
            self.trial.skip(f"the target does not declare the {profile} profile", *rules)
            raise NotApplicable

    def _operate(
        self,
        op: str,
        fields: Mapping[str, object],
        event_type: str | None,
        move: tuple[str | None, str] | None,
        secrecy: Rule | None = None,
    ) -> None:
        """`move` is what the operation does to one message or Task, if it succeeds."""
        trial, watch, before = self.trial, self.watch, self.state
        obstacle = journal.TORN if watch.is_damaged else journal.UNLOCKED if watch.stale_lock else None
        ok = self._succeeds(op, fields)
        self.state = self._look()
        moved = {key: (before.get(key), self.state.get(key)) for key in before | self.state}
        moved = {key: change for key, change in moved.items() if change[0] != change[1]}
        allowed: list[list[object]] = [[move] if move else [], *([] if ok else [[]])]
        as_due = list(moved.values()) in allowed
        if watch.disturbed:
            trial.check(journal.NO_STATE, as_due, f"the change {shown(move)}", f"the changes {shown(moved)}")
        if not as_due:
            raise Derailed  # the fault is the queue's or the Task's, and their profiles will show it
        events = self._appended(secrecy)
        self._events_by_life["bus" if op.startswith("queue") else "task"] += len(events)
        for event in events:
            if event["type"] in (hooks.SENT, hooks.PROCESSING, hooks.PROCESSED):
                self._judge_truth(event)
        if moved and not watch.block:
            [subject] = moved
            told = any(
                e["type"] == event_type and subject in (e.get("taskId"), e.get("messageId")) for e in events
            )
            seen = shown([event["type"] for event in events])
            trial.check(obstacle or hooks.NAMED, told, f"{event_type} for {subject}", f"the events {seen}")
            watch.stale_lock = False

    def _succeeds(self, op: str, fields: Mapping[str, object]) -> bool:
        # A long text may be refused for its length.
        blame = journal.NO_FAILURE if self.watch.disturbed and len(str(fields)) < 1000 else None
        try:
            reply = self.trial.call(op, fields, patience=10, blame=blame)
        except Unanswered:
            return False
        if blame:
            self.trial.check(blame, reply.ok, f"{op} to succeed", str(reply))
        return reply.ok

    def _look(self) -> State:
        state = {message_id: mail.path.split("/")[2] for message_id, mail in self.project.mail().items()}
        for task, data in self.project.task_files().items():
            status = str((records.read(data) or {}).get("status"))
            state[task] = {"STOPPED": "stopped", "ERROR": "failed"}.get(status, "open")
        return state

    def _appended(self, secrecy: Rule | None) -> list[Record]:
        added, events = self.watch.appended()
        leaked = SECRET.encode() in added
        # A later event may quote an earlier text, so any leak counts, under the rule of the last secret.
        self._secrecy = secrecy or self._secrecy
        if self._secrecy and added:
            self.trial.check(self._secrecy, not leaked, f"no {SECRET}", lambda: shown(added))
        return events

    def _judge_truth(self, event: Record) -> None:
        stages = {hooks.SENT: (NEW, PROCESSING, PROCESSED), hooks.PROCESSING: (PROCESSING, PROCESSED)}
        stage = self.state.get(event.get("messageId", ""))
        held = "messageId" not in event or stage in stages.get(event["type"], (PROCESSED,))
        self.trial.check(hooks.TRUTHFUL, held, f"no {event['type']} yet", f"one for a message in {stage}")

    def _judge_told(self, rule: Rule, events: int) -> None:
        if not self.watch.disturbed:
            # The documents do not say that an event is written before the operation answers.
            told = events or eventually(self.watch.has_grown, 3)
            self.trial.check(rule, told, "at least one event", "none")

    # What the suite does to the journal.

    def _do_damage(self, step: Step) -> None:
        self.watch.disturb(step["how"])

    def _do_unblock(self, step: Step) -> None:
        if not self.watch.block:
            raise NotApplicable
        self.trial.say("lift the block")
        self.watch.unblock()

    def _do_forge(self, step: Step) -> None:
        """Another writer appends sound events, which tell of things that never happened."""
        if self.watch.block:
            raise NotApplicable
        self.trial.say("append events saying that every message was completed and the Task was stopped")
        self.watch.unblock()
        lies = [(hooks.PROCESSED, {"messageId": key}) for key in self.state if key != TASK]
        lies.append((hooks.TASK_STOPPED, {"taskId": TASK}))
        first = max((event["sequence"] for event in sound_events(self.watch.data)), default=0)
        first += step.get("skip", 10)
        self.watch.add(b"\n" * self.watch.is_damaged)
        for sequence, (event_type, ids) in enumerate(lies, first):
            drafted = record.draft(event_type, {"note": "é€😀" * 900}, ids)
            self.watch.add(records.compact(record.numbered(drafted, str(uuid.uuid4()), sequence, now())))

    def _do_notes(self, step: Step) -> None:
        """Another writer appends `count` sound events, each on a line of at least `size` bytes."""
        if self.watch.block:
            raise NotApplicable
        count, size = min(step["count"], MAX_NOTES), min(step.get("size", 0), record.MAX_LINE_BYTES)
        self.trial.say(f"another writer appends {count} NOTE" + (f", of {size:,} bytes" if size else ""))
        self.watch.unblock()
        first = max((event["sequence"] for event in sound_events(self.watch.data)), default=0) + 1
        lines = [b"\n" * self.watch.is_damaged]
        for sequence in range(first, first + count):
            event = record.numbered(
                record.draft("NOTE", {"note": ""}, {}), str(uuid.uuid4()), sequence, now()
            )
            event["data"]["note"] = "x" * (size - len(records.compact(event)))
            lines.append(records.compact(event))
        self.watch.add(b"".join(lines))

    # The `journal` capability.

    def _do_append(self, step: Step) -> None:
        """`data` is stored as given. `text`, `key` and `big` make data that may not be, `depth` levels down."""
        if not self.trial.can("journal", sanitizing.KEYS, sanitizing.PLAIN) or self.watch.block:
            raise NotApplicable
        text, secrecy = TEXTS[step.get("text", "plain")]
        data = step.get("data") or BIG_DATA.get(step.get("big", "")) or {"nested": [{"text": text}]}
        if "key" in step:
            data, secrecy = {"nested": [{step["key"]: SECRET}]}, sanitizing.KEYS
        for level in range(min(step.get("depth", 0), MAX_DEPTH)):
            data = {"in": [data] if level % 3 == 2 else data}
        self.trial.say(f"append {step['type']} with {shown(data, 80)}")
        about = {"taskId": step["task"]} if "task" in step else {}
        reply = self.trial.call("events.append", {"type": step["type"], "data": data, **about}, patience=10)
        events = self._appended(secrecy)
        self.watch.stale_lock = False
        if step.get("data") and reply.ok:
            self.trial.equal(sanitizing.PLAIN, "the data", [data], [event["data"] for event in events])

    def _do_read(self, step: Step) -> None:
        if not self.trial.can("journal", journal.READ, journal.READ_ONLY, journal.READ_NO_LINK):
            raise NotApplicable
        if self.watch.block:
            self._read_past_block()
            return
        fields: Record = {key: step[key] for key in ("taskId", "types", "after", "limit") if key in step}
        self.trial.say(f"read {shown(fields)}")
        reply = self.trial.call("events.read", fields)
        self.trial.check(journal.READ_ONLY, not self.watch.has_grown(), "the journal as it was", "it changed")
        ids = {key: step[key] for key in ("taskId",) if key in step}
        query = journal.Query(
            ids, step.get("types", ()), step.get("after"), step.get("limit", journal.DEFAULT_LIMIT)
        )
        expected, given = query.select(sound_events(self.watch.data)), reply.get("events")
        self.trial.check(
            journal.READ, given == expected, _listed(expected), _listed(given) if reply.ok else str(reply)
        )

    def _read_past_block(self) -> None:
        if not LINKED.get(self.watch.block or ""):
            raise NotApplicable
        self.trial.say("read")
        reply = self.trial.call("events.read", {}, may_break=True)
        leaked = any(event in (reply.get("events") or ()) for event in sound_events(FOREIGN))
        self.trial.check(
            journal.READ_NO_LINK, not leaked, "a refusal, or no event of that file", reply.__str__
        )


def _listed(events: list[Record]) -> Callable[[], str]:
    return lambda: f"the events {[event.get('sequence') for event in events]}: {shown(events)}"
