"""A subtask succeeds on a *verified* commit, and in no other way.

Its completion is an `IMPLEMENTATION_DONE` on its worktree's bus, sent from its implementer to the planner
since its dispatch. It names the subtask by the key `task:PARENT:subtask:SUBTASK:done`, or else by the lines
`Parent Task ID:` and `Subtask ID:`, and names a commit as a Task's completion does.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import dispatch, states
from busspec.agentbus.graph.definition import FORMAT
from busspec.agentbus.graph.record import MAX_HISTORY
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW
from busspec.agentbus.task import completion, letters
from busspec.agentbus.task.letters import Letter
from busspec.rules import must, should

EXISTS = must("graph.completion.exists", "No subtask succeeds with a commit that does not exist.", OVERVIEW)
OWN_WORK = should(
    "graph.completion.own-work",
    "A commit that is not new work on the subtask's own branch is not verified.",
    FORMAT,
)
OWN_SUBTASK = should(
    "graph.completion.own-subtask", "A completion of another subtask, or from another agent, does not count."
)
OWN_ROUND = should(
    "graph.completion.round", "A completion whose key or body names an earlier round does not count."
)
COUNTS = should(
    "graph.completion.counts",
    "A verified commit makes its subtask SUCCEEDED, at the latest when `recover` looks.",
    FORMAT,
)


def counting(graph: Record, subtask: Record, mail: Iterable[Letter]) -> list[Letter]:
    """The completions of this round, newest first."""
    taken = [entry.get("id") for entry in subtask["evidence"] if isinstance(entry, dict)]
    earlier = [*taken, *((subtask.get("dispatch") or {}).get("earlierCompletions") or [])]
    found = [
        letter
        for letter in mail
        if (letter.type, letter.sender) == (completion.TYPE, subtask["implementer"])
        and letter.recipient == graph["parentTask"]["planner"]
        and _named(letter) == (graph["id"], subtask["id"])
        and letters.round_of(letter) in (None, dispatch.round_of(subtask))
        and letter.id not in earlier
    ]
    return sorted(found, key=lambda letter: (letter.created_at, letter.id), reverse=True)


def _named(letter: Letter) -> tuple[str | None, str | None]:
    if key := re.fullmatch("task:([^:]+):subtask:([^:]+):(round:[0-9]+:)?done", letter.dedupe_key):
        return key[1], key[2]
    return letters.labelled(letter.body, "Parent Task ID"), letters.labelled(letter.body, "Subtask ID")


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
        "state": states.SUCCEEDED,
        "reason": f"Verified commit {commit}.",
        "implementationCommit": commit,
        "evidence": [*subtask["evidence"], completion.evidence(letter, commit)][-MAX_HISTORY:],
        **dict.fromkeys(("lastError", "rework", "earlierCommit"), states.ABSENT),
    }
    return states.change(graph, now, {subtask["id"]: succeeded})
