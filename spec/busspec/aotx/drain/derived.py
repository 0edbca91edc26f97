"""Derived lines: what the drain says about records that are not messages.

Each is a note, except that a finished task is a handoff. Its text is never split at a line feed.

The documents promise lines for console, note, task, agent and sequence records. The others here are
optional, and so is the line of a task without text or of a state or event that has no name.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.kinds import meaningful, writer_name
from busspec.aotx.drain.sources import bus_schema, journal_format
from busspec.aotx.drain.text import decode, escape
from busspec.aotx.messages import TEXT_BYTES
from busspec.aotx.records import BODY_BYTES, Record, RecordType
from busspec.refusal import Refused
from busspec.rules import implied, must, should

__all__ = ["AGENT", "DERIVATIONS", "REQUEST", "SEQUENCE", "TASK", "derive"]

_SOURCE = bus_schema("The derived events")
_WITH_EXAMPLE = f"{_SOURCE}; One line for each kind"

TEXT_NOTE = must(
    "drain.derived.text",
    "A console or note record gives a note with its text.",
    implied(
        journal_format("The derived files"), "each has a line, and a note is the kind that holds a plain text"
    ),
)
TASK_DONE = must(
    "drain.derived.task-done",
    "A finished task gives a ready handoff of `task N`, with its result.",
    _WITH_EXAMPLE,
)
TASK_STATE = must("drain.derived.task-state", "A task in any state but done gives a note.", _SOURCE)
AGENT_EVENT = must(
    "drain.derived.agent",
    "An agent event gives a note, which for a spawn is worded as aotx's example is.",
    _WITH_EXAMPLE,
)
SEQUENCE_END = must(
    "drain.derived.sequence",
    "A sequence that is done or stopped gives a note of `system`, the former worded as aotx's example is.",
    _WITH_EXAMPLE,
)
WORDING = should(
    "drain.derived.wording",
    "A derived note that the documents give no example of is worded as aotx words it.",
)
NOTHING_ELSE = must(
    "drain.derived.nothing-else",
    "Every line comes from a record, and token records give none.",
    f"{journal_format('The journal directory')}; {_SOURCE}",
)
ORDER = should("drain.line.order", "Lines are written in the order of their records.")

TASK = struct.Struct("<IIIIIIQ")  # task, agent, state, verification, attempts, text length, ticks; then text
AGENT = struct.Struct("<IIIIIIQ")  # agent, role, parent, state, event, turn, ticks
SEQUENCE = struct.Struct("<IIIIQI4x")  # slot, event, prompt tokens, sampled tokens, ticks, role
REQUEST = struct.Struct("<IIIIQII")  # agent, turn, tool, request, deadline, authorization, length; then text
SETTING = struct.Struct("<qII64s")  # value, scale, key length, key
CARD = struct.Struct("<64sQQII16sII")  # name, total, free, major, minor, profile, architecture, slots
IMPORT = struct.Struct("<III44x64s64s")  # import, part, kind, name, path
REMOVE = struct.Struct("<64s")  # name
MODEL = struct.Struct("<Q32x16s64s")  # tick, role, file

TASK_STATES = dict(enumerate(["pending", "assigned", "running", "verifying", "done", "failed"]))
AGENT_EVENTS = {1: "spawned", 2: "turn", 3: "released"}
SEQUENCE_ENDS = {2: "done", 3: "stopped"}
MODULE_KINDS = {1: "skill", 2: "role", 3: "tool"}
TOOLS = {
    0: "none",
    1: "memory_recall",
    2: "memory_write",
    3: "fs_read",
    4: "fs_list",
    5: "fs_write",
    6: "fs_update",
    7: "run",
    8: "skill_use",
    9: "import",
}
FIRST_MODULE_TOOL = 16
AUTH_NONE, AUTH_PENDING, AUTH_GRANTED, AUTH_REFUSED = range(4)


class Derivation(NamedTuple):
    least_bytes: int
    say: Callable[[bytes], Content | None]
    speaker: str | None = None
    """Who the line is from, if not the record's writer."""


def derive(record: Record) -> tuple[str, Content] | None:
    """The writer and content of a record's line, or None where it has nothing to say."""
    least_bytes, say, speaker = DERIVATIONS[record.type]
    if len(record.body) < least_bytes:
        raise Refused("short-body", f"this body has at least {least_bytes} bytes, not {len(record.body)}")
    name = speaker or writer_name(record)
    content = say(record.body)
    return (name, content) if content else None


def _note(text: str) -> Content:
    return Content("note", f'"text":"{escape(text)}"')


def _text(body: bytes) -> Content:
    """Each fragment of a long console line is a note of its own."""
    return _note(meaningful(body))


def _task(body: bytes) -> Content:
    task, agent, state, _, attempts, length, ticks = TASK.unpack_from(body)
    name, text = TASK_STATES.get(state, "other"), _trailing_text(body, length)
    if name == "done":
        return Content("handoff", f'"path":"task {task}","status":"ready","note":"{escape(text)}"')
    return _note(f"task {task} {name} agent {agent} attempts {attempts} ticks {ticks} {text}")


def _agent(body: bytes) -> Content:
    agent, role, parent, state, event, turn, ticks = AGENT.unpack_from(body)
    name = AGENT_EVENTS.get(event, "other")
    return _note(f"agent {agent} {name} role {role} parent {parent} state {state} turn {turn} ticks {ticks}")


def _sequence(body: bytes) -> Content | None:
    slot, event, prompt, sampled, ticks, role = SEQUENCE.unpack_from(body)
    if event not in SEQUENCE_ENDS:
        return None
    end = SEQUENCE_ENDS[event]
    return _note(f"sequence {end} slot {slot} role {role} prompt {prompt} sampled {sampled} ticks {ticks}")


def _request(body: bytes) -> Content:
    """Only for a request that waits for the operator; `report.Requests` picks those out."""
    agent, turn, tool, request, _, _, length = REQUEST.unpack_from(body)
    name = "module" if tool >= FIRST_MODULE_TOOL else TOOLS.get(tool, "other")
    path = _trailing_text(body, length)
    return _note(f"request {request} pending {name} agent {agent} turn {turn} path {path}")


def _setting(body: bytes) -> Content:
    value, scale, length, key = SETTING.unpack_from(body)
    return _note(f"setting {_required(decode(key[:length]))} {_scaled(value, scale)}")


def _card(body: bytes) -> Content:
    name, total, free, major, minor, profile, architecture, slots = CARD.unpack_from(body)
    return _note(
        f"card {_terminated(name)}, {total >> 20} MB, {free >> 20} MB free, sm_{major}{minor}, "
        f"profile {_terminated(profile)}, arch {architecture}, slots {slots}"
    )


def _import(body: bytes) -> Content | None:
    number, part, kind, name, path = IMPORT.unpack_from(body)
    if part != 0:
        return None
    module = f"{_required(_terminated(name))} {MODULE_KINDS.get(kind, 'other')}"
    return _note(f"module {module} import {number} from {_terminated(path)}")


def _remove(body: bytes) -> Content:
    (name,) = REMOVE.unpack_from(body)
    return _note(f"module {_required(_terminated(name))} removed")


def _model(body: bytes) -> Content:
    tick, role, file = MODEL.unpack_from(body)
    return _note(f"model {_required(_terminated(role))} loaded {_required(_terminated(file))} at tick {tick}")


DERIVATIONS: dict[int, Derivation] = {
    RecordType.CONSOLE: Derivation(0, _text),
    RecordType.NOTE: Derivation(0, _text),
    RecordType.TASK: Derivation(TASK.size, _task),
    RecordType.AGENT: Derivation(AGENT.size, _agent),
    RecordType.SEQUENCE: Derivation(SEQUENCE.size, _sequence, "system"),
    RecordType.TOOL_REQUEST: Derivation(REQUEST.size, _request),
    RecordType.SETTING: Derivation(SETTING.size, _setting),
    RecordType.CARD: Derivation(CARD.size, _card, "system"),
    RecordType.IMPORT: Derivation(IMPORT.size, _import),
    RecordType.REMOVE: Derivation(REMOVE.size, _remove),
    RecordType.MODEL: Derivation(MODEL.size, _model),
}


def _trailing_text(body: bytes, length: int) -> str:
    """The last 160 bytes of a body, up to `length`. Any that the body lacks read as zeros."""
    return decode(body.ljust(BODY_BYTES, b"\0")[-TEXT_BYTES:][:length])


def _terminated(field: bytes) -> str:
    """A C string, whose last byte is the terminator whatever it holds."""
    return decode(field[:-1].partition(b"\0")[0])


def _required(name: str) -> str:
    if not name:
        raise Refused("empty-field", "a name is empty")
    return name


def _scaled(value: int, scale: int) -> str:
    """A setting of 7000 at scale 10000 reads 0.7."""
    if not 2 <= scale < 2**31:
        return str(value)
    whole, rest = divmod(abs(value), scale)
    text = f"-{whole}" if value < 0 else str(whole)
    if not rest:
        return text
    places = next(places for places in range(1, 11) if scale // 10**places <= 1)
    return f"{text}.{str(rest).zfill(places)[-places:].rstrip('0') or '0'}"
