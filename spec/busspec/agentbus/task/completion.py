"""A *completion* is an `IMPLEMENTATION_DONE` message. It is the only message that moves a Task.

`status`, `dispatch` and `review` first look for one, in every stage and without claiming it. If several
count, the newest is taken, though any of them would do.

The documents do not say how a completion names its Task. One that gives the id and the round in both its key
and its body, and a full hash as its related commit, counts everywhere.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact
from busspec.agentbus.sources import OVERVIEW, SESSION_RUNTIME
from busspec.agentbus.task import letters, workflow
from busspec.agentbus.task.letters import Letter
from busspec.rules import must, should

TYPE = "IMPLEMENTATION_DONE"
MAX_DETAILS = 8192

COUNTS = must(
    "task.completion.counts",
    "The implementer's completion makes its waiting Task REVIEWING, with the commit and the evidence.",
    SESSION_RUNTIME,
)
ANY_STAGE = should(
    "task.completion.any-stage", "A completion still counts after the planner has claimed or completed it."
)
OWN_TASK = must("task.completion.own-task", "A completion of one Task never completes another.", OVERVIEW)
SENDER = must("task.completion.sender", "Only the implementer's message completes a Task.", OVERVIEW)
ONLY_TYPE = must("task.completion.type", "No message of another type completes a Task.", OVERVIEW)
NOT_ENDED = must(
    "task.completion.ended",
    "A completion does not move a Task that is STOPPED or in ERROR.",
    SESSION_RUNTIME,
)
OWN_ROUND = should("task.completion.round", "A completion of an earlier round does not complete this one.")
NOT_EARLY = should("task.completion.early", "A completion that was sent before the dispatch does not count.")
COMMIT = should("task.completion.commit", "A completion counts only with a commit that exists.")
VISIBLE = should(
    "task.completion.visible", "`status` lists each completion that it ignores, with the reason."
)
REDACTED = should("task.completion.redacted", "The evidence that a Task keeps is redacted.")

REASONS = {
    "no-task": "it names no Task; add a line `Task ID: ID` to the body",
    "wrong-sender": "it is not from the Task's implementer",
    "wrong-recipient": "it is not addressed to the Task's planner",
    "wrong-round": "it is for another round",
    "before-dispatch": "it was sent before this round was dispatched",
    "no-commit": "it names no commit",
    "unknown-commit": "its commit is not the hash of a commit in this repository",
    "not-waiting": "the Task is not waiting for a completion",
    "superseded": "a newer completion was taken",
}

FindCommit = Callable[[str], str | None]
"""The full hash of the commit whose hash starts like this, if there is one."""


def objection(task: Record, letter: Letter, find_commit: FindCommit) -> str | None:
    """Why a completion that names this Task, or none, does not count."""
    commit = letters.commit_of(letter)
    if letters.task_of(letter) is None:
        return "no-task"
    if letter.sender != task["implementer"]:
        return "wrong-sender"
    if letter.recipient != task["planner"]:
        return "wrong-recipient"
    if letters.round_of(letter) not in (None, task["round"]):
        return "wrong-round"
    if _is_early(task, letter):
        return "before-dispatch"
    if commit is None:
        return "no-commit"
    if find_commit(commit) is None:
        return "unknown-commit"
    return None if workflow.allows(task["status"], "complete") else "not-waiting"


def _is_early(task: Record, letter: Letter) -> bool:
    earlier = (task.get("dispatch") or {}).get("earlierCompletions")
    return letter.id in earlier if isinstance(earlier, list) else letter.created_at < _dispatched_at(task)


def _dispatched_at(task: Record) -> int:
    return instants.read((task.get("dispatch") or {}).get("dispatchedAt") or task["createdAt"]) or 0


def concerning(task: Record, mail: Iterable[Letter]) -> list[Letter]:
    """The completions that may be meant for this Task and are not yet its evidence, newest first."""
    taken = [entry.get("id") for entry in task["evidence"]]

    def is_meant(letter: Letter) -> bool:
        named = letters.task_of(letter)
        if named is None and task["status"] in workflow.RUNNING:
            return letter.sender == task["implementer"] and letter.created_at >= _dispatched_at(task)
        return bool(named == task["id"])

    meant = {each.id: each for each in mail if each.type == TYPE and each.id not in taken and is_meant(each)}
    return sorted(meant.values(), key=lambda letter: (letter.created_at, letter.id), reverse=True)


class Verdict(NamedTuple):
    task: Record
    """The Task as it now should be."""
    accepted: Letter | None
    ignored: list[Record]


def judge(task: Record, mail: Iterable[Letter], find_commit: FindCommit) -> Verdict:
    accepted, ignored = None, []
    for letter in concerning(task, mail):
        reason = objection(task, letter, find_commit) or ("superseded" if accepted else None)
        if reason:
            ignored.append({"id": letter.id, "path": letter.path, "reason": reason, "why": REASONS[reason]})
        else:
            accepted = letter
    if accepted:
        commit = find_commit(letters.commit_of(accepted) or "")
        task = workflow.move(
            task,
            "complete",
            implementationCommit=commit,
            evidence=[*task["evidence"], evidence(accepted, commit)],
            implementationMessage={
                "id": accepted.id,
                "type": TYPE,
                "from": accepted.sender,
                "to": accepted.recipient,
                "path": accepted.path,
            },
        )
    return Verdict(task, accepted, ignored)


def evidence(letter: Letter, commit: str | None) -> Record:
    """Redaction comes before the cut, which could part a secret from its label."""
    return {
        "type": TYPE,
        "id": letter.id,
        "path": letter.path,
        "relatedCommit": commit,
        "details": redact(letter.body.strip())[-MAX_DETAILS:],
        "createdAt": instants.iso(letter.created_at),
    }
