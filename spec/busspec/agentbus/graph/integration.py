"""Integration builds the *aggregate*: the base, with every subtask's verified commit merged into it.

The commits are merged in dependency order. A merge brings all of a subtask's history, where picking only
its last commit would drop the ones before. It also makes one change out of two that are alike, and leaves
the verified commits themselves in the aggregate. Another implementation may rebase, pick or squash: the
rules look only at what the aggregate holds.

At a conflict the aggregate stays at the last clean merge, with git in the middle of nothing. There are two
ways on, and after either `integrate` is simply run again: rework the subtask that was named, or merge its
commit by hand in the aggregate's worktree.
"""

import hashlib
from collections.abc import Sequence

from busspec.agentbus import instants, records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import dispatch, record, states
from busspec.agentbus.graph.definition import FORMAT
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW
from busspec.rules import must, should

WHOLE = must(
    "graph.integrate.whole",
    "An aggregate holds the changes of every commit of every subtask that it integrates.",
    OVERVIEW,
)
ONLY_VERIFIED = must(
    "graph.integrate.verified",
    "An aggregate holds no work of a subtask that has had no commit verified.",
    OVERVIEW,
)
SEPARATE = must(
    "graph.integrate.separate",
    "The aggregate has a worktree of its own: not the user's checkout, and no subtask's.",
    OVERVIEW,
)
FINISHED = should(
    "graph.integrate.finished", "Integration is refused until every subtask has succeeded.", FORMAT
)
CLEAN = should(
    "graph.integrate.clean",
    "Work that does not conflict integrates, even when one subtask builds on another or repeats its change.",
)
EXACT = should(
    "graph.integrate.exact", "An aggregate is the base and the verified commits, and nothing else."
)
CONFLICT = should(
    "graph.integrate.conflict", "A conflict is refused, naming the subtask and the files.", FORMAT
)
USABLE = should("graph.integrate.usable", "A conflict leaves no worktree in the middle of a merge or a pick.")
AGAIN = should("graph.integrate.again", "After rework or cleanup, a graph can be integrated again.")
IDEMPOTENT = should(
    "graph.integrate.idempotent", "Integrating the same commits again changes nothing.", FORMAT
)

AFTER_CRASH = should(
    "graph.crash.integrate", "An integration that is killed at any point can be run again, and succeeds."
)
IN_RACE = should("graph.race.integrate", "Two integrations at the same time leave one whole aggregate.")

MAX_CONFLICT_FILES = 64


def sources(graph: Record) -> list[Record]:
    """What to merge, in order. It refuses unless every subtask has succeeded."""
    dispatch.require_open(graph)
    return _sources(graph)


def _sources(graph: Record) -> list[Record]:
    by_id = {each["id"]: each for each in graph["subtasks"]}
    unfinished = [f"{name} ({each['state']})" for name, each in by_id.items() if each["state"] != "SUCCEEDED"]
    if unfinished:
        raise record.conflict(graph, f"these subtasks have not succeeded: {', '.join(unfinished)}")
    return [
        {
            "order": index,
            "subtaskId": name,
            "branch": record.branch(graph["id"], name),
            "ref": record.ref(graph["id"], name),
            "commit": by_id[name].get("implementationCommit") or "",
        }
        for index, name in enumerate(states.order(graph))
    ]


def fingerprint(merged: Sequence[Record]) -> str:
    """It ties an aggregate to the commits that it was made from."""
    by_id = sorted(merged, key=lambda source: source["subtaskId"])
    listed = [{key: source[key] for key in ("subtaskId", "ref", "commit")} for source in by_id]
    return hashlib.sha256(records.compact(listed)[:-1]).hexdigest()


def current_commit(graph: Record) -> str | None:
    """The aggregate's commit, if it was made from the commits that the subtasks have now."""
    made = graph["integration"] or {}
    finished = all(each["state"] == states.SUCCEEDED for each in graph["subtasks"])
    if not finished or made.get("state") != states.SUCCEEDED:
        return None
    same = made.get("sourceFingerprint") == fingerprint(_sources(graph))
    commit = made.get("aggregateCommit")
    return commit if same and isinstance(commit, str) else None


def begin(
    graph: Record, path: str, merged: Sequence[Record], heads: Sequence[str], tip: str, now: int
) -> Record:
    """Say where the aggregate's worktree is about to go, so that a retry after a crash can finish the move.

    `heads` has the aggregate's commit after each source that merged cleanly, and `tip` is the last.
    """
    time = instants.iso(now)
    applied = [
        {**source, "aggregateCommit": head, "appliedAt": time}
        for source, head in zip(merged, heads, strict=False)
    ]
    made = {
        "schemaVersion": 1,
        "kind": "task-graph-integration",
        "parentTaskId": graph["id"],
        **dict.fromkeys(("state", "status"), states.RUNNING),
        **dict.fromkeys(("reason", "lastError", "aggregateCommit", "conflict", "cleanup")),
        "baseCommit": graph["baseCommit"],
        "worktreePath": path,
        "branch": record.branch(graph["id"], record.AGGREGATE),
        "ref": record.ref(graph["id"], record.AGGREGATE),
        "worktreeHead": tip,
        "sourceFingerprint": fingerprint(merged),
        "sourceRefs": [{**source, "refCommit": source["commit"]} for source in merged],
        "appliedRefs": applied,
        "appliedCommits": [each["commit"] for each in applied],
        "appliedSubtasks": [each["subtaskId"] for each in applied],
        "evidence": [],
        "createdAt": (graph["integration"] or {}).get("createdAt", time),
        "updatedAt": time,
    }
    return states.change(graph, now, integration=made)


def update(graph: Record, now: int, **fields: object) -> Record:
    made = {**graph["integration"], **fields, "updatedAt": instants.iso(now)}
    return states.change(graph, now, integration={**made, "status": made["state"]})


def conflict_record(name: str, commit: str, into: str, files: Sequence[str], now: int) -> Record:
    """The subtask whose `commit` does not merge `into` the work before it. Dispatch can meet one too."""
    return {
        "state": "CONFLICTED",
        "inProgress": False,
        "subtaskId": name,
        "commit": commit,
        "into": into,
        "files": list(files[:MAX_CONFLICT_FILES]),
        "detectedAt": instants.iso(now),
    }


def conflict_failure(graph: Record, conflict: Record) -> Failure:
    name, files = conflict["subtaskId"], conflict["files"]
    return Failure(
        "WORKTREE_CONFLICT",
        f"{name} conflicts with the work before it, in {', '.join(files[:8])}{' and more' * (len(files) > 8)};"
        f" rework it with `graph-resume --subtask {name}`",
        recoverable=True,
        taskId=graph["id"],
        subtaskId=name,
        details=conflict,
    )
