"""Segments on disk, and a boot's records against its lines."""

import os
import sys
from collections import deque
from collections.abc import Iterator
from itertools import groupby, islice
from operator import attrgetter

import google_crc32c

from buscheck.aotx.drain.audit import Audit
from buscheck.aotx.drain.busfile import Line, tick_of
from buscheck.aotx.drain.saved_lines import SavedFile, lines_of_boot
from buscheck.aotx.drain.shortcut import is_as_rendered
from buscheck.aotx.drain.verdicts import Place, Verdicts
from busspec.aotx.drain import journal, ring, selections
from busspec.aotx.drain.renderer import clock_sample
from busspec.aotx.records import (
    FRAME_HEADER,
    BlockHeader,
    BlockKind,
    Record,
    frames,
    unpack_block,
    unpack_block_header,
)
from busspec.refusal import Refused
from busspec.rules import Rule

_PART, _AHEAD = 2048, 128


def segment_paths(directory: str) -> list[str]:
    names = sorted(filter(journal.SEGMENT_NAME.fullmatch, os.listdir(directory)))
    return [os.path.join(directory, name) for name in names]


def read_frames(path: str, verdicts: Verdicts) -> Iterator[tuple[Place, bytes]]:
    """Each block that can be read, and where its frame starts."""
    offset = last_start = 0
    with open(path, "rb") as source:
        try:
            for block in frames(source.read, google_crc32c.value):
                yield Place(path, offset=offset), block
                last_start, offset = offset, offset + FRAME_HEADER.size + len(block)
        except Refused as damage:
            verdicts.broken(journal.FRAMES, Place(path, offset=offset), "a whole frame", str(damage))
    if offset > journal.SEGMENT_BYTES and last_start:
        verdicts.broken(journal.LIMIT, Place(path, offset=0), "at most 64 MiB", f"{offset} bytes")


def read_blocks(path: str, verdicts: Verdicts) -> Iterator[tuple[Place, BlockHeader, list[Record]]]:
    for place, block in read_frames(path, verdicts):
        try:
            if unpack_block_header(block).kind == BlockKind.PAD:
                verdicts.broken(journal.NO_PADS, place, "a block of records", "a pad block")
            else:
                yield place, *unpack_block(block)
        except Refused as invalid:
            verdicts.broken(ring.INVALID_BLOCK, place, "a valid block", str(invalid))


class SavedBoot:
    """The segments of one boot, in order."""

    def __init__(self, segments: list[str], verdicts: Verdicts) -> None:
        self._segments, self._verdicts = segments, verdicts
        self.records = 0
        self._is_whole = True
        self._repeats = False
        self._ticks_rise = True
        self._restarts: set[int] = set()
        self._tick_place = Place(segments[0])

    def is_flawless(self, boot: str, files: list[SavedFile], selected: frozenset[str] | None) -> bool:
        """If so, there is no need to `check` or `audit`."""
        flaws = _Flaws()

        def records() -> Iterator[Record]:
            for path in self._segments:
                for _, _, block in read_blocks(path, flaws):
                    self.records += len(block)
                    yield from block

        selected = selections.EVERYTHING if selected is None else selected
        return is_as_rendered(records(), boot, files, selected) and not flaws.found

    def check(self) -> Iterator[None]:
        """Yields after each block."""
        last_seq = last_tick = self.records = 0
        for number, path in enumerate(self._segments):
            self._is_whole &= os.path.basename(path) == journal.segment_name(number)
            size = 0
            for place, header, records in read_blocks(path, self._verdicts):
                if header.seq <= last_seq and not self._repeats:
                    self._verdicts.note(place, f"block {header.seq} comes after {last_seq}, as after a crash")
                self._repeats |= header.seq <= last_seq
                ticks = [last_tick, *(record.tick for record in records)]
                self._ticks_rise &= ticks == sorted(ticks)
                last_seq, last_tick = header.seq, ticks[-1]
                self.records += len(records)
                size += FRAME_HEADER.size + header.length
                yield
            self._is_whole &= size == os.path.getsize(path)

    def audit(self, boot: str, files: list[SavedFile], selected: frozenset[str] | None) -> Iterator[None]:
        """After `check`, and after each file's. Yields after each tick."""
        audit = Audit(self._verdicts, selected, thorough=False)
        audit.has_all_records = self._is_whole
        audit.excuse_missing = self._repeats
        audit.targets.complete = self._is_whole and not any(each.file.unreadable for each in files)
        stream = _Ticks(lines_of_boot(files, boot), look_ahead=self._ticks_rise)
        spare: dict[int, list[Line]] = {}

        def set_aside(lines: list[Line]) -> None:
            for line in lines:
                spare.setdefault(tick_of(line), []).append(line)

        def notice_restart(record: Record) -> None:
            if record.seq in self._restarts:
                audit.restart()

        lines: list[Line] = []
        for tick, group in groupby(self._records(int(boot, 16)), attrgetter("tick")):
            place = self._tick_place
            for records, ahead in _parts(group):
                if self._ticks_rise:
                    lines += stream.up_to(tick, len(records) + len(ahead) + _AHEAD - len(lines))
                else:
                    set_aside(stream.up_to(tick, sys.maxsize))
                    lines += spare.pop(tick, [])
                _, strays, lines = audit.judge(records, lines, place, before=notice_restart, ahead=ahead)
                if self._ticks_rise and not self._repeats:
                    audit.blame_strays(strays)
                else:
                    # A crash may make a drain store blocks twice, so the records of these may yet come.
                    set_aside(strays)
                yield
        for strays in spare.values():
            audit.blame_strays(strays)
        for line in stream.rest():
            audit.blame_strays([line])
            yield

    def _records(self, boot: int) -> Iterator[Record]:
        """Also notes where the current tick starts, and the records with which a new run may have begun."""
        tick, size = None, None
        for path in self._segments:
            for place, header, records in read_blocks(path, Verdicts()):
                if size is not None and records:
                    if journal.fits(FRAME_HEADER.size + header.length, size):
                        self._restarts.add(records[0].seq)
                    size = None
                for record in records:
                    # A record of another boot has its line among that boot's.
                    gives_line = record.type in selections.SELECTED_BY and record.boot == boot
                    if not gives_line and clock_sample(record) is None:
                        continue
                    if record.tick != tick:
                        tick, self._tick_place = record.tick, place
                    yield record
            size = os.path.getsize(path)


def _parts(tick: Iterator[Record]) -> Iterator[tuple[list[Record], list[Record]]]:
    """A huge tick is judged in parts, each with a sight of the next, so that memory stays small."""
    part = list(islice(tick, _PART))
    while part:
        following = list(islice(tick, _PART))
        yield part, following[:_AHEAD]
        part = following


class _Flaws(Verdicts):
    found = False

    def broken(self, rule: Rule, place: Place, expected: str, observed: str) -> None:
        self.found = True


class _Ticks:
    def __init__(self, lines: Iterator[Line], look_ahead: bool) -> None:
        self._lines, self._look_ahead = lines, look_ahead
        self._next = deque(islice(lines, 2))

    def up_to(self, tick: int, most: int) -> list[Line]:
        """Looking ahead keeps one line with a wrong tick from holding up all those behind it."""
        taken: list[Line] = []
        waiting = self._next
        while waiting and len(taken) < most:
            if tick_of(waiting[0]) > tick and not (self._look_ahead and tick_of(waiting[-1]) <= tick):
                break
            taken.append(waiting.popleft())
            if following := next(self._lines, None):
                waiting.append(following)
        return taken

    def rest(self) -> Iterator[Line]:
        yield from self._next
        yield from self._lines
