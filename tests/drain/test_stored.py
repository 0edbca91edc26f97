"""`busref drain PATH...`"""

import os
import pty
import random
import struct
import subprocess

import pytest

from busref.aotx.drain.files import DailyFiles
from busspec.aotx.messages import Kind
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
    assert (done.returncode, done.stderr) == (0, b"busref: records refused: 1\n")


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
