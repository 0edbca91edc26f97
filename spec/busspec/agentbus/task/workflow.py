"""Every change of a Task's status is one cell of `TRANSITIONS`. What has no cell is refused.

Nothing moves by itself: there is no timer and no retry. A *round* is one attempt at the work, and a new one
begins when changes are requested or an ended Task is resumed.
"""

from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.sources import MCP, SESSION_RUNTIME
from busspec.agentbus.task import record
from busspec.rules import must, should

_ENDS = {"stop": "STOPPED", "fail": "ERROR"}
_STARTS = {"dispatch": "IMPLEMENTING", **_ENDS}
_RUNS = {"hand-over": "WAITING_IMPLEMENTER", "complete": "REVIEWING", **_ENDS}
_DECIDES = {"approve": "APPROVED", "request-changes": "CHANGES_REQUESTED", **_ENDS}

# fmt: off
TRANSITIONS: dict[str, dict[str, str]] = {
    "CREATED":             {**_STARTS,  "resume": "PLANNING"},
    "PLANNING":            {**_STARTS,  "resume": "PLANNING"},
    "SPEC_READY":          {**_STARTS,  "resume": "SPEC_READY"},
    "IMPLEMENTING":        {**_RUNS,    "resume": "IMPLEMENTING"},
    "WAITING_IMPLEMENTER": {**_RUNS,    "resume": "WAITING_IMPLEMENTER"},
    "REVIEWING":           {**_DECIDES, "resume": "REVIEWING"},
    "CHANGES_REQUESTED":   {**_STARTS,  "resume": "CHANGES_REQUESTED"},
    "ERROR":               {**_ENDS,    "resume": "SPEC_READY"},
    "STOPPED":             {**_ENDS,    "resume": "SPEC_READY"},
    "APPROVED":            {},
}
# fmt: on

RUNNING = ("IMPLEMENTING", "WAITING_IMPLEMENTER")
ENDED = ("ERROR", "STOPPED")

STEADY = must(
    "task.workflow.steady",
    "A Task's status changes only through an operation on it, its completion, or its agent's end.",
    MCP,
)
FINAL = should("task.workflow.final", "No operation changes the status or the commit of an approved Task.")
ROUNDS = should(
    "task.workflow.rounds", "Each dispatch of a Task has a higher round than the dispatch before it."
)


def allows(status: str, event: str) -> bool:
    return event in TRANSITIONS[status]


def move(task: Record, event: str, **changes: object) -> Record:
    status = task["status"]
    if allows(status, event):
        return task | {"status": TRANSITIONS[status][event]} | changes
    if event == "dispatch" and status in RUNNING:
        raise Failure("TASK_ALREADY_RUNNING", f"{task['id']} is already with its implementer")
    raise record.conflict(
        f"{task['id']} is {status}, which allows {', '.join(TRANSITIONS[status]) or 'nothing more'},"
        f" and not {event}",
        recoverable=event == "dispatch" and status == "ERROR",
    )


# Stopping and resuming change the record and nothing else. The Task does not own its Session, which may be
# doing another Task's work as well.

STOPS = must("task.stop.stops", "Stopping a Task that is under way makes it STOPPED.", MCP)
KEEPS_REASON = should("task.stop.reason", "The record of a stopped Task holds the reason that was given.")
MARKS_FAILED = should(
    "task.error.marks", "With the `task-error` capability, `error` puts a Task that is under way in ERROR."
)
LEAVES_SESSION = should("task.stop.session", "Stopping a Task leaves its Session running.", SESSION_RUNTIME)
REOPENS = must(
    "task.resume.reopens",
    "Resuming a Task that is STOPPED or in ERROR makes it ready to be dispatched.",
    SESSION_RUNTIME,
)
STARTS_NOTHING = must(
    "task.resume.explicit", "Resuming sends no `IMPLEMENT` and starts no process.", SESSION_RUNTIME
)


def stop(task: Record, reason: str) -> Record:
    return move(task, "stop", stopReason=record.text("reason", reason) or None)


def fail(task: Record, error: Record) -> Record:
    return move(task, "fail", lastError=error)


def resume(task: Record) -> Record:
    resumed = move(task, "resume")
    if task["status"] not in ENDED:
        return resumed
    unplanned = {} if task["spec"] else {"status": "PLANNING"}
    return resumed | {"round": task["round"] + 1, "lastError": None} | unplanned
