"""The release gate. A review says that the work is good; only the user says that it may be released.

The runtime itself never merges, tags or pushes. The documents promise no more than that, and that nothing
but the user's `RELEASE_APPROVED` is an authorization. An implementation with the `release` capability also
keeps that authorization, as `releases/ID.approval.json`, and answers whether a commit has it.

Any process of the same user can write that file, so the gate stops mistakes and not an attacker.
"""

from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.sources import MCP, PROTOCOL
from busspec.agentbus.task import review
from busspec.rules import must, should

CONFIRMATION = "RELEASE_APPROVED"

NO_ACTION = must(
    "task.release.no-action",
    "No operation merges, tags or pushes, not even after `REVIEW_APPROVED`.",
    MCP,
)
SHUT = must(
    "task.release.shut",
    "No review, message or agent output opens the gate or announces a release, whatever words it holds.",
    PROTOCOL,
)
EXACT = must("task.release.exact", "Only exactly `RELEASE_APPROVED` opens the gate.", PROTOCOL)
REVIEWED = should("task.release.reviewed", "The gate cannot be opened for a Task that is not APPROVED.")
OPENS = should("task.release.opens", "The user's approval of an APPROVED Task opens its gate, for good.")
ONE_COMMIT = should("task.release.one-commit", "An open gate lets only the reviewed commit through.")


def path(task_id: str) -> str:
    return f"releases/{task_id}.approval.json"


class Reviewed(NamedTuple):
    """What an approval is tied to. Another commit, or another review of it, needs another approval."""

    task_id: str
    commit: str
    decided_at: object


def shut(explanation: str) -> Failure:
    return Failure("RELEASE_NOT_APPROVED", explanation, recoverable=True)


def reviewed(task: Record) -> Reviewed:
    entry = review.latest(task)
    commit = entry.get("implementationCommit")
    if task["status"] == "APPROVED" and commit != task["implementationCommit"]:
        raise shut(f"the commit of {task['id']} is not the one that was reviewed")
    return _reviewed(task["id"], task["status"], entry, commit)


def reviewed_graph(task_id: str, graph: Record) -> Reviewed:
    """A Task Graph has the same gate, for its aggregate commit."""
    entry = graph["review"] if isinstance(graph.get("review"), dict) else {}
    return _reviewed(task_id, graph.get("state"), entry, entry.get("integrationCommit"))


def _reviewed(task_id: str, status: object, entry: Record, commit: object) -> Reviewed:
    if status != "APPROVED" or entry.get("decision") != review.APPROVED:
        raise shut(f"{task_id} is {status}, and a release needs the reviewer's {review.APPROVED} first")
    if not isinstance(commit, str):
        raise shut(f"the review of {task_id} names no commit")
    return Reviewed(task_id, commit, entry.get("decidedAt"))


def require_confirmation(confirmation: str) -> None:
    if confirmation != CONFIRMATION:
        raise shut(f"a release has to be confirmed with exactly {CONFIRMATION}")


def _terms(work: Reviewed) -> Record:
    return {
        "schemaVersion": 1,
        "taskId": work.task_id,
        "commit": work.commit,
        "reviewedAt": work.decided_at,
        "confirmation": CONFIRMATION,
    }


def approval(work: Reviewed, now: int) -> Record:
    return _terms(work) | {"approvedAt": instants.iso(now)}


def is_open(work: Reviewed, stored: Record | None) -> bool:
    return stored is not None and all(stored.get(key) == value for key, value in _terms(work).items())
