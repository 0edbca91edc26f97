"""The socket between a Manager and a Host."""

import json
import os
import socket
import stat
from contextlib import suppress

from busref import disk
from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.session import record

MAX_PATH_BYTES = 103  # the smaller of Linux's and BSD's limits
ANSWER_SECONDS = 10.0


class HostGone(Exception):
    """Nothing listens any more. A Host that is merely slow or paused is a `Failure` instead."""


def endpoint(root: str, session_id: str) -> str:
    name = record.socket_name(root, session_id)
    path = os.path.abspath(os.path.join(os.environ.get("TMPDIR") or "/tmp", name))
    usable = len(os.fsencode(path)) <= MAX_PATH_BYTES and os.path.isdir(os.path.dirname(path))
    return path if usable else f"/tmp/{name}"


def listen(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(path)
        os.chmod(path, 0o600)  # nobody can connect before `listen`
        listener.listen(128)
    except OSError:
        listener.close()
        raise
    return listener


def own_socket(session: Record) -> str | None:
    """The record's endpoint, if it is this user's socket and has the name that the Session's should."""
    path = session.get("endpoint")
    if isinstance(path, str) and os.path.basename(path) == record.socket_name(session["cwd"], session["id"]):
        return _if_a_socket_of_ours(path)
    return None


def _if_a_socket_of_ours(path: str) -> str | None:
    with suppress(OSError, ValueError):
        facts = os.lstat(path)
        if stat.S_ISSOCK(facts.st_mode) and facts.st_uid == os.geteuid():
            return path
    return None


def remove(session: Record, *, as_host: bool = False) -> None:
    """A Host has the name from its Manager and not from a file, so it need not work it out again."""
    if path := _if_a_socket_of_ours(session["endpoint"]) if as_host else own_socket(session):
        disk.remove(path)


def ask(session: Record, request: Record, extra_seconds: float = 0) -> Record:
    path = own_socket(session)
    if path is None:
        raise HostGone
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(ANSWER_SECONDS + extra_seconds)
        try:
            connection.connect(path)
            connection.sendall(json.dumps({"id": "1", **request}, ensure_ascii=False).encode() + b"\n")
            reply = records.read(replies.readline(records.MAX_BYTES))
        except (ConnectionError, FileNotFoundError):
            raise HostGone from None
        except (TimeoutError, BlockingIOError):
            message = "the Session's Host does not answer; it may be paused, and may yet act on the request"
            raise Failure(
                "SESSION_NOT_ATTACHED", message, recoverable=True, sessionId=session["id"]
            ) from None
    if reply is None:
        raise HostGone
    if not reply["ok"]:
        error = reply["error"]
        recoverable = error.get("recoverable", True)
        raise Failure(error["code"], error["message"], recoverable=recoverable, sessionId=session["id"])
    result: Record = reply["result"]
    return result
