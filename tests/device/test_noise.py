"""With a checksum, damaged bytes change no verdict. Without one, they blame nobody."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from buscheck.engine import catalog
from busspec import harness
from tests.device.builds import make, needs, run
from tests.device.noise import noisy
from tests.device.test_kit import NOTE
from tests.device.test_links import Board, over_serial
from tests.device.variations import FAULTS
from tests.support import assert_passes, caught, command, run_suite

pytestmark = needs("cc", "make")


@contextmanager
def on_a_line(host, one_in):
    with subprocess.Popen([host], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as board:
        try:
            with noisy(board.stdout.fileno(), board.stdin.fileno(), one_in) as line:
                yield line
        finally:
            board.kill()


def test_a_correct_device_passes_on_a_bad_line(tmp_path):
    with on_a_line(make("host", tmp_path), 20_000) as (target, line):
        assert_passes(run_suite(target, profiles=["device"], strict=True, timeout=30))
    assert line.damaged > 20


def test_the_forecast_is_about_right(tmp_path):
    with on_a_line(make("host", tmp_path), 0) as (target, line):
        words = ["--serial", target["serial"], "--baud=9600", "--budget=quick", "--seed=1", "--timeout=30"]
        done = command("buscheck", "run", *words, cwd=tmp_path)
    assert catalog.profiles()["device"].traffic[0] == pytest.approx(line.carried, rel=0.2)
    assert done.stdout.splitlines()[1].startswith("At 9600 baud, the whole profile takes about")


def test_the_kit_performs_no_damaged_request_and_none_twice(tmp_path):
    hello, first, second = (
        harness.sealed(json.dumps(each).encode())
        for each in ({"id": 1, "op": "hello"}, {"id": 2, **NOTE}, {"id": 3, **NOTE})
    )
    damaged = [
        first[:at] + bytes([first[at] ^ 1 << bit]) + first[at + 1 :]
        for at in range(len(first) - 10)
        for bit in range(8)
    ]
    lines = run(
        make("host", tmp_path), input=b"\n".join([hello, *damaged, first, first, second, b""])
    ).splitlines()
    replies = [line for line in lines if "event" not in json.loads(line)]
    assert all(harness.intact(line.encode()) for line in replies)
    assert [int(json.loads(line)["seq"], 16) for line in replies[1:]] == [1, 1, 2]


def test_the_kit_performs_no_retry_from_before_a_reset(tmp_path):
    stale = harness.sealed(json.dumps({"id": 7, **NOTE}).encode())
    assert run(make("host", tmp_path), input=stale + b"\n").splitlines() == ['{"event":"started"}'] * 2


def test_without_a_checksum_a_failure_that_does_not_repeat_is_no_verdict():
    class FlipsOneBit(Board):
        flipped = False

        def hear(self, line):
            [reply] = super().hear(line)
            if not self.flipped and b"616263" in reply:
                self.flipped, reply = True, reply.replace(b"616263", b"616262")
            return [reply]

    with over_serial(FlipsOneBit()) as target:
        report = run_suite(target, profiles=["device"], kinds=["vectors"], timeout=30)
    assert report["verdict"] == "no-verdict"
    assert "no checksum" in report["problems"][0]


def test_a_wrong_count_of_slots_is_named(tmp_path):
    fault = FAULTS["fixed-64-slots"]
    failure = caught({"harness": str(make("host", tmp_path, fault.edits))}, fault.rule)
    assert "declares 256 slots" in failure["observed"]
