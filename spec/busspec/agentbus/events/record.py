"""An event is one line of compact JSON. Here it is folded to fit:

{"schemaVersion":1,"eventId":"evt_19f12c81-6d10-4294-9607-0a212168aa8e","sequence":1,
 "timestamp":"2026-12-25T17:22:33.323Z","type":"TASK_CREATED","taskId":"task-a1","agentId":"codex",
 "role":"planner","data":{"title":"Add a file","status":"CREATED","round":1}}
"""

import json
import re
from collections.abc import Callable, Container
from typing import NamedTuple

from busspec.agentbus import instants, records
from busspec.agentbus.records import Record
from busspec.agentbus.sources import event_journal
from busspec.model import Holds
from busspec.refusal import Refused
from busspec.rules import must, shared
from busspec.text import shown

SCHEMA = must(
    "events.record.schema",
    "Each appended line is a schema-v1 record: a version, an id, a sequence, a time, a type and data.",
    event_journal("Contract and storage"),
)
BOUNDED = must(
    "events.record.bounded",
    "No appended line is over 65,536 bytes, its line feed included.",
    shared("readers skip longer ones"),
)
UNIQUE_ID = must("events.record.id", "No two events have the same id.", event_journal("Contract and storage"))

MAX_LINE_BYTES = 65536
TOO_LONG = f"the line is over {MAX_LINE_BYTES:,} bytes"
MAX_SEQUENCE = 2**53 - 1

IDS = ("taskId", "subtaskId", "sessionId", "agentId", "role", "messageId")
"""What an event is about. Each is left out unless it has a value."""

SENT = "BUS_MESSAGE_SENT"
PROCESSING = "BUS_MESSAGE_PROCESSING"
PROCESSED = "BUS_MESSAGE_PROCESSED"
# These two types are the reference's own.
RECOVERED = "BUS_MESSAGE_RECOVERED"
QUARANTINED = "BUS_MESSAGE_QUARANTINED"

HIDDEN = "[REDACTED]"
SECRET_KEY = "authorization|credential|cookie|env|password|passwd|secret|token|(private|api)[_-]?key"
"""A key of `data` that contains one of these, in any case, may have its value hidden. That catches `maxTokens` too."""


def is_type(name: object) -> bool:
    """Any such name is a type: readers pass over the ones that they do not know."""
    return isinstance(name, str) and re.fullmatch("[A-Z][A-Z0-9_]{1,127}", name) is not None


def require_type(name: str) -> None:
    if not is_type(name):
        raise Refused("bad-value", f"{name!r} is not an event type: use 2 to 128 of A-Z, 0-9 and _")


def numbered(drafted: Record, uuid: str, sequence: int, now: int) -> Record:
    """A whole event, from its type, its ids and its data."""
    head = {"schemaVersion": 1, "eventId": f"evt_{uuid}", "sequence": sequence}
    return {**head, "timestamp": instants.iso(now), **drafted}


def read(line: bytes) -> Record | None:
    """The event on a line, given without its line feed, or None if the line is damaged."""
    event = fields_of(line) if len(line) < MAX_LINE_BYTES else None
    return event if event and is_sound(event) else None


_decode = json.JSONDecoder(parse_constant=int).raw_decode  # `int` refuses NaN and Infinity


def fields_of(line: bytes) -> Record | None:
    """What `records.read` gives, at a third of its cost. A journal has millions of lines."""
    try:
        text = line.decode().removeprefix("\ufeff").strip(" \t\r\n")
        fields, end = _decode(text) if text[-1:] == "}" else (None, 0)
    except (ValueError, RecursionError):
        return None
    if end != len(text) or not isinstance(fields, dict):
        return None
    may_be_deep = text.count("{") + text.count("[") > records.MAX_NESTING
    return None if may_be_deep and records.nested_deeper(fields, records.MAX_NESTING) else fields


def is_sound(event: Record) -> bool:
    return bool(
        _is_whole(event.get("schemaVersion"), 1)
        and _is_whole(event.get("sequence"), MAX_SEQUENCE)
        and isinstance(event.get("data"), dict)
        and re.fullmatch("evt_[0-9a-f-]{36}", str(event.get("eventId")))
        and is_type(event.get("type"))
        and instants.read(event.get("timestamp")) is not None
    )


def _is_whole(number: object, most: int) -> bool:
    """In JSON, 2.0 is 2, and true is not 1."""
    return isinstance(number, int | float) and number is not True and 1 <= number <= most and number % 1 == 0


def sound_events(data: bytes) -> list[Record]:
    """The events in a journal's bytes, passing over each line that holds none."""
    return [event for line in data.split(b"\n") if (event := read(line))]


# Readers are lenient, as above. A writer is held to the schema `events/event`, which allows no other key.


class Line(NamedTuple):
    """A line that an implementation wrote."""

    data: bytes
    """Without its line feed."""
    fields: Record
    misfit: str | None
    """What the schema has against it, or why it is no JSON object."""
    is_object: bool = True

    @property
    def is_event(self) -> bool:
        return self.is_object and not self.misfit and len(self.data) < MAX_LINE_BYTES


def written(data: bytes, schema: Callable[[Record], str | None]) -> Line:
    try:
        fields = records.parse(data)
    except ValueError as error:
        return Line(data, {}, str(error) if data.strip() else None, is_object=False)
    return Line(data, fields, schema(fields))


def bounded(line: Line) -> Holds:
    return Holds(BOUNDED, len(line.data) < MAX_LINE_BYTES, "a line within the limit", TOO_LONG)


def well_formed(line: Line) -> Holds:
    return Holds(
        SCHEMA, not line.misfit, "a schema-v1 record", lambda: f"{line.misfit}, in {shown(line.data)}"
    )


def new_id(event: Record, used: Container[str]) -> Holds:
    given = event["eventId"]
    return Holds(UNIQUE_ID, given not in used, "a new id", f"an earlier event has the id {given}")
