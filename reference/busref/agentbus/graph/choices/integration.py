"""The record of an integration, which merges the verified commits in dependency order.

A merge brings all of a subtask's history, where picking only its last commit would drop the ones before. It also
makes one change out of two that are alike, and leaves the verified commits themselves in the aggregate. At a
conflict the aggregate stays at the last clean merge.
"""

from collections.abc import Sequence

from busref.agentbus.graph.choices import changes, dispatch
from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.records import Record

MAX_CONFLICT_FILES = 64


def sources(graph: Record) -> list[Record]:
    """What to merge, in order. It refuses unless every subtask has succeeded."""
    dispatch.require_open(graph)
    return _sources(graph)


def _sources(graph: Record) -> list[Record]:
    by_id = {each["id"]: each for each in graph["subtasks"]}
    unfinished = [f"{name} ({each['state']})" for name, each in by_id.items() if each["state"] != "SUCCEEDED"]
    if unfinished:
        raise changes.conflict(graph, f"these subtasks have not succeeded: {', '.join(unfinished)}")
    return [
        {
            "order": index,
            "subtaskId": name,
            "branch": record.branch(graph["id"], name),
            "ref": record.ref(graph["id"], name),
            "commit": by_id[name].get("implementationCommit") or "",
        }
        for index, name in enumerate(record.order(graph))
    ]


def current(graph: Record) -> Record:
    """The last integration, if it was of the commits that the subtasks have now."""
    made: Record = graph["integration"] or {}
    finished = all(each["state"] == lifecycle.SUCCEEDED for each in graph["subtasks"])
    is_same = made and finished and made.get("sourceFingerprint") == record.fingerprint(_sources(graph))
    return made if is_same else {}


def current_commit(graph: Record) -> str | None:
    made = current(graph)
    commit = made.get("aggregateCommit")
    return commit if made.get("state") == lifecycle.SUCCEEDED and isinstance(commit, str) else None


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
        **dict.fromkeys(("state", "status"), lifecycle.RUNNING),
        **dict.fromkeys(("reason", "lastError", "aggregateCommit", "conflict", "cleanup")),
        "baseCommit": graph["baseCommit"],
        "worktreePath": path,
        "branch": record.branch(graph["id"], record.AGGREGATE),
        "ref": record.ref(graph["id"], record.AGGREGATE),
        "worktreeHead": tip,
        "sourceFingerprint": record.fingerprint(merged),
        "sourceRefs": [{**source, "refCommit": source["commit"]} for source in merged],
        "appliedRefs": applied,
        "appliedCommits": [each["commit"] for each in applied],
        "appliedSubtasks": [each["subtaskId"] for each in applied],
        "evidence": [],
        "createdAt": (graph["integration"] or {}).get("createdAt", time),
        "updatedAt": time,
    }
    return changes.change(graph, now, integration=made)


def update(graph: Record, now: int, **fields: object) -> Record:
    made = {**graph["integration"], **fields, "updatedAt": instants.iso(now)}
    return changes.change(graph, now, integration={**made, "status": made["state"]})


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
