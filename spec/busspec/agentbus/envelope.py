"""The envelope: how Task, Session and graph operations answer in JSON.

    {"ok": true, "command": "session.open", "root": "...", "session": {...}, "reused": false}
    {"ok": false, "command": "session.write", "error": {"code": "SESSION_NOT_HEALTHY", ...}}

An error has a `code`, a `message` for people and `recoverable`, which says that the operation can succeed
once its cause is mended. Nothing retries on its own. It may add facts: `details`, `command`, `agent`,
`adapter`, `taskId`, `subtaskId`, `sessionId`, `stage`, `root`, `legacyCode`, `exitCode` and `signal`.
"""

import json

from busspec.agentbus.records import Record
from busspec.agentbus.redaction import excerpt
from busspec.refusal import Refused

MAX_TEXT = 2048

CODES = (
    "TASK_NOT_FOUND",
    "TASK_ALREADY_RUNNING",
    "TASK_STATE_CONFLICT",
    "TASK_GRAPH_INVALID",
    "RELEASE_NOT_APPROVED",
    "STALE_CLAIM",
    "DIRTY_WORKTREE",
    "WORKTREE_CONFLICT",
    "INVALID_AGENT_CONFIG",
    "INVALID_ADAPTER_CONFIG",
    "UNSUPPORTED_CAPABILITY",
    "PLUGIN_RUNTIME_NOT_FOUND",
    "EXECUTABLE_NOT_FOUND",
    "EXECUTABLE_NOT_RUNNABLE",
    "SPAWN_FAILED",
    "AUTH_REQUIRED",
    "AGENT_TIMEOUT",
    "AGENT_EXIT_NONZERO",
    "AGENT_RUNTIME_ERROR",
    "SESSION_NOT_FOUND",
    "SESSION_NOT_ATTACHED",
    "SESSION_NOT_HEALTHY",
    "SESSION_START_FAILED",
    "SESSION_WRITE_FAILED",
    "SESSION_CLOSE_FAILED",
    "SESSION_RUNTIME_ERROR",
    "SESSION_STATE_CONFLICT",
    "RUNTIME_EVENT_WRITE_FAILED",
    "RUNTIME_EVENT_READ_FAILED",
)

# The queue has reasons of its own. These are the codes that stand for them; the last is for all the rest.
_QUEUE_REASONS = dict.fromkeys(("usage", "bad-value", "bad-config", "unknown-agent"), "INVALID_AGENT_CONFIG")
CATCH_ALL = "AGENT_RUNTIME_ERROR"


class Failure(Refused):
    """A refusal whose `reason` is one of `CODES`. Facts are named as in the error, such as `taskId`."""

    def __init__(self, code: str, message: str, /, *, recoverable: bool = False, **facts: object) -> None:
        super().__init__(code, message)
        self.recoverable = recoverable
        self.facts = facts


def error(refusal: Refused, **more_facts: object) -> Record:
    """The error object of any refusal, as an envelope holds it and as a Task stores it."""
    if not isinstance(refusal, Failure):
        code = refusal.reason if refusal.reason in CODES else _QUEUE_REASONS.get(refusal.reason, CATCH_ALL)
        refusal = Failure(code, str(refusal))
    shown: Record = {
        "code": refusal.reason,
        "message": excerpt(str(refusal), MAX_TEXT),
        "recoverable": refusal.recoverable,
    }
    for name, fact in {**more_facts, **refusal.facts}.items():
        if name == "details" and fact and not isinstance(fact, str):
            fact = json.dumps(fact, separators=(",", ":"), ensure_ascii=False)
        # A process ends with a code or by a signal, so for those two null is a fact as well.
        if fact not in (None, "") or name in ("exitCode", "signal"):
            shown[name] = excerpt(fact, MAX_TEXT) if name == "details" and isinstance(fact, str) else fact
    return shown


def success(command: str, result: Record) -> Record:
    return {"ok": True, "command": command, **result}


def failure(command: str, refusal: Refused) -> Record:
    return {"ok": False, "command": command, "error": error(refusal)}
