"""An event is one line of compact JSON. Here it is folded to fit:

{"schemaVersion":1,"eventId":"evt_19f12c81-6d10-4294-9607-0a212168aa8e","sequence":1,
 "timestamp":"2026-12-25T17:22:33.323Z","type":"TASK_CREATED","taskId":"task-a1","agentId":"codex",
 "role":"planner","data":{"title":"Add a file","status":"CREATED","round":1}}
"""

import re
from collections.abc import Mapping

from busspec.agentbus import instants, records
from busspec.agentbus.events import sanitizing
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW
from busspec.refusal import Refused
from busspec.rules import SHARING, must, should

SCHEMA = must(
    "events.record.schema",
    "Each appended line is a schema-v1 record: a version, an id, a sequence, a time, a type and data.",
    OVERVIEW,
)
BOUNDED = must(
    "events.record.bounded",
    "No appended line is over 65,536 bytes, its line feed included, since readers skip longer ones.",
    SHARING,
)
UNIQUE_ID = should("events.record.id", "No two events have the same id.")

MAX_LINE_BYTES = 65536
MAX_SEQUENCE = 2**53 - 1

IDS = ("taskId", "subtaskId", "sessionId", "agentId", "role", "messageId")
"""What an event is about. Each is left out unless it has a value."""

MAX_ID_UNITS = 512


def is_type(name: object) -> bool:
    """Any such name is a type: readers pass over the ones that they do not know."""
    return isinstance(name, str) and re.fullmatch("[A-Z][A-Z0-9_]{1,127}", name) is not None


def require_type(name: str) -> None:
    if not is_type(name):
        raise Refused("bad-value", f"{name!r} is not an event type: use 2 to 128 of A-Z, 0-9 and _")


def draft(event_type: str, data: object, ids: Mapping[str, str | None]) -> Record:
    """All of an event that can be made before taking the lock. The bounds keep it within a line."""
    require_type(event_type)
    given = {name: (ids.get(name) or "").strip() for name in IDS}
    about = {name: sanitizing.text(value, MAX_ID_UNITS) for name, value in given.items() if value}
    return {"type": event_type, **about, "data": sanitizing.sanitize(data)}


def numbered(drafted: Record, uuid: str, sequence: int, now: int) -> Record:
    head = {"schemaVersion": 1, "eventId": f"evt_{uuid}", "sequence": sequence}
    return {**head, "timestamp": instants.iso(now), **drafted}


def read(line: bytes) -> Record | None:
    """The event on a line, given without its line feed, or None if the line is damaged."""
    event = records.read(line) if len(line) < MAX_LINE_BYTES else None
    if event is None:
        return None
    version, sequence = event.get("schemaVersion"), event.get("sequence")
    sound = (
        _is_whole(version, 1)
        and re.fullmatch("evt_[0-9a-f-]{36}", str(event.get("eventId")))
        and _is_whole(sequence, MAX_SEQUENCE)
        and instants.read(event.get("timestamp")) is not None
        and is_type(event.get("type"))
        and isinstance(event.get("data"), dict)
    )
    return event if sound else None


def _is_whole(number: object, most: int) -> bool:
    """In JSON, 2.0 is 2, and true is not 1."""
    return isinstance(number, int | float) and number is not True and 1 <= number <= most and number % 1 == 0


def sound_events(data: bytes) -> list[Record]:
    """The events in a journal's bytes, passing over each line that holds none."""
    return [event for line in data.split(b"\n") if (event := read(line))]
