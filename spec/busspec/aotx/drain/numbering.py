"""Sequence numbers, across boots and days.

Each writer counts its messages from 1 in every boot, but one daily file may span many boots, and an id has
to mean one line of that file. So a line keeps its writer's count if it can, and otherwise takes the next
free number. Lines of other records have no count of their own, and always take the next free number.

Here the next free number is the one after the writer's highest, and holes below that are never filled.
A drain may fill them.
"""

import json
import re
from collections.abc import Iterable

from busspec.aotx.drain.sources import bus_schema, short_of
from busspec.aotx.messages import WRITER_NAMES
from busspec.rules import must, should

__all__ = ["Numbering", "ids_in"]

_SOURCE = bus_schema("Sequence numbers")

UNIQUE = must(
    "drain.seq.unique",
    "No two lines of a file have the same writer and `seq`.",
    _SOURCE,
    follows=("drain.file.torn-line",),
)
RECOVERED = must(
    "drain.seq.recovered",
    "A drain reads the numbers that a file already holds before it appends.",
    _SOURCE,
    follows=("drain.file.torn-line", "drain.seq.unique"),
)
KEPT = must(
    "drain.seq.kept",
    "A message keeps its writer sequence if that is above the writer's lines so far.",
    _SOURCE,
    follows=("drain.seq.next-free", "drain.file.append-only"),
)
NEXT_FREE = must(
    "drain.seq.next-free",
    "A line that does not keep a writer sequence takes the next free number.",
    _SOURCE,
    follows=("drain.derived.nothing-else",),
)
REFUSAL = should(
    "drain.seq.refusal",
    "A refused record takes no number.",
    short_of(_SOURCE, "does not say whether a refused record's number counts as used"),
)


class Numbering:
    """The numbers of one daily file. Nothing carries over from another."""

    def __init__(self, existing_lines: Iterable[bytes] = ()) -> None:
        self._highest = dict.fromkeys(WRITER_NAMES.values(), 0)
        for line in existing_lines:
            for name, seq in ids_in(line):
                if name in self._highest:
                    self._highest[name] = max(self._highest[name], seq)

    def take(self, name: str, wanted: int = 0) -> int:
        highest = self._highest[name]
        seq = self._highest[name] = wanted if wanted > highest else highest + 1
        return seq


_ID = re.compile(rb'"agent"\s*:\s*"([a-z0-9-]+)"\s*,\s*"seq"\s*:\s*([0-9]{1,20})')


def ids_in(line: bytes) -> list[tuple[str, int]]:
    """The id of a line. From one that a crash tore, or glued to the next, every id that can still be read."""
    try:
        match json.loads(line):
            case {"agent": str(name), "seq": int(seq)}:
                return [(name, seq)]
        return []
    except (ValueError, RecursionError):
        return [(name.decode(), int(seq)) for name, seq in _ID.findall(line)]
