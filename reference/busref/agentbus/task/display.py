"""Results as text for a person."""

from collections.abc import Iterator

from busref.agentbus.task import choices
from busref.streams import printable
from busspec.agentbus.records import Record

Rows = Iterator[tuple[str, object]]


def text(result: Record) -> str:
    if "release" in result:
        lines = [f"{result['release']['taskId']}: the release of {result['release']['commit']} is approved"]
    elif "tasks" in result:
        lines = [*map(_heading, result["tasks"]), *(each["message"] for each in result["damaged"])]
    else:
        rows = (*_task(result), *_facts(result))
        lines = [_heading(result["task"]), *(f"  {label:<12}{value}" for label, value in rows if value)]
    return "".join(f"{printable(line)}\n" for line in lines or ["no Tasks"])


def _heading(task: Record) -> str:
    return f"{task['id']}  {task['status']}  round {task['round']}  {task['title']}"


def _task(result: Record) -> Rows:
    task, session = result["task"], result.get("session")
    yield "roles", f"{task['planner']} plans, {task['implementer']} implements, {task['reviewer']} reviews"
    yield "commit", task["implementationCommit"]
    yield "session", f"{session['id']} ({session['state']})" if session else task["sessionId"]
    if (delivery := result.get("delivery", "delivered")) != "delivered":
        yield "order", "not read yet" + ": the agent is at work" * (delivery == "queued")
    if task["status"] == "CHANGES_REQUESTED":
        yield "feedback", " ".join((task.get("reviewFeedback") or "").split())
    if task["status"] == "STOPPED":
        yield "reason", task.get("stopReason")
    if error := task["lastError"]:
        yield "error", f"{error.get('message')} [{error.get('code')}]"
    for ignored in result.get("ignoredCompletions", []):
        yield "ignored", f"{ignored['path'].rpartition('/')[2]}: {ignored['why']}"


def _facts(result: Record) -> Rows:
    if executable := result.get("executable"):
        found = executable["resolvedCommand"] if executable["available"] else executable["details"]
        yield "executable", found
    if completion := result.get("pendingCompletion"):
        yield "completion", completion["path"]
    for claim in result.get("staleClaims", []):
        yield "stale claim", claim["path"]
        for match in claim["matches"]:
            yield "", f"{match['kind']} {match.get('path') or match['commit']}"
        yield "", claim["advice"]
    if advice := result.get("recommendedRecovery"):
        yield "next", choices.STEPS[advice["nextStep"]]
