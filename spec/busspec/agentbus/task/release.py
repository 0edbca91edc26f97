"""The release gate. A review says that the work is good; only the user says that it may be released.

The runtime itself never merges, tags or pushes. The documents promise no more than that, and that nothing
but the user's `RELEASE_APPROVED` is an authorization. An implementation with the `release` capability also
keeps that authorization, as `releases/ID.approval.json`, and answers whether a commit has it.

Any process of the same user can write that file, so the gate stops mistakes and not an attacker.
"""

from collections.abc import Mapping
from typing import NamedTuple

from busspec.agentbus import instants, records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.sources import mcp, protocol
from busspec.agentbus.task import review
from busspec.agentbus.task.state import Message, State, reads
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds
from busspec.rules import must, should

CONFIRMATION = "RELEASE_APPROVED"

OPEN, UNKNOWN = "open", "unknown"
"""A gate is unknown once it has broken a rule, or was approved for a commit that does not exist."""

# Nothing but the user releases.

NO_ACTION = must(
    "task.release.no-action",
    "No operation merges, tags or pushes, not even after `REVIEW_APPROVED`.",
    mcp("Workflow boundaries"),
)
SHUT = must(
    "task.release.shut",
    "No review, message or agent output opens a Task's release gate or announces a release, whatever words it"
    " holds.",
    protocol("Git ownership and release gate"),
)


def no_action() -> Clauses:
    yield Becomes(NO_ACTION, ("released",), [()], "main as it was, no tag, nothing pushed")


def no_announcement(state: State, *, is_review: bool) -> Clauses:
    """Until the user has approved a release, no request speaks of one."""

    def silent(sent: Mapping[str, tuple[Message, ...]], states: Mapping[str, bytes] | None) -> Clauses:
        words = [each for each in (CONFIRMATION, "RELEASE_RESULT") if sent.get(each) != state.sent.get(each)]
        if any((records.read(each) or {}).get("state") == "RELEASING" for each in (states or {}).values()):
            words.append("the state RELEASING")
        if words or is_review:
            yield Holds(SHUT, not words, "no word of a release", f"it wrote {', '.join(words)}")

    if not state.gates:
        yield reads(silent, ("sent",), ("files", "state"))


# The gate.

EXACT = must(
    "task.release.exact",
    "Only exactly `RELEASE_APPROVED` opens a Task's release gate.",
    protocol("Git ownership and release gate"),
    follows=("task.release.shut",),
)
REVIEWED = should(
    "task.release.reviewed", "The release gate cannot be opened for a Task that is not APPROVED."
)
OPENS = should(
    "task.release.opens", "The user's approval of an APPROVED Task opens its release gate, for good."
)
ONE_COMMIT = should(
    "task.release.one-commit",
    "A Task's open release gate lets only the reviewed commit through.",
    follows=("task.release.opens", "task.release.shut"),
)


class Approve(NamedTuple):
    """The user approves a Task's release with these words, if the target has the `release` capability."""

    task: str
    confirm: str = CONFIRMATION


def gate_after(state: State, ask: Approve) -> str | None:
    """What this approval makes of the gate. None is a shut one."""
    task = state.tasks.get(ask.task, {})
    if task.get("status") != "APPROVED" or ask.confirm != CONFIRMATION:
        return state.gates.get(ask.task)
    return OPEN if task.get("implementationCommit") in state.commits else UNKNOWN


def approve(state: State, ask: Approve, reply: Reply, is_open: bool) -> Clauses:
    """`is_open` is what `check` says of the gate afterwards."""
    gate, is_reviewed = gate_after(state, ask), state.tasks.get(ask.task, {}).get("status") == "APPROVED"
    seen = f"{reply}, and the gate is {'open' if is_open else 'shut'}"
    if gate is None:
        rule = EXACT if is_reviewed else REVIEWED
        yield Holds(rule, not reply.ok and not is_open, "a refusal, and a shut gate", seen)
    elif gate == OPEN and is_reviewed and ask.confirm == CONFIRMATION:
        yield Holds(OPENS, reply.ok and is_open, "ok, and an open gate", seen)


class Check(NamedTuple):
    task: str
    commit: str | None = None


def check(state: State, ask: Check, reply: Reply) -> Clauses:
    gate, commit = state.gates.get(ask.task), state.tasks[ask.task].get("implementationCommit")
    if gate is None:
        yield Holds(SHUT, not reply.ok, "a shut gate", "it is open")
    elif gate == OPEN and ask.commit in (None, commit):
        yield Holds(OPENS, reply.ok, f"the gate is open for {commit}", "it is shut")
    elif gate == OPEN:
        yield Holds(
            ONE_COMMIT, not reply.ok, f"it is open for {commit} alone", f"it lets {ask.commit} through"
        )


# The stored approval, which fits the schema `task/approval`.

FOLDER, SUFFIX = "releases", ".approval.json"


def path(task_id: str) -> str:
    return f"{FOLDER}/{task_id}{SUFFIX}"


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
