"""One record, read field by field so that a wrong field hides no other, and judged against its call."""

from collections.abc import Iterator
from typing import NamedTuple

from buscheck.aotx.device.steps import told_text
from busspec.aotx import messages, records
from busspec.aotx.device import append as spec
from busspec.aotx.device import latitude
from busspec.aotx.messages import FIXED_BYTES, TEXT_BYTES, Kind
from busspec.rules import Rule


class Judgement(NamedTuple):
    rule: Rule
    held: bool
    expected: str
    observed: str


def same(rule: Rule, what: str, expected: object, observed: object) -> Judgement:
    return Judgement(rule, expected == observed, f"{what} {expected}", f"{what} {observed}")


class Written:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.magic, self.layout, self.header_size, self.boot, self.tick, self.seq, _, *rest = (
            records.RECORD.unpack(data)
        )
        self.writer, self.record_class, self.type, self.flags, self.body_length, self.source, body = rest
        self.reserve = int.from_bytes(data[60:64], "little")
        self.kind, self.provenance, self.count, self.re_seq, self.corrects_seq, self.score, self.length = (
            messages.FIXED.unpack_from(body)
        )
        self.text: bytes = body[FIXED_BYTES:][: self.length]

    def is_message_of(self, call: spec.Call) -> bool:
        mine = (self.type, self.writer, self.kind, self.provenance, self.tick)
        return mine == (records.RecordType.BUS, call.writer, call.kind, call.provenance, call.tick)

    def judged(self, call: spec.Call) -> Iterator[Judgement]:
        """Everything that does not depend on earlier appends."""
        yield same(spec.WRITER_STAMPED, "writer", call.writer, self.writer)
        yield from self._header(call)
        yield same(
            spec.RECORD_KIND,
            "kind and provenance",
            (call.kind, call.provenance),
            (self.kind, self.provenance),
        )
        yield from self._references(call)
        if call.kind == Kind.RANK:
            held = latitude.may_record_score(call, self.score)
            yield Judgement(spec.RECORD_SCORE, held, f"score {call.score}", f"score {self.score}")
        yield from self._text(call)

    def _header(self, call: spec.Call) -> Iterator[Judgement]:
        yield same(spec.RECORD_HEADER, "magic", records.MAGIC, self.magic)
        fields = {
            "layout": (records.LAYOUT, self.layout),
            "header size": (records.RECORD_HEADER_BYTES, self.header_size),
            "flags": (0, self.flags),
            "source sequence": (0, self.source),
            "reserved word": (0, self.reserve),
        }
        yield from (
            same(spec.RECORD_HEADER, name, *pair) for name, pair in fields.items() if pair[0] != pair[1]
        )
        wanted = (records.CLASS_B, records.RecordType.BUS.value)
        yield same(spec.RECORD_CLASS, "class and type", wanted, (self.record_class, self.type))
        least = FIXED_BYTES + len(self.text)
        yield Judgement(
            spec.RECORD_LENGTH,
            least <= self.body_length <= records.BODY_BYTES,
            f"a body length from {least} to {records.BODY_BYTES}",
            f"a body length of {self.body_length}",
        )
        yield same(spec.RECORD_TICK, "tick", call.tick, self.tick)

    def _references(self, call: spec.Call) -> Iterator[Judgement]:
        if call.re_seq or self.re_seq:
            held = latitude.may_record_re(call, self.re_seq)
            yield Judgement(spec.RECORD_REFERENCES, held, f"re {call.re_seq}", f"re {self.re_seq}")
        if call.corrects_seq or self.corrects_seq:
            yield same(spec.RECORD_REFERENCES, "corrects", call.corrects_seq, self.corrects_seq)

    def _text(self, call: spec.Call) -> Iterator[Judgement]:
        observed = told_text(self.text) if self.length <= TEXT_BYTES else f"a text length of {self.length}"
        if changed := [at for at, byte in enumerate(self.text) if call.text[at : at + 1] != bytes([byte])]:
            observed += f", first wrong at offset {changed[0]}"
        if len(call.text) <= TEXT_BYTES:
            whole = (self.length, self.text) == (len(call.text), call.text)
            yield Judgement(spec.TEXT_WHOLE, whole, told_text(call.text), observed)
            return
        cut = self.length <= TEXT_BYTES and latitude.is_cut_of(self.text, call.text)
        yield Judgement(spec.TEXT_LIMIT, cut, f"at most the first {TEXT_BYTES} bytes of the text", observed)
        if cut:
            least = latitude.shortest_cut(call.text)
            yield Judgement(latitude.TEXT_MOST, self.length >= least, f"at least {least} bytes", observed)
