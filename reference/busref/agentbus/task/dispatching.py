"""Handing a Task to its implementer, and the short wait that follows."""

import os
import time
from typing import NamedTuple

from busref.agentbus import git
from busref.agentbus.queue import sending, states
from busref.agentbus.session import executables, manager
from busref.agentbus.session.executables import Executable
from busref.agentbus.store import Store
from busref.agentbus.task import choices, completing, delivery, inspection, storage
from busspec.agentbus import envelope
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import layout, message, registry
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.session.record import EXITED, FAILED, LIVE
from busspec.agentbus.task import letters, record, workflow

GLANCE_SECONDS = 0.02
POLL_SECONDS = 0.5


class Delivered(NamedTuple):
    message_path: str
    session: Record
    reused: bool


def deliver(
    store: Store,
    executable: Executable,
    order: Draft,
    task_id: str,
    prefer: str | None = None,
    tags: Record | None = None,
) -> Delivered:
    """Send an order and give its body to the agent's Session. Neither happens twice for one dedupe key."""
    path = sending.send(store, message.tidy(order))
    prompt = choices.as_typed(order.body)
    opened = manager.open_session(
        store, executable, prompt, prefer=prefer, task_id=task_id, once=order.dedupe_key, tags=tags
    )
    return Delivered(path, *opened)


def dispatch(store: Store, config: Record, task_id: str, spec: str, wait_ms: int, home: str | None) -> Record:
    with storage.locked(store, task_id) as stored:
        stored = completing.settle(store, config, stored).task
        task = choices.admitted(stored, spec, config)
        try:
            choices.require_registered(config, task, "planner", "implementer")
            executable = executables.resolve(store.root, config, task["implementer"], home)
            if not choices.is_unfinished(task):
                stored = task = begin(store, config, stored, task, executable)
            order = choices.order(task)
            delivered = deliver(store, executable, order, task_id, task["sessionId"])
        except Failure as failure:
            _report(store, config, storage.save(store, stored, task), failure)
            raise
        task = storage.save(store, task, choices.handed_over(task, delivered.session["id"], delivered.reused))
    key = order.dedupe_key
    last_seen = delivery.await_reading(store, delivered.session, key, lambda: _has_moved(store, config, task))
    session = _wait(store, config, task, wait_ms)
    verdict = _conclude(store, config, task, session, executable)
    return {
        "task": verdict.task,
        "ignoredCompletions": verdict.ignored,
        "session": session | {"reused": delivered.reused},
        "workflow": {"implementer": task["implementer"]},
        "agent": {"id": executable.agent, **executable.facts(), "available": True},
        "transport": {
            "type": order.type,
            "messagePath": delivered.message_path,
            "dedupeKey": order.dedupe_key,
        },
        "launch": {"type": "persistent-pty-session", "reused": delivered.reused, "sessionId": session["id"]},
        # Of a Host that has stopped answering, `session` has little more than the id.
        "delivery": delivery.fate(store, session if "agent" in session else last_seen, key),
    }


def begin(store: Store, config: Record, stored: Record, task: Record, executable: Executable) -> Record:
    earlier = [each.id for each in choices.concerning(task, completing.completions(store, config, task))]
    begun = choices.begun(task, executable.facts(), git.resolve(store.root, "HEAD"), earlier, store.now())
    # The state goes first: an ERROR left from the last round would end the planner's `wait`.
    set_state(store, begun, "IMPLEMENTING")
    task = storage.save(store, stored, begun)
    facts = {key: task["dispatch"][key] for key in ("round", "adapter", "commandSource")}
    storage.note(store, task, "TASK_DISPATCHED", facts, "implementer")
    return task


def _wait(store: Store, config: Record, task: Record, wait_ms: int) -> Record:
    """Wait for a completion, the Session's end or the order's loss, and return the Session."""
    deadline = time.monotonic() + wait_ms / 1000
    watched = [layout.folder(task["planner"], layout.NEW), record.FOLDER]
    seen, next_poll = None, 0.0
    while True:
        session = inspection.session_of(store, task)
        assert session is not None
        if session["state"] not in LIVE or time.monotonic() >= deadline or _loss(store, task, session):
            return session
        # File times are coarse, so a glance can miss a message; the poll is what bounds that delay.
        times = [os.stat(store.path(folder)).st_mtime_ns for folder in watched]
        if times != seen or time.monotonic() >= next_poll:
            seen, next_poll = times, time.monotonic() + POLL_SECONDS
            if _has_moved(store, config, task):
                return session
        time.sleep(GLANCE_SECONDS)


def _has_moved(store: Store, config: Record, task: Record) -> bool:
    return not _still_waits(completing.look(store, config, storage.read(store, task["id"])).task, task)


def _loss(store: Store, task: Record, session: Record | None) -> Failure | None:
    return delivery.loss(store, session, letters.key(task["id"], task["round"], "implement"))


def _still_waits(task: Record, dispatched: Record) -> bool:
    return task["status"] in workflow.RUNNING and task["round"] == dispatched["round"]


def _conclude(
    store: Store, config: Record, dispatched: Record, session: Record, executable: Executable
) -> choices.Verdict:
    with storage.locked(store, dispatched["id"]) as task:
        verdict = completing.settle(store, config, task)
        if verdict.accepted:
            set_state(store, verdict.task, "REVIEWING")
        elif _still_waits(verdict.task, dispatched):
            has_failed = session["state"] == FAILED
            if (
                failure := session_failure(session, executable)
                if has_failed
                else _loss(store, dispatched, session)
            ):
                _report(store, config, verdict.task, failure)
                raise failure
            if session["state"] == EXITED:
                set_state(store, verdict.task, "WAITING")
    return verdict


def notice_loss(store: Store, config: Record, task: Record, session: Record | None) -> Record:
    """The Task, put in ERROR if its order was lost when no dispatch was there to see it."""
    if task["status"] not in workflow.RUNNING or not _loss(store, task, session):
        return task
    with storage.locked(store, task["id"]) as stored:
        settled = completing.settle(store, config, stored).task
        if _still_waits(settled, task) and (failure := _loss(store, settled, session)):
            return _report(store, config, settled, failure)
        return settled


def session_failure(session: Record, executable: Executable) -> Failure:
    return Failure(
        "AGENT_EXIT_NONZERO" if session.get("exitCode") else envelope.CATCH_ALL,
        f"{executable.agent} failed before it sent a completion: {session['error']}",
        recoverable=True,
        **executable.facts(),
        stage="runtime",
        sessionId=session["id"],
        exitCode=session.get("exitCode"),
        signal=session.get("signal"),
    )


def mark_failed(store: Store, task: Record, failure: Failure) -> Record:
    """Put a locked Task in ERROR."""
    failure.facts["taskId"] = task["id"]
    error = envelope.error(failure)
    task = storage.save(store, task, choices.fail(task, error))
    facts = {key: error[key] for key in ("code", "message", "recoverable")}
    storage.note(store, task, "TASK_ERROR", facts, "implementer")
    return task


def _report(store: Store, config: Record, task: Record, failure: Failure) -> Record:
    """As `mark_failed`, and end the `wait` of a planner that expects the implementer to answer."""
    task = mark_failed(store, task, failure)
    if task["implementer"] in registry.agent_ids(config):
        states.append(
            store, task["implementer"], "ERROR", f"{task['id']}: {task['lastError']['message']}", ""
        )
    return task


def set_state(store: Store, task: Record, state: str) -> None:
    states.append(store, task["implementer"], state, f"{task['id']} round {task['round']}", "")
