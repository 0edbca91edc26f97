"""The renderer: records in, lines out.

>>> from busspec.aotx.messages import Kind, Message, pack_message
>>> note = Record(RecordType.BUS, pack_message(Message(Kind.NOTE, b"hello")), writer=1024, seq=1)
>>> Renderer().render([note], Instant(0, 0))[:48]
b'{"v":1,"run":"aotx","agent":"agent-0","seq":1,"t'
"""

from collections.abc import Callable, Iterable

from busspec.aotx.drain import derived, envelope, kinds, references
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.numbering import Numbering
from busspec.aotx.drain.report import Counters, Requests
from busspec.aotx.drain.selections import EVERYTHING, selected_types
from busspec.aotx.records import Record, RecordType
from busspec.refusal import Refused

__all__ = ["Renderer", "clock_sample"]

_BUS, _TICK_START = RecordType.BUS, RecordType.TICK_START


def clock_sample(record: Record) -> int | None:
    """The feeder's wall clock, if this record carries it. Samples count whatever is selected."""
    if record.type == _TICK_START and len(record.body) >= 8:
        return int.from_bytes(record.body[:8], "little")
    return None


class Renderer:
    """The memory of one run of a drain. `open_day(day)` gives the lines already in that day's file."""

    def __init__(
        self,
        selections: frozenset[str] = EVERYTHING,
        open_day: Callable[[str], Iterable[bytes]] = lambda day: (),
    ) -> None:
        self.counters = Counters()
        self._selected = selected_types(selections)
        self._open_day = open_day
        self._day = ""
        self._numbering = Numbering()
        self.start_boot()

    def start_boot(self) -> None:
        """Record sequences start again with each boot, so what was known of the last one is void."""
        self._map = references.ReferenceMap()
        self._requests = Requests(self.counters)
        self._sample = 0

    def turn_to(self, day: str) -> None:
        if day != self._day:
            self._numbering = Numbering(self._open_day(day))
            self._day = day

    def render(self, records: Iterable[Record], now: Instant) -> bytes:
        """The lines to append to the file of `now`'s day."""
        ts, lag = envelope.timestamp(now), envelope.lag(now, self._sample)
        day = envelope.day(ts)
        lines = []
        for record in records:
            if record.type in self._selected:
                try:
                    said = self.message(record, day) if record.type == _BUS else self.event(record, day)
                except Refused:
                    self.counters.refused += 1
                    continue
                if said:
                    name, seq, content = said
                    lines.append(envelope.line(name, seq, ts, content, record, lag))
            elif (sample := clock_sample(record)) is not None:
                self._sample, lag = sample, envelope.lag(now, sample)
        return "".join(lines).encode()

    def message(self, record: Record, day: str) -> tuple[str, int, envelope.Content]:
        name, message = kinds.admit(record)
        self.turn_to(day)
        text = kinds.check(message)
        seq = self._numbering.take(name, message.writer_seq)
        id = f"{name}-{seq}"
        if message.kind in references.REFERRING or message.corrects_seq:
            about, corrected = self._map.about(message, day), self._map.corrected(message, day)
            missing = references.gaps(message, about, corrected)
            content = references.relate(kinds.content(message, text, id, about), text, corrected, missing)
            self.counters.gaps_in_the_map += len(missing)
        else:
            content = kinds.content(message, text, id, None)
        self._map.enter(record.seq, message.kind, id, day)
        self.counters.messages += 1
        return name, seq, content

    def event(self, record: Record, day: str) -> tuple[str, int, envelope.Content] | None:
        self.counters.console += record.type == RecordType.CONSOLE
        if record.type == RecordType.TOOL_REQUEST and not self._requests.waits(record):
            return None
        said = derived.derive(record)
        if said is None:
            return None
        name, content = said
        self.turn_to(day)
        self.counters.notes += content.type == "note"
        if record.type == RecordType.SEQUENCE:
            self.counters.sequences += 1
        elif record.type not in (RecordType.CONSOLE, RecordType.NOTE):
            self.counters.events += 1
        return name, self._numbering.take(name), content
