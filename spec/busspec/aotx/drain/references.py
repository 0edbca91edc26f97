"""Ranks, answers and corrections.

On the device a message names another by its record sequence. On disk it has to name it by id, so the drain
remembers the ids that it gave out. A reference that it cannot turn into an id is a *gap*: the line is still
written, and says which record it meant.

A drain must remember the messages among the latest 65,536 records of its own run. It may remember more:
older messages, those of an earlier run on the same boot, and the lines of records that are not messages.
"""

from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.sources import bus_schema, short_of
from busspec.aotx.drain.text import escape
from busspec.aotx.messages import Kind, Message
from busspec.rules import must, should

__all__ = ["RANKABLE", "REFERRING", "WINDOW", "ReferenceMap", "gaps", "relate"]

_SOURCE = bus_schema("Corrections and references")

RESOLVED = must(
    "drain.ref.resolved", "A rank or an answer names its target by the id on the target's line.", _SOURCE
)
CORRECTION = must(
    "drain.ref.correction",
    'A resolved correction, and no other line, has `req: ["msg-relations"]`, the corrected id and a reason.',
    _SOURCE,
    follows=("drain.ref.resolved",),
)
REMEMBERED = must(
    "drain.ref.window", "A message among the latest 65,536 records can be referred to.", _SOURCE
)
RANK_TARGET = must(
    "drain.ref.rank-target", "A rank of anything but a finding or a handoff becomes a note.", _SOURCE
)
UNRESOLVED = must(
    "drain.ref.unresolved",
    "A line whose target is unavailable says which record it meant, and a rank or answer becomes a note.",
    _SOURCE,
    follows=("drain.ref.correction",),
)
GAP_FORM = should(
    "drain.ref.gap-form",
    "`unresolved` is one string of record sequences, and a note that stands for a rank or answer has `kind`.",
    short_of(_SOURCE, "asks that the missing relation be stated, but not in what form"),
    follows=("drain.ref.unresolved", "drain.ref.correction"),
)
SAME_FILE = should(
    "drain.ref.same-file",
    "A target in another daily file is unresolved, since its id means nothing in this one.",
    short_of(
        bus_schema("Sequence numbers"),
        "makes an id unique only within its file, and says nothing of midnight",
    ),
)

WINDOW = 65_536

REFERRING = frozenset({Kind.RANK, Kind.ANSWER})
RANKABLE = frozenset({Kind.FINDING, Kind.HANDOFF})
_RANK = Kind.RANK


class ReferenceMap:
    """One slot for each record sequence modulo 65,536. An entry lasts until another message lands on it."""

    def __init__(self) -> None:
        self._slots: dict[int, tuple[int, int, str, str]] = {}

    def enter(self, record_seq: int, kind: int, id: str, day: str) -> None:
        if record_seq:
            self._slots[record_seq % WINDOW] = (record_seq, kind, id, day)

    def about(self, message: Message, day: str) -> str | None:
        return self._find(message.re_seq, day, message.kind == _RANK) if message.kind in REFERRING else None

    def corrected(self, message: Message, day: str) -> str | None:
        """Any kind may correct any message, whoever wrote it."""
        return self._find(message.corrects_seq, day, to_rank=False)

    def _find(self, record_seq: int, day: str, to_rank: bool) -> str | None:
        entry = self._slots.get(record_seq % WINDOW)
        if entry is None:
            return None
        held_seq, kind, id, written_on = entry
        return (
            id if held_seq == record_seq and written_on == day and (kind in RANKABLE or not to_rank) else None
        )


def gaps(message: Message, about: str | None, corrected: str | None) -> list[int]:
    missing = [message.re_seq] if message.kind in REFERRING and about is None else []
    if message.corrects_seq and corrected is None:
        missing.append(message.corrects_seq)
    return missing


def relate(content: Content, text: str, corrected: str | None, missing: list[int]) -> Content:
    """Add the correction and the gaps. A correction's reason is its own whole text."""
    fields = content.fields
    if corrected:
        fields += f',"corrects":["{corrected}"],"reason":"{escape(text)}"'
    if missing:
        fields += f',"unresolved":"{",".join(map(str, missing))}"'
    return Content(content.type, fields, relations=corrected is not None)
