"""The records of a boot found on disk, against its lines.

Where segments are lost or torn, a line may lack its record. Where blocks are stored twice, a record may lack its
line. Any early segment may be a new run's, and any run may have been killed between storing a block and writing its
lines, in either order.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, groupby, islice, pairwise, takewhile
from operator import attrgetter, itemgetter

from busspec.aotx.drain import selections
from busspec.aotx.drain.judges.audit import Audit, Judged, missing
from busspec.aotx.drain.judges.busfile import Line
from busspec.aotx.drain.judges.expectations import REQUIRED
from busspec.aotx.drain.judges.line_queue import LineQueue
from busspec.aotx.drain.judges.saved_segments import SavedSegments
from busspec.aotx.drain.judges.segments import Block
from busspec.aotx.drain.judges.shortcut import pass_over
from busspec.aotx.drain.judges.silences import Silences
from busspec.aotx.drain.judges.verdicts import Place, Remark, Unsure
from busspec.aotx.drain.renderer import clock_sample
from busspec.aotx.records import Record

_PART, _AHEAD = 256, 64
"""Records are judged so many at a time, with a sight of so many more of their last tick, to keep memory small."""

_Part = list[Block]
_TICK, _SEQ, _FILE = attrgetter("tick"), attrgetter("seq"), attrgetter("file")


class SavedBoot:
    """The segments have been checked. The boot's lines come in the order of writing."""

    def __init__(
        self, boot: str, segments: SavedSegments, lines: LineQueue, selected: frozenset[str] | None
    ) -> None:
        self._boot, self._segments, self._lines, self._selected = int(boot, 16), segments, lines, selected
        self._audit = Audit(selected, thorough=False)
        self._audit.has_all_records = self._audit.targets.complete = segments.are_whole
        self._audit.excuse_missing = True
        self._silences = Silences()
        self._run_ends = [*sorted(segments.restarts.values()), math.inf]
        self._spare: dict[int, list[Line]] = {}
        """Lines whose records may yet come, by tick."""

    def audit(self) -> Iterator[Remark]:
        for part, following in pairwise(chain(self._parts(), [[]])):
            records = list(_records_of(part))
            if self._segments.ticks_rise and self._segments.restarts.keys().isdisjoint(map(_SEQ, records)):
                del records[: pass_over(records, self._lines, self._audit, self._silences)]
            if records:
                yield from self._judge(records, part, following)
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
        part: _Part = []
        size = 0
        for piece in self._pieces():
            changes_tick = part and part[-1].records[0].tick != piece.records[0].tick
            if size + len(piece.records) > _PART or (changes_tick and not self._segments.ticks_rise):
                yield part
                part, size = [], 0
            part.append(piece)
            size += len(piece.records)
        if part:
            yield part

    def _pieces(self) -> Iterator[Block]:
        """Blocks, cut to the size of a part, and without the records that have no bearing on a line."""
        boot, selectable = self._boot, selections.SELECTED_BY
        for place, header, records in self._segments.blocks():
            # A record of another boot has its line among that boot's.
            kept = [
                each
                for each in records
                if (each.type in selectable and each.boot == boot) or clock_sample(each) is not None
            ]
            ticks = [kept] if self._segments.ticks_rise else [[*tick] for _, tick in groupby(kept, _TICK)]
            for tick in ticks:
                for start in range(0, len(tick), _PART):
                    yield Block(place, header, tick[start : start + _PART])

    def _judge(self, records: list[Record], part: _Part, following: _Part) -> Iterator[Remark]:
        audit, segments = self._audit, self._segments
        first, last = records[0].tick, records[-1].tick
        ahead = list(takewhile(lambda each: each.tick == last, islice(_records_of(following), _AHEAD)))
        if segments.ticks_rise:
            while early := (yield from self._lines.up_to(first - 1, _PART, look_ahead=True)):
                yield from self._set_aside(early)
            room = len(records) + len(ahead) + _AHEAD if ahead else _PART * 64
            lines = yield from self._lines.up_to(last, room, look_ahead=True)
        else:
            yield from self._set_aside((yield from self._lines.up_to(last, math.inf, look_ahead=False)))
            lines = self._spare.pop(last, [])
        audit.targets.complete &= not any(file.unreadable for file in set(map(_FILE, lines)))
        before = self._notice_restart if segments.restarts else None
        judged = yield from audit.judge(records, lines, part[0].place, before=before, ahead=ahead)
        self._lines.put_back(judged.later)
        self._silences.add(judged.outcomes)
        yield from self._set_aside(judged.strays)
        if self._selected is not None and not segments.repeat:
            yield from self._missing(part, judged)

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
        if all(map(itemgetter(1), judged.outcomes)):
            return iter(())
        places = {id(record): block.place for block in part for record in block.records}
        following = self._lines.next_tick
        blamed: list[Remark] = []
        for expectation, line in reversed(judged.outcomes):
            if line:
                following = line.tick
            elif expectation.need is REQUIRED:
                clause = missing(expectation, places[id(expectation.record)])
                run_end = self._run_ends[bisect_right(self._run_ends, expectation.record.tick)]
                blamed.append(Unsure(clause) if following >= run_end else clause)
        return reversed(blamed)


def _records_of(part: _Part) -> Iterator[Record]:
    return chain.from_iterable(block.records for block in part)
