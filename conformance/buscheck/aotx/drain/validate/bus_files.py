"""Reading bus files of any size. Each line is checked once, and handed to its boot's audit on the way."""

import heapq
import math
import os
from array import array
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from itertools import chain
from typing import BinaryIO, cast

from buscheck.aotx.drain.driver.line_schema import misfits
from buscheck.aotx.drain.validate.mentions import ANY_BOOT
from busspec.aotx.drain import envelope, journal
from busspec.aotx.drain.judges import saved_lines
from busspec.aotx.drain.judges.busfile import BusFile, Line
from busspec.aotx.drain.judges.line_queue import LineQueue
from busspec.aotx.drain.judges.lines import is_torn
from busspec.aotx.drain.judges.verdicts import Found, Place, Remark, Unsure
from busspec.model import Holds

HOPELESS_LINES = 100
"""A file that starts with this many unreadable lines is something else."""

_LIMIT = envelope.MAX_LINE_BYTES + 8
_BRACE = ord("{")


class SavedFile:
    def __init__(self, path: str, audited: frozenset[str], mentions: Callable[[str], dict[str, int]]) -> None:
        """References in the `audited` boots are left to the audit, which knows their records."""
        self.file = BusFile(path, misfits)
        self.boots: dict[str, int] = {}
        """The number of each one's first line."""
        self._audited, self._mentions = audited, mentions
        self._offset: float = 0
        self._source: BinaryIO | None = None
        self._peeked = b""
        self._torn_in_a_row = 0
        self._noted: set[object] = set()
        self._passed: dict[str, array[int]] = {}
        """The offset and the number of each line that was read before its boot's turn."""
        self._may_span_days = cache(self._is_first_or_in_other_files)

    def end_of(self, boot: str) -> int:
        ends = self._mentions(self.file.path)
        return max(ends.get(boot, 0), ends.get(ANY_BOOT, 0))

    def lines_of(self, boot: str) -> Iterator[Line | Remark]:
        """Also what is wrong with any line up to the boot's last, unless that has been said."""
        fresh = self._read(boot, self.end_of(boot))
        return chain(self._read_again(boot), fresh) if boot in self._passed else fresh

    def _read_again(self, boot: str) -> Iterator[Line]:
        if passed := self._passed.pop(boot, None):
            with open(self.file.path, "rb") as source:
                for offset, number in zip(passed[::2], passed[1::2], strict=True):
                    source.seek(offset)
                    if line := self.file.read(number, saved_lines.tidied(source.readline(_LIMIT)))[0]:
                        yield line

    def peek(self) -> bytes:
        """Only while `lines_of` is under way."""
        if not self._peeked and self._source and not self._source.closed:
            self._peeked = self._source.readline(_LIMIT)
        return self._peeked

    def skip(self) -> None:
        self._offset += len(self._peeked)
        self._peeked, self._torn_in_a_row = b"", 0

    def rest(self) -> Iterator[Remark]:
        return cast("Iterator[Remark]", self._read(None, math.inf))  # no line is of that boot

    def _read(self, boot: str | None, end: float) -> Iterator[Line | Remark]:
        if self._offset >= end:
            return
        with open(self.file.path, "rb") as source:
            if not self._offset and (faults := list(saved_lines.other_format(source.peek(), self.file.path))):
                self._offset = math.inf
                yield from faults
                return
            source.seek(int(self._offset))
            self._source, self._peeked = source, b""
            while (offset := self._offset) < end and (raw := self._peeked or source.readline(_LIMIT)):
                self._offset, self._peeked = offset + len(raw), b""
                if raw[0] != _BRACE or not raw.endswith(b"}\n"):
                    self._offset += _rest_of_line(source, raw)
                    yield from self._untidiness(raw)
                    if not (raw := saved_lines.tidied(raw)):
                        self.file.lines += 1
                        continue
                line, faults = self.file.add(raw)
                if line is None:
                    yield from self._unreadable(raw, faults)
                    continue
                self._torn_in_a_row = 0
                if faults:
                    yield from faults
                first = self.boots.setdefault(line.boot, line.number)
                if line.boot == boot:
                    yield line
                elif line.boot in self._audited:
                    self._passed.setdefault(line.boot, array("Q")).extend((int(offset), line.number))
                elif "re" in line.body or "corrects" in line.body:
                    yield from saved_lines.targets(line, first, partial(self._may_span_days, line.boot))

    def _untidiness(self, raw: bytes) -> Iterator[Remark]:
        for each in saved_lines.untidiness(raw, Place(self.file.path, self.file.lines + 1)):
            if isinstance(each, Holds):
                yield each
            elif each.words not in self._noted:
                self._noted.add(each.words)
                yield each

    def _unreadable(self, raw: bytes, faults: list[Holds]) -> Iterator[Remark]:
        self._torn_in_a_row += 1
        is_excused = self._torn_in_a_row <= saved_lines.TORN_IN_A_ROW and is_torn(raw)
        yield from map(Unsure, faults) if is_excused else faults
        if self.file.unreadable == HOPELESS_LINES and not self.boots:
            self._offset = math.inf
            yield Found(Place(self.file.path, self.file.lines), "this is no bus file; the rest is unread")

    def _is_first_or_in_other_files(self, boot: str) -> bool:
        return boot == next(iter(self.boots)) or any(boot in self._mentions(path) for path in self._others)

    @cached_property
    def _others(self) -> list[str]:
        beside = bus_paths(os.path.dirname(self.file.path) or ".")
        return [path for path in beside if not os.path.samefile(path, self.file.path)]


def bus_paths(directory: str) -> list[str]:
    names = (
        sorted(filter(journal.BUS_NAME.fullmatch, os.listdir(directory))) if os.path.isdir(directory) else []
    )
    return [path for name in names if os.path.isfile(path := os.path.join(directory, name))]


def lines_of_boot(files: list[SavedFile], boot: str) -> LineQueue:
    """In the order of writing, though the clock may have gone back and forth between days."""
    days = [file.lines_of(boot) for file in files if file.end_of(boot)]
    merged = heapq.merge(*days, key=lambda each: each.tick if isinstance(each, Line) else -math.inf)
    return LineQueue(days[0] if len(days) == 1 else iter(merged), {each.file: each for each in files})


def _rest_of_line(source: BinaryIO, start: bytes) -> int:
    """Of a line over the limit, just enough is kept to show that it is. Returns the size of what is passed over."""
    size, rest = 0, start
    while len(rest) == _LIMIT and not rest.endswith(b"\n"):
        rest = source.readline(_LIMIT)
        size += len(rest)
    return size
