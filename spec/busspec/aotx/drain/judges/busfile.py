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
from busspec.aotx.drain.judges.verdicts import Json, Place, broken, shown
from busspec.model import Holds
from busspec.rules import Rule

LINE_START = b'{"v":1,'
_SEQ = re.compile(rb'"seq"\s*:\s*"?([0-9]{1,20})')
_RANKABLE = ("finding", "handoff")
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
    agent: str
    seq: int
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
        return f"{self.agent}-{self.seq}"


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
        self._sound_ts = ""
        self._slack = timedelta(seconds=clock_slack_s)
        # Pages of line numbers take a twentieth of the memory of a dictionary of ids.
        self._pages: dict[tuple[str, int], array[int]] = {}

    def place(self, number: int) -> Place:
        return Place(
            self.path, number - bisect_left(self._overwritten, number) if self._overwritten else number
        )

    def reuse_last_line(self) -> None:
        """The next line stands where the last one did, which was torn and has been dropped or written on."""
        self._overwritten.append(self.lines)

    def find(self, agent: str, seq: int) -> Entry | None:
        page = self._pages.get((agent, seq // _PAGE))
        packed = page[seq % _PAGE] if page else 0
        return Entry(packed >> 1, bool(packed & 1)) if packed else None

    def was_taken(self, agent: str, seq: int, before: int) -> bool:
        """Whether a line before the one with that number has this id."""
        page = self._pages.get((agent, seq // _PAGE))
        return page is not None and 0 < page[seq % _PAGE] >> 1 < before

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
            self.doubtful.add(line.seq)
        if earlier := self._enter(line.number, line.agent, line.seq, line.value.get("type")):
            faults.append(self._repeated(line, earlier))
        if (ts := line.value.get("ts")) != self._sound_ts:
            faults += self._judge_day(line, ts)
        return line, faults

    def add_sound(self, agent: str, seq: int, type: str) -> bool:
        """As `add`, for a line that is known to be right by itself. It is not added if another has its id."""
        if self._enter(self.lines + 1, agent, seq, type):
            return False
        self.lines += 1
        return True

    def read(self, number: int, raw: bytes) -> tuple[Line | None, list[Holds]]:
        """A line by itself. Of one that was glued to a torn line, the part that is whole."""
        value, faults = check_line(raw, self._schema)
        if value is None and len(raw) <= envelope.MAX_LINE_BYTES and (start := self._glued_at(raw)):
            observed = f"a line that starts at byte {start + 1} of a torn one"
            raw = raw[start:]
            value, faults = check_line(raw, self._schema)
            faults.insert(0, (envelope.TORN_LINE, "a line of its own", observed))
        clauses = []
        for rule, wanted, found in faults:
            clauses.append(broken(rule, self.place(number), wanted, found))
        if value is None:
            return None, clauses
        agent, seq, body = value.get("agent"), value.get("seq"), value.get("body")
        if type(agent) is not str or type(seq) is not int or type(body) is not dict:
            return None, clauses
        if type(tick := body.get("tick")) is not int:
            tick = -1
        return Line(
            self, number, raw, value, body, agent, seq, tick, str(body.get("boot")).lower(), clauses
        ), clauses

    def doubt(self, raw: bytes) -> None:
        self.doubtful.update(map(int, _SEQ.findall(raw)[:8]))

    def _enter(self, number: int, agent: str, seq: int, type: object) -> int:
        """Returns the number of the earlier line with this id, or 0."""
        key = agent[:16], seq // _PAGE
        if (page := self._pages.get(key)) is None:
            page = self._pages[key] = array("Q", bytes(8 * _PAGE))
        if not (earlier := page[seq % _PAGE] >> 1):
            page[seq % _PAGE] = number << 1 | (type in _RANKABLE)
        return earlier

    def _repeated(self, line: Line, earlier: int) -> Holds:
        rule = numbering.RECOVERED if earlier <= self.inherited else numbering.UNIQUE
        return broken(
            rule,
            line.place,
            "an id of its own",
            lambda: f"{shown(line.id)}, as on line {self.place(earlier).line}",
        )

    def _judge_day(self, line: Line, ts: object) -> list[Holds]:
        if not isinstance(ts, str):
            return []
        if self.day and not ts.startswith(self.day) and (rule := _rule_of_day(self.day, ts, self._slack)):
            return [broken(rule, line.place, f"a line of {self.day}", lambda: shown(ts))]
        self._sound_ts = ts
        return []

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
