"""Taking over from a drain that was killed.

The cursor moves only after a batch of blocks is on disk, so the ring offers that batch again. Blocks are
written strictly one after another: the frame, then the console text, then the lines. So of those offered
again, only the last one stored can lack lines, and only the one after it can have half a frame.
"""

import os
from collections import deque

import google_crc32c

from busref.aotx.drain.files import AppendedFile, read_lines, segment_paths
from busspec.aotx.drain import journal
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.renderer import Renderer
from busspec.aotx.records import FRAME_HEADER, BlockHeader, Record, frames, unpack_block, unpack_block_header
from busspec.refusal import Refused

BATCH_BLOCKS = 1024
"""The most blocks taken before the cursor moves."""


class Predecessor:
    """What earlier runs on this boot left in its directory."""

    def __init__(self, directory: str) -> None:
        self._stored: deque[tuple[int, int]] = deque(maxlen=BATCH_BLOCKS)
        self._last_tick: list[bytes] = []
        self._torn: tuple[str, int] | None = None
        for path in _latest(list(filter(os.path.getsize, segment_paths(directory)))):
            self._read(path)

    def _read(self, path: str) -> None:
        whole_bytes, self._torn = 0, None
        with open(path, "rb") as file:
            try:
                for block in frames(file.read, google_crc32c.value):
                    header = unpack_block_header(block)
                    self._stored.append((header.seq, google_crc32c.value(block)))
                    if self._last_tick and unpack_block_header(self._last_tick[0]).tick != header.tick:
                        self._last_tick.clear()
                    self._last_tick.append(block)
                    whole_bytes += FRAME_HEADER.size + len(block)
            except Refused as damage:
                if damage.reason == "torn-frame":
                    self._torn = path, whole_bytes

    def stored(self, header: BlockHeader, block: bytes) -> bool:
        return bool(self._stored) and (header.seq, google_crc32c.value(block)) in self._stored

    def finish_frame(self, frame: bytes) -> bool:
        """Complete the torn frame, if this is the one. A reader stops at a tear, and misses the rest."""
        torn, self._torn = self._torn, None
        self._stored.clear()
        if torn is None:
            return False
        path, offset = torn
        with open(path, "rb") as file:
            file.seek(offset)
            written = file.read()
        if not frame.startswith(written):
            return False
        segment = AppendedFile(path)
        try:
            segment.append(frame[len(written) :])
        finally:
            segment.close()
        return True

    def already_rendered(self, block: bytes, selections: frozenset[str], bus_directory: str) -> int:
        """How many of a stored block's records, from its first, need no more lines."""
        _, records = unpack_block(block)
        if not records or block != self._last_tick[-1]:
            return len(records)
        tick = [record for earlier in self._last_tick for record in unpack_block(earlier)[1]]
        written = _count_lines(bus_directory, records[0])
        rehearsal, done = Renderer(selections), 0
        while written and done < len(tick):
            written -= bool(rehearsal.render([tick[done]], Instant(0, 0)))
            done += 1
        return max(0, done - (len(tick) - len(records)))


def _latest(paths: list[str]) -> list[str]:
    """The last segments, enough of them to hold a batch that was cut short again and again."""
    size = 0
    for count, path in enumerate(reversed(paths), start=1):
        size += os.path.getsize(path)
        if size > journal.SEGMENT_BYTES:
            return paths[-count:]
    return paths


def _count_lines(bus_directory: str, record: Record) -> int:
    """The whole lines of a record's tick. They are in the files written last, midnight or not."""
    origin = f',"tick":{record.tick},"boot":"{journal.boot_name(record.boot)}",'.encode()
    names = filter(journal.BUS_NAME.fullmatch, os.listdir(bus_directory))
    paths = filter(os.path.getsize, (os.path.join(bus_directory, name) for name in names))
    return sum(
        origin in line and line.rstrip().endswith(b"}}")
        for path in sorted(paths, key=os.path.getmtime)[-2:]
        for line in read_lines(path)
    )
