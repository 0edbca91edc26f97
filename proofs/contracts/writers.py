"""Writer ids and names."""

from busspec.aotx.device.admission import is_writer
from busspec.aotx.drain.kinds import writer_name
from busspec.aotx.messages import WRITER_NAMES
from busspec.aotx.records import Record, RecordType


def device_admits_system_and_slots(writer: int, slots: int) -> bool:
    """A device admits writers 0 to 3 and one writer for each slot from 1024, and no other.

    pre: writer >= 0 and 32 <= slots <= 256
    post: _
    """
    return is_writer(writer, slots) == (writer <= 3 or 0 <= writer - 1024 < slots)


def drain_names_whom_a_device_admits(writer: int) -> bool:
    """A writer has a name exactly if a device with all 256 slots admits it.

    pre: writer >= 0
    post: _
    """
    return (writer in WRITER_NAMES) == is_writer(writer, 256)


def names_are_distinct() -> bool:
    """Each of the 260 writers has the name that the documents give it, so no two share one.

    post: _
    """
    names = [writer_name(Record(RecordType.BUS, b"", writer)) for writer in (*range(4), *range(1024, 1280))]
    return names == ["system", "feeder", "restore", "console", *(f"agent-{slot}" for slot in range(256))]
