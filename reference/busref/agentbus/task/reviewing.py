"""Recording a review, and telling the implementer."""

from busref.agentbus.queue import sending, states
from busref.agentbus.store import Store
from busref.agentbus.task import choices, storage
from busspec.agentbus.queue import message
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.task import review


def announce(store: Store, notice: Draft) -> str:
    """Send a `review.notice` and set the reviewer's state. Doing it again sends nothing more."""
    # Another implementation may have stored any text as the commit, and a header cannot hold any text.
    commit = notice.related_commit if message.is_token(notice.related_commit) else ""
    path = sending.send(store, message.tidy(notice._replace(related_commit=commit)))
    states.append(store, notice.sender, review.REVIEWER_STATES[notice.type], notice.subject, commit)
    return path


def decide(
    store: Store, config: Record, task: Record, decision: str, feedback: str, evidence: Record | None
) -> Record:
    """Record the decision about a locked Task. `finish` has to follow."""
    decided = choices.decided(task, decision, feedback, evidence, store.now())
    choices.require_registered(config, task, "reviewer", "implementer")
    decided = storage.save(store, task, decided)
    facts = ("round", "implementationCommit" if decision == review.APPROVED else "feedback")
    storage.note(store, decided, decision, {key: review.latest(decided)[key] for key in facts}, "reviewer")
    return decided


def finish(store: Store, task: Record) -> tuple[Record, str]:
    """Announce a locked Task's latest decision. Return the Task and the message's path."""
    entry = review.latest(task)
    notice = review.notice(
        task["id"],
        entry["round"],
        task["reviewer"],
        task["implementer"],
        entry["decision"],
        entry.get("feedback", ""),
        task["implementationCommit"],
    )
    path = announce(store, notice)
    return storage.save(store, task, choices.announced(task, path)), path
