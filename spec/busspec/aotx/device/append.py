"""One append.

A device thread calls the append with a writer, a kind, a text and a few numbers. The append either refuses,
or writes one BUS record and returns its record sequence. All that it remembers is a count for each writer,
the last record sequence and its refusal counters.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from busspec import harness
from busspec.aotx.messages import (
    FIRST_AGENT,
    SYSTEM_WRITERS,
    TEXT_BYTES,
    Kind,
    Message,
    Provenance,
    pack_message,
)
from busspec.aotx.records import CLASS_B, Record, RecordType
from busspec.rules import must, should

SCHEMA = "aotx, Message bus schema"
FORMAT = "aotx, Journal format"

ANSWERS = harness.answers("device")


class Call(NamedTuple):
    """The arguments of an append."""

    writer: int
    kind: int
    text: bytes
    provenance: int = 0
    re_seq: int = 0
    corrects_seq: int = 0
    score: float = 0.0
    tick: int = 0


@dataclass(frozen=True)
class Device:
    """A device as it boots, unless more is given."""

    slots: int
    """The agent slots of this build, from 32 to 256."""
    boot: int = 0
    counts: Mapping[int, int] = field(default_factory=dict)
    last_seq: int = 0
    refusals: int = 0


# Who may write

WRITER_SYSTEM = must("device.writer.system", "Writers 0 to 3 can append.", f"{SCHEMA}: the writer identity")
WRITER_AGENTS = must(
    "device.writer.agents",
    "Writer 1024 + N can append, for every slot N that the device declares.",
    f"{SCHEMA}: the writer identity",
)
WRITER_UNUSED = must(
    "device.writer.unused", "Writers 4 to 1023 are refused.", f"{SCHEMA}: the writer identity"
)
WRITER_BEYOND = must(
    "device.writer.beyond",
    "A writer past the last declared slot is refused.",
    f"{SCHEMA}: the writer identity",
)


def is_writer(writer: int, slots: int) -> bool:
    return writer < len(SYSTEM_WRITERS) or FIRST_AGENT <= writer < FIRST_AGENT + slots


# What they may write

KIND_SEVEN = must(
    "device.kind.seven", "Each of the seven kinds can be appended.", f"{SCHEMA}: the seven kinds"
)
KIND_UNKNOWN = must(
    "device.kind.unknown", "No record has a kind outside 1 to 7.", f"{FORMAT}: the record bodies"
)
PROVENANCE_FINDING = must(
    "device.provenance.finding",
    "A finding is accepted with provenance 1 to 4, and refused with any other.",
    f"{SCHEMA}: the writer identity",
)
PROVENANCE_OTHERS = must(
    "device.provenance.others",
    "Any other kind is refused unless its provenance is 0.",
    f"{SCHEMA}: the writer identity",
)

KINDS = frozenset(Kind)
PROVENANCES = frozenset(Provenance)


def objections(call: Call, slots: int) -> list[str]:
    """Every reason to refuse the call. A device may give any one of them."""
    sound = {
        "bad-writer": is_writer(call.writer, slots),
        "bad-kind": call.kind in KINDS,
        "bad-provenance": call.provenance in (PROVENANCES if call.kind == Kind.FINDING else {0}),
    }
    return [reason for reason, holds in sound.items() if not holds]


# Refusing

REFUSAL_COUNTED = must(
    "device.refusal.counted",
    "Refusing a writer or a provenance raises a refusal counter.",
    f"{SCHEMA}: the writer identity",
)
REFUSAL_NO_RECORD = must(
    "device.refusal.no-record", "A refused message leaves no BUS record.", f"{SCHEMA}: the writer identity"
)
REFUSAL_NO_COUNT = must(
    "device.refusal.no-count",
    "A refused message does not use up one of its writer's counts.",
    f"{SCHEMA}: the writer identity; sequence numbers",
)
REFUSAL_ONLY = should("device.refusal.only", "A message that is accepted whole raises no refusal counter.")


def refuse(device: Device) -> Device:
    return replace(device, refusals=device.refusals + 1)


# Counting

COUNT_FIRST = must(
    "device.count.first", "A writer's first message has the count 1.", f"{SCHEMA}: sequence numbers"
)
COUNT_NEXT = must(
    "device.count.next",
    "Each later message has its own writer's previous count, plus 1.",
    f"{SCHEMA}: sequence numbers",
)
COUNT_REBOOT = must(
    "device.count.reboot", "After a reboot every writer's count starts again.", f"{SCHEMA}: sequence numbers"
)
SEQ_RETURNED = must(
    "device.seq.returned",
    "An append returns the sequence of the record that it wrote.",
    f"{FORMAT}: the record",
)
SEQ_RISING = must(
    "device.seq.rising",
    "A record's sequence is above every earlier one of its boot.",
    f"{FORMAT}: the record",
)
SEQ_CONTIGUOUS = must(
    "device.seq.contiguous",
    "Record sequences run from 1 in each boot, with no hole.",
    f"{FORMAT}: the record",
)


def reboot(device: Device) -> Device:
    return Device(device.slots, device.boot + 1)


# The record

WRITER_STAMPED = must(
    "device.writer.stamped",
    "A record carries its caller's writer id, whatever the text says.",
    f"{SCHEMA}: the writer identity",
)
TEXT_WHOLE = must(
    "device.text.whole",
    "A text of up to 160 bytes is accepted, and recorded byte for byte.",
    f"{SCHEMA}: the seven kinds",
)
TEXT_LIMIT = must(
    "device.text.limit",
    "A longer text is refused, or cut to a beginning of at most 160 bytes.",
    f"{SCHEMA}: the seven kinds",
)
RECORD_HEADER = must(
    "device.record.header",
    "A record has the magic AOTX, layout 1, header size 64, and zero in its flags, source and reserve.",
    f"{FORMAT}: the record",
)
RECORD_CLASS = must("device.record.class", "A message's record has class B and type 12.", SCHEMA)
RECORD_LENGTH = must(
    "device.record.length",
    "The body length covers the 32 fixed bytes and the text, and is at most 192.",
    f"{FORMAT}: the record",
)
RECORD_BOOT = must(
    "device.record.boot", "All records of one boot carry the same boot id.", f"{FORMAT}: the record"
)
RECORD_TICK = must("device.record.tick", "A record carries the tick of its append.", f"{FORMAT}: the record")
RECORD_KIND = must(
    "device.record.kind",
    "A record carries its message's kind and provenance.",
    f"{FORMAT}: the record bodies",
)
RECORD_REFERENCES = must(
    "device.record.references",
    "A rank, an answer and a correction carry the whole sequence of the record that they name.",
    f"{FORMAT}: the record bodies",
)
RECORD_SCORE = must(
    "device.record.score",
    "A rank carries its score. One outside 0 to 1 is kept, clamped or refused.",
    f"{FORMAT}: the record bodies",
)
RECORD_UNEDITED = must(
    "device.record.unedited",
    "A message never changes the earlier record that it names.",
    f"{SCHEMA}: corrections and references",
)
DRAIN_LINES = must(
    "device.drain.lines",
    "The drain turns each sound message's record into one valid line, under its writer's name.",
    SCHEMA,
)


def clamp(score: float) -> float:
    """Not-a-number passes, and the drain refuses it."""
    return 0.0 if score < 0 else 1.0 if score > 1 else score


def append(device: Device, call: Call) -> tuple[Device, Record | None]:
    """The device afterwards, and the record unless the call was refused."""
    if objections(call, device.slots):
        return refuse(device), None
    count = device.counts.get(call.writer, 0) + 1
    seq = device.last_seq + 1
    message = Message(
        kind=call.kind,
        text=call.text[:TEXT_BYTES],
        writer_seq=count,
        provenance=call.provenance,
        re_seq=call.re_seq,
        corrects_seq=call.corrects_seq,
        score=clamp(call.score) if call.kind == Kind.RANK else 0.0,
    )
    record = Record(RecordType.BUS, pack_message(message), call.writer, seq, call.tick, device.boot, CLASS_B)
    return replace(device, counts={**device.counts, call.writer: count}, last_seq=seq), record
