"""The Session Manager. It keeps nothing in memory: the records and their Hosts are all the state there is.

A Session in a result is `record.public` of its record. `status`, `inspect`, `read` and `listing` change no
file, so they report a Host that is gone without recording it; `open_session` and `close` record it.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from busref.agentbus import locks
from busref.agentbus.session import choices, files, sockets
from busref.agentbus.session.executables import Executable
from busref.agentbus.store import Store, nonce
from busspec.agentbus.envelope import Failure
from busspec.agentbus.environment import without_repository
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact
from busspec.agentbus.session import lifecycle, output, record
from busspec.agentbus.session.adapters import Activation
from busspec.refusal import Refused

# -P keeps a project's own modules from standing in for Python's.
HOST_COMMAND = [sys.executable, "-P", "-m", "busref.agentbus.session.host"]
HOST_GONE = "the Session's Host is gone"
STATUS = {"op": "status"}
FROM_HOST = ("state", "pid", "lastActivityAt", "exitCode", "signal", "error")
COUNTERS = ("outputCursor", "bufferedBytes", "cols", "rows", "closing", "undelivered")
READ_FIELDS = ("output", "cursor", "nextCursor", "truncated", "skippedBytes", "bufferedBytes")


class Opened(NamedTuple):
    session: Record
    reused: bool


def open_session(
    store: Store,
    executable: Executable,
    prompt: str = "",
    *,
    language: str = "en",
    prefer: str | None = None,
    task_id: str | None = None,
    once: str | None = None,
    tags: Record | None = None,
) -> Opened:
    """Reuse or start the agent's Session, and deliver the prompt to it. The bus has to exist.

    `prefer` is the Session to try first. A Session takes one prompt for each `once` key, so that a caller
    which was killed can try again. `tags` are added to a new record. An agent that ends at once gives an
    ended Session; only one that cannot be started is refused.
    """
    if not hasattr(os, "waitid"):
        raise Refused("usage", "Sessions need os.waitid, which macOS has from Python 3.13")
    if prompt:
        choices.keystrokes(prompt, submit=True)
    store.ensure_directories(record.DIRECTORY, "logs")
    with locks.hold(store, record.lock(executable.agent)):
        for session in _healthy(store, executable, prefer):
            try:
                reused = (
                    write(store, session["id"], prompt, task_id=task_id, once=once) if prompt else session
                )
            except Failure as failure:
                if failure.reason == "SESSION_NOT_HEALTHY":  # it has ended since it was asked
                    continue
                raise
            files.note(store, "REUSED", reused, task_id)
            return Opened(reused, True)
        activation = Activation(store.root, executable.agent, executable.args, prompt, language)
        return Opened(_start(store, executable, activation, tags or {}, task_id, once), False)


def status(store: Store, session_id: str) -> Record:
    return _ask(store, files.load(store, session_id), STATUS)[0]


def await_text(store: Store, session_id: str, once: str, timeout_ms: int) -> Record:
    """The status, as soon as the text with this key no longer waits to be read, or when the time is up."""
    request = {**STATUS, "once": once, "timeoutMs": timeout_ms}
    return _ask(store, files.load(store, session_id), request, timeout_ms / 1000)[0]


def listing(store: Store) -> list[Record]:
    """Every Session whose record can be read, oldest first."""
    sessions = []
    for session in _readable(store):
        try:
            sessions.append(_ask(store, session, STATUS)[0])
        except Failure as failure:  # one paused Host must not hide the rest
            sessions.append(record.public(session) | {"error": str(failure)})
    return sorted(sessions, key=lambda session: str(session.get("createdAt")))


def read(
    store: Store,
    session_id: str,
    cursor: int | None = None,
    max_lines: int = output.DEFAULT_LINES,
    max_bytes: int = output.MAX_BYTES,
) -> Record:
    """`session`, beside the fields of `choices.read`."""
    choices.check_bounds(cursor, max_lines, max_bytes)
    request = {"op": "read", "cursor": cursor, "maxLines": max_lines, "maxBytes": max_bytes}
    session, shown = _ask(store, files.load(store, session_id), request)
    if shown is None:
        kept = files.load_output(store, session_id)
        shown = choices.read(kept or choices.Kept(cursor or 0), cursor, max_lines, max_bytes)
        shown["truncated"] |= kept is None  # whatever there was went with the Host
    elif not shown.get("redacted"):
        shown["output"] = redact(shown["output"])
    fields = {key: shown[key] for key in READ_FIELDS if key in shown}
    return {"session": session, **fields, **{key: session.get(key) for key in ("state", "lastActivityAt")}}


def inspect(
    store: Store,
    session_id: str,
    max_lines: int = output.DEFAULT_LINES,
    max_bytes: int = output.INSPECT_BYTES,
) -> Record:
    shown = read(store, session_id, None, max_lines, max_bytes)
    return {"session": shown.pop("session"), "output": shown}


def write(
    store: Store,
    session_id: str,
    text: str,
    *,
    submit: bool = True,
    task_id: str | None = None,
    once: str | None = None,
) -> Record:
    choices.keystrokes(text, submit)
    session = _control(store, session_id, {"op": "write", "input": text, "submit": submit, "once": once})
    files.note(store, "BUSY", session, task_id)
    return session


def resize(store: Store, session_id: str, columns: int, rows: int) -> Record:
    return _control(store, session_id, {"op": "resize", "cols": columns, "rows": rows})


def interrupt(store: Store, session_id: str) -> Record:
    return _control(store, session_id, {"op": "interrupt"})


def close(
    store: Store, session_id: str, *, graceful: bool = True, timeout_ms: int = lifecycle.DEFAULT_CLOSE_MS
) -> Record:
    request = {"op": "close", "graceful": graceful, "timeoutMs": timeout_ms}
    patience = sum(wait_ms for _, wait_ms in choices.closing_steps(graceful, timeout_ms)) / 1000
    session, answer = _ask(store, files.load(store, session_id), request, patience)
    if answer is None:
        _bury(store, session_id)
    elif session["state"] in record.LIVE:
        message = "the Session's Host could not end its process"
        raise Failure("SESSION_CLOSE_FAILED", message, recoverable=True, sessionId=session_id)
    return session


def _ask(store: Store, session: Record, request: Record, patience: float = 0) -> tuple[Record, Record | None]:
    """The Session as it is now, and its Host's answer if it still has a Host."""
    # A copy of a bus holds records whose Hosts work for the original.
    if session["state"] in record.LIVE and session["cwd"] == store.root:
        try:
            answer = sockets.ask(session, request, patience)
        except sockets.HostGone:
            session = files.load(store, session["id"])  # a Host records the end before it leaves
        else:
            news = {key: answer[key] for key in (*FROM_HOST, *COUNTERS) if key in answer}
            return record.public(session | news), answer
    lost = choices.failed(HOST_GONE) if session["state"] in record.LIVE else {}
    return record.public(session | lost), None


def _control(store: Store, session_id: str, request: Record) -> Record:
    session, answer = _ask(store, files.load(store, session_id), request)
    if answer is None:
        message = f"the Session has {session['state']}; open a new one"
        raise Failure("SESSION_NOT_HEALTHY", message, recoverable=True, sessionId=session_id)
    return session


def _bury(store: Store, session_id: str) -> None:
    """Record that a Host which was found gone is gone, unless it recorded an end itself."""
    session = files.load(store, session_id)
    if session["state"] in record.LIVE:
        session |= choices.failed(HOST_GONE)
        files.save(store, session)
        files.note(store, "FAILED", session)
    if session["cwd"] == store.root:
        sockets.remove(session)


def _readable(store: Store) -> Iterator[Record]:
    for session_id in files.ids(store):
        with suppress(Failure):
            yield files.load(store, session_id)


def _healthy(store: Store, executable: Executable, prefer: str | None) -> list[Record]:
    found = []
    for recorded in _readable(store):
        if choices.matches(recorded, store.root, executable.agent, executable.path):
            session, answer = _ask(store, recorded, STATUS)
            if answer is None:
                _bury(store, session["id"])
            elif session["state"] in record.LIVE and not session.get("closing"):
                found.append(session)
    return sorted(found, key=lambda each: (each["id"] == prefer, str(each["lastActivityAt"])), reverse=True)


def _start(
    store: Store,
    executable: Executable,
    activation: Activation,
    tags: Record,
    task_id: str | None,
    once: str | None,
) -> Record:
    adapter, session_id = executable.adapter, f"session_{nonce(32)}"
    args = adapter.session_arguments(activation)
    session = record.new(
        session_id, executable.agent, executable.command, executable.path, args, store.root, store.now()
    )
    session |= {"endpoint": sockets.endpoint(store.root, session_id), **tags}
    # The socket comes before the record, so a live record that nothing answers for has truly lost its Host.
    with sockets.listen(session["endpoint"]) as listener:
        orders = {
            "repository": store.repository,
            "session": session,
            "listener": listener.fileno(),
            "argv": [executable.path, *args],
            "environment": without_repository(os.environ),
            "typed": "" if adapter.takes_prompt(activation) else activation.prompt,
            "taskId": task_id,
            "once": once,
        }
        try:
            files.save(store, session)
            files.note(store, "STARTING", session, task_id)
            _spawn_host(orders)
        except OSError:
            sockets.remove(session)
            raise
    started, answer = _ask(store, session, STATUS)
    if answer is None and files.load(store, session_id).get("hostPid") is None:
        _bury(store, session_id)
        facts = {**executable.facts(), "sessionId": session_id, "stage": "spawn", "root": store.root}
        raise Failure("SESSION_START_FAILED", started["error"], recoverable=True, **facts)
    return started


def _spawn_host(orders: Record) -> None:
    subprocess.run(
        HOST_COMMAND,
        input=json.dumps(orders).encode(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=without_repository(os.environ),
        pass_fds=[orders["listener"]],
        start_new_session=True,
    )
