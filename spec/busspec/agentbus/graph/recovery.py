"""Stop, resume, rework and cleanup. None of them starts an agent, and each can be repeated.

`recover` settles the RUNNING subtasks after an interruption. One with a verified completion has SUCCEEDED,
one whose Session lives stays RUNNING, and any other has FAILED.
"""

from collections.abc import Sequence

from busspec.agentbus.graph import record, states
from busspec.agentbus.graph.definition import FORMAT
from busspec.agentbus.records import Record
from busspec.rules import should

STOPS = should(
    "graph.stop.stops", "After `stop`, no subtask that it names is READY, WAITING or RUNNING.", FORMAT
)
RESUMES = should(
    "graph.resume.dispatchable", "A subtask that failed or was stopped can be resumed and dispatched again."
)
REWORK = should(
    "graph.resume.rework",
    "After `CHANGES_REQUESTED` or a conflict, a subtask that succeeded can be reopened.",
)
KEEPS_WORK = should("graph.cleanup.work", "Unless forced, `stop` and `cleanup` delete no uncommitted work.")
KEEPS_EVIDENCE = should("graph.cleanup.evidence", "Cleanup keeps every subtask's commits and its evidence.")
REMOVES = should(
    "graph.cleanup.removes",
    "Cleanup removes the clean worktree of each subtask that is not RUNNING, and of the aggregate.",
    FORMAT,
)
NOTED = should(
    "graph.cleanup.noted", "The record says CLEANED of each worktree that cleanup removes.", FORMAT
)


def select(graph: Record, name: str | None) -> list[str]:
    """An operation names one subtask, or else all of them."""
    return [each["id"] for each in ([record.subtask(graph, name)] if name is not None else graph["subtasks"])]


def stop(graph: Record, name: str | None, why: str | None, now: int) -> Record:
    """Stopping one subtask leaves the others to go on. Stopping all of them stops the graph."""
    _require_unapproved(graph)
    reason = record.reason(why or "Stopped on request.")
    stopped = {
        each: {"state": states.STOPPED, "reason": reason}
        for each in select(graph, name)
        if record.subtask(graph, each)["state"] in states.LIVE
    }
    if name:
        return states.change(graph, now, stopped)
    return states.change(graph, now, stopped, state=states.STOPPED, reason=reason)


def resume(graph: Record, name: str | None, now: int) -> Record:
    """Hand failed and stopped subtasks back to derivation. Naming one that has succeeded asks for rework."""
    _require_unapproved(graph)
    reopened = {}
    for each in select(graph, name):
        subtask = record.subtask(graph, each)
        if subtask["state"] in (states.FAILED, states.STOPPED):
            reopened[each] = {"state": states.PENDING, "lastError": states.ABSENT}
        elif name and subtask["state"] == states.SUCCEEDED and (rework := rework_of(graph, each)):
            reopened[each] = {
                "state": states.PENDING,
                "rework": rework,
                "earlierCommit": subtask.get("implementationCommit"),
                "implementationCommit": states.ABSENT,
            }
    if graph["state"] != states.STOPPED:
        return states.change(graph, now, reopened)
    return states.change(graph, now, reopened, state=states.RUNNING, reason=None)


def rework_of(graph: Record, name: str) -> Record | None:
    """Why a subtask's present commit may be reopened, if it may: the agent is told this."""
    commit = record.subtask(graph, name).get("implementationCommit")
    made, review = graph["integration"] or {}, graph["review"] or {}
    for conflict in (each.get("conflict") for each in (made, *graph["subtasks"])):
        if isinstance(conflict, dict) and (conflict.get("subtaskId"), conflict.get("commit")) == (
            name,
            commit,
        ):
            return {"merge": conflict.get("into"), "files": conflict.get("files") or []}
    judged = review.get("integrationCommit") == made.get("aggregateCommit")
    if (
        review.get("decision") == "CHANGES_REQUESTED"
        and judged
        and commit in (made.get("appliedCommits") or ())
    ):
        return {"feedback": review.get("feedback")}
    return None


def resume_outcomes(before: Record, after: Record, names: Sequence[str]) -> list[Record]:
    outcomes = []
    for name in names:
        was, state = (record.subtask(graph, name)["state"] for graph in (before, after))
        moved = "completed-existing-session" if state == states.SUCCEEDED else "ready-for-explicit-dispatch"
        stuck = {states.RUNNING: "reused-healthy-session", states.BLOCKED: "recover-dependency-first"}
        action = stuck.get(state, "none" if was == state else moved)
        outcomes.append({"subtaskId": name, "state": state, "action": action})
    return outcomes


def _require_unapproved(graph: Record) -> None:
    if graph["state"] == states.APPROVED:
        raise record.conflict(graph, f"{graph['id']} is APPROVED, which is final", recoverable=False)


# Cleanup closes a subtask's Session and removes its worktree, having moved the worktree's bus to the
# evidence folder. Branches stay. A worktree is *owned* when git has it at its usual path on its usual
# branch; one that is not is never touched. `stop` also cleans up what it names.

CLEANED, SKIPPED, KEPT = "CLEANED", "SKIPPED", "FAILED"
