"""`buscheck validate` on stored records: the device's rules, records with no line, and what a kill leaves."""

import random
import struct

import pytest

from busspec.aotx.messages import Kind
from busspec.aotx.records import CLASS_A, Flag, Record, RecordType
from tests.drain.support import BOOT, TODAY, drain_into, findings, message, segment

FIRST = message(1)


def said(tmp_path, *blocks):
    (tmp_path / "a.seg").write_bytes(segment(*blocks))
    return [each.rule.id if each.rule else each.message for each in findings(tmp_path / "a.seg")]


def with_text_length(record, length):
    return record._replace(body=record.body[:28] + struct.pack("<I", length) + record.body[32:])


@pytest.mark.parametrize(
    ("second", "rule"),
    [
        (message(2, writer=500, writer_seq=1), "writer.unused"),
        (message(2, writer=1280, writer_seq=1), "writer.beyond"),
        (message(2, kind=Kind.FINDING, provenance=0), "provenance.finding"),
        (message(2, provenance=1), "provenance.others"),
        (message(2, kind=8), "kind.unknown"),
        (message(2, writer_seq=1), "count.next"),
        (message(2, writer=1025, writer_seq=0), "count.first"),
        (message(2, writer_seq=3), "count.next"),
        (message(2, writer=1025, writer_seq=2), "count.first"),
        (message(3, writer_seq=2), "seq.contiguous"),
        (message(1, writer_seq=2), "seq.rising"),
        (message(2, boot=BOOT + 1), "record.boot"),
        (message(2)._replace(record_class=CLASS_A), "record.class"),
        (message(2)._replace(flags=Flag.FRAGMENT), "record.header"),
        (message(2)._replace(body=b"short"), "record.length"),
        (with_text_length(message(2), 5), "record.length"),
        (with_text_length(message(2, b"x" * 160), 161), "text.limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_record_that_no_device_may_write(tmp_path, second, rule):
    later = Record(RecordType.TICK_COMMIT, b"", 0, second.seq + 1, 2, BOOT)
    assert said(tmp_path, [FIRST, second], [later]) == [f"device.{rule}"]


@pytest.mark.parametrize(
    "blocks",
    [
        [[message(1, writer_seq=2), message(2, writer_seq=1)], [message(3, tick=2)]],
        [[FIRST, message(2, writer_seq=3)]],
        [[FIRST, message(2, writer=1279, writer_seq=1)]],
        [[FIRST._replace(flags=Flag.DURING_REPLAY)]],
        [[message(1, kind=Kind.RANK, score=7.0), message(2, b"")]],
        [[message(90), message(91)], [message(92, tick=2)]],
    ],
    ids=["threads", "cut-in-last-tick", "last-slot", "replay", "left-to-the-drain", "a-later-segment"],
)
def test_records_that_a_device_may_write(tmp_path, blocks):
    assert said(tmp_path, *blocks) == []


def test_lost_records_excuse_their_counts_and_no_reused_one(tmp_path):
    lost = f"offset {len(segment([FIRST]))}: records 2 to 4 are lost"
    assert said(tmp_path, [FIRST], [message(5, tick=2)], [message(6, tick=3)]) == [lost]
    assert said(tmp_path, [FIRST], [message(5, tick=2, writer_seq=1)]) == [lost, "device.count.next"]


def test_threads_may_take_counts_in_any_order(tmp_path):
    counts = random.Random(1).sample(range(1, 5001), 5000)
    block = [message(seq, writer_seq=count) for seq, count in enumerate(counts, start=1)]
    assert said(tmp_path, block, [message(5001, tick=2)]) == []


MIXED = [
    FIRST,
    Record(RecordType.CONSOLE, b"typed", 3, 2, 1, BOOT),
    Record(RecordType.NOTE, b"noted", 0, 3, 1, BOOT),
    message(4, writer_seq=2),
]


def notes(path, derive=None):
    return [each.message for each in findings(path, derive) if not each.rule]


@pytest.mark.parametrize(
    ("derive", "silent"),
    [
        ("none", "4 records (bus: 2, console: 1, note: 1)"),
        ("bus", "2 records (console: 1, note: 1)"),
        ("console,note", "2 records (bus: 2)"),
    ],
)
def test_the_selection_that_explains_missing_lines_is_named_and_does(tmp_path, derive, silent):
    drain_into(tmp_path, MIXED, selections=frozenset(derive.split(",")))
    assert notes(tmp_path) == [f"no line for {silent}; `--derive {derive}` would explain that"]
    assert findings(tmp_path, derive) == []
    assert notes(tmp_path, "console,note,bus") == [
        f"its lines are those of a drain that ran with `--derive {derive}`"
    ]


def test_no_selection_explains_one_missing_line(tmp_path):
    drain_into(tmp_path, MIXED)
    bus = tmp_path / "bus" / TODAY
    bus.write_bytes(bus.read_bytes().partition(b"\n")[2])
    [note] = notes(tmp_path)
    assert "no line for 1 record (bus: 1)" in note
    assert "no `--derive` explains it" in note
    [missing] = findings(tmp_path, "console,note,bus")
    assert (missing.rule.id, missing.level) == ("drain.message.written", None)


def test_refused_records_are_counted_by_reason(tmp_path):
    drain_into(tmp_path, [FIRST, message(2, b""), message(3, b" "), message(4, b"")])
    assert notes(tmp_path) == [
        "a drain refuses 3 records (empty-text: 2, blank-text: 1); `busref drain --list` shows which"
    ]


def test_no_must_is_broken_wherever_a_kill_cuts_the_files(tmp_path):
    drain_into(
        tmp_path, MIXED, [message(5, b'a "b" \\ \xc3\xa9', Kind.ANSWER, writer_seq=3, re_seq=1, tick=2)]
    )
    for path in (tmp_path / "bus" / TODAY, tmp_path / f"{BOOT:016x}/seg-000000.seg"):
        whole, levels = path.read_bytes(), set()
        for size in range(len(whole) - 330, len(whole)):
            path.write_bytes(whole[:size])
            found = findings(tmp_path, "console,note,bus")
            levels |= {each.level or each.rule.level for each in found if each.rule}
        path.write_bytes(whole)
        assert levels == {"should"}
