"""What an accepted call's record holds. Its timer, and the bytes after its text, may be anything."""

import math
from collections.abc import Iterator

from busspec.aotx import records
from busspec.aotx.device.state import Call, Device, Result, Written
from busspec.aotx.drain.sources import bus_schema, journal_format, short_of, transport
from busspec.aotx.messages import FIXED_BYTES, TEXT_BYTES, Kind
from busspec.model import Holds
from busspec.rules import Rule, implied, must, should
from busspec.text import shown


def fields(call: Call, record: Written) -> Iterator[Holds]:
    """All that does not depend on earlier appends."""
    yield from _header(call, record)
    yield from _body(call, record)
    yield from _text(call, record)


def _same(rule: Rule, what: str, expected: object, found: object) -> Holds:
    return Holds(rule, expected == found, lambda: f"{what} {expected}", lambda: f"{what} {found}")


# The header

WRITER_STAMPED = must(
    "device.writer.stamped",
    "A record carries its caller's writer id, whatever the text says.",
    bus_schema("The writer identity"),
)
RECORD_HEADER = must(
    "device.record.header",
    "A fresh record has the magic AOTX, layout 1, header size 64, and zero in its flags, source and reserve.",
    journal_format("The record"),
)
RECORD_CLASS = must(
    "device.record.class", "A message's record has class B and type 12.", journal_format("The record types")
)
RECORD_LENGTH = must(
    "device.record.length",
    "The body length covers the 32 fixed bytes and the text, and is at most 192.",
    transport("The record"),
)
RECORD_TICK = must(
    "device.record.tick", "A record carries the tick of its append.", journal_format("The record")
)


def _header(call: Call, record: Written) -> Iterator[Holds]:
    yield _same(WRITER_STAMPED, "writer", call.writer, record.writer)
    yield _same(
        RECORD_HEADER,
        "magic, layout, header size, flags, source and reserve",
        (records.MAGIC, records.LAYOUT, records.RECORD_HEADER_BYTES, 0, 0, 0),
        (record.magic, record.layout, record.header_size, record.flags, record.source_seq, record.reserve),
    )
    of_a_message = (records.CLASS_B, records.RecordType.BUS.value)
    yield _same(RECORD_CLASS, "class and type", of_a_message, (record.record_class, record.type))
    least = FIXED_BYTES + len(record.text)
    yield Holds(
        RECORD_LENGTH,
        least <= record.body_length <= records.BODY_BYTES,
        lambda: f"a body length from {least} to {records.BODY_BYTES}",
        lambda: f"a body length of {record.body_length}",
    )
    yield _same(RECORD_TICK, "tick", call.tick, record.tick)


# The body

RECORD_KIND = must(
    "device.record.kind",
    "A record carries its message's kind and provenance.",
    journal_format("The record bodies"),
)
RECORD_REFERENCES = must(
    "device.record.references",
    "A rank, an answer and a correction carry the whole sequence of the record that they name.",
    journal_format("The record bodies"),
)
RECORD_SCORE = must(
    "device.record.score",
    "A rank carries its score. One outside 0 to 1 is kept, clamped or refused.",
    journal_format("The record bodies"),
)

REFERRING_KINDS = (Kind.RANK, Kind.ANSWER)
SMALLEST_NORMAL_SCORE = 2.0**-126


def _body(call: Call, record: Written) -> Iterator[Holds]:
    """A kind that has no target may drop one, and the score of any kind but a rank means nothing."""
    given, kept = (call.kind, call.provenance), (record.kind, record.provenance)
    yield _same(RECORD_KIND, "kind and provenance", given, kept)
    if record.re_seq or (call.re_seq and call.kind in REFERRING_KINDS):
        yield _same(RECORD_REFERENCES, "re", call.re_seq, record.re_seq)
    if call.corrects_seq or record.corrects_seq:
        yield _same(RECORD_REFERENCES, "corrects", call.corrects_seq, record.corrects_seq)
    if call.kind == Kind.RANK:
        verdict = _same(RECORD_SCORE, "score", call.score, record.score)
        yield verdict._replace(held=_may_record_score(call.score, record.score))


def _may_record_score(given: float, kept: float) -> bool:
    if math.isnan(given):
        return math.isnan(kept) or 0 <= kept <= 1
    flushed_to_zero = kept == 0 and abs(given) < SMALLEST_NORMAL_SCORE
    return kept in (given, min(max(given, 0), 1)) or flushed_to_zero


# The text

TEXT_WHOLE = must(
    "device.text.whole",
    "A text of up to 160 bytes is accepted, and recorded byte for byte.",
    bus_schema("The seven kinds"),
)
TEXT_LIMIT = must(
    "device.text.limit",
    "A text over 160 bytes is refused, or cut to a beginning of at most 160 bytes.",
    bus_schema("The seven kinds"),
)
TEXT_MOST = should(
    "device.text.most",
    "A text that is cut keeps 160 bytes, or as many whole characters as fit in them.",
    short_of(bus_schema("The seven kinds"), "sets the limit, but does not say where a longer text is cut"),
    follows=("device.text.whole", "device.text.limit"),
)


def _text(call: Call, record: Written) -> Iterator[Holds]:
    def found() -> str:
        fits = record.text_length <= TEXT_BYTES
        words = shown_text(record.text) if fits else f"a text length of {record.text_length}"
        wrong = [at for at, byte in enumerate(record.text) if call.text[at : at + 1] != bytes([byte])]
        return f"{words}, first wrong at offset {wrong[0]}" if wrong else words

    if len(call.text) <= TEXT_BYTES:
        is_whole = (record.text_length, record.text) == (len(call.text), call.text)
        yield Holds(TEXT_WHOLE, is_whole, lambda: shown_text(call.text), found)
        return
    is_cut = record.text_length <= TEXT_BYTES and call.text.startswith(record.text)
    yield Holds(TEXT_LIMIT, is_cut, f"at most the first {TEXT_BYTES} bytes of the text", found)
    if is_cut:
        least = shortest_cut(call.text)
        yield Holds(TEXT_MOST, record.text_length >= least, f"at least {least} bytes", found)


def shortest_cut(text: bytes) -> int:
    """A character has up to four bytes, so keeping it whole costs up to three."""
    if not is_utf8(text):
        return TEXT_BYTES - 3
    return len(text[:TEXT_BYTES].decode(errors="ignore").encode())


def is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


def shown_text(text: bytes) -> str:
    return shown(text) if len(text) < 24 else f"{len(text)} bytes, {shown(text[:10])} to {shown(text[-10:])}"


# Beside the boot's other records

RECORD_BOOT = must(
    "device.record.boot", "All records of one boot carry the same boot id.", journal_format("The record")
)
RECORD_UNEDITED = must(
    "device.record.unedited",
    "A message never changes the earlier record that it names.",
    implied(bus_schema("Corrections and references"), "a correction is appended, and edits nothing"),
)


def among_others(device: Device, record: Written, result: Result) -> Iterator[Holds]:
    if first := next(iter(device.messages.values()), None):
        yield _same(RECORD_BOOT, "boot id", first.record.boot, record.boot)
    for seq, now in result.named.items():
        changed = [at for at, byte in enumerate(device.messages[seq].record.data) if byte != now.data[at]]
        yield Holds(
            RECORD_UNEDITED, not changed, f"record {seq} as it was", f"changes at the offsets {changed}"
        )
