"""`busref drain --ring-fd`, and a drain that takes over from one that was killed."""

import resource
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from buscheck.aotx.drain.driver.producer import Producer
from busref import disk
from busref.aotx.drain.drain import Drain
from busspec.aotx.drain.ring import Preamble
from busspec.aotx.drain.selections import EVERYTHING
from busspec.aotx.records import Flag, Record, RecordType, pack_block, pack_frame
from tests.drain.support import BOOT, BUSREF, NOON, TODAY, bus_files, busref, message, needs_memfd, parsed


@pytest.fixture
def ring():
    with closing(Producer(Preamble(BOOT, 4096))) as producer:
        yield producer


def drain_closed(ring, root, **options):
    ring.set_closed(True)
    return busref(
        "drain", "--ring-fd", ring.descriptor, "--journal", root, pass_fds=[ring.descriptor], **options
    )


@needs_memfd
def test_a_run_stores_renders_echoes_and_reports(ring, tmp_path):
    console = [
        Record(RecordType.CONSOLE, b"a\x1bb", 3),
        Record(RecordType.CONSOLE, b"c", 3, flags=Flag.FRAGMENT),
    ]
    blocks = [pack_block(1, [message(1), message(2, b"")]), pack_block(3, console)]
    for block in blocks:
        ring.publish(block)
    done = drain_closed(ring, tmp_path)
    directory = tmp_path / f"{BOOT:016x}"
    assert (done.returncode, ring.cursor) == (0, ring.head)
    assert (directory / "seg-000000.seg").read_bytes() == b"".join(map(pack_frame, blocks))
    assert (directory / "console.log").read_bytes() == done.stdout == b"a bc\n"
    assert done.stderr.decode().splitlines() == [
        "drain: block sequence gap, expected 2 and found 3",
        "drain: blocks to 3, gaps 1, console 2, notes 2, sequences 0",
        "drain: messages 1, gaps in the map 0, refused 1, payloads 0 of 0 bytes",
        "drain: requests 0, turns 0, events 0, requests not held 0",
    ]


@needs_memfd
def test_an_invalid_block_ends_the_run_with_a_report(ring, tmp_path):
    ring.publish(pack_block(1, [message(1)]))
    ring.publish(pack_block(2, [message(2)]).replace(b"AOTX", b"XXXX"))
    done = drain_closed(ring, tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith(b"drain: block at cursor 320 refused: record 0 has the wrong magic")
    assert b"drain: blocks to 1," in done.stderr


@needs_memfd
@pytest.mark.parametrize(("preamble", "layout"), [(Preamble(BOOT, 4096), 2), (Preamble(BOOT, 3072), 1)])
def test_a_bad_preamble_is_status_2(tmp_path, preamble, layout):
    with closing(Producer(preamble, layout)) as ring:
        assert drain_closed(ring, tmp_path / "journal").returncode == 2
    assert not (tmp_path / "journal").exists()


@needs_memfd
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_run_cleanly(ring, tmp_path, number):
    command = [*BUSREF, "drain", "--ring-fd", str(ring.descriptor), "--journal", str(tmp_path)]
    with subprocess.Popen(command, pass_fds=[ring.descriptor], stderr=subprocess.PIPE) as process:
        ring.publish(pack_block(1, [message(1)]))
        while ring.cursor < ring.head and process.poll() is None:
            time.sleep(0.01)
        ring.publish(pack_block(2, [message(2)]))
        process.send_signal(number)
        assert b"messages 2," in process.communicate(timeout=60)[1]
    assert process.returncode == 0


@needs_memfd
def test_a_failed_write_is_status_1_and_the_cursor_stays(ring, tmp_path):
    ring.publish(pack_block(1, [message(1), message(2)]))
    done = drain_closed(
        ring, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
    )
    assert (done.returncode, ring.cursor) == (1, 0)
    assert b"seg-000000.seg: File too large [system]\ndrain: blocks to 0," in done.stderr
    assert b"messages 2," in drain_closed(ring, tmp_path).stderr


@needs_memfd
def test_a_drain_does_not_outlive_the_device(ring, tmp_path):
    device = (
        "import os, subprocess, sys, time\n"
        "drain = subprocess.Popen(sys.argv[1:], close_fds=False)\n"
        "while not os.path.exists('bus') and drain.poll() is None: time.sleep(0.01)"
    )
    command = [
        sys.executable,
        "-c",
        device,
        *BUSREF,
        "drain",
        "--ring-fd",
        str(ring.descriptor),
        "--journal",
        ".",
    ]
    try:
        # The pipes end only when the drain has gone too.
        done = subprocess.run(
            command, pass_fds=[ring.descriptor], cwd=tmp_path, capture_output=True, timeout=60
        )
    finally:
        ring.set_closed(True)
    assert b"drain: blocks to 0," in done.stderr


class Killed(BaseException):
    pass


BATCH = [
    pack_block(1, [message(1, b"one"), message(2, b"two")]),
    pack_block(2, [message(3, b""), message(4, b"same"), message(5, b"same")]),
    pack_block(3, [message(6, b"three", tick=2)]),
]


def run_until_killed(root, monkeypatch, budget):
    """Gives the batch to a drain that dies once it has written `budget` bytes. True if it lived."""
    write_some = disk.write_some

    def dying(descriptor, data):
        nonlocal budget
        if budget <= 0:
            raise Killed
        written = write_some(descriptor, data[:budget])
        budget -= written
        return written

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(disk, "write_some", dying)
        patch.setattr(disk, "sync", lambda descriptor: None)
        with closing(Drain(str(root), BOOT, EVERYTHING, lambda: NOON)) as drain:
            for block in BATCH:
                drain.take(block)
        return True
    return False


@pytest.mark.parametrize("second_life", [None, 0, 3, 200])
def test_killed_at_any_point_the_next_run_writes_everything_once(tmp_path, monkeypatch, second_life):
    line_ends = [584 + 164, 584 + 165, 584 + 166]
    for budget in sorted({*range(0, 2700, 37), *line_ends}):
        root = tmp_path / str(budget)
        run_until_killed(root, monkeypatch, budget)
        if second_life is not None:
            run_until_killed(root, monkeypatch, second_life)
        assert run_until_killed(root, monkeypatch, 10**6)
        segments = [path.read_bytes() for path in sorted(root.glob("*/*.seg"))]
        assert b"".join(segments) == b"".join(map(pack_frame, BATCH))
        assert all(len(data) in (0, 328, 584, 840, 1168, 1424, 1752) for data in segments)
        whole = parsed(
            b"\n".join(line for line in bus_files(root)[TODAY].split(b"\n") if line.endswith(b"}}"))
        )
        assert [line["body"]["text"] for line in whole] == ["one", "two", "same", "same", "three"]
        assert len({line["seq"] for line in whole}) == 5
