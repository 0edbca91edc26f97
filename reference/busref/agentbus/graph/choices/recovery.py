"""What `stop` and `resume` do to the record."""

from collections.abc import Sequence

from busref.agentbus.graph.choices import changes
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.records import Record


def select(graph: Record, name: str | None) -> list[str]:
    """An operation names one subtask, or else all of them."""
    return [each["id"] for each in ([record.subtask(graph, name)] if name is not None else graph["subtasks"])]


def stop(graph: Record, name: str | None, why: str | None, now: int) -> Record:
    """Stopping one subtask leaves the others to go on. Stopping all of them stops the graph."""
    _require_unapproved(graph)
    reason = record.reason(why or "Stopped on request.")
    stopped = {
        each: {"state": lifecycle.STOPPED, "reason": reason}
        for each in select(graph, name)
        if record.subtask(graph, each)["state"] in lifecycle.LIVE
    }
    if name:
        return changes.change(graph, now, stopped)
    return changes.change(graph, now, stopped, state=lifecycle.STOPPED, reason=reason)


def resume(graph: Record, name: str | None, now: int) -> Record:
    """Hand failed and stopped subtasks back to derivation. Naming one that has succeeded asks for rework."""
    _require_unapproved(graph)
    reopened = {}
    for each in select(graph, name):
        subtask = record.subtask(graph, each)
        if subtask["state"] in (lifecycle.FAILED, lifecycle.STOPPED):
            reopened[each] = {"state": lifecycle.PENDING, "lastError": changes.ABSENT}
        elif name and subtask["state"] == lifecycle.SUCCEEDED and (rework := rework_of(graph, each)):
            reopened[each] = {
                "state": lifecycle.PENDING,
                "rework": rework,
                "earlierCommit": subtask.get("implementationCommit"),
                "implementationCommit": changes.ABSENT,
            }
    if graph["state"] != lifecycle.STOPPED:
        return changes.change(graph, now, reopened)
    return changes.change(graph, now, reopened, state=lifecycle.RUNNING, reason=None)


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
        moved = (
            "completed-existing-session" if state == lifecycle.SUCCEEDED else "ready-for-explicit-dispatch"
        )
        stuck = {lifecycle.RUNNING: "reused-healthy-session", lifecycle.BLOCKED: "recover-dependency-first"}
        action = stuck.get(state, "none" if was == state else moved)
        outcomes.append({"subtaskId": name, "state": state, "action": action})
    return outcomes


def _require_unapproved(graph: Record) -> None:
    if graph["state"] == lifecycle.APPROVED:
        raise changes.conflict(graph, f"{graph['id']} is APPROVED, which is final", recoverable=False)
