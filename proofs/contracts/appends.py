"""The reference's append is one that the device's spec allows."""

from unittest.mock import patch

from busref.aotx.device import choices
from busspec.aotx.device.append import append
from busspec.aotx.device.state import Call, Device, Result, Written
from busspec.aotx.messages import Message
from busspec.judging import judge


def _is_allowed(before: Device, call: Call) -> bool:
    packed: list[Message] = []

    def pack(message: Message) -> bytes:
        packed.append(message)
        return bytes(32) + message.text

    # CrossHair cannot see through `struct`, so the record is read just before it becomes bytes.
    with patch.object(choices, "pack_message", pack):
        memory = choices.Memory(before.slots, 1, before.counts, before.last_seq, before.refusals)
        memory, record = choices.append(memory, call)
    result = Result(error="refused")
    if record:
        kind, text, count, provenance, re_seq, corrects_seq, score = packed[0]
        type, body, writer, seq, tick, boot, record_class, flags, timer, source = record
        header = (
            b"AOTX",
            1,
            64,
            boot,
            tick,
            seq,
            timer,
            writer,
            record_class,
            type,
            flags,
            len(body),
            source,
            0,
        )
        fixed = (kind, provenance, count, re_seq, corrects_seq, score, len(text))
        result = Result(seq, record=Written._make((*header, *fixed, text, b"")))
    after = before._replace(counts=memory.counts, last_seq=memory.last_seq, refusals=memory.refusals)
    return all(each.held for each in judge(append(before, call, result), before, after))


def numbers_are_allowed(
    count: int, refused: int, last_seq: int, refusals: int, re_seq: int, tick: int
) -> bool:
    """From any counters, an answer takes an allowed count and sequence, and keeps its target and tick.

    pre: count >= 1 and refused >= 0 and last_seq >= 0 and re_seq >= 0
    post: _
    """
    before = Device(32, True, refusals, last_seq=last_seq, counts={1024: count}, refused={1024: refused})
    return _is_allowed(before, Call(1024, 4, b"text", re_seq=re_seq, tick=tick))


def kinds_are_allowed(kind: int, provenance: int, refusals: int) -> bool:
    """Each kind, with each provenance, is accepted or refused as the spec allows.

    pre: 0 <= kind <= 8 and 0 <= provenance <= 5
    post: _
    """
    return _is_allowed(Device(32, True, refusals), Call(0, kind, b"text", provenance))


def strangers_are_refused(writer: int, slots: int, refusals: int) -> bool:
    """A writer that the device does not have is refused as the spec demands.

    pre: 32 <= slots <= 256 and (4 <= writer < 1024 or writer >= 1024 + slots)
    post: _
    """
    return _is_allowed(Device(slots, True, refusals), Call(writer, 7, b"text"))


def cuts_and_clamps_are_allowed(case: int) -> bool:
    """A rank at the edges of its text and its score is recorded as the spec allows.

    pre: 0 <= case <= 3
    post: _
    """
    length, score = [(159, -0.5), (160, 0.5), (161, 1.5), (320, 1.0)][case]
    return _is_allowed(Device(32), Call(0, 2, b"a" * int(length), re_seq=1, score=score))
