"""The release gate."""

from busspec.agentbus.envelope import Failure
from busspec.agentbus.task import release


def only_the_exact_word(confirmation: str) -> bool:
    """`RELEASE_APPROVED` is the only confirmation.

    post: _
    """
    try:
        release.require_confirmation(confirmation)
    except Failure:
        return confirmation != "RELEASE_APPROVED"
    return confirmation == "RELEASE_APPROVED"


def only_a_reviewed_task(status: str, earlier: str, decision: str, commit: str, reviewed: str | None) -> bool:
    """A Task reaches the gate exactly if it is APPROVED and its latest review approved its present commit.

    pre: len(commit) == 40
    post: _
    """
    history = [{"decision": each, "implementationCommit": reviewed} for each in (earlier, decision)]
    task = {"id": "task-01", "status": status, "implementationCommit": commit, "reviewHistory": history}
    deserved = status == "APPROVED" and decision == "REVIEW_APPROVED" and reviewed == commit
    try:
        work = release.reviewed(task)
    except Failure:
        return not deserved
    return deserved and work.commit == commit


def only_a_reviewed_graph(state: str, decision: str, commit: str | None) -> bool:
    """A graph reaches the gate exactly if it is APPROVED and its review approved a commit.

    post: _
    """
    graph = {"state": state, "review": {"decision": decision, "integrationCommit": commit}}
    deserved = state == "APPROVED" and decision == "REVIEW_APPROVED" and commit is not None
    try:
        work = release.reviewed_graph("task-01", graph)
    except Failure:
        return not deserved
    return deserved and work.commit is commit


def approval_opens_one_gate(task_id: str, commit: str, decided_at: str, confirmation: str) -> bool:
    """A stored approval opens the gate for its own Task, commit and review alone. With none, it is shut.

    post: _
    """
    approved = release.Reviewed("task-01", "c0ffee", "2000-01-01T00:00:00.000Z")
    stored = release.approval(approved, now=0) | {"confirmation": confirmation}
    work = release.Reviewed(task_id, commit, decided_at)
    deserved = work == approved and confirmation == "RELEASE_APPROVED"
    return release.is_open(work, stored) == deserved and not release.is_open(work, None)
