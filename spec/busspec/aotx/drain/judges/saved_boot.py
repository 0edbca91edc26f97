"""A boot's segments found on disk, and its records against its lines.

Nobody saw which runs there were, or whether one crashed. So where segments are lost or torn, a line may lack its
record; where blocks are stored twice, a record may lack its line; and any early segment may be a new run's.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, islice
from operator import attrgetter

from busspec.aotx.drain import journal, selections
from busspec.aotx.drain.judges.audit import Audit
from busspec.aotx.drain.judges.busfile import Line, tick_of
from busspec.aotx.drain.judges.segments import Block, Frame, read_blocks
from busspec.aotx.drain.judges.shortcut import is_as_rendered
from busspec.aotx.drain.judges.verdicts import Found, Place, Verdicts
from busspec.aotx.drain.renderer import clock_sample
from busspec.aotx.records import FRAME_HEADER, Record
from busspec.model import Holds

_PART, _AHEAD = 2048, 128


class SavedBoot:
    """`sizes` has the path of each segment, in order, and `frames(path)` reads one."""

    def __init__(self, sizes: Mapping[str, int], frames: Callable[[str], Iterable[Frame | Holds]]) -> None:
        self._sizes, self._frames = sizes, frames
        self.records = 0
        self._is_whole = True
        self._repeats = False
        self._ticks_rise = True
        self._restarts: set[int] = set()
        self._tick_place = Place(next(iter(sizes)))

    def is_flawless(
        self,
        lines: Iterator[tuple[str, bytes]],
        earlier_lines: Callable[[str], Iterable[bytes]],
        selected: frozenset[str] | None,
    ) -> bool:
        """If so, there is no need to `check` or `audit`."""
        flaws = []

        def records() -> Iterator[Record]:
            for path in self._sizes:
                for each in read_blocks(self._frames(path)):
                    if isinstance(each, Holds):
                        flaws.append(each)
                        return
                    self.records += len(each.records)
                    yield from each.records

        selected = selections.EVERYTHING if selected is None else selected
        return is_as_rendered(records(), lines, earlier_lines, selected) and not flaws

    def check(self) -> Iterator[Holds | Found]:
        """The segments by themselves."""
        last_seq = last_tick = self.records = 0
        for number, path in enumerate(self._sizes):
            self._is_whole &= path.endswith(journal.segment_name(number))
            size = 0
            for each in read_blocks(self._frames(path)):
                if isinstance(each, Holds):
                    yield each
                    continue
                place, header, records = each
                if header.seq <= last_seq and not self._repeats:
                    yield Found(place, f"block {header.seq} comes after {last_seq}, as after a crash")
                self._repeats |= header.seq <= last_seq
                ticks = [last_tick, *(record.tick for record in records)]
                self._ticks_rise &= ticks == sorted(ticks)
                last_seq, last_tick = header.seq, ticks[-1]
                self.records += len(records)
                size += FRAME_HEADER.size + header.length
            self._is_whole &= size == self._sizes[path]

    def audit(
        self, boot: str, found: Iterator[Line], all_were_read: bool, selected: frozenset[str] | None
    ) -> Verdicts:
        """After `check`. The boot's lines are `found` in the order of writing."""
        audit = Audit(selected, thorough=False)
        audit.has_all_records = self._is_whole
        audit.excuse_missing = self._repeats
        audit.targets.complete = self._is_whole and all_were_read
        stream = _Ticks(found, look_ahead=self._ticks_rise)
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
                    set_aside(stream.up_to(tick))
                    lines += spare.pop(tick, [])
                judging = audit.judge(records, lines, place, before=notice_restart, ahead=ahead)
                _, strays, lines = yield from judging
                if self._ticks_rise and not self._repeats:
                    yield from audit.blame_strays(strays)
                else:
                    # A crash may make a drain store blocks twice, so the records of these may yet come.
                    set_aside(strays)
        for strays in spare.values():
            yield from audit.blame_strays(strays)
        yield from audit.blame_strays(stream.rest())

    def _records(self, boot: int) -> Iterator[Record]:
        """Also notes where the current tick starts, and the records with which a new run may have begun."""
        tick, size = None, None
        for path in self._sizes:
            blocks = (each for each in read_blocks(self._frames(path)) if isinstance(each, Block))
            for place, header, records in blocks:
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
            size = self._sizes[path]


def _parts(tick: Iterator[Record]) -> Iterator[tuple[list[Record], list[Record]]]:
    """A huge tick is judged in parts, each with a sight of the next, so that memory stays small."""
    part = list(islice(tick, _PART))
    while part:
        following = list(islice(tick, _PART))
        yield part, following[:_AHEAD]
        part = following


class _Ticks:
    def __init__(self, lines: Iterator[Line], look_ahead: bool) -> None:
        self._lines, self._look_ahead = lines, look_ahead
        self._next = deque(islice(lines, 2))

    def up_to(self, tick: int, most: float = math.inf) -> list[Line]:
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
