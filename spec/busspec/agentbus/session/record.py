"""A Session is the record `sessions/ID.json`. The Manager publishes it, and from then on the Host does.

Records are never removed. The record of a running Session may lag behind its Host, which has the last word.
"""

import re

from busspec.agentbus import instants, records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact_arguments
from busspec.agentbus.session import refusal
from busspec.agentbus.session.state import Command, Session, Stored
from busspec.agentbus.sources import session_runtime
from busspec.harness import Reply
from busspec.model import Clauses, Holds
from busspec.rules import implied, must, shared, should
from busspec.text import shown

DIRECTORY = "sessions"

LIVE = STARTING, RUNNING, BUSY, IDLE = ("starting", "running", "busy", "idle")
ENDED = EXITED, FAILED = ("exited", "failed")

WRITTEN = must(
    "session.record.written",
    "`open` leaves a record with the Session's id, agent, command, root and state.",
    session_runtime("Platform and security boundary"),
)
PRIVATE = must(
    "session.record.private",
    "A Session's record holds nothing of its process's environment.",
    session_runtime("Platform and security boundary"),
)
ARGUMENTS_REDACTED = should(
    "session.record.redacted",
    "The arguments in a Session's record are redacted.",
    f"{session_runtime('Platform and security boundary')}"
    " stores the arguments, and promises to redact only output and errors",
)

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


def lock(agent: str) -> str:
    """The lock that `open` holds."""
    return f"session-{agent}"


def public(record: Record) -> Record:
    """The Session as a result shows it."""
    return {
        key: value for key, value in record.items() if key not in ("schemaVersion", "endpoint", "hostPid")
    }


def well_formed(stored: Stored, session_id: str) -> Holds:
    found = stored.record.get("id")
    flaw = stored.flaw or (None if found == session_id else f"its id, {found}, is not its name")
    return Holds(WRITTEN, not flaw, "a record that fits session/record, and is named for its id", flaw)


def written(session: Session, command: Command) -> Clauses:
    """What `open` leaves on disk for a new Session."""
    yield well_formed(session.stored, session.id)
    if session.stored.flaw:
        return
    record, process = session.stored.record, session.process
    expected = {"agent": session.agent, "command": command.text, "cwd": session.root}
    found = {key: record[key] for key in expected}
    yield Holds(WRITTEN, found == expected, f"a record with {shown(expected)}", shown(found))
    yield from private(session)
    text = records.compact(record).decode()
    for word in process.args:
        if re.fullmatch("token=[a-z]{8,}", word):
            yield Holds(ARGUMENTS_REDACTED, word not in text, "no token", shown(record.get("args")))
    yield from listening(session)


def private(session: Session) -> Clauses:
    """Of the record as `open` leaves it, and again as its Host does."""
    text, environment = records.compact(session.stored.record).decode(), session.process.environment
    # A short value could be there by chance.
    kept = [name for name, value in environment.items() if len(value) >= 16 and value in text]
    yield Holds(PRIVATE, not kept, "no environment variable in the record", f"it holds {shown(kept)}")


# Reading a record.

READ = must(
    "session.record.read",
    "An ended Session is reported as recorded, whoever wrote it.",
    shared("once its Host has left, the record is all there is of a Session"),
)
KNOWN = must(
    "session.id.known",
    "A Session id that has no record is refused with `SESSION_NOT_FOUND`, and one that is malformed, such as"
    " a path, with `SESSION_STATE_CONFLICT`.",
    implied(
        session_runtime("Platform and security boundary"),
        "a request can reach only a recorded Session, by no path of the caller's",
    ),
)
DAMAGED = must(
    "session.record.damaged",
    "A request about a Session whose record is malformed is refused with `SESSION_STATE_CONFLICT`.",
    session_runtime("Platform and security boundary"),
)
LINKED = should(
    "session.record.linked",
    "A Session's record is not read through a symbolic link, whether that is the file or `sessions/`.",
    f"{session_runtime('Platform and security boundary')}"
    " refuses a linked root, and does not speak of links below it",
)
ISOLATED = should(
    "session.record.isolated", "A malformed Session record fails no operation on another Session."
)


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


def ask_unknown(session_id: str, reply: Reply) -> Clauses:
    """Any request that names an id with no record in `sessions/`."""
    yield from refusal(KNOWN, reply, "SESSION_NOT_FOUND" if is_id(session_id) else "SESSION_STATE_CONFLICT")


def ask_ended(record: Record, reply: Reply) -> Clauses:
    """`status`, `inspect` or `close`, of an ended Session's record that another implementation wrote.

    Its `state` alone says that it has ended: it may still hold the pids that it had.
    """
    expected = {key: record.get(key) for key in ("id", "state", "agent", "exitCode")}
    if reply.ok:  # a reply need not give these
        expected |= {key: record[key] for key in ("command", "cwd") if key in reply["session"]}
    held = reply.ok and all(reply["session"].get(key) == value for key, value in expected.items())
    yield Holds(READ, held, f"a Session with {shown(expected)}", reply.__str__)


def ask_malformed(reply: Reply) -> Clauses:
    """Any request, of a record that `parse` refuses."""
    yield from refusal(DAMAGED, reply, "SESSION_STATE_CONFLICT")


def ask_linked(reply: Reply) -> Clauses:
    """`status`, of a sound record that lies behind a link."""
    yield Holds(LINKED, not reply.ok, "a refusal", reply.__str__)


# The Host listens on a Unix socket, the record's `endpoint`, in a directory for temporary files. `protocol` has
# what is said there.

SOCKET_PREFIX = "coordinate-agents-"

OWNER_ONLY = must(
    "session.host.socket",
    "No other user can connect to the Host's socket.",
    session_runtime("Platform and security boundary"),
)
SOCKET_NAME = should(
    "session.host.name",
    "The Host's socket is named `coordinate-agents-DIGEST.sock`, with the digest of its root and its"
    " Session's id.",
    f"{session_runtime('Platform and security boundary')}"
    " derives the name from the root and the id, and does not say how",
)
FOREIGN = should(
    "session.host.foreign",
    "An `endpoint` that is not the Session's own socket is neither connected to nor removed.",
    f"{session_runtime('Platform and security boundary')}"
    " takes no endpoint from a caller, and does not speak of one in a record",
)


def socket_name(root: str, session_id: str) -> str:
    """A Manager connects to no other name, whatever a record says."""
    from hashlib import sha256  # it loads OpenSSL, which a Host can do without

    digest = sha256(f"{root}\0{session_id}".encode(errors="surrogateescape")).hexdigest()
    return f"{SOCKET_PREFIX}{digest[:40]}.sock"


def listening(session: Session) -> Clauses:
    """An implementation need not use a socket file at all."""
    if socket := session.socket:
        name, found = socket_name(session.root, session.id), socket.path.rpartition("/")[2]
        yield Holds(SOCKET_NAME, found == name, f"a socket named {name}", found)
        sheltered = any(not mode & 0o011 for mode in socket.directory_modes)
        private = sheltered or not socket.mode & 0o022
        yield Holds(OWNER_ONLY, private, "write access for the owner alone", f"{socket.mode:o}")


def ask_foreign(*, connected: bool, removed: bool) -> Clauses:
    """`status` and `close`, of a live record whose `endpoint` is something else. They may answer as they like."""
    observed = "the target connected to it" if connected else "it is gone"
    yield Holds(FOREIGN, not (connected or removed), "it is left alone", observed)
