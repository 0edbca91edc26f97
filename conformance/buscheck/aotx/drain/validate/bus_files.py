"""Reading bus files of any size: once to check each line, and again for the lines of one boot."""

import heapq
import json
import mmap
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import BinaryIO

from buscheck.aotx.drain.driver.line_schema import misfits
from busspec.aotx.drain import envelope, journal
from busspec.aotx.drain.judges import saved_lines
from busspec.aotx.drain.judges.busfile import BusFile, Line, has_envelope, tick_of
from busspec.aotx.drain.judges.lines import parse
from busspec.aotx.drain.judges.verdicts import Found, Place
from busspec.aotx.messages import WRITER_NAMES
from busspec.model import Holds

HOPELESS_LINES = 100
"""A file that starts with this many unreadable lines is something else."""


@dataclass
class _Stretch:
    """The lines of a file from a boot's first to its last."""

    offset: int
    first: int
    last: int
    highest_before: dict[str, int]

    def earlier_ids(self) -> list[bytes]:
        """Enough of the lines before it for a drain to recover their numbers."""
        return [
            json.dumps({"agent": agent, "seq": seq}).encode() for agent, seq in self.highest_before.items()
        ]


class SavedFile:
    def __init__(self, path: str, audited: frozenset[str] = frozenset()) -> None:
        """References in the `audited` boots are left to the audit, which knows their records."""
        self.file = BusFile(path, misfits)
        self.boots: dict[str, _Stretch] = {}
        self._audited = audited
        self._noted: set[str] = set()
        self._highest = dict.fromkeys(WRITER_NAMES.values(), 0)
        self._may_span_days = cache(self._is_first_or_in_other_files)

    def check(self) -> Iterator[Holds | Found]:
        file, offset = self.file, 0
        with open(file.path, "rb") as source:
            if faults := list(saved_lines.encoding(source.peek(2), file.path)):
                yield from faults
                return
            for raw, size in _raw_lines(source):
                if raw[:1] != b"{" or raw[-2:] != b"}\n":
                    yield from filter(
                        self._is_news, saved_lines.untidiness(raw, Place(file.path, file.lines + 1))
                    )
                    raw = saved_lines.tidied(raw)
                if not raw:
                    file.lines += 1
                else:
                    line, faults = file.add(raw)
                    if line:
                        faults += self._follow(line, offset)
                    yield from faults
                    if not line and file.unreadable == HOPELESS_LINES and not self.boots:
                        yield Found(Place(file.path, file.lines), "this is no bus file; the rest is unread")
                        break
                offset += size

    def _is_news(self, said: Holds | Found) -> bool:
        if isinstance(said, Holds):
            return True
        is_new = said.words not in self._noted
        self._noted.add(said.words)
        return is_new

    def _follow(self, line: Line, offset: int) -> Iterable[Holds]:
        body = line.value["body"]
        boot = str(body.get("boot")).lower()
        if (stretch := self.boots.get(boot)) is None:
            highest = dict(self._highest) if boot in self._audited else {}
            stretch = self.boots[boot] = _Stretch(offset, line.number, line.number, highest)
        stretch.last = line.number
        if (seq := line.value["seq"]) > self._highest.get(agent := line.value["agent"], seq):
            self._highest[agent] = seq
        if boot in self._audited or not ("re" in body or "corrects" in body):
            return ()
        return saved_lines.targets(line, stretch.first, partial(self._may_span_days, boot))

    def _is_first_or_in_other_files(self, boot: str) -> bool:
        for path in bus_paths(os.path.dirname(self.file.path) or "."):
            if os.path.getsize(path) and not os.path.samefile(path, self.file.path):
                with open(path, "rb") as other, mmap.mmap(other.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    if any(data.find(each.encode(errors="replace")) >= 0 for each in (boot, boot.upper())):
                        return True
        return boot == next(iter(self.boots))

    def raw_lines_of(self, boot: str) -> Iterator[tuple[int, bytes]]:
        """After `check`: each line from a boot's first to its last once more, with its number."""
        stretch = self.boots[boot]
        with open(self.file.path, "rb") as source:
            source.seek(stretch.offset)
            for number, (raw, _) in zip(
                range(stretch.first, stretch.last + 1), _raw_lines(source), strict=False
            ):
                if (raw[:1] == b"{" and raw[-2:] == b"}\n") or (raw := saved_lines.tidied(raw)):
                    yield number, raw

    def lines_of(self, boot: str) -> Iterator[Line]:
        for number, whole in self.raw_lines_of(boot):
            raw = whole[self.file.glued.get(number, 0) :]
            try:
                value = parse(raw)
            except ValueError:
                continue
            if has_envelope(value) and str(value["body"].get("boot")).lower() == boot:
                yield Line(self.file, number, raw, value)


def bus_paths(directory: str) -> list[str]:
    names = (
        sorted(filter(journal.BUS_NAME.fullmatch, os.listdir(directory))) if os.path.isdir(directory) else []
    )
    return [path for name in names if os.path.isfile(path := os.path.join(directory, name))]


def lines_of_boot(files: list[SavedFile], boot: str) -> Iterator[Line]:
    """In the order of writing, though the clock may have gone back and forth between days."""
    return heapq.merge(*(file.lines_of(boot) for file in files if boot in file.boots), key=tick_of)


def _raw_lines(source: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each line and its size. Of a line over the limit, just enough to show that it is."""
    limit = envelope.MAX_LINE_BYTES + 8
    while raw := source.readline(limit):
        size, rest = len(raw), raw
        while len(rest) == limit and not rest.endswith(b"\n"):
            rest = source.readline(limit)
            size += len(rest)
        yield raw, size
