"""Which completions count, and what each does to its subtask."""

from collections.abc import Iterable
from typing import NamedTuple

from busref.agentbus.graph.choices import changes, dispatch
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.graph.completion import named
from busspec.agentbus.records import Record
from busspec.agentbus.task import completion, letters
from busspec.agentbus.task.letters import Letter


def counting(graph: Record, subtask: Record, mail: Iterable[Letter]) -> list[Letter]:
    """The completions of this round, newest first."""
    taken = [entry.get("id") for entry in subtask["evidence"] if isinstance(entry, dict)]
    earlier = [*taken, *((subtask.get("dispatch") or {}).get("earlierCompletions") or [])]
    found = [
        letter
        for letter in mail
        if (letter.type, letter.sender) == (completion.TYPE, subtask["implementer"])
        and letter.recipient == graph["parentTask"]["planner"]
        and named(letter) == (graph["id"], subtask["id"])
        and letters.round_of(letter) in (None, dispatch.round_of(subtask))
        and letter.id not in earlier
    ]
    return sorted(found, key=lambda letter: (letter.created_at, letter.id), reverse=True)


class Commit(NamedTuple):
    """What git says of a reported commit that exists."""

    hash: str
    is_start: bool
    descends_from_start: bool
    on_branch: bool


def objection(commit: Commit | None) -> str | None:
    """Why a commit is not verified. The worktree need not be clean: what is not committed is not taken."""
    if commit is None:
        return "it is not the hash of a commit in this repository"
    if commit.is_start:
        return "it is the commit that the subtask started from"
    if not commit.descends_from_start:
        return "it does not descend from the commit that the subtask started from"
    return None if commit.on_branch else "it is not on the subtask's branch"


def unverified(letter: Letter, why: str) -> Failure:
    """It makes the subtask FAILED. If the agent then sends a better completion, `recover` takes that."""
    commit = letters.commit_of(letter) or "(none)"
    return Failure(
        "AGENT_RUNTIME_ERROR",
        f"the reported commit {commit[:80]} is not verified: {why}",
        recoverable=True,
        stage="completion",
    )


def succeed(graph: Record, subtask: Record, letter: Letter, commit: str, now: int) -> Record:
    succeeded = {
        "state": lifecycle.SUCCEEDED,
        "reason": f"Verified commit {commit}.",
        "implementationCommit": commit,
        "evidence": [*subtask["evidence"], completion.evidence(letter, commit)][-record.MAX_HISTORY :],
        **dict.fromkeys(("lastError", "rework", "earlierCommit"), changes.ABSENT),
    }
    return changes.change(graph, now, {subtask["id"]: succeeded})
