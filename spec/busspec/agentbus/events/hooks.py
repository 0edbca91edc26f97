"""Hooks: the events that operations append.

The documents list the transitions that have an event, and name no type. So an implementation *must* record
something of each, and *should* use the names below, which are coordinate-agents'.
"""

from typing import Any, NamedTuple

from busspec.agentbus.events import history, journal, locking, record
from busspec.agentbus.events.history import Operation
from busspec.agentbus.events.state import Journal, Life, State, Subjects
from busspec.agentbus.queue import layout
from busspec.agentbus.sources import event_journal
from busspec.harness import Reply
from busspec.judging import fits
from busspec.model import Clauses, Holds, Like, Reads
from busspec.rules import must, should
from busspec.text import shown

_RECORDED = event_journal("Recorded transitions")

BUS = must(
    "events.hook.bus", "Sending, claiming and completing a message appends at least one event.", _RECORDED
)
TASK = must(
    "events.hook.task", "Creating, stopping and resuming a Task appends at least one event.", _RECORDED
)
REVIEW = must("events.hook.review", "A review appends at least one event.", _RECORDED)
SESSION = must("events.hook.session", "Opening and closing a Session appends at least one event.", _RECORDED)
EACH = must(
    "events.hook.each",
    "Each send, claim and completion, and each creation, stop and resumption of a Task, has an event of its own.",
    _RECORDED,
    follows=(BUS.id, TASK.id),
)
NAMED = should(
    "events.hook.named",
    "Each hook appends the event of its usual type, naming its Task or its message.",
    f"{_RECORDED}, names no type; readers that filter by type need the same ones",
    follows=(BUS.id, TASK.id, EACH.id),
)
TRUTHFUL = must(
    "events.hook.truthful",
    "No event tells of a change, such as a send, a claim or a completion, that has not been stored.",
    _RECORDED,
)

SENT, PROCESSING, PROCESSED = record.SENT, record.PROCESSING, record.PROCESSED
RECOVERED, QUARANTINED = record.RECOVERED, record.QUARANTINED
TASK_CREATED, TASK_STOPPED, TASK_RESUMED = "TASK_CREATED", "TASK_STOPPED", "TASK_RESUMED"


class Hook(NamedTuple):
    """An operation moves one subject, and tells of it."""

    was: str | None
    becomes: str
    event_type: str


HOOKS = {
    "queue.send": Hook(None, layout.NEW, SENT),
    "queue.wait": Hook(layout.NEW, layout.PROCESSING, PROCESSING),
    "queue.complete": Hook(layout.PROCESSING, layout.PROCESSED, PROCESSED),
    "task.create": Hook(None, "open", TASK_CREATED),
    "task.stop": Hook("open", "stopped", TASK_STOPPED),
    "task.resume": Hook("stopped", "open", TASK_RESUMED),
}

TRUE_IN = {
    SENT: (layout.NEW, layout.PROCESSING, layout.PROCESSED),
    PROCESSING: (layout.PROCESSING, layout.PROCESSED),
    PROCESSED: (layout.PROCESSED,),
}
"""The stages of a message in which each event about it is true. An event may come late."""


def operate(state: State, ask: Operation, reply: Reply | None) -> Clauses:
    """An operation of `HOOKS`, or one that only looks, such as `status`."""
    hook = HOOKS.get(ask.op)

    def told(subjects: Subjects) -> Clauses:
        if went_as_asked(state, ask, reply, subjects):
            yield from journal.grows(state, lambda after: _tells(state, hook, subjects, after))

    yield from history.succeeds(state, ask, reply)
    words = f"the change {shown([hook.was, hook.becomes])}" if hook else "no change"
    yield from history.unaffected(state, _outcomes(state, hook, reply), words)
    yield Reads(("subjects",), told)


def went_as_asked(state: State, ask: Operation, reply: Reply | None, subjects: Subjects) -> bool:
    """If not, there is no saying which events are due, now or later."""
    return any(fits(subjects, each) for each in _outcomes(state, HOOKS.get(ask.op), reply))


def _outcomes(state: State, hook: Hook | None, reply: Reply | None) -> list[Any]:
    if hook is None:
        return [state.subjects]
    if hook.was is None:  # the new subject's id is the implementation's choice
        arrival = [(None, hook.becomes)]
        moved: list[Any] = [Like("one more", lambda later: [*state.changes(later).values()] == arrival)]
    else:
        moved = [{**state.subjects, each: hook.becomes} for each in state.at(hook.was)]
    # An operation that did not succeed may or may not have happened.
    return moved if reply and reply.ok else [*moved, state.subjects]


def _tells(state: State, hook: Hook | None, subjects: Subjects, after: Journal) -> Clauses:
    events = after.new_events
    for event in (each for each in events if each["type"] in TRUE_IN):
        stage = subjects.get(event.get("messageId", ""))
        # An event that names no message has to be true of some message.
        stages = {stage} if event.get("messageId") else set(subjects.values())
        true = not stages.isdisjoint(TRUE_IN[event["type"]])
        yield Holds(
            TRUTHFUL, true, f"no {event['type']} yet", f"one for a message in {stage or 'no such stage'}"
        )

    if hook is None or state.is_blocked:
        return
    # If something stood in the way of a missing event, that is the fault.
    rule = journal.TORN if state.journal.is_damaged else locking.UNLOCKED if state.obstacle else NAMED
    for subject in state.changes(subjects):
        about = [each["type"] for each in events if subject in (each.get("taskId"), each.get("messageId"))]
        seen = f"the events {shown([each['type'] for each in events])}"
        yield Holds(rule, hook.event_type in about, f"{hook.event_type} for {subject}", seen)


def in_vain(state: State) -> Clauses:
    """A request that is refused, or finds nothing to do. Its own profile says what it answers."""

    def told(after: Journal, subjects: Subjects) -> Clauses:
        yield from _tells(state, None, subjects, after)
        for event in after.new_events:
            if event["type"] in (TASK_CREATED, TASK_STOPPED, TASK_RESUMED) and event.get("taskId"):
                stored = event["taskId"] in subjects
                yield Holds(TRUTHFUL, stored, f"no {event['type']}", "one for a Task that does not exist")

    yield Reads(("subjects",), lambda subjects: journal.grows(state, lambda after: told(after, subjects)))


def review_or_close(state: State, ask: Operation, reply: Reply | None) -> Clauses:
    """A review, or the closing of a Session. What it moves is for its own profile, and its events have any names."""
    yield from history.succeeds(state, ask, reply)
    yield from journal.grows(state)


# A life ends when a message is completed, a stopped Task is resumed, a review is accepted or a Session is closed.

_RECORDED_BY = {"bus": BUS, "task": TASK, "review": REVIEW, "session": SESSION}

BACKGROUND_MS = 3000
"""The documents do not say that an event is written before the operation answers. It has this long."""


def credited(state: State, ask: Operation) -> State:
    """Once `operate` has been judged. Any event counts towards the life that the operation is part of."""
    life: Life = "bus" if ask.op.startswith("queue.") else "task"
    return state._replace(recorded=state.recorded | {life}) if state.journal.new_events else state


def owes_an_event(state: State, ask: Operation, reply: Reply | None) -> bool:
    """Once `operate` has been judged. Only an undisturbed journal is owed any."""
    return bool(ask.op in HOOKS and reply and reply.ok and not state.disturbed)


def is_recorded(state: State, ask: Operation, reply: Reply | None, grew_later: bool) -> Clauses:
    if owes_an_event(state, ask, reply):
        yield Holds(EACH, state.journal.new_lines or grew_later, f"an event for {ask.op}", "none")


def is_awaited(state: State, life: Life) -> bool:
    """Whether the life that has just ended still owes an event. Only an undisturbed journal is owed any."""
    return not (state.disturbed or state.journal.new_events or life in state.recorded)


def life_ends(state: State, life: Life, grew_later: bool) -> Clauses:
    if not state.disturbed:
        yield Holds(
            _RECORDED_BY[life], grew_later or not is_awaited(state, life), "at least one event", "none"
        )
