"""The one outcome that the reference picks for an append, among those that the spec allows."""

from collections.abc import Mapping
from typing import NamedTuple

from busspec.aotx.device.admission import objections
from busspec.aotx.device.state import Call
from busspec.aotx.messages import TEXT_BYTES, Kind, Message, pack_message
from busspec.aotx.records import CLASS_B, Record, RecordType


class Memory(NamedTuple):
    """All that an append needs to remember."""

    slots: int
    boot: int = 0
    counts: Mapping[int, int] = {}
    last_seq: int = 0
    refusals: int = 0


def reboot(memory: Memory) -> Memory:
    return Memory(memory.slots, memory.boot + 1)


def clamp(score: float) -> float:
    """Not-a-number passes, and the drain refuses it."""
    return 0.0 if score < 0 else 1.0 if score > 1 else score


def append(memory: Memory, call: Call) -> tuple[Memory, Record | None]:
    """The memory afterwards, and the record unless the call was refused."""
    if objections(call, memory.slots):
        return memory._replace(refusals=memory.refusals + 1), None
    count = memory.counts.get(call.writer, 0) + 1
    seq = memory.last_seq + 1
    message = Message(
        kind=call.kind,
        text=call.text[:TEXT_BYTES],
        writer_seq=count,
        provenance=call.provenance,
        re_seq=call.re_seq,
        corrects_seq=call.corrects_seq,
        score=clamp(call.score) if call.kind == Kind.RANK else 0.0,
    )
    record = Record(RecordType.BUS, pack_message(message), call.writer, seq, call.tick, memory.boot, CLASS_B)
    return memory._replace(counts={**memory.counts, call.writer: count}, last_seq=seq), record
