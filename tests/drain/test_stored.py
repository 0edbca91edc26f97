"""`busref drain PATH...`"""

import os
import pty
import random
import struct
import subprocess

import pytest

from busref.aotx.drain.files import DailyFiles
from busspec.aotx.messages import Kind
from busspec.aotx.records import Record, RecordType
from tests.drain.support import BUSREF, TODAY, boot_record, bus_files, busref, message, parsed, segment

NOW = ["--now", "2026-03-14T12:00:00.1239+05:45"]
GOOD = segment([message(1, b"first")])


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def test_segments_are_printed_in_the_order_given_and_share_a_map(tmp_path):
    first = save(tmp_path / "b.seg", segment([message(1, kind=Kind.FINDING)]))
    second = save(tmp_path / "a.seg", segment([message(2, kind=Kind.RANK, re_seq=1), message(3, b"")]))
    done = busref("drain", first, *NOW, second)
    finding, rank = parsed(done.stdout)
    assert (finding["ts"], rank["body"]["re"]) == ("2026-03-14T12:00:00.123+05:45", "agent-0-1")
    assert (done.returncode, done.stderr) == (0, b"busref: records refused: 1; --list shows which, and why\n")


def test_records_are_listed_with_why_each_was_refused(tmp_path):
    records = [
        message(1, "\x1b[2J\x9b".encode() + b"\xff", Kind.ANSWER, re_seq=7),
        message(2, b" "),
        message(3, writer=500),
        message(4, kind=Kind.FINDING, provenance=0),
        message(5, b"\nready", Kind.HANDOFF),
        Record(RecordType.BUS, b"short", 1024, 6),
        Record(RecordType.CONSOLE, b"typed", 3, 7),
        Record(39, b"", 0, 8),
    ]
    done = busref("drain", "--list", save(tmp_path / "a.seg", segment(records) + b"torn"), "--derive", "bus")
    rows = parsed(done.stdout)
    assert (done.returncode, b"[torn-frame]" in done.stderr, done.stdout.isascii()) == (1, True, True)
    assert rows[0] == {
        "boot": "00000000000000a1", "tick": 1, "record": 1, "type": "bus", "writer": 1024,
        "kind": "answer", "count": 1, "re": 7, "text": "\x1b[2J\x9b?", "outcome": "line",
    }  # fmt: skip
    assert [(row["outcome"], row["reason"], row["rule"]) for row in rows[1:6]] == [
        ("refused", "blank-text", "drain.refuse.blank-text"),
        ("refused", "unknown-writer", "drain.refuse.unknown-writer"),
        ("refused", "bad-provenance", "drain.refuse.provenance"),
        ("refused", "empty-field", None),
        ("refused", "short-body", "drain.refuse.short-body"),
    ]
    assert rows[2]["why"] == "writer 500 has no name"
    assert (rows[6]["outcome"], rows[6]["why"]) == ("not-selected", "--derive does not name console")
    assert (rows[7]["type"], rows[7]["outcome"]) == (39, "no-line")


def test_the_listing_names_no_rule_where_a_drain_may_choose(tmp_path):
    records = [message(1, b"\t "), message(2, "\u2003".encode()), message(3, b"\x1c")]
    rows = parsed(busref("drain", "--list", save(tmp_path / "a.seg", segment(records))).stdout)
    assert [row["reason"] for row in rows] == ["blank-text"] * 3
    assert [row["rule"] for row in rows] == ["drain.refuse.blank-text", None, None]


def test_a_journal_is_read_in_boot_order_and_no_reference_crosses_a_boot(tmp_path):
    early = [boot_record(0xFF, 100), message(2, b"early", boot=0xFF, writer_seq=1)]
    late = [boot_record(0x01, 200), message(3, b"late", Kind.ANSWER, boot=0x01, writer_seq=1, re_seq=2)]
    save(tmp_path / f"{0x01:016x}/seg-000000.seg", segment(late))
    save(tmp_path / f"{0xFF:016x}/seg-000000.seg", b"")
    save(tmp_path / f"{0xFF:016x}/seg-000001.seg", segment(early))
    lines = parsed(busref("drain", tmp_path).stdout)
    assert [(line["seq"], line["body"]["text"]) for line in lines] == [(1, "early"), (2, "late")]
    assert lines[1]["body"]["unresolved"] == "2"


def test_lines_are_appended_under_a_journal(tmp_path):
    path = save(tmp_path / "a.seg", GOOD)
    for derive in ("bus", "none", "note,bus,"):
        done = busref("drain", path, *NOW, "--journal", tmp_path / "new/out", "--derive", derive)
        assert (done.returncode, done.stdout) == (0, b"")
    assert [line["seq"] for line in parsed(bus_files(tmp_path / "new/out")[TODAY])] == [1, 2]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (GOOD[:5], "torn-frame"),
        (GOOD[:100], "torn-frame"),
        (GOOD[:-1] + b"\1", "bad-checksum"),
        (struct.pack("<II", 2**32 - 1, 0), "bad-frame"),
        (random.Random(1).randbytes(4096), "bad-frame"),
    ],
    ids=["header", "block", "checksum", "4-gib", "random"],
)
def test_damage_is_reported_and_all_before_it_kept(tmp_path, damage, reason):
    path = save(tmp_path / "seg-000000.seg", GOOD + damage)
    later = save(tmp_path / "seg-000001.seg", GOOD)
    done = busref("drain", tmp_path)
    assert (done.returncode, len(parsed(done.stdout))) == (1, 1)
    assert f"{path}: offset {len(GOOD)}: " in done.stderr.decode()
    assert f"[{reason}]" in done.stderr.decode()
    assert str(later) in done.stderr.decode()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name a segment"),
        (["missing.seg", "--journal", "out"], "missing.seg: No such file"),
        (["."], "[no-segments]"),
        (["a.seg", "--derive", "all"], "no selection 'all'"),
        (["a.seg", "--now", "noon"], "'noon' is not a time"),
        (["--list"], "name a segment"),
        (["a.seg", "--list", "--journal", "out"], "--list only reads"),
        (["--ring-fd", "9"], "needs --journal"),
        (["--ring-fd", "99", "--journal", "out"], "descriptor 99"),
        (["--ring-fd", "9", "--journal", "out", "--bulk-fd", "8"], "--bulk-fd"),
    ],
)
def test_bad_usage_names_its_cause_and_changes_nothing(tmp_path, words, cause):
    done = busref("drain", *words, cwd=tmp_path)
    assert done.returncode == 1
    assert cause in done.stderr.decode()
    assert list(tmp_path.iterdir()) == []


def test_two_drains_do_not_share_a_journal(tmp_path):
    first = DailyFiles(str(tmp_path))
    done = busref("drain", save(tmp_path / "a.seg", GOOD), "--journal", tmp_path)
    first.close()
    assert b"[journal-busy]" in done.stderr


def test_progress_shows_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    command = [*BUSREF, "drain", str(save(tmp_path / "a.seg", GOOD))]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"Rendering" in shown
    assert len(parsed(done.stdout)) == 1
