"""What the documents let a record give: a line for certain, no line, or either."""

import math
import struct
from dataclasses import dataclass
from enum import IntEnum

from busspec.aotx.drain import derived, kinds, selections
from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.text import decode
from busspec.aotx.messages import FIXED_BYTES, WRITER_NAMES, Kind, Message, unpack_message
from busspec.aotx.records import Record, RecordType
from busspec.refusal import Refused
from busspec.rules import Rule

_TEXT_LENGTH = struct.Struct(f"<{FIXED_BYTES - 4}xI")
ASCII_SPACE = b" \t\n\r\v\f"
_TYPES = {kind.value: frozenset({kind.name.lower()}) for kind in Kind} | {
    Kind.RANK: frozenset({"rank", "note"}),
    Kind.ANSWER: frozenset({"answer", "note"}),
}
_NOTE = frozenset({"note"})
_BUS, _FINDING, _RANK = RecordType.BUS, Kind.FINDING, Kind.RANK


class Need(IntEnum):
    FORBIDDEN = 0
    OPTIONAL = 1
    REQUIRED = 2


FORBIDDEN, OPTIONAL, REQUIRED = Need


@dataclass(slots=True)
class Expectation:
    record: Record
    need: Need
    rule: Rule
    """What is broken by the lack of a required line, or by a forbidden one."""
    name: str | None
    types: frozenset[str]
    text: str | None
    """What its line would say, or None where anything will do."""
    message: Message | None = None
    content: Content | None = None
    """Of a derived line."""
    is_promised: bool = False
    """Whether every drain that selects it writes its line."""

    def describe(self) -> str:
        record = self.record
        what = RecordType(record.type).name.lower().replace("_", " ")
        if self.message and self.message.kind in _TYPES:
            what = Kind(self.message.kind).name.lower()
        return f"record {record.seq} ({what} from writer {record.writer}, tick {record.tick})"


def expect(record: Record, selected: frozenset[str] | None) -> Expectation | None:
    """None is for a type that never gives a line. With `selected` unknown, any line may be missing."""
    names = selections.SELECTED_BY.get(record.type)
    if names is None:
        return None
    expectation = _of_message(record) if record.type == _BUS else _of_event(record)
    expectation.is_promised = expectation.need is REQUIRED
    if selected is not None and names.isdisjoint(selected):
        expectation.need, expectation.rule = FORBIDDEN, selections.EXCLUDED
    elif expectation.is_promised and (selected is None or not names <= selected):
        expectation.need = OPTIONAL
    return expectation


def _of_message(record: Record) -> Expectation:
    message: Message | None
    try:
        name, message = kinds.admit(record)
        text = kinds.check(message)
    except Refused as refusal:
        message = unpack_message(record.body) if len(record.body) >= FIXED_BYTES else None
        need, rule = _of_refusal(refusal, message.text if message else b"")
        types, said = (_TYPES.get(message.kind, _NOTE), decode(message.text)) if message else (_NOTE, None)
        return Expectation(record, need, rule, WRITER_NAMES.get(record.writer), types, said, message)
    kind = message.kind
    starts_well = _is_visible(text.partition("\n")[0])
    is_open = (
        _TEXT_LENGTH.unpack_from(record.body)[0] != len(message.text)
        or (message.provenance != 0 and kind != _FINDING)
        or (kind == _RANK and math.copysign(1, message.score) < 0)
        or not (starts_well or (kind not in kinds.TWO_FIELDS and _is_visible(text)))
    )
    rule = kinds.WRITTEN if starts_well or "\n" not in text else kinds.WHOLE_TEXT
    return Expectation(record, OPTIONAL if is_open else REQUIRED, rule, name, _TYPES[kind], text, message)


def _of_refusal(refusal: Refused, text: bytes) -> tuple[Need, Rule]:
    if refusal.reason not in kinds.REFUSALS or (refusal.reason == "blank-text" and text.strip(ASCII_SPACE)):
        return OPTIONAL, kinds.WRITTEN
    return FORBIDDEN, kinds.REFUSALS[refusal.reason]


def _is_visible(text: str) -> bool:
    """Whether every reader would agree that this is more than white space."""
    return "!" <= text < "\x7f" or any(map(str.isprintable, text.replace(" ", "")))


def _of_event(record: Record) -> Expectation:
    speaker = derived.DERIVATIONS[record.type].speaker
    name = speaker or WRITER_NAMES.get(record.writer)
    is_text = record.type in (RecordType.CONSOLE, RecordType.NOTE)
    is_promised = is_text or record.type in (RecordType.TASK, RecordType.AGENT, RecordType.SEQUENCE)
    types = frozenset({"note", "handoff"}) if record.type == RecordType.TASK else _NOTE
    text = decode(record.body) if is_text else None
    try:
        said = derived.derive(record)
    except Refused as refusal:
        need, rule = _of_refusal(refusal, record.body)
        return Expectation(record, need if is_promised or name is None else OPTIONAL, rule, name, types, text)
    if said is None:
        need = FORBIDDEN if is_promised else OPTIONAL
        return Expectation(record, need, derived.NOTHING_ELSE, name, types, None)
    rule, is_sure = _promise(record)
    need = REQUIRED if is_sure and record.writer in WRITER_NAMES else OPTIONAL
    return Expectation(record, need, rule, name, frozenset({said[1].type}), text, content=said[1])


def _promise(record: Record) -> tuple[Rule, bool]:
    match record.type:
        case RecordType.CONSOLE | RecordType.NOTE:
            return derived.TEXT_NOTE, _is_visible(decode(record.body))
        case RecordType.TASK:
            _, _, state, _, _, length, _ = derived.TASK.unpack_from(record.body)
            text = record.body[derived.TASK.size :][:length]
            rule = derived.TASK_DONE if derived.TASK_STATES.get(state) == "done" else derived.TASK_STATE
            return rule, state in derived.TASK_STATES and len(text) == length and _is_visible(decode(text))
        case RecordType.AGENT:
            return derived.AGENT_EVENT, derived.AGENT.unpack_from(record.body)[4] in derived.AGENT_EVENTS
        case RecordType.SEQUENCE:
            return derived.SEQUENCE_END, True
    return derived.WORDING, False
