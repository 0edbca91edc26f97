"""The journal as a file. It has no bound, so it is judged a line at a time.

It may begin at any sequence, and a line that is no JSON object may be one that a crash tore.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from busspec.agentbus import records
from busspec.agentbus.audit.facts import Remark, of_event
from busspec.agentbus.events import journal, record, sanitizing
from busspec.agentbus.records import Record

_REQUIRED = ("schemaVersion", "eventId", "sequence", "timestamp", "type", "data")


class Schema(NamedTuple):
    """`events/event`. To ask is cheap, and to explain is not."""

    fits: Callable[[Record], bool]
    misfit: Callable[[Record], str | None]


class Lines:
    def __init__(self, schema: Schema) -> None:
        self.objects = 0
        """How many of the lines were JSON objects."""
        self._schema = schema
        self._last = 0
        # Ids are kept end to end, in half the memory of a set. `evt_` is in no id but at its start.
        self._ids: defaultdict[int, str] = defaultdict(str)

    def read(self, number: int, data: bytes) -> tuple[Record | None, list[Remark]]:
        """The event that readers find on the next line, given without its line feed, and what is wrong with it."""
        if len(data) >= record.MAX_LINE_BYTES:
            self.objects += data.startswith(b"{")
            return None, [of_event(number, record.BOUNDED, record.TOO_LONG)]
        event = record.fields_of(data)
        if event is None:
            return None, [of_event(number, None, lambda: _skipped(data))] if data.strip() else []
        self.objects += 1
        remarks = []
        if not self._schema.fits(event):
            remarks.append(of_event(number, record.SCHEMA, lambda: str(self._schema.misfit(event))))
            if not self._is_sound(event):
                return None, remarks

        last, sequence = self._last, event["sequence"]
        if last and sequence != last + 1:
            rule = journal.NO_GAP if sequence > last else journal.SEQUENCE
            remarks.append(of_event(number, rule, lambda: f"the sequence {sequence} follows {last}"))
        self._last = sequence

        given = event["eventId"]
        if given in self._ids[bucket := hash(given) & 0x1FFFF]:
            remarks.append(of_event(number, record.UNIQUE_ID, f"an earlier event has the id {given}"))
        else:
            self._ids[bucket] += given

        # What is a credential is a matter of judgement, and the files cannot show it.
        if sanitizing.has_a_hint(data.decode()) and (leak := sanitizing.suspicion(event["data"])):
            remarks.append(of_event(number, leak, "its data holds what looks like a credential", True))
        return event, remarks

    def _is_sound(self, event: Record) -> bool:
        """Readers look at these keys alone, and the schema is the quicker judge of them."""
        return self._schema.fits({key: event.get(key) for key in _REQUIRED}) or record.is_sound(event)


def _skipped(data: bytes) -> str:
    reason = ""
    try:
        records.parse(data)
    except ValueError as error:
        reason = f": {error}"
    return f"readers skip this line, which a crash may have torn{reason}"
