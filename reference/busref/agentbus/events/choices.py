"""The reference's own choices, where the spec allows several outcomes. Pure."""

import re
from collections.abc import Mapping
from itertools import islice

from busspec.agentbus import records
from busspec.agentbus.events import locking, record
from busspec.agentbus.queue.message import Parsed
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact

TOO_DEEP = "[TRUNCATED]"

MAX_ID_UNITS = 512
MAX_TEXT_UNITS = 8192
MAX_ENTRIES = 100
MAX_DEPTH = 6
MAX_DATA_BYTES = 32768


def next_sequence(last: Record | None) -> int:
    return 1 if last is None else int(last["sequence"]) + 1


def abandoned(alive: bool | None, age_ms: int) -> bool:
    """Whether a lock may be broken. `alive` is None if it names no pid: its maker died before writing one."""
    return alive is False or age_ms > (locking.STALE_MS if alive else locking.PATIENCE_MS)


def about_message(message: Parsed | None) -> tuple[Record, dict[str, str | None]]:
    """The data and the ids of a message's event. A body is never copied into the journal."""
    if message is None:
        return {}, {}
    given = message.get("dedupe_key")
    key = re.match("task:(task-[A-Za-z0-9_-]+):(subtask:([a-z0-9_-]+):)?", given) if given else None
    data = {field: message.get(field) for field in ("from", "to", "type")}
    ids = {"taskId": key[1], "subtaskId": key[3]} if key else {}
    return data, {**ids, "messageId": message.get("id")}


def draft(event_type: str, data: object, ids: Mapping[str, str | None]) -> Record:
    """All of an event that can be made before taking the lock. The bounds keep it within a line."""
    record.require_type(event_type)
    given = {name: (ids.get(name) or "").strip() for name in record.IDS}
    about = {name: text(value, MAX_ID_UNITS) for name, value in given.items() if value}
    return {"type": event_type, **about, "data": sanitize(data)}


def sanitize(data: object) -> Record:
    """The `data` of an event. What is still too large is replaced by the end of its own JSON."""
    kept = _value(data, 0)
    if not isinstance(kept, dict):
        return {}
    encoded = records.compact(kept)[:-1]
    return kept if len(encoded) <= MAX_DATA_BYTES else {"summary": text(encoded.decode())}


def text(given: str, max_units: int = MAX_TEXT_UNITS) -> str:
    """Redact, then keep the last so many UTF-16 units. A character that the cut splits is dropped."""
    kept = redact(given)[-max_units:]
    if kept.isascii():  # the usual case, which spares a `send` the loading of a codec
        return kept
    units = kept.encode("utf-16-le", errors="replace")
    return units[-2 * max_units :].decode("utf-16-le", errors="ignore")


def _value(value: object, depth: int) -> object:
    if isinstance(value, dict | list | tuple) and depth == MAX_DEPTH:
        return TOO_DEEP
    if isinstance(value, dict):
        return {
            text(str(key)): record.HIDDEN if _is_secret(str(key)) else _value(each, depth + 1)
            for key, each in islice(value.items(), MAX_ENTRIES)
        }
    if isinstance(value, list | tuple):
        return [_value(each, depth + 1) for each in value[:MAX_ENTRIES]]
    if isinstance(value, float):
        return value if abs(value) < float("inf") else None
    return value if value is None or isinstance(value, int) else text(str(value))


def _is_secret(key: str) -> bool:
    return re.search(record.SECRET_KEY, key.lower()) is not None
