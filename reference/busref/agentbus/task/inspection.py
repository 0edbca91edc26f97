"""`recover inspect`. Nothing here creates the bus, takes a lock or appends an event."""

from busref.agentbus.events import reading
from busref.agentbus.queue import setup, states
from busref.agentbus.session import executables, manager
from busref.agentbus.session.choices import failed
from busref.agentbus.store import Store
from busref.agentbus.task import choices, claims, completing, storage
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import layout, registry
from busspec.agentbus.records import Record
from busspec.agentbus.session.record import LIVE
from busspec.agentbus.task import workflow


def session_of(store: Store, task: Record) -> Record | None:
    if not task["sessionId"]:
        return None
    try:
        return manager.status(store, task["sessionId"])
    except Failure as failure:
        # A Host that is slow to answer may be well, so its Session is not called failed.
        lost = failure.reason in ("SESSION_NOT_FOUND", "SESSION_STATE_CONFLICT")
        unknown = failed(str(failure)) if lost else {"state": "running", "error": str(failure)}
        return {"id": task["sessionId"], "pid": None, **unknown}


def inspect(store: Store, task_id: str, stale_after_ms: int, home: str | None) -> Record:
    task = storage.read(store, task_id)
    config = setup.read_config(store)
    verdict = completing.look(store, config, task)
    waiting = verdict.accepted
    session = session_of(store, task)
    step = choices.next_step(task, session is not None and session["state"] in LIVE, waiting is not None)
    running = task["status"] in workflow.RUNNING
    implementer = (task if running else choices.with_current_roles(task, config))["implementer"]
    return {
        "task": task,
        "lastError": task["lastError"],
        "agent": _agent(store, config, implementer),
        "errorArtifact": _error_artifact(store, implementer),
        "executable": executables.describe(store.root, config, implementer, home),
        "session": session and session | {"lastExitCode": session.get("exitCode")},
        "pendingCompletion": waiting and {"id": waiting.id, "path": waiting.path},
        "ignoredCompletions": verdict.ignored,
        "staleClaims": list(claims.stale(store, config, task, stale_after_ms)),
        "recommendedRecovery": choices.recommendation(task, step),
        "recentEvents": reading.recent(store, 50, taskId=task_id),
    }


def _agent(store: Store, config: Record, agent: str) -> Record:
    if agent not in registry.agent_ids(config):
        return {"id": agent, "registered": False, "state": None}
    state = states.current(store, agent).record if store.exists(layout.state_folder(agent)) else None
    new, processing = (
        sum(map(layout.is_message, store.names_if_any(layout.folder(agent, stage))))
        for stage in layout.STAGES[:2]
    )
    facts = {
        "state": state,
        "stopped": state is not None and state["state"] == "STOPPED",
        "failed": state is not None and state["state"] == "ERROR",
        "pendingNew": new,
        "pendingProcessing": processing,
        "hasWork": new + processing > 0,
    }
    return {"id": agent, "registered": True, "state": facts}


def _error_artifact(store: Store, agent: str) -> Record | None:
    """The newest log that a failed `launch` of this agent left."""
    for name in sorted(store.names_if_any("logs"), reverse=True):
        artifact = store.record(f"logs/{name}") if name.endswith(f"-{agent}-ERROR.json") else None
        if artifact and artifact.get("agent") == agent:
            return {"path": store.path(f"logs/{name}"), "artifact": artifact}
    return None
