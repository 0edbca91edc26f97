"""The Task table. CrossHair chooses a row by its index, and the contract goes through every event."""

from collections.abc import Callable
from typing import Any

from busref.agentbus.task import choices
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.task import stopping, workflow
from busspec.agentbus.task.record import STATUSES
from busspec.agentbus.task.state import State
from busspec.agentbus.task.workflow import TRANSITIONS
from busspec.harness import Reply
from busspec.judging import judge
from busspec.model import Clauses

EVENTS = tuple(sorted({event for row in TRANSITIONS.values() for event in row}))
RUNNING = ("IMPLEMENTING", "WAITING_IMPLEMENTER")


def _after(status: str, event: str) -> str | None:
    """The new status, or None for a refusal."""
    try:
        moved: str = workflow.move({"id": "task-01", "status": status}, event)["status"]
    except Failure:
        return None
    return moved


def _pick(choices: tuple[str, ...], index: int) -> str:
    """One path for each choice. A subscript would give a symbolic string, which is far slower."""
    return next(choice for place, choice in enumerate(choices) if place == index)


def table_is_closed(row: int) -> bool:
    """In each status, each event is refused or leads to one of the ten statuses.

    pre: 0 <= row < len(STATUSES)
    post: _
    """
    status = _pick(STATUSES, row)
    return all(_after(status, event) in (None, *STATUSES) for event in EVENTS)


def approval_is_final(event: str) -> bool:
    """An approved Task refuses every event, whatever its name.

    post: _
    """
    return not workflow.allows("APPROVED", event)


def no_step_is_skipped(row: int) -> bool:
    """APPROVED is entered only by approving a review, review only by a completion, and work only by a dispatch.

    pre: 0 <= row < len(STATUSES)
    post: _
    """
    status = _pick(STATUSES, row)
    ways_in = {
        "APPROVED": [("REVIEWING", "approve")],
        "CHANGES_REQUESTED": [("REVIEWING", "request-changes")],
        "REVIEWING": [(running, "complete") for running in RUNNING],
        "WAITING_IMPLEMENTER": [("IMPLEMENTING", "hand-over")],
        "IMPLEMENTING": [
            (ready, "dispatch") for ready in ("CREATED", "PLANNING", "SPEC_READY", "CHANGES_REQUESTED")
        ],
    }
    moves = [(event, _after(status, event)) for event in EVENTS]
    return all((status, event) in ways_in[new] for event, new in moves if new in ways_in and new != status)


def never_dispatched_twice(row: int) -> bool:
    """A Task that is running, under review, stopped or failed refuses a dispatch.

    pre: 0 <= row < 5
    post: _
    """
    return _after(_pick((*RUNNING, "REVIEWING", "STOPPED", "ERROR"), row), "dispatch") is None


def no_dead_end(row: int) -> bool:
    """From every status, some events lead to APPROVED.

    pre: 0 <= row < len(STATUSES)
    post: _
    """
    reached = [_pick(STATUSES, row)]
    for status in reached:
        for new in TRANSITIONS[status].values():
            if new not in reached:
                reached.append(new)
    return "APPROVED" in reached


def resuming_starts_a_round(row: int, round: int, spec: str) -> bool:
    """Resuming an ended Task starts the next round, ready to dispatch. Any other round is left as it is.

    pre: 0 <= row < len(STATUSES)
    post: _
    """
    status = _pick(STATUSES, row)
    task: Record = {"id": "task-01", "status": status, "round": round, "spec": spec}
    try:
        resumed = choices.resume(task)
    except Failure:
        return status == "APPROVED"
    if status in ("STOPPED", "ERROR"):
        return bool(resumed["round"] == round + 1) and workflow.allows(resumed["status"], "dispatch")
    return bool(resumed["round"] == round)


def _is_allowed(
    verb: Callable[[State, Any, Reply], Clauses],
    ask: object,
    row: int,
    spec: str,
    choose: Callable[[Record], Record],
) -> bool:
    task: Record = {"id": "task-01", "status": _pick(STATUSES, row), "round": 1, "spec": spec}
    try:
        chosen, reply = choose(task), Reply({"ok": True})
    except Failure as failure:
        chosen, reply = task, Reply({"ok": False, "error": failure.reason})
    before, after = State({"task-01": task}), State({"task-01": chosen})
    return all(each.held for each in judge(verb(before, ask, reply), before, after))


def stopping_is_allowed(row: int) -> bool:
    """In each status, the reference's `stop` is one that the spec allows.

    pre: 0 <= row < len(STATUSES)
    post: _
    """
    ask = stopping.Stop("task-01")
    return _is_allowed(stopping.stop, ask, row, "", lambda task: choices.stop(task, ask.reason))


def failing_is_allowed(row: int) -> bool:
    """In each status, the reference's `error` is one that the spec allows.

    pre: 0 <= row < len(STATUSES)
    post: _
    """
    return _is_allowed(
        stopping.error, stopping.Error("task-01"), row, "", lambda task: choices.fail(task, {})
    )


def resuming_is_allowed(row: int, spec: str) -> bool:
    """In each status, with a specification or none, the reference's `resume` is one that the spec allows.

    pre: 0 <= row < len(STATUSES)
    post: _
    """
    return _is_allowed(stopping.resume, stopping.Resume("task-01"), row, spec, choices.resume)
