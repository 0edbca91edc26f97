"""The records of a boot found on disk, against its lines.

Where segments are lost or torn, a line may lack its record. Where blocks are stored twice, a record may lack its
line. Any early segment may be a new run's, and any run may have been killed between storing a block and writing its
lines, in either order.
"""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain, groupby, islice, pairwise, takewhile
from operator import attrgetter

from busspec.aotx.drain import selections
from busspec.aotx.drain.judges.audit import Audit, Judged, missing
from busspec.aotx.drain.judges.busfile import Line
from busspec.aotx.drain.judges.expectations import REQUIRED
from busspec.aotx.drain.judges.saved_segments import SavedSegments
from busspec.aotx.drain.judges.silences import Silences
from busspec.aotx.drain.judges.verdicts import Place, Remark, Unsure
from busspec.aotx.drain.renderer import clock_sample
from busspec.aotx.records import Record

_PART, _AHEAD = 256, 64
"""Records are judged so many at a time, with a sight of so many more of their last tick, to keep memory small."""

_Part = list[tuple[Record, Place]]


class SavedBoot:
    """The segments have been checked. The boot's lines are `found` in the order of writing, among what is wrong
    with its files."""

    def __init__(
        self,
        boot: str,
        segments: SavedSegments,
        found: Iterator[Line | Remark],
        selected: frozenset[str] | None,
    ) -> None:
        self._boot, self._segments, self._selected = int(boot, 16), segments, selected
        self._lines = _Lines(found, look_ahead=segments.ticks_rise)
        self._audit = Audit(selected, thorough=False)
        self._audit.has_all_records = self._audit.targets.complete = segments.are_whole
        self._audit.excuse_missing = True
        self._silences = Silences()
        self._run_ends = [*sorted(segments.restarts.values()), math.inf]
        self._spare: dict[int, list[Line]] = {}
        """Lines whose records may yet come, by tick."""

    def audit(self) -> Iterator[Remark]:
        carried: list[Line] = []
        for part, following in pairwise(chain(self._parts(), [[]])):
            carried = yield from self._judge(part, following, carried)
        for strays in self._spare.values():
            yield from self._audit.blame_strays(strays)
        for each in self._lines.rest():
            if not isinstance(each, Line):
                yield each
            elif each.tick > self._segments.last_tick:
                yield from map(Unsure, self._audit.blame_strays([each]))
            else:
                yield from self._audit.blame_strays([each])
        yield from self._silences.notes(Place(self._segments.paths[0]), self._selected)

    def _parts(self) -> Iterator[_Part]:
        """Where ticks are out of order, each has parts of its own."""
        for path in self._segments.paths:
            records = (
                (record, block.place)
                for block in self._segments.blocks(path)
                for record in block.records
                # A record of another boot has its line among that boot's.
                if (record.type in selections.SELECTED_BY and record.boot == self._boot)
                or clock_sample(record) is not None
            )
            ticks = (tick for _, tick in groupby(records, lambda each: each[0].tick))
            for run in [records] if self._segments.ticks_rise else ticks:
                while part := list(islice(run, _PART)):
                    yield part

    def _judge(self, part: _Part, following: _Part, lines: list[Line]) -> Generator[Remark, None, list[Line]]:
        """`lines` were left over from the part before. Returns those that are left for the next."""
        audit, segments = self._audit, self._segments
        records = [record for record, _ in part]
        first, last = records[0].tick, records[-1].tick
        ahead = [record for record, _ in takewhile(lambda each: each[0].tick == last, following[:_AHEAD])]
        if segments.ticks_rise:
            while early := (yield from self._lines.up_to(first - 1, _PART)):
                yield from self._set_aside(early)
            room = len(records) + len(ahead) + _AHEAD if ahead else _PART * 64
            lines += yield from self._lines.up_to(last, room - len(lines))
        else:
            yield from self._set_aside((yield from self._lines.up_to(last)))
            lines += self._spare.pop(last, [])
        audit.targets.complete &= not any(map(attrgetter("file.unreadable"), lines))
        before = self._notice_restart if segments.restarts else None
        judged = yield from audit.judge(records, lines, part[0][1], before=before, ahead=ahead)
        self._silences.add(judged.outcomes)
        yield from self._set_aside(judged.strays)
        if self._selected is not None and not segments.repeat:
            yield from self._missing(part, judged)
        return judged.later

    def _notice_restart(self, record: Record) -> None:
        if record.seq in self._segments.restarts:
            self._audit.restart()

    def _set_aside(self, strays: list[Line]) -> Iterator[Remark]:
        if self._segments.ticks_rise and not self._segments.repeat:
            yield from self._audit.blame_strays(strays)
        else:
            for line in strays:
                self._spare.setdefault(line.tick, []).append(line)

    def _missing(self, part: _Part, judged: Judged) -> Iterator[Remark]:
        """A run that wrote no later line may have been killed before it could write this one."""
        places = {id(record): place for record, place in part}
        following = judged.later[0].tick if judged.later else self._lines.next_tick
        blamed: list[Remark] = []
        for expectation, line in reversed(judged.outcomes):
            if line:
                following = line.tick
            elif expectation.need is REQUIRED:
                clause = missing(expectation, places[id(expectation.record)])
                run_end = self._run_ends[bisect_right(self._run_ends, expectation.record.tick)]
                blamed.append(Unsure(clause) if following >= run_end else clause)
        return reversed(blamed)


class _Lines:
    """Hands out lines by their tick, and passes on whatever comes between them."""

    def __init__(self, found: Iterator[Line | Remark], look_ahead: bool) -> None:
        self._found, self._look_ahead = found, look_ahead
        self._waiting: deque[Line] = deque()

    @property
    def next_tick(self) -> float:
        return self._waiting[0].tick if self._waiting else math.inf

    def up_to(self, tick: int, most: float = math.inf) -> Generator[Remark, None, list[Line]]:
        """Looking ahead keeps one line with a wrong tick from holding up all those behind it."""
        taken: list[Line] = []
        waiting = self._waiting
        while True:
            while len(waiting) < 2 and (each := next(self._found, None)):
                if isinstance(each, Line):
                    waiting.append(each)
                else:
                    yield each
            if not waiting or len(taken) >= most:
                return taken
            if waiting[0].tick > tick and not (self._look_ahead and waiting[-1].tick <= tick):
                return taken
            taken.append(waiting.popleft())

    def rest(self) -> Iterator[Line | Remark]:
        return chain(self._waiting, self._found)
