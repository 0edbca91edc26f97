"""A Session's files: its record, and the output that its Host leaves behind."""

import os

from busref.agentbus.events import journal
from busref.agentbus.session import choices
from busref.agentbus.store import Store
from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.session import record


def load(store: Store, session_id: str) -> Record:
    path = record.path(session_id)
    for directory in (store.directory, store.path(record.DIRECTORY)):
        if os.path.islink(directory):
            raise Failure("SESSION_STATE_CONFLICT", f"{directory} is a symbolic link", sessionId=session_id)
    try:
        return record.parse(store.read(path), session_id)
    except FileNotFoundError:
        message = f"there is no Session {session_id}"
        raise Failure("SESSION_NOT_FOUND", message, sessionId=session_id, root=store.root) from None


def ids(store: Store) -> list[str]:
    names = store.names(record.DIRECTORY) if store.exists(record.DIRECTORY) else []
    return [name[:-5] for name in names if name.endswith(".json") and record.is_id(name[:-5])]


def save(store: Store, session: Record) -> None:
    store.publish_record(record.path(session["id"]), session)


def note(store: Store, event: str, session: Record, task_id: str | None = None) -> None:
    data = {key: session.get(key) for key in ("state", "exitCode", "signal", "error")}
    ids = {"sessionId": session["id"], "agentId": session["agent"], "taskId": task_id}
    journal.append(store, f"SESSION_{event}", data, **ids)


def save_output(store: Store, session_id: str, kept: choices.Kept) -> None:
    data = records.pretty({"start": kept.start, "output": kept.data.decode()})
    store.publish(_output_path(session_id), data, 0o600)


def load_output(store: Store, session_id: str) -> choices.Kept | None:
    match store.record(_output_path(session_id)):
        case {"start": int(start), "output": str(text)}:
            return choices.Kept(start, text.encode(errors="replace"))
    return None


def _output_path(session_id: str) -> str:
    return f"logs/{session_id}.output.json"
