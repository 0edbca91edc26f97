"""Two series of numbers: each writer's count of its messages, and the one sequence of all records."""

from collections.abc import Mapping

from busspec.aotx.device.state import Device, Result
from busspec.aotx.drain.sources import bus_schema, journal_format, transport
from busspec.model import Becomes, Clauses, Holds, Like
from busspec.rules import implied, must

# Counts

_SOURCE = bus_schema("Sequence numbers")

COUNT_FIRST = must("device.count.first", "A writer's first message has the count 1.", _SOURCE)
COUNT_NEXT = must(
    "device.count.next",
    "Each of a writer's messages after its first has that writer's previous count, plus 1.",
    implied(_SOURCE, "the writer sequence is the writer's count of its messages"),
)
COUNT_REBOOT = must(
    "device.count.reboot",
    "After a reboot every writer's count starts again.",
    implied(_SOURCE, "it gives several boots in one file as the reason why counts repeat"),
)
REFUSAL_NO_COUNT = must(
    "device.refusal.no-count",
    "A refused message does not use up one of its writer's counts.",
    implied(_SOURCE, "the count is of messages, and a refusal leaves none"),
)


def rebooted(device: Device) -> Device:
    """A reboot has one outcome, which shows in the appends that follow it. The boot id may stay or change."""
    boots = (*device.earlier_boots, device.messages)
    return Device(device.slots, device.bus_only, device.refusals, earlier_boots=boots)


def followed(device: Device, counts: Mapping[int, int], last_seq: int, is_certain: bool = True) -> Device:
    """Right or wrong, the numbers that records were seen to have are those that the next have to follow."""
    refused = {writer: count for writer, count in device.refused.items() if writer not in counts}
    device = device._replace(counts={**device.counts, **counts}, refused=refused)
    return device._replace(last_seq=last_seq, last_seq_is_certain=is_certain)


def with_counts_lost(device: Device, last_seq: int) -> Device:
    """A record that should not be there may have taken any writer's count."""
    return device._replace(counts={}, counts_are_complete=False, last_seq=last_seq)


def may_be_left_over(device: Device, writer: int, count: int) -> bool:
    """A first count that is too high either starts wrong, or is an earlier boot's. Another reboot tells which."""
    return device.counts_are_complete and writer not in device.counts and count > 1


def next_count(device: Device, writer: int, outlives_reboots: bool) -> Clauses:
    last, refused = device.counts.get(writer), device.refused.get(writer, 0)
    if last is None:
        if not device.counts_are_complete:
            return
        if any(each.call.writer == writer for boot in device.earlier_boots for each in boot.values()):
            yield Holds(COUNT_REBOOT, not outlives_reboots, "count 1")
        if outlives_reboots:
            return
    part, count = ("counts", writer), (last or 0) + 1
    # A count that refusals would explain is put down to them.
    explained = Like("the next count", lambda found: count <= found <= count + refused)
    yield Becomes(COUNT_FIRST if last is None else COUNT_NEXT, part, [explained], lambda: f"count {count}")
    if refused:
        yield Becomes(REFUSAL_NO_COUNT, part, [count], lambda: f"count {count}")


# Record sequences

SEQ_RETURNED = must(
    "device.seq.returned",
    "An append returns the sequence of the record that it wrote.",
    implied(journal_format("The record bodies"), "a message can name another only by its record sequence"),
)
SEQ_RISING = must(
    "device.seq.rising",
    "A record's sequence is above every earlier one of its boot.",
    journal_format("The record"),
)
SEQ_CONTIGUOUS = must(
    "device.seq.contiguous",
    "Record sequences run from 1 in each boot, with no hole.",
    transport("Sequences and loss"),
    follows=("device.seq.rising",),
)


def wrong_record(device: Device, result: Result) -> str | None:
    """Why the record at the returned sequence cannot be the new message's, if it cannot."""
    if result.record is None:
        return "the device holds no such record"
    if result.record.seq != result.seq:
        return f"it carries the sequence {result.record.seq}"
    earlier = device.messages.get(result.seq)
    return "it is still an earlier message" if earlier and earlier.record.data == result.record.data else None


def next_seq(device: Device, seq: int) -> Clauses:
    last = device.last_seq
    above = Like("a higher sequence", lambda found: found > last)
    yield Becomes(SEQ_RISING, ("last_seq",), [above], lambda: f"a sequence above {last}")
    # A series that goes on from before the device was first seen is blamed at the next reboot, where it repeats.
    start_was_seen = last or seq == 1 or any(device.earlier_boots)
    if device.bus_only and device.last_seq_is_certain and start_was_seen:
        yield Becomes(SEQ_CONTIGUOUS, ("last_seq",), [last + 1], lambda: f"sequence {last + 1}")
