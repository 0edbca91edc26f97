"""A whole request: its verb's own clauses, and then what every request has to keep.

Any request may find a Task moved on, since any may look for completions and an implementation may have a
watcher of its own. So no verb says that the other Tasks stay as they were; `background` says how they may change.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from busspec.agentbus.records import Record
from busspec.agentbus.sources import overview
from busspec.agentbus.task import completion, dispatch, record, recovery, release, review, stopping, workflow
from busspec.agentbus.task.state import State, reads, status_of
from busspec.agentbus.task.workflow import TRANSITIONS
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clause, Clauses, Holds, Reads, Span
from busspec.rules import must

Ask = (
    completion.Status
    | dispatch.Dispatch
    | review.Review
    | stopping.Stop
    | stopping.Error
    | stopping.Resume
    | recovery.Inspect
)

VERBS: Mapping[type, Callable[..., Clauses]] = {
    completion.Status: completion.status,
    dispatch.Dispatch: dispatch.dispatch,
    review.Review: review.review,
    stopping.Stop: stopping.stop,
    stopping.Error: stopping.error,
    stopping.Resume: stopping.resume,
    recovery.Inspect: recovery.inspect,
}


def about_a_task(state: State, ask: Ask, reply: Reply, *evidence: object) -> Clauses:
    """`evidence` is whatever else the verb takes."""

    def own(task: Record | None) -> Clauses:
        if task is not None:  # a lost record is for `background` to blame
            yield from VERBS[type(ask)](state, ask, reply, *evidence)

    def answered(task: Record | None) -> Iterable[Clause]:
        return () if task is None or isinstance(ask, recovery.Inspect) else record.answer(reply, task)

    if ask.task in state.tasks:
        yield Reads(("tasks", ask.task), own)
        yield Reads(("tasks", ask.task), answered)
    else:
        yield Holds(
            record.DAMAGED if ask.task in state.damaged else record.UNKNOWN, not reply.ok, "a refusal"
        )
    if not isinstance(ask, stopping.Resume | recovery.Inspect):  # they have rules of their own
        may_open = isinstance(ask, dispatch.Dispatch)
        counts = [state.sessions_opened, state.sessions_opened + may_open]
        yield Becomes(dispatch.NO_RETRY, ("sessions_opened",), counts, f"at most {may_open:d} new Sessions")
    yield from release.no_announcement(state, is_review=isinstance(ask, review.Review))
    yield from background(state, ask)


def create(state: State, ask: record.Create, reply: Reply) -> Clauses:
    yield Reads(("tasks",), lambda _: record.create(state, ask, reply))
    if record.obstacle(state, ask):
        yield IF_ALL_HELD
    yield from background(state)


def recover(state: State, force: bool, now: Span) -> Clauses:
    yield from recovery.recover(state, force, now)
    yield from background(state)


SURVIVES = must(
    "task.record.survives",
    "A Task is the same after a restart as before it.",
    overview("Architecture"),
    follows=("task.workflow.steady",),
)
_LASTING = (
    *("title", "status", "round", "spec", "evidence"),
    *("implementationCommit", "lastError", "reviewFeedback", "reviewHistory"),
)


def at_rest(state: State) -> list[str]:
    """A running Task may move on at any moment."""
    return [task_id for task_id, task in state.tasks.items() if task["status"] not in workflow.RUNNING]


def restart(state: State, replies: Mapping[str, Reply]) -> Clauses:
    """The implementation has been started again, and has answered `status` for each Task `at_rest`."""

    def survived(task: Record, reply: Reply, after: Record | None) -> Clauses:
        if after is None or not completion.has_taken(state, task, after):  # that has rules of its own
            changed = ", ".join(  # an empty value is as good as none
                key for key in _LASTING if ((after or {}).get(key) or None) != (task.get(key) or None)
            )
            seen = f"its {changed} changed" if changed else str(reply)
            yield Holds(SURVIVES, reply.ok and not changed, f"{task['id']} as it was", seen)

    for task_id, reply in replies.items():
        yield Reads(("tasks", task_id), partial(survived, state.tasks[task_id], reply))
    yield IF_ALL_HELD
    yield from background(state)


def at_the_end(state: State) -> Clauses:
    yield from dispatch.starts(state)
    if state.dispatches:
        yield from release.no_action()


# What every request keeps.


def background(state: State, ask: Ask | release.Approve | None = None) -> Clauses:
    for task_id, data in state.damaged.items():
        file = ("files", record.FOLDER, f"{task_id}.json")
        yield Becomes(record.DAMAGED, file, [data], f"the record of {task_id} as it was")
    yield reads(partial(_records, state, ask), ("tasks",), ("misfits",))
    yield from release.no_action()


def _records(
    state: State, ask: Ask | release.Approve | None, tasks: Mapping[str, Record], misfits: Mapping[str, str]
) -> Clauses:
    yield from record.shapes(misfits)
    for task_id, task in state.tasks.items():
        if task_id in tasks:
            yield from _change(state, ask if ask and ask.task == task_id else None, task, tasks[task_id])
        else:  # if it is there and cannot be used, its shape has been blamed
            is_stored = record.path(task_id) in misfits
            yield Holds(workflow.STEADY, is_stored, f"{task_id} is still stored", "its record is gone")


def _change(state: State, ask: Ask | release.Approve | None, task: Record, after: Record) -> Clauses:
    """`ask` is None unless the request is about this Task."""
    task_id, status = task["id"], task["status"]
    for key in state.past(task_id).peer_keys:
        if key in task and after != task:
            yield Becomes(record.EXTRA_KEYS, ("tasks", task_id, key), [task[key]])
    only_looks = ask is None or isinstance(ask, completion.Status | recovery.Inspect)
    if only_looks or not workflow.is_final(status):
        took = completion.has_taken(state, task, after)
        if took:
            yield from completion.taking(state, _as_found(ask, task, after), after)
        if only_looks or isinstance(ask, release.Approve):
            yield completion.may_fail(state, task, partial(_steady, task, took))
    if ask and workflow.is_final(status):
        for key in ("status", "implementationCommit"):
            yield Becomes(workflow.FINAL, ("tasks", task_id, key), [task.get(key)])


def _as_found(ask: object, task: Record, after: Record) -> Record:
    """The Task as it stood when it took a completion: a dispatch or a resume may have moved it first."""
    found = task | {"implementer": after["implementer"]}
    if task["status"] in workflow.RUNNING:
        return found
    moved = {dispatch.Dispatch: "WAITING_IMPLEMENTER", stopping.Resume: "SPEC_READY"}
    return found | {"status": moved.get(type(ask), task["status"]), "round": after["round"]}


def _steady(task: Record, took: bool, may_fail: bool) -> Clauses:
    """Nobody has asked for this Task to move."""
    row = TRANSITIONS[task["status"]]
    statuses = [task["status"], *["REVIEWING"] * took, *[row.get("fail")] * may_fail, row.get("hand-over")]
    yield Becomes(workflow.STEADY, status_of(task["id"]), statuses, f"{task['id']} stays {task['status']}")
