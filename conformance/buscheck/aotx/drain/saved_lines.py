"""Bus files on disk, which people may have opened and saved since a drain wrote them."""

import codecs
import heapq
import json
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

from buscheck.aotx.drain.busfile import BusFile, Line, has_envelope, tick_of
from buscheck.aotx.drain.lines import parse
from buscheck.aotx.drain.verdicts import Place, Verdicts, shown
from busspec.aotx.drain import envelope, journal, references
from busspec.aotx.messages import WRITER_NAMES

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
    def __init__(self, path: str, verdicts: Verdicts, audited: frozenset[str] = frozenset()) -> None:
        """References in the `audited` boots are left to the audit, which knows their records."""
        self.file = BusFile(path)
        self.boots: dict[str, _Stretch] = {}
        self._verdicts, self._audited = verdicts, audited
        self._noted: set[str] = set()
        self._highest = dict.fromkeys(WRITER_NAMES.values(), 0)
        self._is_in_other_files = cache(self._search_other_files)

    def check(self) -> Iterator[None]:
        """Yields now and then, so that its findings can be taken."""
        file, offset = self.file, 0
        with open(file.path, "rb") as source:
            if source.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                self._verdicts.broken(envelope.JSON, Place(file.path, 1), "UTF-8", "a file saved as UTF-16")
                return
            for raw, size in _raw_lines(source):
                if raw[:1] != b"{" or raw[-2:] != b"}\n":
                    raw = self._tidy(raw)
                if not raw:
                    file.lines += 1
                elif line := file.add(raw, self._verdicts):
                    self._follow(line, offset)
                elif file.unreadable == HOPELESS_LINES and not self.boots:
                    self._verdicts.note(
                        Place(file.path, file.lines), "this is no bus file; the rest is unread"
                    )
                    break
                offset += size
                if file.lines % 1024 == 0:
                    yield

    def _tidy(self, raw: bytes) -> bytes:
        place = Place(self.file.path, self.file.lines + 1)
        tidy = _tidied(raw)
        if raw.startswith(codecs.BOM_UTF8):
            self._note(place, "a byte order mark, which a drain does not write")
        if raw.endswith(b"\r\n"):
            self._note(place, "CRLF line ends, which a drain does not write")
        if not tidy:
            self._note(place, "a blank line, which a drain does not write")
        elif raw.endswith(b"}}"):
            observed = "none, so a drain may glue its next line to this one"
            self._verdicts.broken(envelope.ENDED, place, "a final line feed", observed)
        return tidy

    def _note(self, place: Place, remark: str) -> None:
        if remark not in self._noted:
            self._noted.add(remark)
            self._verdicts.note(place, remark)

    def _follow(self, line: Line, offset: int) -> None:
        body = line.value["body"]
        boot = str(body.get("boot")).lower()
        if (stretch := self.boots.get(boot)) is None:
            highest = dict(self._highest) if boot in self._audited else {}
            stretch = self.boots[boot] = _Stretch(offset, line.number, line.number, highest)
        stretch.last = line.number
        if (seq := line.value["seq"]) > self._highest.get(agent := line.value["agent"], seq):
            self._highest[agent] = seq
        if boot not in self._audited:
            if "re" in body:
                self._judge_reference(line, boot, body["re"], to_rank=line.value.get("type") == "rank")
            if "corrects" in body and isinstance(body["corrects"], list) and body["corrects"]:
                self._judge_reference(line, boot, body["corrects"][0], to_rank=False)

    def _judge_reference(self, line: Line, boot: str, id: object, to_rank: bool) -> None:
        agent, _, seq = str(id).rpartition("-")
        if not (seq.isdecimal() and len(seq) <= 20):
            return
        target = self.file.find(agent, int(seq))
        if target is None or target.number >= line.number:
            if int(seq) in self.file.doubtful:
                return
            rule, fault = references.RESOLVED, "which no earlier line has"
        elif target.number < self.boots[boot].first:
            rule, fault = references.RESOLVED, f"which is line {target.number}, of an earlier boot"
        elif to_rank and not target.rankable:
            rule, fault = references.RANK_TARGET, f"which is line {target.number}, and no finding or handoff"
        else:
            return
        # A boot that was running when the file began may mean a message of the day before.
        if boot == next(iter(self.boots)) or self._is_in_other_files(boot):
            rule, fault = references.SAME_FILE, f"{fault}; it may mean a line of another day"
        expected = f"the id of an earlier {'finding or handoff' if to_rank else 'line'}"
        self._verdicts.broken(rule, line.place, expected, f"{shown(id)}, {fault}")

    def _search_other_files(self, boot: str) -> bool:
        for path in bus_paths(os.path.dirname(self.file.path) or "."):
            if os.path.getsize(path) and not os.path.samefile(path, self.file.path):
                with open(path, "rb") as other, mmap.mmap(other.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    if data.find(boot.encode(errors="replace")) >= 0:
                        return True
        return False

    def raw_lines_of(self, boot: str) -> Iterator[tuple[int, bytes]]:
        """After `check`: each line from a boot's first to its last once more, with its number."""
        stretch = self.boots[boot]
        with open(self.file.path, "rb") as source:
            source.seek(stretch.offset)
            for number, (raw, _) in zip(
                range(stretch.first, stretch.last + 1), _raw_lines(source), strict=False
            ):
                if (raw[:1] == b"{" and raw[-2:] == b"}\n") or (raw := _tidied(raw)):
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


def _tidied(raw: bytes) -> bytes:
    if len(raw) > envelope.MAX_LINE_BYTES:
        return raw
    line = raw.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    return line + b"\n" if line.strip() else b""
