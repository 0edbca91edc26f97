"""Asking for a review, and recording it. The decision is stored first, and then sent to each implementer."""

from busref.agentbus.graph.choices import changes, dispatch, integration
from busspec.agentbus import instants
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.task import completion, review

NOT_AUTHORIZED = {"authorized": False}


def request(graph: Record, commit: str) -> Draft:
    parent, made = graph["parentTask"], graph["integration"]
    paragraphs = [
        f"Task ID: {graph['id']}",
        f"The subtasks are integrated, and ready for review on the branch {made['branch']}.",
        f"Base Commit: {made['baseCommit']}",
    ]
    return Draft(
        parent["planner"],
        parent["reviewer"],
        completion.TYPE,
        f"Review {graph['id']}",
        "\n\n".join(paragraphs),
        f"task:{graph['id']}:aggregate:{commit}",
        commit,
    )


def aggregate(graph: Record) -> str:
    """The commit to be judged. Its worktree also has to be owned, clean and at this commit."""
    commit = integration.current_commit(graph)
    if commit is None:
        raise changes.conflict(graph, f"{graph['id']} has no aggregate of its present commits; integrate it")
    return commit


def decided(graph: Record, decision: str, feedback: str, evidence: Record | None, now: int) -> Record:
    """Repeating a decision changes nothing."""
    feedback = review.checked_feedback(decision, feedback, evidence)
    commit, made, last = aggregate(graph), graph["integration"], graph["review"] or {}
    verdict = {"decision": decision, "feedback": feedback, "integrationCommit": commit, "evidence": evidence}
    if all(last.get(key) == value for key, value in verdict.items()):
        return graph
    dispatch.require_open(graph)
    entry = {
        "schemaVersion": 1,
        "kind": "task-graph-review",
        **verdict,
        "round": round_of(graph) + 1,
        "reviewer": graph["parentTask"]["reviewer"],
        "integrationWorktreePath": made.get("worktreePath"),
        "integrationBranch": made.get("branch"),
        "integrationRef": made.get("ref"),
        "decidedAt": instants.iso(now),
    }
    history = [*graph["reviewHistory"], entry][-record.MAX_HISTORY :]
    state = lifecycle.APPROVED if decision == review.APPROVED else lifecycle.REVIEWING
    return changes.change(graph, now, review=entry, reviewHistory=history, state=state)


def round_of(graph: Record) -> int:
    """How many decisions there have been."""
    counted = (graph["review"] or {}).get("round")
    return counted if isinstance(counted, int) else len(graph["reviewHistory"])


def notices(graph: Record) -> list[Draft]:
    entry, reviewer = graph["review"], graph["parentTask"]["reviewer"]
    said = (entry["decision"], entry["feedback"], entry["integrationCommit"])
    return [
        review.notice(graph["id"], round_of(graph), reviewer, implementer, *said)
        for implementer in sorted({each["implementer"] for each in graph["subtasks"]})
    ]
