"""Edits to the C example's bus: faults that the suite must catch, and choices that it must accept."""

from typing import NamedTuple


class Fault(NamedTuple):
    rule: str
    edits: list[tuple[str, str]]
    also: tuple[str, ...] = ()
    """Other rules that the same fault truly breaks."""


def fault(rule, *pieces, also=()):
    edits = list(zip(pieces[::2], pieces[1::2], strict=True))
    return Fault(f"device.{rule}", edits, tuple(f"device.{other}" for other in also))


TOP = '#include "bus.h"'
START = "int place = place_of(writer);"
REFUSE = "TAKE_NEXT(refusals);"
CUT = "if (length > TEXT_BYTES) length = TEXT_BYTES;"
COUNT = "uint32_t count = TAKE_NEXT(counts[place]);"
SEQ = "unsigned long seq = TAKE_NEXT(last_seq);"
DONE = "    return seq;"
SYSTEM = "if (writer < SYSTEM_WRITERS) return (int)writer;"
BOUND = "if (writer - FIRST_AGENT >= BUS_SLOTS) return -1;"
SCORE = "kind == RANK ? bits_of(score) : 0"
CLEAR_COUNTS = "for (int i = 0; i < SYSTEM_WRITERS + BUS_SLOTS; i++) counts[i] = 0;"
LINES = ("drain.lines",)

# A read and a write with a pause between them: what `counter++` is to a GPU, whose threads move in step.
RACY = f"""{TOP}
int usleep(unsigned);
#define RACY_NEXT(counter) \\
    __extension__({{ unsigned long seen = (counter); usleep(3000); (counter) = seen + 1; }})"""

FAULTS = {
    "dies-on-a-cost": fault("harness.answers", START, f"if (kind == 6) __builtin_trap(); {START}"),
    "console-refused": fault("writer.system", SYSTEM, "if (writer < 3) return (int)writer;"),
    "fixed-64-slots": fault("writer.agents", BOUND, "if (writer - FIRST_AGENT >= 64) return -1;"),
    "last-slot-refused": fault("writer.agents", ">= BUS_SLOTS", ">= BUS_SLOTS - 1"),
    "writer-4-accepted": fault("writer.unused", SYSTEM, f"{SYSTEM} if (writer == 4) return 3;"),
    "one-slot-too-many": fault(
        "writer.beyond", ">= BUS_SLOTS", "> BUS_SLOTS", "counts[SYSTEM_WRITERS + BUS_SLOTS]", "counts[300]",
        "i < SYSTEM_WRITERS + BUS_SLOTS", "i < 300",
    ),
    "writer-in-16-bits": fault("writer.beyond", START, "int place = place_of((uint16_t)writer);"),
    "text-names-the-writer": fault(
        "writer.stamped",
        "store(record + 40, 4, writer);",
        'store(record + 40, 4, length > 6 && !__builtin_memcmp(text, "system:", 7) ? 0 : writer);',
        also=LINES,
    ),
    "slot-for-writer": fault("writer.stamped", "40, 4, writer", "40, 4, writer % 1024", also=LINES),
    "cost-refused": fault("kind.seven", "kind > LAST_KIND", "kind > LAST_KIND || kind == 6"),
    "kind-8-accepted": fault("kind.unknown", "LAST_KIND = 7", "LAST_KIND = 8"),
    "finding-without-provenance": fault("provenance.finding", "provenance >= 1 && ", ""),
    "testimony-refused": fault("provenance.finding", "LAST_PROVENANCE = 4", "LAST_PROVENANCE = 3"),
    "provenance-on-a-note": fault("provenance.others", "provenance == 0;", "provenance == 0 || kind == 7;"),
    "bad-writer-not-counted": fault("refusal.counted", REFUSE, f"if (place >= 0) {REFUSE}"),
    "refused-after-writing": fault(
        "refusal.no-record",
        REFUSE + "\n        return 0;",
        REFUSE + " if (place >= 0) return 0;",
        COUNT,
        "uint32_t count = place < 0 ? 0 : TAKE_NEXT(counts[place]);",
        DONE,
        "return place < 0 ? 0 : seq;",
        also=("seq.contiguous", "batch.records"),
    ),
    "refusal-takes-a-count": fault(
        "refusal.no-count", REFUSE, f"{REFUSE} if (place >= 0) TAKE_NEXT(counts[place]);"
    ),
    "acceptance-counted-as-refusal": fault("refusal.only", COUNT, f"{COUNT} {REFUSE}"),
    "counts-from-zero": fault("count.first", "4, 4, count", "4, 4, count - 1", also=LINES),
    "count-sticks-at-one": fault("count.next", COUNT, "uint32_t count = 1;"),
    "counts-survive-reboot": fault("count.reboot", CLEAR_COUNTS, ""),
    "returns-the-count": fault("seq.returned", DONE, "return count;"),
    "seq-stays-at-one": fault("seq.rising", SEQ, "unsigned long seq = last_seq = 1;", also=("batch.records",)),
    "refusal-takes-a-seq": fault(
        "seq.contiguous",
        REFUSE,
        f"{REFUSE} ring[TAKE_NEXT(last_seq) % BUS_RING_RECORDS][45] = 0;",
    ),
    "cut-at-159": fault("text.whole", "TEXT_BYTES = 160", "TEXT_BYTES = 159", also=("text.most",)),
    "full-text-refused": fault("text.whole", CUT, "if (length >= TEXT_BYTES) return 0;"),
    "text-ends-at-zero-byte": fault(
        "text.whole", CUT, CUT + "for (uint32_t i = 0; i < length; i++) if (!text[i]) length = i;",
        also=("text.most", *LINES),
    ),
    "long-text-keeps-its-end": fault(
        "text.limit", CUT, "if (length > TEXT_BYTES) { text += length - TEXT_BYTES; length = TEXT_BYTES; }",
        also=LINES,
    ),
    "long-text-halved": fault("text.most", CUT, "if (length > TEXT_BYTES) length = 80;", also=LINES),
    "magic-byte-swapped": fault("record.header", "0x58544F41", "0x414F5458", also=LINES),
    "class-a": fault("record.class", "44, 1, 2", "44, 1, 1"),
    "length-without-the-text": fault("record.length", "32 + length", "32", also=LINES),
    "boot-id-drifts": fault("record.boot", "8, 8, boot", "8, 8, boot + seq"),
    "tick-in-32-bits": fault("record.tick", "16, 8, tick", "16, 4, tick"),
    "provenance-not-stored": fault("record.kind", "1, 1, provenance", "1, 1, 0", also=LINES),
    "correction-in-32-bits": fault("record.references", "16, 8, corrects_seq", "16, 4, corrects_seq"),
    "score-rounded": fault("record.score", "bits_of(score) :", "bits_of(score) & 0xFFFF0000u :"),
    "correction-edits-its-target": fault(
        "record.unedited",
        DONE,
        f"if (corrects_seq && corrects_seq < seq) ring[corrects_seq % BUS_RING_RECORDS][96] ^= 1; {DONE}",
    ),
    "layout-2": fault("drain.lines", "4, 2, 1", "4, 2, 2", also=("record.header",)),
    "racy-seq": fault("batch.records", TOP, RACY, SEQ, "unsigned long seq = RACY_NEXT(last_seq);"),
    "racy-count": fault("batch.counts", TOP, RACY, COUNT, "uint32_t count = RACY_NEXT(counts[place]);"),
    "racy-refusals": fault("batch.refusals", TOP, RACY, REFUSE, "RACY_NEXT(refusals);"),
}  # fmt: skip

CHOICES = {
    "refuses-long-text": [(CUT, f"if (length > TEXT_BYTES) {{ {REFUSE} return 0; }}")],
    "cuts-between-characters": [
        (
            CUT,
            "if (length > 160) for (length = 160; length > 157 && (text[length] & 0xC0) == 0x80;) length--;",
        )
    ],
    "clamps-scores": [(SCORE, "bits_of(score > 1 ? 1 : score > 0 ? score : 0)")],
    "refuses-what-the-drain-would": [
        (
            CUT,
            CUT + "if (!length || *text == '\\n' || (kind == RANK && !(score >= 0 && score <= 1))) return 0;",
        )
    ],
    "refuses-unknown-targets": [(CUT, CUT + "if (re_seq > last_seq || corrects_seq > last_seq) return 0;")],
    "keeps-counters-and-boot-id": [("    refusals = 0;\n", ""), ("boot++;", "boot = 7;")],
    "counts-each-refusal-twice-and-no-bad-kind": [(REFUSE, f"if (kind - 1 < 7) {{ {REFUSE} {REFUSE} }}")],
    "leaves-stale-bytes": [
        ("i < RECORD_BYTES; i++) record[i] = 0;", "i < RECORD_BYTES; i++) record[i] = i < 64 ? 0 : 0xA5;"),
        ("32 + length", "192"),
    ],
    "makes-an-unknown-kind-a-note": [(START, f"if (kind - 1 >= 7) kind = 7, provenance = 0; {START}")],
    "takes-seq-and-count-out-of-step": [
        (TOP, TOP + "\nint usleep(unsigned);"),
        (COUNT, f"{COUNT} if (count % 2) usleep(100);"),
    ],
}
