"""`review` records the reviewer's decision about the Task's commit, and tells the implementer.

Holding the Task's lock: publish the record as `decided`, send the `notice`, set the reviewer's state, and
publish the record as `announced`. The record goes first, so the bus never carries a decision that the Task
lacks. If the process dies in between, `announcing` stays set and the next operation sends the notice.
"""

from busspec.agentbus import instants, records
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.sources import MCP, OVERVIEW
from busspec.agentbus.task import letters, record, workflow
from busspec.rules import must, should

APPROVED, CHANGES_REQUESTED = "REVIEW_APPROVED", "CHANGES_REQUESTED"
EVENTS = {APPROVED: "approve", CHANGES_REQUESTED: "request-changes"}
REVIEWER_STATES = {APPROVED: "APPROVED", CHANGES_REQUESTED: "CHANGES_REQUESTED"}

MAX_EVIDENCE_BYTES = 32 * 1024
MAX_EVIDENCE_NESTING = 32

APPROVES = must("task.review.approves", "`REVIEW_APPROVED` makes a Task under review APPROVED.", MCP)
RETURNS = must(
    "task.review.returns",
    "`CHANGES_REQUESTED` gives a Task under review that status, and dispatches nothing.",
    MCP,
)
NEEDS_COMPLETION = must(
    "task.review.needs-completion", "A Task with no completion for its round cannot be reviewed.", OVERVIEW
)
HISTORY = should("task.review.history", "A review keeps the entries that `reviewHistory` has already.")
DECISIONS = must("task.review.decision", "Any decision but those two is refused.", OVERVIEW)
NEEDS_FEEDBACK = should("task.review.needs-feedback", "A request for changes without feedback is refused.")
ANNOUNCED = must(
    "task.review.announced",
    "A decision is sent from the reviewer as one message of that type, with the feedback.",
    OVERVIEW,
)


AGREES_AFTER_CRASH = should(
    "task.crash.review", "A review that is cut short and repeated is recorded once, and sent once."
)
AGREES_IN_RACE = should(
    "task.race.review", "Of two decisions at the same time, one is recorded and sent, and the other refused."
)


def checked_feedback(decision: str, feedback: str, evidence: Record | None = None) -> str:
    """Check what the reviewer gave, and return the feedback as it will be stored."""
    if decision not in EVENTS:
        raise record.conflict(f"{decision[:80]!r} is not a decision; use {APPROVED} or {CHANGES_REQUESTED}")
    feedback = record.text("feedback", feedback)
    if decision == CHANGES_REQUESTED and not feedback:
        raise record.conflict(f"{CHANGES_REQUESTED} needs feedback that says what to change")
    if records.nested_deeper(evidence, MAX_EVIDENCE_NESTING):
        raise record.conflict(f"the evidence is nested more than {MAX_EVIDENCE_NESTING} deep")
    if len(records.compact(evidence)) > MAX_EVIDENCE_BYTES:
        raise record.conflict(f"the evidence is over {MAX_EVIDENCE_BYTES >> 10} KiB")
    return feedback


def decided(task: Record, decision: str, feedback: str, evidence: Record | None, now: int) -> Record:
    feedback = checked_feedback(decision, feedback, evidence)
    entry = {
        "decision": decision,
        "feedback": feedback,
        "implementationCommit": task["implementationCommit"],
        "evidence": evidence,
        "round": task["round"],
        "decidedAt": instants.iso(now),
    }
    return workflow.move(
        task,
        EVENTS[decision],
        round=task["round"] + (decision == CHANGES_REQUESTED),
        reviewDecision=decision,
        reviewFeedback=feedback,
        reviewHistory=[*task.get("reviewHistory", []), entry],
        announcing=True,
    )


def latest(task: Record) -> Record:
    entry: Record = (task.get("reviewHistory") or [{}])[-1]
    return entry


def is_unannounced(task: Record) -> bool:
    entry = latest(task)
    return bool(task.get("announcing")) and entry.get("decision") in list(EVENTS) and "round" in entry


def notice(
    task_id: str, round: int, reviewer: str, recipient: str, decision: str, feedback: str, commit: str | None
) -> Draft:
    paragraphs = [
        f"Task ID: {task_id}",
        f"Round: {round}",
        f"Decision: {decision}",
        commit and f"Implementation commit: {commit}",
        feedback and f"Review feedback:\n{feedback}",
        "A review authorizes no release. That is for the user to decide.",
    ]
    return Draft(
        reviewer,
        recipient,
        decision,
        f"{decision} {task_id} round {round}",
        "\n\n".join(filter(None, paragraphs)),
        letters.key(task_id, round, f"review:{decision}"),
        commit or "",
    )


def announced(task: Record, message_path: str) -> Record:
    entry = latest(task) | {"evidence": latest(task).get("evidence") or {"messagePath": message_path}}
    rest = {key: value for key, value in task.items() if key != "announcing"}
    return rest | {"reviewHistory": [*task["reviewHistory"][:-1], entry]}
