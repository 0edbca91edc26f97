"""Segments: their frames, the blocks in those, and what a run has to leave in them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from busspec.aotx.drain import journal, ring
from busspec.aotx.drain.judges.verdicts import Place, Verdicts, broken, held, verdict
from busspec.aotx.drain.state import Journal, Run
from busspec.aotx.records import (
    FRAME_HEADER,
    BlockHeader,
    BlockKind,
    Checksum,
    Record,
    frames,
    unpack_block,
    unpack_block_header,
)
from busspec.model import Holds
from busspec.refusal import Refused
from busspec.rules import Rule

_PAD = BlockKind.PAD.to_bytes(2, "little")


class Frame(NamedTuple):
    place: Place
    block: bytes


class Block(NamedTuple):
    place: Place
    header: BlockHeader
    records: list[Record]


def read_frames(path: str, read: Callable[[int], bytes], checksum: Checksum) -> Iterator[Frame | Holds]:
    """Each frame that can be read, and then what is wrong with the file."""
    offset = last_start = 0
    try:
        for block in frames(read, checksum):
            yield Frame(Place(path, offset=offset), block)
            last_start, offset = offset, offset + FRAME_HEADER.size + len(block)
    except Refused as damage:
        yield broken(journal.FRAMES, Place(path, offset=offset), "a whole frame", str(damage))
    if offset > journal.SEGMENT_BYTES and last_start:
        yield broken(journal.LIMIT, Place(path, offset=0), "at most 64 MiB", f"{offset} bytes")


def read_block(frame: Frame) -> Block | Holds:
    try:
        if frame.block[6:8] == _PAD and unpack_block_header(frame.block):
            return broken(journal.NO_PADS, frame.place, "a block of records", "a pad block")
        return Block(frame.place, *unpack_block(frame.block))
    except Refused as invalid:
        return broken(ring.INVALID_BLOCK, frame.place, "a valid block", str(invalid))


# After a run


class Segment(NamedTuple):
    name: str
    size: int
    found: Sequence[Frame | Holds]
    """As `read_frames` gives it."""

    @property
    def blocks(self) -> list[bytes]:
        return [each.block for each in self.found if isinstance(each, Frame)]

    @property
    def is_whole(self) -> bool:
        return self.size == framed_size(self.blocks)


def framed_size(blocks: Iterable[bytes]) -> int:
    return sum(FRAME_HEADER.size + len(block) for block in blocks)


def stored_blocks(run: Run, segments: Sequence[Segment]) -> tuple[bytes, ...]:
    """Without pads and the invalid block, which have rules of their own."""
    found = (block for segment in segments for block in segment.blocks)
    return tuple(block for block in found if block[6:8] != _PAD and block != run.invalid)


def rule_of_going_on(run: Run) -> Rule:
    """What a drain breaks by losing the end of this run."""
    return ring.GAP if run.gaps else ring.CLOSED if run.is_late else journal.STORED


def judge(before: Journal, run: Run, segments: Sequence[Segment]) -> Verdicts:
    yield from (each for segment in segments for each in segment.found if isinstance(each, Holds))
    if not all(each.is_whole for each in segments) or not (run.blocks or run.invalid):
        return
    place, found = (
        Place(journal.boot_name(before.boot)),
        [block for each in segments for block in each.blocks],
    )
    yield held(journal.FRAMES)
    if framed_size(found) > journal.SEGMENT_BYTES:
        yield held(journal.LIMIT)
    yield from _filling(run, segments)
    if run.pads:
        pads = sum(block[6:8] == _PAD for block in found)
        yield verdict(journal.NO_PADS, not pads, place, "no pad block in its segments", f"{pads} of them")
    if run.invalid:
        yield verdict(ring.INVALID_BLOCK, run.invalid not in found, place, "no invalid block", "stored")
    stored = stored_blocks(run, segments)
    earlier, new = stored[: len(before.stored)], stored[len(before.stored) :]
    if before.stored:
        expected = "the blocks of earlier runs, first and unchanged"
        yield verdict(journal.KEPT, earlier == before.stored, place, expected, _seqs(stored))
    if earlier == before.stored:
        rule = rule_of_going_on(run) if new == run.blocks[: len(new)] else journal.STORED
        changed = " with other bytes" if _seqs(new) == _seqs(run.blocks) else ""
        yield verdict(rule, new == run.blocks, place, _seqs(run.blocks), _seqs(new) + changed)


def _filling(run: Run, segments: Sequence[Segment]) -> Verdicts:
    if len(run.blocks) > 1:
        yield held(journal.FILLED)
    for ended, following in pairwise(each for each in segments if each.blocks):
        frame = framed_size(following.blocks[:1])
        # The documents leave open whether a frame fits that would fill the segment exactly.
        if ended.blocks[-1] in run.blocks and ended.size + frame < journal.SEGMENT_BYTES:
            observed = f"a new segment for a frame of {frame:,} bytes, after {ended.size:,}"
            yield broken(journal.FILLED, Place(ended.name), "the frame in the same segment", observed)


def block_seq(block: bytes) -> int:
    return int.from_bytes(block[ring.BLOCK_SEQ_AT : ring.BLOCK_SEQ_AT + 8], "little")


def _seqs(blocks: Sequence[bytes]) -> str:
    return f"blocks {', '.join(str(block_seq(block)) for block in blocks)}" if blocks else "no blocks"
