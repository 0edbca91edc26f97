"""Stopping, failing and resuming change the record and nothing else.

The Task does not own its Session, which may be doing another Task's work as well.
"""

from typing import NamedTuple

from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.sources import mcp, session_runtime
from busspec.agentbus.task import completion, workflow
from busspec.agentbus.task.state import State, opens_no_session, sends, status_of
from busspec.agentbus.task.workflow import TRANSITIONS
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Holds, Reads
from busspec.rules import implied, must, should


def _ends_as(task: Record, event: str) -> str | None:
    """None unless the Task is under way."""
    return None if task["status"] in workflow.ENDED else TRANSITIONS[task["status"]].get(event)


STOPS = must(
    "task.stop.stops",
    "Stopping a Task that is under way makes it STOPPED.",
    implied(mcp("Tools"), "stopping a Task is one of them, and STOPPED is the schema's status for that"),
)
KEEPS_REASON = should(
    "task.stop.reason",
    "The record of a stopped Task holds the reason that was given.",
    "the documents take a reason, and do not say where it goes",
)
LEAVES_SESSION = should(
    "task.stop.session",
    "Stopping a Task leaves its Session running.",
    "the documents say that a Task does not own its Session, but not what stopping does to it",
)


class Stop(NamedTuple):
    """Stop a Task, giving a reason."""

    task: str
    reason: str = "Not needed now."


def stop(state: State, ask: Stop, reply: Reply) -> Clauses:
    task = state.tasks[ask.task]
    if stopped := _ends_as(task, "stop"):

        def outcomes(may_fail: bool) -> Clauses:
            statuses = [stopped] * reply.ok + ["ERROR"] * may_fail
            yield Becomes(STOPS, status_of(ask.task), statuses, f"ok, and the Task is {stopped}")

        def reason(after: Record) -> Clauses:
            if after["status"] == stopped:
                kept = records.compact(ask.reason.strip())[1:-2] in records.compact(after)
                yield Holds(KEEPS_REASON, kept, f"{ask.reason!r} in the record", "it is not there")

        yield completion.may_fail(state, task, outcomes)
        yield Reads(("tasks", ask.task), reason)
    if state.agent_runs(ask.task):
        process = state.past(ask.task).process
        yield Becomes(LEAVES_SESSION, ("processes", process, "alive"), [True], "the agent runs on")


STOPS_IN_RACE = should(
    "task.race.stop", "A stop that succeeds holds, though another request is taking the Task's completion."
)


def raced(ask: Stop, reply: Reply) -> Clauses:
    if reply.ok:
        yield Becomes(STOPS_IN_RACE, status_of(ask.task), ["STOPPED"], "the Task is STOPPED")


MARKS_FAILED = should(
    "task.error.marks", "With the `task-error` capability, `error` puts a Task that is under way in ERROR."
)


class Error(NamedTuple):
    """Mark a Task as failed, if the target has the `task-error` capability."""

    task: str
    reason: str = "The agent's service is down."


def error(state: State, ask: Error, reply: Reply) -> Clauses:
    """The answer may be a refusal that carries the error."""
    if failed := _ends_as(state.tasks[ask.task], "fail"):
        yield Becomes(MARKS_FAILED, status_of(ask.task), [failed], f"the Task in {failed}")


REOPENS = must(
    "task.resume.reopens",
    "Resuming a Task that is STOPPED or in ERROR makes it ready to be dispatched.",
    session_runtime("Task and review semantics"),
)
STARTS_NOTHING = must(
    "task.resume.explicit",
    "Resuming sends no `IMPLEMENT` and starts no process.",
    session_runtime("Task and review semantics"),
)


class Resume(NamedTuple):
    """Resume a Task."""

    task: str


def resume(state: State, ask: Resume, reply: Reply) -> Clauses:
    """A resumed Task may have any status that can be dispatched."""
    task = state.tasks[ask.task]

    def reopened(after: Record) -> Clauses:
        if not completion.has_taken(state, task, after):  # that has rules of its own
            ready = [each for each in TRANSITIONS if workflow.allows(each, "dispatch")] * reply.ok
            yield Becomes(REOPENS, status_of(ask.task), ready, "ok, and a Task that can be dispatched")

    yield sends(STARTS_NOTHING, state, "IMPLEMENT")
    yield opens_no_session(STARTS_NOTHING, state)
    yield IF_ALL_HELD
    if task["status"] in workflow.ENDED:
        yield Reads(("tasks", ask.task), reopened)
