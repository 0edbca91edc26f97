"""One append.

A device thread calls the append with a writer, a kind, a text and a few numbers. The append either refuses,
or writes one BUS record and returns its record sequence.
"""

from busspec.aotx.device import admission, counting, record
from busspec.aotx.device.state import Call, Device, Result, Written
from busspec.model import Clauses, Holds


def append(device: Device, call: Call, result: Result) -> Clauses:
    if result.error is not None:
        yield from admission.refused(device, call, result)
        return
    yield from admission.accepted(device, call, result)
    if admission.objections(call, device.slots):
        return
    wrong = counting.wrong_record(device, result)
    yield Holds(counting.SEQ_RETURNED, not wrong, lambda: f"record {result.seq} to be this message", wrong)
    if result.record and not wrong:
        yield from record.fields(call, result.record)
        yield from record.among_others(device, result.record, result)
        yield from counting.next_seq(device, result.seq)
        outlives_reboots = result.count_after_reboot > result.record.writer_seq
        yield from counting.next_count(device, call.writer, outlives_reboots)


def wrote(device: Device, call: Call, result: Result) -> Written | None:
    """The new message's record, if the call was valid and the record is where the reply says."""
    is_lost = result.error is not None or counting.wrong_record(device, result)
    return None if is_lost or admission.objections(call, device.slots) else result.record


def numbers_after(device: Device, call: Call, result: Result) -> Device:
    """What a result shows of the counts and the sequence."""
    if written := wrote(device, call, result):
        return counting.followed(device, {call.writer: written.writer_seq}, result.seq)
    if result.error is None or result.record:
        return counting.with_counts_lost(device, result.seq)
    return device._replace(refused={**device.refused, call.writer: device.refused.get(call.writer, 0) + 1})
