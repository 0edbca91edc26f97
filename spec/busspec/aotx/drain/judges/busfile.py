"""A bus file, judged a line at a time: what spans its lines, and what its name promises."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from busspec.aotx.drain import envelope, journal, numbering
from busspec.aotx.drain.judges.lines import Schema, check_line
from busspec.aotx.drain.judges.verdicts import Json, Place, Verdicts, broken, shown
from busspec.model import Holds
from busspec.rules import Rule

LINE_START = b'{"v":1,'
_SEQ = re.compile(rb'"seq"\s*:\s*"?([0-9]{1,20})')
_PAGE = 32


@dataclass(slots=True)
class Line:
    """A line with enough of an envelope to be compared with a record."""

    file: "BusFile"
    number: int
    """In the order of reading. `place` has the line that an editor shows."""
    raw: bytes
    value: Json
    body: Json
    tick: int
    """-1 if it has none."""
    boot: str
    faults: Sequence[Holds]
    """What is wrong with it, whatever its record."""

    @property
    def place(self) -> Place:
        return self.file.place(self.number)

    @property
    def id(self) -> str:
        return f"{self.value['agent']}-{self.value['seq']}"


class Entry(NamedTuple):
    number: int
    rankable: bool


class BusFile:
    def __init__(self, path: str, schema: Schema, clock_slack_s: float = 1) -> None:
        """The slack is for a drain that reads its clock once for the file and again for the line."""
        self.path, self._schema = path, schema
        self.lines = 0
        self.inherited = 0
        """How many of the lines were there before the drain that is being judged."""
        self.doubtful: set[int] = set()
        """Numbers on damaged lines, which a drain may or may not count as taken."""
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
        line, faults = self.read(self.lines, raw)
        if line is None:
            self.unreadable += 1
            self.doubt(raw)
            return None, faults
        if line.raw is not raw:
            self.doubt(raw[: -len(line.raw)])
        if faults and faults[-1].rule is not envelope.TORN_LINE:
            self.doubtful.add(line.value["seq"])
        if repeated := self._enter(line):
            faults.append(repeated)
        if self.day and not str(line.value.get("ts")).startswith(self.day):
            faults += self._judge_day(line)
        return line, faults

    def read(self, number: int, raw: bytes) -> tuple[Line | None, list[Holds]]:
        """A line by itself. Of one that was glued to a torn line, the part that is whole."""
        value, faults = check_line(raw, self._schema)
        if value is None and len(raw) <= envelope.MAX_LINE_BYTES and (start := self._glued_at(raw)):
            observed = f"a line that starts at byte {start + 1} of a torn one"
            raw = raw[start:]
            value, faults = check_line(raw, self._schema)
            faults.insert(0, Holds(envelope.TORN_LINE, False, "a line of its own", observed))
        if faults:
            place = self.place(number)
            faults = [broken(rule, place, wanted, found or "") for rule, _, wanted, found in faults]
        if value is None:
            return None, faults
        body = value.get("body")
        if type(value.get("agent")) is not str or type(value.get("seq")) is not int or type(body) is not dict:
            return None, faults
        tick, boot = body.get("tick"), str(body.get("boot")).lower()
        return Line(
            self, number, raw, value, body, tick if isinstance(tick, int) else -1, boot, faults
        ), faults

    def doubt(self, raw: bytes) -> None:
        self.doubtful.update(map(int, _SEQ.findall(raw)[:8]))

    def _enter(self, line: Line) -> Holds | None:
        page_number, slot = divmod(line.value["seq"], _PAGE)
        key = line.value["agent"][:16], page_number
        if (page := self._pages.get(key)) is None:
            page = self._pages[key] = array("Q", bytes(8 * _PAGE))
        if earlier := page[slot] >> 1:
            rule = numbering.RECOVERED if earlier <= self.inherited else numbering.UNIQUE
            return broken(
                rule,
                line.place,
                "an id of its own",
                lambda: f"{shown(line.id)}, as on line {self.place(earlier).line}",
            )
        page[slot] = line.number << 1 | (line.value.get("type") in ("finding", "handoff"))
        return None

    def _judge_day(self, line: Line) -> Verdicts:
        ts = line.value.get("ts")
        if isinstance(ts, str) and (rule := _rule_of_day(self.day, ts, self._slack)):
            yield broken(rule, line.place, f"a line of {self.day}", lambda: shown(ts))

    def _glued_at(self, raw: bytes) -> int:
        """Where a whole line starts inside a damaged one, or 0."""
        start = raw.rfind(LINE_START)
        is_glued = start > 0 and raw.startswith(b"{") and check_line(raw[start:], self._schema)[0] is not None
        return start if is_glued else 0


@lru_cache(maxsize=1)
def _rule_of_day(day: str, ts: str, slack: timedelta) -> Rule | None:
    """What a line of this time breaks by being in that day's file."""
    try:
        written = datetime.fromisoformat(ts)
        moments = [written - slack, written + slack]
        if day in [moment.date().isoformat() for moment in moments]:
            return None
        in_utc = [moment.astimezone(UTC).date().isoformat() for moment in moments]
    except (ValueError, OverflowError):
        return None
    return envelope.LOCAL_DATE if day in in_utc else envelope.DAILY
