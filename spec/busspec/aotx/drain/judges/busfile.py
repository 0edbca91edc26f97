"""A bus file, judged a line at a time: what spans its lines, and what its name promises."""

import re
from array import array
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from busspec.aotx.drain import envelope, journal, numbering
from busspec.aotx.drain.judges.lines import Schema, check_line
from busspec.aotx.drain.judges.verdicts import Json, Place, Verdicts, broken, shown
from busspec.model import Holds

LINE_START = b'{"v":1,'
_SEQ = re.compile(rb'"seq"\s*:\s*"?([0-9]{1,20})')
_PAGE = 32


class Line(NamedTuple):
    """A line with enough of an envelope to be compared with a record."""

    file: "BusFile"
    number: int
    """In the order of reading. `place` has the line that an editor shows."""
    raw: bytes
    value: Json

    @property
    def place(self) -> Place:
        return self.file.place(self.number)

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
    def __init__(self, path: str, schema: Schema, clock_slack_s: float = 1) -> None:
        """The slack is for a drain that reads its clock once for the file and again for the line."""
        self.path, self._schema = path, schema
        self.lines = 0
        self.inherited = 0
        """How many of the lines were there before the drain that is being judged."""
        self.doubtful: set[int] = set()
        """Numbers on damaged lines, which a drain may or may not count as taken."""
        self.glued: dict[int, int] = {}
        """Where the whole line starts, on lines that begin with a torn one."""
        self.unreadable = 0
        self._overwritten: list[int] = []
        named = journal.BUS_NAME.fullmatch(path.rpartition("/")[2])
        self.day = named[1] if named else None
        self._slack = timedelta(seconds=clock_slack_s)
        # Pages of line numbers take a twentieth of the memory of a dictionary of ids.
        self._pages: dict[tuple[str, int], array[int]] = {}

    def place(self, number: int) -> Place:
        return Place(self.path, number - bisect_left(self._overwritten, number))

    def reuse_last_line(self) -> None:
        """The next line stands where the last one did, which was torn and has been dropped or written on."""
        self._overwritten.append(self.lines)

    def find(self, agent: str, seq: int) -> Entry | None:
        page = self._pages.get((agent, seq // _PAGE))
        packed = page[seq % _PAGE] if page else 0
        return Entry(packed >> 1, bool(packed & 1)) if packed else None

    def add(self, raw: bytes) -> tuple[Line | None, list[Holds]]:
        """The file's next line, if it can be read, and all that is wrong with it."""
        self.lines += 1
        value, faults = check_line(raw, self._schema)
        glued = []
        if value is None and len(raw) <= envelope.MAX_LINE_BYTES and (start := self._glued_at(raw)):
            observed = f"a line that starts at byte {start + 1} of a torn one"
            glued = [Holds(envelope.TORN_LINE, False, "a line of its own", observed)]
            self.doubt(raw[:start])
            self.glued[self.lines] = start
            raw = raw[start:]
            value, faults = check_line(raw, self._schema)
        if faults:
            self.doubt(raw)
        if faults or glued:
            place = self.place(self.lines)
            faults = [
                broken(rule, place, str(wanted), str(found)) for rule, _, wanted, found in glued + faults
            ]
        if value is None or not has_envelope(value):
            self.unreadable += 1
            return None, faults
        line = Line(self, self.lines, raw, value)
        if repeated := self._enter(line):
            faults.append(repeated)
        if self.day and not str(value.get("ts")).startswith(self.day):
            faults += self._judge_day(line)
        return line, faults

    def doubt(self, raw: bytes) -> None:
        self.doubtful.update(map(int, _SEQ.findall(raw)[:8]))

    def _enter(self, line: Line) -> Holds | None:
        page_number, slot = divmod(line.value["seq"], _PAGE)
        key = line.value["agent"][:16], page_number
        if (page := self._pages.get(key)) is None:
            page = self._pages[key] = array("Q", bytes(8 * _PAGE))
        if earlier := page[slot] >> 1:
            rule = numbering.RECOVERED if earlier <= self.inherited else numbering.UNIQUE
            observed = f"{shown(line.id)}, as on line {self.place(earlier).line}"
            return broken(rule, line.place, "an id of its own", observed)
        page[slot] = line.number << 1 | (line.value.get("type") in ("finding", "handoff"))
        return None

    def _judge_day(self, line: Line) -> Verdicts:
        try:
            written = datetime.fromisoformat(line.value["ts"])
            moments = [written - self._slack, written, written + self._slack]
            in_utc = {moment.astimezone(UTC).date().isoformat() for moment in moments}
        except (KeyError, TypeError, ValueError, OverflowError):
            return
        if self.day not in {moment.date().isoformat() for moment in moments}:
            rule = envelope.LOCAL_DATE if self.day in in_utc else envelope.DAILY
            yield broken(rule, line.place, f"a line of {self.day}", shown(line.value["ts"]))

    def _glued_at(self, raw: bytes) -> int:
        """Where a whole line starts inside a damaged one, or 0."""
        start = raw.rfind(LINE_START)
        is_glued = start > 0 and raw.startswith(b"{") and check_line(raw[start:], self._schema)[0] is not None
        return start if is_glued else 0
