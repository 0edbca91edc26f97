"""`review` records the reviewer's decision about the Task's commit, and tells the implementer.

One way to do it, holding the Task's lock: publish the record with the decision and with `announcing` set, send
the `notice`, set the reviewer's state, and publish the record without `announcing`. The record goes first, so the
bus never carries a decision that the Task lacks. If the process dies in between, the next operation sends the notice.
"""

from collections.abc import Sequence
from typing import NamedTuple

from busspec.agentbus import records
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.sources import mcp, overview, session_runtime
from busspec.agentbus.task import completion, letters, record, workflow
from busspec.agentbus.task.dispatch import ORDER
from busspec.agentbus.task.state import Message, State, holding, sends, status_of
from busspec.agentbus.task.workflow import TRANSITIONS
from busspec.harness import Reply
from busspec.model import ANY, IF_ALL_HELD, Becomes, Clauses, Holds, Like, Reads
from busspec.rules import Rule, implied, must, should

APPROVED, CHANGES_REQUESTED = "REVIEW_APPROVED", "CHANGES_REQUESTED"
EVENTS = {APPROVED: "approve", CHANGES_REQUESTED: "request-changes"}
REVIEWER_STATES = {APPROVED: "APPROVED", CHANGES_REQUESTED: "CHANGES_REQUESTED"}

MAX_EVIDENCE_BYTES = 32 * 1024
MAX_EVIDENCE_NESTING = 32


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


def latest(task: Record) -> Record:
    entry: Record = (task.get("reviewHistory") or [{}])[-1]
    return entry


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


NEEDS_COMPLETION = must(
    "task.review.needs-completion",
    "A Task with no completion for its round cannot be reviewed.",
    implied(overview("Architecture"), "a review is of the commit and the evidence that the implementer sent"),
)
DECISIONS = must(
    "task.review.decision",
    "A review whose decision is neither `REVIEW_APPROVED` nor `CHANGES_REQUESTED` is refused.",
    session_runtime("Role boundary"),
)
NEEDS_FEEDBACK = should("task.review.needs-feedback", "A request for changes without feedback is refused.")
APPROVES = must(
    "task.review.approves",
    "`REVIEW_APPROVED` makes a Task under review APPROVED.",
    mcp("Workflow boundaries"),
    follows=("task.review.returns",),
)
RETURNS = must(
    "task.review.returns",
    "`CHANGES_REQUESTED` gives a Task under review that status, and dispatches nothing.",
    session_runtime("Task and review semantics"),
)
HISTORY = should("task.review.history", "A review keeps the entries that `reviewHistory` has already.")
ANNOUNCED = must(
    "task.review.announced",
    "A decision is sent from the reviewer as one message of that type, which for `CHANGES_REQUESTED` holds the"
    " feedback.",
    overview("Architecture"),
)
REMARKS = should(
    "task.review.remarks",
    "Feedback that is given with an approval is in the `REVIEW_APPROVED` message.",
    "the documents send feedback with a request for changes, and do not say where an approval's goes",
    follows=("task.review.announced",),
)


class Review(NamedTuple):
    task: str
    decision: str = APPROVED
    feedback: str = ""


def review(state: State, ask: Review, reply: Reply) -> Clauses:
    """A review may first take the completion of a running Task."""
    task = state.tasks[ask.task]

    def met(after: Record) -> Clauses:
        took = workflow.allows(task["status"], "complete") and completion.has_taken(state, task, after)
        status = TRANSITIONS[task["status"]]["complete"] if took else task["status"]
        if workflow.allows(status, EVENTS[APPROVED]):
            yield from _under_review(state, ask, reply, status, after)
        # A Task that has ended with evidence may have been stopped under review, and so did have its completion.
        elif not workflow.is_final(status) and not (status in workflow.ENDED and task["evidence"]):
            yield _undecided(NEEDS_COMPLETION, task)
            if status != ask.decision:  # the request for changes that it has just had may be repeated
                yield Holds(NEEDS_COMPLETION, not reply.ok, "a refusal")
                yield from (sends(NEEDS_COMPLETION, state, each) for each in EVENTS)

    yield Reads(("tasks", ask.task), met)


def _undecided(rule: Rule, task: Record) -> Becomes:
    decided = [TRANSITIONS["REVIEWING"][event] for event in EVENTS.values()]
    statuses = [each for each in TRANSITIONS if each not in decided or each == task["status"]]
    return Becomes(rule, status_of(task["id"]), statuses, "no decision")


def _under_review(state: State, ask: Review, reply: Reply, status: str, after: Record) -> Clauses:
    task, approves = state.tasks[ask.task], ask.decision == APPROVED
    if ask.decision not in EVENTS or not (approves or ask.feedback):
        rule = NEEDS_FEEDBACK if ask.decision in EVENTS else DECISIONS
        yield Holds(rule, not reply.ok, "a refusal")
        yield _undecided(rule, task)
        yield from (sends(rule, state, each) for each in EVENTS)
        return
    is_sound = (
        record.has_registered_roles(state, after) and after.get("implementationCommit") in state.commits
    )
    if not reply.ok and not is_sound:  # an implementation may check the roles and the commit only now
        return
    rule, decided = APPROVES if approves else RETURNS, TRANSITIONS[status][EVENTS[ask.decision]]
    yield Becomes(rule, status_of(ask.task), [decided] * reply.ok, f"ok, and the Task is {decided}")
    yield sends(rule, state, ORDER)
    yield IF_ALL_HELD
    if earlier := task.get("reviewHistory"):
        kept = Like("its earlier entries", lambda entries: (entries or [])[: len(earlier)] == earlier)
        yield Becomes(HISTORY, ("tasks", ask.task, "reviewHistory"), [kept])
    told = Message(ANY, after["reviewer"], ANY, ANY if approves else holding(ask.feedback))
    words = f"one {ask.decision} from {after['reviewer']}{'' if approves else ', with the feedback'}"
    yield sends(ANNOUNCED, state, ask.decision, told, words=words)
    yield from (sends(ANNOUNCED, state, other) for other in EVENTS if other != ask.decision)
    if approves and ask.feedback:
        told = told._replace(body=holding(ask.feedback))
        yield sends(REMARKS, state, APPROVED, told, words=f"{words}, with the feedback")


# A review that is cut short, or raced.

AGREES_AFTER_CRASH = should(
    "task.crash.review", "A review that is cut short and repeated is recorded once, and sent once."
)
AGREES_IN_RACE = should(
    "task.race.review", "Of two decisions at the same time, one is recorded and sent, and the other refused."
)


def repeated(state: State, ask: Review) -> Clauses:
    """A review was cut short and asked for again. That may be refused, if the first had got far enough."""
    return _decided_once(AGREES_AFTER_CRASH, state, ask)


def raced(state: State, asks: Sequence[Review], replies: Sequence[Reply]) -> Clauses:
    """Both may be refused."""
    if accepted := [ask for ask, reply in zip(asks, replies, strict=True) if reply.ok]:
        yield Holds(AGREES_IN_RACE, len(accepted) == 1, "one decision is accepted", "both are")
        yield IF_ALL_HELD
        yield from _decided_once(AGREES_IN_RACE, state, accepted[0])


def _decided_once(rule: Rule, state: State, ask: Review) -> Clauses:
    task = state.tasks[ask.task]
    if decided := TRANSITIONS[task["status"]].get(EVENTS[ask.decision]):
        yield Becomes(rule, status_of(ask.task), [decided], f"the Task is {decided}")
        yield sends(rule, state, ask.decision, Message(ANY, ANY, ANY, ANY), words=f"one {ask.decision}")
        yield from (sends(rule, state, other) for other in EVENTS if other != ask.decision)
        most = len(task.get("reviewHistory", [])) + 1
        once = Like("no second entry for it", lambda entries: len(entries or []) <= most)
        yield Becomes(rule, ("tasks", ask.task, "reviewHistory"), [once])
