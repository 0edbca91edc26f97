"""Closing a graph's Sessions and removing its worktrees."""

import os

from busref.agentbus.graph.choices import changes, integration, recovery
from busref.agentbus.graph.storage import Held
from busref.agentbus.graph.worktrees import Worktree
from busref.agentbus.session import files, manager
from busspec.agentbus import envelope
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.records import Record
from busspec.refusal import Refused


def clean(held: Held, name: str | None, force: bool, timeout_ms: int) -> Record:
    """One subtask, or all of them and the aggregate. A worktree that has to stay is reported, not refused."""
    store, outcomes = held.store, []
    for each in recovery.select(held.graph, name):
        subtask, worktree = record.subtask(held.graph, each), Worktree(store, held.graph["id"], each)
        if subtask["state"] == lifecycle.RUNNING:
            outcome = {"status": record.SKIPPED, "reason": "It is RUNNING; stop it first."}
        elif subtask.get("worktreePath") or worktree.exists():
            outcome = _remove(worktree, force, timeout_ms)
            held.save(changes.change(held.graph, store.now(), {each: {"cleanup": outcome}}))
        else:
            outcome = {"status": record.CLEANED}
        outcomes.append({"subtaskId": each, "state": subtask["state"], **outcome})
    aggregate = None
    if not name and held.graph["integration"]:
        aggregate = _remove(Worktree(store, held.graph["id"], record.AGGREGATE), force, timeout_ms)
        if aggregate != held.graph["integration"].get("cleanup"):
            held.save(integration.update(held.graph, store.now(), cleanup=aggregate))
    return {"outcomes": outcomes, "cleanup": outcomes, "integrationCleanup": aggregate}


def _remove(worktree: Worktree, force: bool, timeout_ms: int) -> Record:
    try:
        # Every Session on this bus is the subtask's, even one that a dispatch died before recording.
        if os.path.realpath(worktree.bus.directory) == worktree.bus.directory:
            for session_id in files.ids(worktree.bus):
                manager.close(worktree.bus, session_id, graceful=False, timeout_ms=timeout_ms)
        worktree.remove(force)
    except Refused as refusal:
        return {
            "status": record.KEPT,
            "reason": record.reason(str(refusal)),
            "error": envelope.error(refusal),
        }
    salvaged = worktree.salvaged()
    return {"status": record.CLEANED} | ({"repositories": salvaged} if salvaged else {})
