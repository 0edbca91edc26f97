"""A Session is the record `sessions/ID.json`. The Manager publishes it, and from then on the Host does.

Records are never removed. The record of a running Session may lag behind its Host, which has the last word.
"""

import re
from hashlib import sha256

from busspec.agentbus import instants, records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact_arguments
from busspec.agentbus.sources import SESSION_RUNTIME
from busspec.rules import SHARING, must, should

DIRECTORY = "sessions"

LIVE = STARTING, RUNNING, BUSY, IDLE = ("starting", "running", "busy", "idle")
ENDED = EXITED, FAILED = ("exited", "failed")

WRITTEN = must(
    "session.record.written",
    "`open` leaves a record with the Session's id, agent, command, root and state.",
    SESSION_RUNTIME,
)
PRIVATE = must(
    "session.record.private", "A record holds nothing of the process's environment.", SESSION_RUNTIME
)
ARGUMENTS_REDACTED = should("session.record.redacted", "The arguments in a record are redacted.")

MAX_ARGUMENT = 2048


def new(
    session_id: str, agent: str, command: str, resolved: str, args: list[str], root: str, now: int
) -> Record:
    return {
        "schemaVersion": 1,
        "id": session_id,
        "agent": agent,
        "command": command,
        "resolvedCommand": resolved,
        "args": [word[-MAX_ARGUMENT:] for word in redact_arguments(args)],
        "cwd": root,
        "pid": None,
        "state": STARTING,
        "createdAt": instants.iso(now),
        "lastActivityAt": instants.iso(now),
        "exitCode": None,
        "signal": None,
        "error": None,
        "endpoint": None,
        "hostPid": None,
    }


def public(record: Record) -> Record:
    """The Session as a result shows it."""
    return {
        key: value for key, value in record.items() if key not in ("schemaVersion", "endpoint", "hostPid")
    }


# Reading a record.

READ = must("session.record.read", "An ended Session is reported as recorded, whoever wrote it.", SHARING)
KNOWN = must(
    "session.id.known",
    "An id that has no record is refused with `SESSION_NOT_FOUND`, and one that is malformed, such as a path,"
    " with `SESSION_STATE_CONFLICT`.",
    SESSION_RUNTIME,
)
DAMAGED = must(
    "session.record.damaged",
    "A malformed record is refused with `SESSION_STATE_CONFLICT`.",
    SESSION_RUNTIME,
)
LINKED = should(
    "session.record.linked",
    "A record is not read through a symbolic link, whether that is the file or `sessions/`.",
    SESSION_RUNTIME,
)
ISOLATED = should("session.record.isolated", "A malformed record fails no operation on another Session.")


def is_id(text: object) -> bool:
    """New ids are `session_` and 32 random hex digits."""
    return isinstance(text, str) and re.fullmatch("session_[A-Za-z0-9][A-Za-z0-9_-]{7,127}", text) is not None


def path(session_id: str) -> str:
    if not is_id(session_id):
        raise Failure("SESSION_STATE_CONFLICT", f"{session_id!r} is not a Session id")
    return f"{DIRECTORY}/{session_id}.json"


def parse(data: bytes | None, session_id: str) -> Record:
    try:
        if data is None:
            raise ValueError("it is a link, or not a regular file")
        record = records.parse(data)
        if record.get("id") != session_id:
            raise ValueError("its id is not its name")
        if record.get("state") not in (*LIVE, *ENDED):
            raise ValueError(f"{record.get('state')!r} is not a state")
        for key in ("agent", "command", "cwd"):
            if not isinstance(record.get(key), str):
                raise ValueError(f"it has no {key}")
    except ValueError as error:
        message = f"{path(session_id)} cannot be used: {error}"
        raise Failure("SESSION_STATE_CONFLICT", message, sessionId=session_id) from None
    return record


# The Host listens on a Unix socket, the record's `endpoint`, in a directory for temporary files. Requests
# and replies are lines of JSON, so that a Manager of one implementation can use the Host of another:
#
#     {"id": ..., "op": "status" | "read" | "write" | "resize" | "interrupt" | "close", ...}
#     {"id": ..., "ok": true, "result": {...}}   or   {"id": ..., "ok": false, "error": {"code": ..., ...}}

OWNER_ONLY = must("session.host.socket", "No other user can connect to the Host's socket.", SESSION_RUNTIME)
SOCKET_NAME = should(
    "session.host.name", "The Host's socket has the name that another implementation's Manager expects."
)
FOREIGN = should(
    "session.host.foreign",
    "An `endpoint` that is not the Session's own socket is neither connected to nor removed.",
    SESSION_RUNTIME,
)


def socket_name(root: str, session_id: str) -> str:
    """A Manager connects to no other name, whatever a record says."""
    digest = sha256(f"{root}\0{session_id}".encode(errors="surrogateescape")).hexdigest()
    return f"coordinate-agents-{digest[:40]}.sock"
