"""The journal directory.

    <boot>/seg-000000.seg       every block of one boot, in frames
    <boot>/console.log          that boot's console text
    bus/2000-01-01-aotx.jsonl   the lines of one day, from any number of boots

`<boot>` is 16 hexadecimal digits. The segments are the record; everything else can be derived from them.
"""

import re
from collections.abc import Iterable

from busspec.aotx.drain.sources import OPENING, journal_format, short_of, transport
from busspec.aotx.records import Flag, Record, RecordType
from busspec.rules import implied, must, should

__all__ = [
    "BOOT_NAME",
    "BUS_NAME",
    "SEGMENT_BYTES",
    "SEGMENT_NAME",
    "ConsoleLog",
    "boot_name",
    "boot_time",
    "bus_name",
    "fits",
    "segment_name",
]

FRAMES = must(
    "drain.segment.frames",
    "A segment is a run of whole frames, each with its block's length and CRC-32C.",
    journal_format("The segment file"),
)
STORED = must(
    "drain.segment.stored",
    "A boot's segments hold each of its blocks of records, unchanged and in order, whatever is selected.",
    journal_format("The journal directory"),
)
NO_PADS = must("drain.segment.no-pads", "Pad blocks are not stored.", journal_format("The block"))
LIMIT = must(
    "drain.segment.limit",
    "A frame that would take a segment past 64 MiB starts the next segment.",
    journal_format("The segment file"),
)
FILLED = should(
    "drain.segment.filled",
    "Within a run, a segment ends only when the next frame does not fit.",
    short_of(
        journal_format("The segment file"), "ends a segment then, but does not forbid ending one sooner"
    ),
)
KEPT = must(
    "drain.segment.kept",
    "A drain that starts again keeps the frames that are there.",
    implied(journal_format("The journal directory"), "the segments hold every record of the boot"),
)
CONSOLE = must(
    "drain.console.log",
    "`console.log` has a line for each console record, with fragments joined and control bytes as spaces.",
    journal_format("The derived files"),
)

# A drain that is killed has not moved the cursor, so the next is offered the same blocks again.

_CURSOR = transport("The one consumer field")
_TEARS = journal_format("The segment file")

STORED_AFTER_CRASH = must(
    "drain.crash.stored",
    "If a drain is killed or its disk fails at any point, and another takes over, each block is in a whole frame.",
    implied(
        _CURSOR, "a block behind the cursor is on disk, and every drain stores the blocks from the cursor on"
    ),
)
READABLE = should(
    "drain.crash.readable",
    "A drain that takes over from a killed one leaves no torn frame before the blocks that it stores.",
    short_of(_TEARS, "stops a reader at a tear, but does not ask a drain to mend one"),
)
ONCE = should(
    "drain.crash.once",
    "If a drain is killed and another takes over its ring, each message has exactly one whole line.",
    short_of(
        journal_format("The derived files"),
        "gives each message one line, but says nothing of a drain that is killed",
    ),
    follows=("drain.crash.stored",),
)
SYNCED = must(
    "drain.crash.synced",
    "A frame is synced before the cursor passes its block.",
    f"{journal_format(OPENING)}; {_CURSOR}",
    follows=("drain.ring.cursor",),
)
ANY_TAIL = should(
    "drain.crash.any-tail",
    "Whatever follows a segment's last whole frame, a drain that takes over keeps the old blocks and stores the new.",
    short_of(_TEARS, "says how a reader finds a damaged tail, but not what a drain does with one"),
)

BOOT_NAME = re.compile(r"[0-9a-f]{16}")
SEGMENT_NAME = re.compile(r"seg-([0-9]{6})\.seg")
BUS_NAME = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})-aotx\.jsonl")

SEGMENT_BYTES = 64 * 1024 * 1024


def boot_name(boot: int) -> str:
    return f"{boot:016x}"


def segment_name(number: int) -> str:
    """Each run of a drain starts a new segment, after those that are there."""
    return f"seg-{number:06d}.seg"


def bus_name(day: str) -> str:
    return f"{day}-aotx.jsonl"


def fits(frame_bytes: int, segment_bytes: int) -> bool:
    return segment_bytes == 0 or segment_bytes + frame_bytes <= SEGMENT_BYTES


def boot_time(first_records: Iterable[Record]) -> int | None:
    """Boots are ordered by the wall clock in their boot record. Their ids say nothing about order."""
    for record in first_records:
        if record.type == RecordType.BOOT and len(record.body) >= 24:
            return int.from_bytes(record.body[16:24], "little")
    return None


_CONSOLE = RecordType.CONSOLE
_CONTROLS_TO_SPACES = bytes.maketrans(bytes([*range(0x20), 0x7F]), b" " * 33)


class ConsoleLog:
    """A line stays open until the next starts, because a fragment may yet continue it."""

    def __init__(self, line_is_open: bool = False) -> None:
        self._line_is_open = line_is_open

    def add(self, records: Iterable[Record]) -> bytes:
        parts = []
        for record in records:
            if record.type == _CONSOLE:
                if not record.flags & Flag.FRAGMENT:
                    parts.append(self.close())
                parts.append(record.body.translate(_CONTROLS_TO_SPACES))
                self._line_is_open = True
        return b"".join(parts)

    def close(self) -> bytes:
        was_open, self._line_is_open = self._line_is_open, False
        return b"\n" if was_open else b""
