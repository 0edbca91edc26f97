"""A boot's segments found on disk. Nobody saw which runs of a drain there were, or whether one was cut short."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from busspec.aotx.drain import journal
from busspec.aotx.drain.judges.segments import Block, Frame, read_block
from busspec.aotx.drain.judges.verdicts import Found, Remark, Unsure
from busspec.aotx.records import (
    BLOCK_HEADER,
    BLOCK_HEADER_BYTES,
    BLOCK_MAGIC,
    FRAME_HEADER,
    MAX_BLOCK_BYTES,
    RECORD_BYTES,
)
from busspec.model import Holds


def is_torn(tail: bytes) -> bool:
    """Whether the bytes from a damaged frame on are a write that was never finished, and not a wrong one.

    A kill leaves the beginning of a frame. A power cut may also leave zeros where the disk had yet to write, and no
    block has a record's length of those, since each record starts with its magic.
    """
    header, block = tail[: FRAME_HEADER.size], tail[FRAME_HEADER.size :]
    if len(header) < FRAME_HEADER.size or not any(tail[:RECORD_BYTES]):
        return True
    length, _ = FRAME_HEADER.unpack(header)
    if bytes(RECORD_BYTES) in block[:length]:
        return True
    agrees = len(block) < BLOCK_HEADER.size or BLOCK_HEADER.unpack_from(block)[-1] == length
    is_cut = len(block) < length and BLOCK_HEADER_BYTES <= length <= MAX_BLOCK_BYTES
    return is_cut and agrees and BLOCK_MAGIC.startswith(block[: len(BLOCK_MAGIC)])


class SavedSegments:
    """`sizes` has the path of each segment, in order. `frames(path)` reads one, and `tail(path, offset)` the bytes
    of its frame at that offset."""

    def __init__(
        self,
        sizes: Mapping[str, int],
        frames: Callable[[str], Iterable[Frame | Holds]],
        tail: Callable[[str, int], bytes],
    ) -> None:
        self.paths, self._sizes, self._frames, self._tail = list(sizes), sizes, frames, tail
        self.records = self.last_tick = 0
        self.are_whole = True
        """False where some are lost or damaged."""
        self.repeat = False
        """Whether blocks are stored twice, as by a drain that took over from a killed one."""
        self.ticks_rise = True
        self.restarts: dict[int, int] = {}
        """The tick of each record with which a new run may have begun, by its sequence."""

    def check(self) -> Iterator[Block | Remark]:
        """What is wrong with them, and each block the first time that it is stored. This finds out all of the above."""
        last_seq = earlier_size = 0
        for number, path in enumerate(self.paths):
            self.are_whole &= path.endswith(journal.segment_name(number))
            size = 0
            for frame in self._frames(path):
                if isinstance(frame, Holds):
                    is_tear = frame.rule is journal.FRAMES and self._is_torn(frame)
                    yield Unsure(frame) if is_tear else frame
                elif isinstance(block := read_block(frame), Holds):
                    yield block
                else:
                    place, header, records = block
                    if header.seq > last_seq:
                        last_seq = header.seq
                        yield block
                    elif not self.repeat:
                        self.repeat = True
                        yield Found(place, f"block {header.seq} comes after {last_seq}, as after a crash")
                    if records and number and not size and _would_fit(header.length, earlier_size):
                        self.restarts[records[0].seq] = records[0].tick
                    ticks = [self.last_tick, *[record.tick for record in records]]
                    self.ticks_rise &= ticks == sorted(ticks)
                    self.last_tick = ticks[-1]
                    self.records += len(records)
                    size += FRAME_HEADER.size + header.length
            self.are_whole &= size == self._sizes[path]
            earlier_size = self._sizes[path]

    def blocks(self) -> Iterator[Block]:
        for frame in chain.from_iterable(map(self._frames, self.paths)):
            if isinstance(frame, Frame) and isinstance(block := read_block(frame), Block):
                yield block

    def _is_torn(self, damage: Holds) -> bool:
        assert isinstance(damage.observed, Found)
        place = damage.observed.place
        return is_torn(self._tail(place.path, place.offset or 0))


def _would_fit(block_bytes: int, segment_bytes: int) -> bool:
    return journal.fits(FRAME_HEADER.size + block_bytes, segment_bytes)
