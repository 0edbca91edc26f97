"""Every change of a Task's status is one cell of `TRANSITIONS`, and the verbs of the later chapters read it there.

Nothing moves by itself: there is no timer and no retry. A *round* is one attempt at the work, and a new one
begins when changes are requested or an ended Task is resumed.

The documents are silent on some cells, and there an implementation may do otherwise than the table: when a Task
that has already ended is stopped or failed, and when one that has not is resumed.
"""

from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.sources import mcp
from busspec.agentbus.task import record
from busspec.rules import implied, must, should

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
    implied(mcp("Workflow boundaries"), "nothing plans, reviews, retries or recovers unasked"),
)
FINAL = should("task.workflow.final", "No operation changes the status or the commit of an approved Task.")
ROUNDS = should(
    "task.workflow.rounds", "Each dispatch of a Task has a higher round than the dispatch before it."
)


def allows(status: str, event: str) -> bool:
    return event in TRANSITIONS[status]


def is_final(status: str) -> bool:
    return not TRANSITIONS[status]


def move(task: Record, event: str, **changes: object) -> Record:
    """The Task after an event. What has no cell is refused."""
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
