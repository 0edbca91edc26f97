"""A Task moves by `workflow.TRANSITIONS`, its record is where its story led, and what was approved stays as it was.

An event that gives both ends of a move vouches for that move, whatever else the journal has lost.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from busspec.agentbus.audit import facts
from busspec.agentbus.audit.facts import Filed, Remark, Step, Stored, Told, contradicts, of_event
from busspec.agentbus.events import hooks
from busspec.agentbus.records import Record
from busspec.agentbus.session import record as session_record
from busspec.agentbus.task import completion, dispatch, record, release, requests, review, workflow
from busspec.agentbus.task.workflow import ENDED, RUNNING, TRANSITIONS
from busspec.rules import Rule

CHANGED = "TASK_STATUS_CHANGED"
STATUS_AFTER = {
    hooks.TASK_CREATED: "CREATED",
    CHANGED: None,
    hooks.TASK_RESUMED: None,
    "TASK_DISPATCHED": "IMPLEMENTING",
    "IMPLEMENTATION_RECEIVED": "REVIEWING",
    review.APPROVED: "APPROVED",
    review.CHANGES_REQUESTED: "CHANGES_REQUESTED",
    hooks.TASK_STOPPED: "STOPPED",
    "TASK_ERROR": "ERROR",
}
"""None where the event's data says it, as `to`."""

_DECIDED = [TRANSITIONS["REVIEWING"][event] for event in review.EVENTS.values()]
_READY = [status for status in TRANSITIONS if workflow.allows(status, "dispatch")]
_DISPATCHED = (*RUNNING, "REVIEWING")


# One move.


@cache
def breach(was: str, now: str) -> tuple[Rule, bool] | None:
    """The rule that a single write from one status to another breaks, and whether that is doubtful."""
    if now == was or now in _by_one_operation(was):
        return None
    if workflow.is_final(was):
        return workflow.FINAL, False
    if now in _DECIDED:  # a Task that has ended may have been stopped under review
        return review.NEEDS_COMPLETION, was in ENDED
    if was in ENDED:
        return dispatch.NEEDS_RESUME if now in RUNNING else completion.NOT_ENDED, False
    return workflow.STEADY, True


def _by_one_operation(was: str) -> set[str]:
    """A dispatch may wait for the completion, and a review may take one, with a single write for it all."""
    moves = TRANSITIONS[was]
    allowed = set(moves.values())
    if "dispatch" in moves:
        allowed |= set(TRANSITIONS[moves["dispatch"]].values())
    if "complete" in moves:
        allowed |= set(_DECIDED)
    if was in record.UNSTARTED:  # planning is the implementation's own affair
        allowed |= set(record.UNSTARTED[1:])
    return allowed | set(_READY if was in ENDED else ())


def follow(past: Told | None, event: Record, line: int) -> Step:
    kind, data, task_id = event["type"], event["data"], event["taskId"]
    if kind == hooks.TASK_CREATED:
        told = Told(line, facts.one_of(record.UNSTARTED, data.get("status")) or "CREATED")
        return told, past and of_event(line, record.UNIQUE, lambda: f"{task_id} is created, and was {past}")
    now = STATUS_AFTER[kind] or facts.one_of(TRANSITIONS, data.get("to"))
    if now is None:
        return past, None
    was = facts.one_of(TRANSITIONS, data.get("from")) if kind == CHANGED else None
    # A request for changes gives the round that it ends.
    round = None if kind == review.CHANGES_REQUESTED else facts.count_in(data.get("round"))
    named = data.get("relatedCommit") or data.get("implementationCommit")
    commit = facts.hash_in(named) if named else None
    earlier = past.detail if past and round and past.round == round else None
    told = Told(line, now, round or (past and past.round), commit or earlier)

    if was and (broken := breach(was, now)):
        return told, of_event(line, broken[0], f"{task_id} goes from {was} to {now}", broken[1])
    if past and (was or now) != past.state and (was or breach(past.state, now)):
        rule = workflow.FINAL if workflow.is_final(past.state) else None
        hint = "" if rule else "events are missing: "
        return told, of_event(line, rule, lambda: f"{hint}{task_id} is {was or now}, and was {past}")
    if past and round and round < (past.round or 0):
        return told, of_event(line, workflow.ROUNDS, lambda: f"{task_id} is in round {round}, and was {past}")
    if kind == review.APPROVED and commit and contradicts(earlier, commit):
        words = f"{task_id} is approved for {commit}, but its completion gave {earlier}"
        return told, of_event(line, completion.COUNTS, words, is_doubtful=True)
    return told, None


def ending(bus: Stored, task_id: str, told: Told) -> Remark | None:
    """Of a Task that the journal tells of. One that has a record is judged by `of_record`."""
    if task_id in bus.tasks or task_id in bus.graphs or record.FOLDER in bus.hidden:
        return None
    return of_event(
        told.line, requests.SURVIVES, lambda: f"{task_id} was {told.state}, and now has no record"
    )


# The record. `mail` is the orders and the decisions that were sent for the Task.


def of_record(bus: Stored, task: Record, told: Told | None, mail: Sequence[Filed]) -> Iterator[Remark]:
    """One edit contradicts several witnesses, so only the weightiest on the status and on the commit is heard."""
    notices = [each for each in mail if each.type == review.APPROVED]
    yield from islice(_status(task, told, notices), 1)
    if task["status"] in ("REVIEWING", "APPROVED") and task["implementationCommit"]:
        yield from islice(_commit(bus, task, told, notices), 1)
    if (session_id := task["sessionId"]) and session_record.DIRECTORY not in bus.hidden:
        state = (bus.sessions.get(session_id) or {}).get("state")
        if session_id not in bus.sessions:
            yield _of(task, dispatch.SESSION, f"its Session {session_id} has no record", is_doubtful=True)
        elif task["status"] in RUNNING and state in session_record.ENDED:
            yield _of(task, None, f"it is {task['status']}, and its Session has {state}")


def _status(task: Record, told: Told | None, notices: Sequence[Filed]) -> Iterator[Remark]:
    status, is_reviewed = task["status"], review.latest(task).get("decision") == review.APPROVED
    told_approved = told is not None and told.state == "APPROVED"
    stands = f"it is {status} in round {task['round']}"
    if told and _is_behind(task, told):
        # Two writers that take no lock can undo each other's move, but nothing leads back to the start.
        is_undone = told_approved and status == "CREATED"
        yield _of(task, hooks.TRUTHFUL, f"{stands}, and was already {told}", is_doubtful=not is_undone)
    if status == "APPROVED" and not is_reviewed:
        if notices or told_approved or task.get("reviewDecision") == review.APPROVED:
            yield _of(
                task, review.HISTORY, "it is APPROVED, and its reviewHistory does not end in an approval"
            )
        else:
            yield _of(task, workflow.STEADY, "it is APPROVED, and no record, message or event shows a review")
    if status != "APPROVED":
        if told_approved:
            yield _of(task, workflow.FINAL, f"{stands}, and was {told}")
        if is_reviewed:
            yield _of(task, workflow.FINAL, f"{stands}, though its last review approved it")
        for notice in notices:
            yield _of(task, workflow.FINAL, f"{stands}, though {notice.path} approved it")
    if told and told.state != status:
        yield facts.lagging(record.path(task["id"]), status, told)


def _is_behind(task: Record, told: Told) -> bool:
    """Whether no moves at all lead from the journal's last word to the record."""
    if told.round and task["round"] != told.round:
        return bool(task["round"] < told.round)
    if told.round is None and task["round"] > 1:
        return False
    if workflow.is_final(told.state):  # to be stopped or failed after that is `workflow.FINAL`
        return task["status"] not in (told.state, *ENDED)
    return task["status"] not in _within_a_round(told.state)


@cache
def _within_a_round(start: str) -> frozenset[str]:
    """A round has one dispatch."""
    reached = {start}
    for _ in TRANSITIONS:
        moves = [move for status in reached for move in TRANSITIONS[status].items()]
        reached |= {to for event, to in moves if event != "dispatch" or start not in _DISPATCHED}
    return frozenset(reached)


def _commit(bus: Stored, task: Record, told: Told | None, notices: Sequence[Filed]) -> Iterator[Remark]:
    commit, is_approved = task["implementationCommit"], task["status"] == "APPROVED"
    taken = facts.object_in(task.get("implementationMessage")).get("id")
    named = [each for each in task["evidence"] if taken and each.get("id") == taken]
    completed = (named or task["evidence"] or [{}])[-1].get("relatedCommit")
    said = f"its commit is {commit}, but"
    if contradicts(completed, commit):
        yield _of(task, completion.COUNTS, f"{said} its completion gave {completed}", is_doubtful=not named)
    if is_approved and contradicts(reviewed := review.latest(task).get("implementationCommit"), commit):
        yield _of(task, workflow.FINAL, f"{said} its review was of {reviewed}")
    if told and told.round == task["round"] and contradicts(told.detail, commit):
        rule = workflow.FINAL if is_approved else completion.COUNTS
        yield _of(task, rule, f"{said} the journal gives {told.detail} for this round", is_doubtful=True)
    if is_approved and notices and all(contradicts(each.commit, commit) for each in notices):
        yield _of(task, workflow.FINAL, f"{said} {notices[-1].path} approved {notices[-1].commit}")
    if bus.repository and facts.is_hash(commit) and commit not in bus.repository.commits:
        # Git drops a commit some time after its branch is rebased or deleted.
        yield _of(task, completion.COMMIT, f"{said} the repository has no such commit", is_doubtful=True)


def commits_of(task: Record) -> list[object]:
    return [task["implementationCommit"], facts.object_in(task.get("dispatch")).get("headCommit")]


def unrecorded(bus: Stored, task_id: str, mail: Sequence[Filed]) -> Remark | None:
    """With no journal, only its mail shows that a Task is gone. But anyone may send under such a key."""
    if task_id in bus.tasks or task_id in bus.graphs or record.FOLDER in bus.hidden:
        return None
    return Remark(mail[0].path, None, None, f"it was sent for {task_id}, which has no record")


def _of(task: Record, rule: Rule | None, words: str, *, is_doubtful: bool = False) -> Remark:
    return Remark(record.path(task["id"]), None, rule, words, is_doubtful)


# The release of a Task or of a graph.


def follow_release(past: Told | None, event: Record, line: int) -> Step:
    return Told(line, release.CONFIRMATION, None, facts.hash_in(event["data"].get("commit"))), None


def release_ending(bus: Stored, task_id: str, told: Told) -> Remark | None:
    if task_id not in bus.approvals and release.FOLDER not in bus.hidden:
        return of_event(told.line, release.OPENS, f"the approved release of {task_id} has no record")
    if (approval := bus.approvals.get(task_id)) and contradicts(told.detail, approval.get("commit")):
        words = (
            f"it is for {approval.get('commit')}, but line {told.line} of the journal approved {told.detail}"
        )
        return Remark(release.path(task_id), None, release.ONE_COMMIT, words)
    return None
