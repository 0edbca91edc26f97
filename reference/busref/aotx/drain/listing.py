"""`busref drain --list`: each stored record, and what a drain makes of it."""

import json

from busspec.aotx.drain.judges.expectations import FORBIDDEN, expect
from busspec.aotx.drain.renderer import Renderer
from busspec.aotx.drain.selections import SELECTED_BY, selected_types
from busspec.aotx.drain.text import decode
from busspec.aotx.messages import FIXED_BYTES, Kind, unpack_message
from busspec.aotx.records import Record, RecordType
from busspec.refusal import Refused

_TYPES = {type.value: type.name.lower().replace("_", "-") for type in RecordType}
_KINDS = {kind.value: kind.name.lower() for kind in Kind}


class Listing:
    def __init__(self, renderer: Renderer, selections: frozenset[str]) -> None:
        self._renderer, self._selected = renderer, selected_types(selections)

    def row(self, record: Record) -> bytes:
        """A JSON line in ASCII, so that no text can steer a terminal."""
        return json.dumps(_described(record) | self._outcome(record), separators=(",", ":")).encode() + b"\n"

    def _outcome(self, record: Record) -> dict[str, object]:
        if record.type not in SELECTED_BY:
            return {"outcome": "no-line"}
        if record.type not in self._selected:
            names = " or ".join(sorted(SELECTED_BY[record.type]))
            return {"outcome": "not-selected", "why": f"--derive does not name {names}"}
        render = self._renderer.message if record.type == RecordType.BUS else self._renderer.event
        try:
            return {"outcome": "line" if render(record, "") else "no-line"}
        except Refused as refusal:
            expected = expect(record, None)
            return {
                "outcome": "refused",
                "reason": refusal.reason,
                "why": str(refusal),
                "rule": expected.rule.id if expected and expected.need is FORBIDDEN else None,
            }


def _described(record: Record) -> dict[str, object]:
    row: dict[str, object] = {
        "boot": f"{record.boot:016x}",
        "tick": record.tick,
        "record": record.seq,
        "type": _TYPES.get(record.type, record.type),
        "writer": record.writer,
    }
    if record.type == RecordType.BUS and len(record.body) >= FIXED_BYTES:
        message = unpack_message(record.body)
        row |= {"kind": _KINDS.get(message.kind, message.kind), "count": message.writer_seq}
        row |= {key: seq for key, seq in [("re", message.re_seq), ("corrects", message.corrects_seq)] if seq}
        row["text"] = _as_on_a_line(message.text)
    elif record.type in (RecordType.CONSOLE, RecordType.NOTE):
        row["text"] = _as_on_a_line(record.body)
    return row


def _as_on_a_line(text: bytes) -> str:
    return decode(text).encode(errors="replace").decode()
