"""Sequence numbers never repeat.

Each contract is one step from an arbitrary state. Numbers that rise at every step cannot repeat in any run.
"""

from unittest.mock import patch

from busref.aotx.device import choices
from busspec.aotx.device.state import Call
from busspec.aotx.drain.numbering import Numbering
from busspec.aotx.messages import Message


def drain_numbers_rise(highest: int, wanted: int, wanted_next: int) -> bool:
    """A line keeps its count if that is above its writer's highest, and otherwise takes the next number.

    pre: highest >= 0
    post: _
    """
    numbering = Numbering()
    numbering._highest["agent-0"] = highest
    first = numbering.take("agent-0", wanted)
    second = numbering.take("agent-0", wanted_next)
    return highest < first < second and first == max(wanted, highest + 1)


def drain_numbers_each_writer_apart(wanted: int, wanted_by_other: int) -> bool:
    """One writer's lines take no number from another.

    pre: wanted >= 1
    post: _
    """
    numbering = Numbering()
    numbering.take("agent-0", wanted)
    numbering.take("console", wanted_by_other)
    return numbering.take("agent-0") == wanted + 1 and numbering.take("agent-1") == 1


def device_numbers_rise(count: int, other_count: int, last_seq: int, kind: int, provenance: int) -> bool:
    """An append takes its writer's next count and the next record sequence. A refusal takes neither.

    pre: 0 <= kind <= 8 and 0 <= provenance <= 5
    post: _
    """
    before = choices.Memory(slots=32, counts={1024: count, 1025: other_count}, last_seq=last_seq)
    packed: list[Message] = []

    def pack(message: Message) -> bytes:
        packed.append(message)
        return b""

    # CrossHair cannot see through `struct`, so the message is read just before it becomes bytes.
    with patch.object(choices, "pack_message", pack):
        after, record = choices.append(before, Call(1024, kind, b"text", provenance))
    if record is None:
        return (after.last_seq, after.counts) == (last_seq, before.counts)
    return (
        record.seq == after.last_seq == last_seq + 1
        and packed[0].writer_seq == count + 1
        and after.counts == {1024: count + 1, 1025: other_count}
    )
