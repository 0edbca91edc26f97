"""The records of one boot as a drain stored them, with no sight of the calls that made them.

Less can be blamed than in a run. Records may have been lost on the way, which shows as a gap between two blocks, and
their counts with them. Threads may take their counts in one order and their sequences in another. A score is kept
as it was given, and a message that is written during a replay has a flag that says so.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter

from busspec.aotx.device import admission, counting, record
from busspec.aotx.device.state import Call
from busspec.aotx.drain.judges.segments import Block
from busspec.aotx.drain.judges.verdicts import Found, Place, Verdicts, broken
from busspec.aotx.messages import FIXED, FIXED_BYTES, MAX_SLOTS, TEXT_BYTES, WRITER_NAMES
from busspec.aotx.records import CLASS_B, Flag, Record, RecordType
from busspec.model import Holds
from busspec.rules import Rule

_BUS, _FLAGS = RecordType.BUS, (0, int(Flag.DURING_REPLAY))
_ADMITTED = {
    (int(kind), provenance)
    for kind in admission.KINDS
    for provenance in (0, *map(int, admission.PROVENANCES))
    if not admission.objections(Call(0, kind, b"", provenance), MAX_SLOTS)
}
_HOLES_KEPT = 1024
"""For each writer, besides those of the latest two ticks."""


@dataclass(slots=True)
class _Hole:
    """Counts that a writer has passed over, so far."""

    first: int
    last: int
    tick: int
    losses: int
    """How often records had been lost when the writer's message before it was stored."""
    place: Place
    after: int
    """The sequence of the record that passed them over."""


@dataclass(slots=True)
class _Writer:
    highest: int = 0
    losses: int = 0
    holes: list[_Hole] = field(default_factory=list)


class StoredRecords:
    def __init__(self) -> None:
        self._boot: int | None = None
        self._last_seq = self._tick = self._earlier_tick = self._losses = 0
        self._writers = {writer: _Writer() for writer in WRITER_NAMES}

    def add(self, block: Block) -> Iterator[Holds | Found]:
        """Each block once, in order."""
        place, header, records = block
        if not records:
            return
        if self._boot is None:
            self._boot = header.boot
        if header.tick != self._tick:
            self._earlier_tick, self._tick = self._tick, header.tick
        if records[0].seq > self._last_seq + 1:
            if self._last_seq:
                yield Found(place, f"records {self._last_seq + 1} to {records[0].seq - 1} are lost")
            self._losses, self._last_seq = self._losses + 1, records[0].seq - 1
        for each in records:
            if each.seq != self._last_seq + 1:
                rule = counting.SEQ_CONTIGUOUS if each.seq > self._last_seq else counting.SEQ_RISING
                yield broken(rule, place, f"record {self._last_seq + 1}", f"record {each.seq}")
                self._losses += 1
            self._last_seq = each.seq
            if each.boot != self._boot:
                yield _fault(record.RECORD_BOOT, place, each, f"boot {self._boot:016x}", f"{each.boot:016x}")
            if each.type == _BUS:
                yield from self._message(each, place)

    def end(self) -> Verdicts:
        """A count that was passed over in the last tick may be on a record that was never stored."""
        for writer, state in self._writers.items():
            yield from self._unfilled(writer, [hole for hole in state.holes if hole.tick != self._tick])

    def _message(self, stored: Record, place: Place) -> list[Holds]:
        if len(stored.body) < FIXED_BYTES:
            self._losses += 1  # of its count
            return [
                _fault(record.RECORD_LENGTH, place, stored, "a body of 32 bytes or more", len(stored.body))
            ]
        kind, provenance, count, _, _, _, length = FIXED.unpack_from(stored.body)
        state = self._writers.get(stored.writer)
        faults: list[Holds] = []
        if state is None or (kind, provenance) not in _ADMITTED:
            faults += _admission(stored, place, kind, provenance)
        if stored.record_class != CLASS_B:
            faults.append(_fault(record.RECORD_CLASS, place, stored, f"class {CLASS_B}", stored.record_class))
        if stored.flags not in _FLAGS:
            faults.append(_fault(record.RECORD_HEADER, place, stored, "no flag but a replay's", stored.flags))
        if FIXED_BYTES + length > len(stored.body):
            rule = record.TEXT_LIMIT if length > TEXT_BYTES else record.RECORD_LENGTH
            room = f"a text of at most {TEXT_BYTES if length > TEXT_BYTES else len(stored.body) - FIXED_BYTES} bytes"
            faults.append(_fault(rule, place, stored, room, f"a text length of {length}"))
        if state and count == state.highest + 1:
            state.highest, state.losses = count, self._losses
        elif state:
            faults += self._count_out_of_turn(stored, place, count, state)
        return faults

    def _count_out_of_turn(self, stored: Record, place: Place, count: int, state: _Writer) -> Verdicts:
        holes = state.holes
        if count > state.highest:
            holes.append(_Hole(state.highest + 1, count - 1, self._tick, state.losses, place, stored.seq))
            state.highest, state.losses = count, self._losses
            while len(holes) > _HOLES_KEPT and holes[0].tick not in (self._tick, self._earlier_tick):
                yield from self._unfilled(stored.writer, [holes.pop(0)])
            return
        at = bisect_right(holes, count, key=attrgetter("first")) - 1
        if at >= 0 and count <= holes[at].last:
            pieces = replace(holes[at], last=count - 1), replace(holes[at], first=count + 1)
            holes[at : at + 1] = [piece for piece in pieces if piece.first <= piece.last]
        elif count == 0:
            yield _fault(counting.COUNT_FIRST, place, stored, "a count from 1", 0)
        else:
            yield _fault(counting.COUNT_NEXT, place, stored, "a count of its own", f"count {count} again")

    def _unfilled(self, writer: int, holes: list[_Hole]) -> Verdicts:
        for hole in holes:
            if hole.losses == self._losses:
                rule = counting.COUNT_FIRST if hole.first == 1 else counting.COUNT_NEXT
                observed = f"none, though no record is lost and record {hole.after} has a higher count"
                yield broken(
                    rule, hole.place, f"a message with count {hole.first} from writer {writer}", observed
                )


def _admission(stored: Record, place: Place, kind: int, provenance: int) -> Verdicts:
    """A journal does not say how many slots its device had, so it may have had the most."""
    for reason, rule in admission.objections(Call(stored.writer, kind, b"", provenance), MAX_SLOTS).items():
        what = (
            f"writer {stored.writer}"
            if reason == "bad-writer"
            else f"kind {kind} with provenance {provenance}"
        )
        yield broken(rule, place, f"a message of {what} to be refused", f"it as record {stored.seq}")


def _fault(rule: Rule, place: Place, stored: Record, expected: str, found: object) -> Holds:
    return broken(rule, place, f"{expected} in record {stored.seq}, of writer {stored.writer}", str(found))
