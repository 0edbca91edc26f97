"""What a device remembers, a call, and what can be seen of one."""

from collections.abc import Mapping
from typing import NamedTuple

from busspec.aotx import messages, records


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


class Written(NamedTuple):
    """A record, read field by field with nothing checked, so that one wrong field hides no other."""

    magic: bytes
    layout: int
    header_size: int
    boot: int
    tick: int
    seq: int
    timer: int
    writer: int
    record_class: int
    type: int
    flags: int
    body_length: int
    source_seq: int
    reserve: int
    kind: int
    provenance: int
    writer_seq: int
    """The writer's count."""
    re_seq: int
    corrects_seq: int
    score: float
    text_length: int
    text: bytes
    data: bytes
    """All 256 bytes."""


def read_record(data: bytes) -> Written:
    *header, body = records.RECORD.unpack(data)
    fixed = messages.FIXED.unpack_from(body)
    text = body[messages.FIXED_BYTES :][: fixed[-1]]
    return Written._make((*header, int.from_bytes(data[60:64], "little"), *fixed, text, data))


class Accepted(NamedTuple):
    call: Call
    record: Written


class Device(NamedTuple):
    """A device as it boots, unless more is given."""

    slots: int
    """The agent slots of this build, from 32 to 256."""
    bus_only: bool = False
    """Whether it writes no other type of record. Otherwise those may lie between messages."""
    refusals: int = 0
    """The sum of its refusal counters. It may keep one or several, and may keep them over a reboot."""
    messages: Mapping[int, Accepted] = {}
    """This boot's, by record sequence, the oldest first."""
    earlier_boots: tuple[Mapping[int, Accepted], ...] = ()
    """The messages of each."""
    last_seq: int = 0
    """The sequence of this boot's newest message."""
    last_seq_is_certain: bool = True
    """False after threads of which some were refused, since it is chance which came last."""
    counts: Mapping[int, int] = {}
    """The count of each writer's newest message."""
    counts_are_complete: bool = True
    """False after a fault that may have touched any count. Each is then learnt from its writer's next record."""
    refused: Mapping[int, int] = {}
    """Each writer's refusals since its newest message."""


class Result(NamedTuple):
    """An append's reply, and what was read from the device straight after it."""

    seq: int = 0
    """The record sequence that it returned. After a refusal, that of `record`."""
    error: str | None = None
    """Why it was refused, if it was."""
    record: Written | None = None
    """What the device holds at `seq`. After a refusal, a record of the message all the same, if there is one."""
    named: Mapping[int, Written] = {}
    """The earlier messages that the call names, read again. A device need not hold them."""
    accepted_instead: Call | None = None
    """After a wrong refusal: the first of `admission.plainer_calls` that the device accepts."""
    count_after_reboot: int = 0
    """After a count that `counting.may_be_left_over`: the same writer's count after one more reboot."""
