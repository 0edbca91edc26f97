"""A bus file, judged a line at a time: what spans its lines, and what its name promises."""

import os
import re
from array import array
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from buscheck.aotx.drain.lines import check_line
from buscheck.aotx.drain.verdicts import Json, Place, Verdicts, shown
from busspec.aotx.drain import envelope, journal, numbering
from busspec.rules import Rule

LINE_START = b'{"v":1,'
_SEQ = re.compile(rb'"seq"\s*:\s*"?([0-9]{1,20})')
_PAGE = 32


class Line(NamedTuple):
    """A line with enough of an envelope to be compared with a record."""

    file: "BusFile"
    number: int
    raw: bytes
    value: Json

    @property
    def place(self) -> Place:
        return Place(self.file.path, self.number)

    @property
    def id(self) -> str:
        return f"{self.value['agent']}-{self.value['seq']}"


class Entry(NamedTuple):
    number: int
    rankable: bool


def has_envelope(value: Json) -> bool:
    return (
        type(value.get("agent")) is str and type(value.get("seq")) is int and type(value.get("body")) is dict
    )


def tick_of(line: Line) -> int:
    tick = line.value["body"].get("tick")
    return tick if isinstance(tick, int) else -1


class BusFile:
    def __init__(self, path: str, clock_slack_s: float = 1) -> None:
        """The slack is for a drain that reads its clock once for the file and again for the line."""
        self.path = path
        self.lines = 0
        self.inherited = 0
        """How many of the lines were there before the drain that is being judged."""
        self.doubtful: set[int] = set()
        """Numbers on damaged lines, which a drain may or may not count as taken."""
        self.glued: dict[int, int] = {}
        """Where the whole line starts, on lines that begin with a torn one."""
        self.unreadable = 0
        named = journal.BUS_NAME.fullmatch(os.path.basename(path))
        self.day = named[1] if named else None
        self._slack = timedelta(seconds=clock_slack_s)
        # Pages of line numbers take a twentieth of the memory of a dictionary of ids.
        self._pages: dict[tuple[str, int], array[int]] = {}

    def find(self, agent: str, seq: int) -> Entry | None:
        page = self._pages.get((agent, seq // _PAGE))
        packed = page[seq % _PAGE] if page else 0
        return Entry(packed >> 1, bool(packed & 1)) if packed else None

    def add(self, raw: bytes, verdicts: Verdicts, ignoring: tuple[Rule, ...] = ()) -> Line | None:
        self.lines += 1
        value, faults = check_line(raw)
        if value is None and len(raw) <= envelope.MAX_LINE_BYTES and (start := _glued_at(raw)):
            observed = f"a line that starts at byte {start + 1} of a torn one"
            verdicts.broken(envelope.TORN_LINE, Place(self.path, self.lines), "a line of its own", observed)
            self.doubt(raw[:start])
            self.glued[self.lines] = start
            raw = raw[start:]
            value, faults = check_line(raw)
        for rule, _, wanted, found in faults:
            if rule not in ignoring:
                verdicts.broken(rule, Place(self.path, self.lines), str(wanted), str(found))
        if faults:
            self.doubt(raw)
        if value is None or not has_envelope(value):
            self.unreadable += 1
            return None
        line = Line(self, self.lines, raw, value)
        self._enter(line, verdicts)
        if self.day and not str(value.get("ts")).startswith(self.day):
            self._judge_day(line, verdicts)
        return line

    def doubt(self, raw: bytes) -> None:
        self.doubtful.update(map(int, _SEQ.findall(raw)[:8]))

    def _enter(self, line: Line, verdicts: Verdicts) -> None:
        page_number, slot = divmod(line.value["seq"], _PAGE)
        key = line.value["agent"][:16], page_number
        if (page := self._pages.get(key)) is None:
            page = self._pages[key] = array("Q", bytes(8 * _PAGE))
        if earlier := page[slot] >> 1:
            rule = numbering.RECOVERED if earlier <= self.inherited else numbering.UNIQUE
            verdicts.broken(rule, line.place, "an id of its own", f"{shown(line.id)}, as on line {earlier}")
        else:
            page[slot] = line.number << 1 | (line.value.get("type") in ("finding", "handoff"))

    def _judge_day(self, line: Line, verdicts: Verdicts) -> None:
        try:
            written = datetime.fromisoformat(line.value["ts"])
            moments = [written - self._slack, written, written + self._slack]
            in_utc = {moment.astimezone(UTC).date().isoformat() for moment in moments}
        except (KeyError, TypeError, ValueError, OverflowError):
            return
        if self.day not in {moment.date().isoformat() for moment in moments}:
            rule = envelope.LOCAL_DATE if self.day in in_utc else envelope.DAILY
            verdicts.broken(rule, line.place, f"a line of {self.day}", shown(line.value["ts"]))


def _glued_at(raw: bytes) -> int:
    """Where a whole line starts inside a damaged one, or 0."""
    start = raw.rfind(LINE_START)
    return start if start > 0 and raw.startswith(b"{") and check_line(raw[start:])[0] is not None else 0
