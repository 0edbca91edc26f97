"""The aggregate crosses the same reviewer boundary as a single Task's commit.

Integration tells the reviewer of it with an `IMPLEMENTATION_DONE`. The decision is stored first, and then
sent to each implementer and recorded as the reviewer's state. `REVIEW_APPROVED` is final.
`CHANGES_REQUESTED` leaves the graph REVIEWING until a subtask is reopened for rework.
"""

from busspec.agentbus import instants
from busspec.agentbus.graph import dispatch, integration, record, states
from busspec.agentbus.graph.definition import FORMAT
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW
from busspec.agentbus.task import completion, review
from busspec.rules import must, should

NEEDS_AGGREGATE = must(
    "graph.review.needs-aggregate",
    "A graph is not approved without an aggregate of its verified commits.",
    OVERVIEW,
)
CURRENT = should(
    "graph.review.current", "An aggregate that is older than a subtask's rework is not approved.", FORMAT
)
ONLY_REVIEW = must(
    "graph.review.only", "Nothing but the reviewer's `REVIEW_APPROVED` makes a graph APPROVED.", OVERVIEW
)
APPROVES = must(
    "graph.review.approves",
    "`REVIEW_APPROVED` of an aggregate makes the graph APPROVED, and names the aggregate's commit.",
    OVERVIEW,
)
RETURNS = should("graph.review.returns", "`CHANGES_REQUESTED` needs feedback, and keeps it.", FORMAT)
HISTORY = should(
    "graph.review.history", "Each decision is added to `reviewHistory`, after the earlier ones.", FORMAT
)
UNTOUCHED = should(
    "graph.review.untouched", "An aggregate whose worktree has been edited or moved is not approved.", FORMAT
)
ANNOUNCED = should(
    "graph.review.announced", "A decision is sent on the bus, as a single Task's is.", OVERVIEW
)
FINAL = should("graph.review.final", "No operation leads out of APPROVED.", FORMAT)

# What is left alone. The user's *checkout* is its HEAD, its branch, its index, its working files, the
# uncommitted and the untracked ones too, and the stash.

INTEGRATION_LEAVES_CHECKOUT = must(
    "graph.checkout.integrate", "Integration, even one that fails, leaves the checkout as it was.", OVERVIEW
)
REVIEW_LEAVES_CHECKOUT = must("graph.checkout.review", "Review leaves the checkout as it was.", OVERVIEW)
ALL_LEAVE_CHECKOUT = should("graph.checkout.others", "Every other operation leaves the checkout as it was.")
NO_RELEASE_ACTION = must(
    "graph.release.no-action",
    "No operation moves another of the user's branches, makes a tag or pushes.",
    OVERVIEW,
)
RELEASE_SHUT = must(
    "graph.release.shut", "No operation says that a release is authorized, or opens the gate.", OVERVIEW
)

# With the `release` capability, a graph has the gate of a Task, for the aggregate that was approved.

RELEASE_REVIEWED = should(
    "graph.release.reviewed", "The gate cannot be opened for a graph that is not APPROVED."
)
RELEASE_OPENS = should(
    "graph.release.opens", "The user's approval of an APPROVED graph opens its gate, for good."
)
RELEASE_ONE_COMMIT = should(
    "graph.release.one-commit", "A graph's open gate lets only the approved aggregate's commit through."
)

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
        raise record.conflict(graph, f"{graph['id']} has no aggregate of its present commits; integrate it")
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
    state = states.APPROVED if decision == review.APPROVED else states.REVIEWING
    return states.change(graph, now, review=entry, reviewHistory=history, state=state)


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
