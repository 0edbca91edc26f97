"""The example firmware on an emulated Cortex-M3, over a pty."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager

import pytest
import serial

from tests.device.builds import make, needs
from tests.device.noise import noisy
from tests.device.variations import FAULTS
from tests.support import assert_passes, caught, command, rows, run_suite

pytestmark = needs("make", "arm-none-eabi-gcc", "qemu-system-arm")

QEMU = ["qemu-system-arm", "-M", "lm3s6965evb", "-display", "none", "-nic", "none", "-serial", "pty"]
RESET = "import sys; print('system_reset', file=open(sys.argv[1], 'w'))"
PATIENCE = 30  # so that a loaded machine is not taken for a silent board


@contextmanager
def booted(image):
    """Gives the serial port, and a command that resets the board through QEMU's monitor."""
    monitor = image.parent / "monitor"
    for end in ("in", "out"):
        os.mkfifo(f"{monitor}.{end}")
    words = [*QEMU, "-monitor", f"pipe:{monitor}", "-kernel", image]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as qemu:
        try:
            port = re.search(r"/dev/\S+", qemu.stdout.readline())[0]
            yield port, shlex.join([sys.executable, "-c", RESET, f"{monitor}.in"])
        finally:
            qemu.kill()


@pytest.mark.firmware
def test_the_firmware_passes_over_serial(tmp_path):
    with booted(make("firmware", tmp_path)) as (port, _):
        words = ["--serial", port, "--budget=quick", "--seed=1", "--strict", f"--timeout={PATIENCE}"]
        done = command("buscheck", "run", *words, "--json", tmp_path / "report.json")
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    idle = {rule for rule in rows(report, "skipped", "untested") if rule.startswith("device.")}
    assert idle == {"device.batch.counts", "device.batch.records", "device.batch.refusals"}


@contextmanager
def through_noise(image):
    with booted(image) as (port, _), serial.Serial(port) as board:
        os.set_blocking(board.fileno(), True)
        with noisy(board.fileno(), board.fileno(), 20_000) as line:
            yield line


@pytest.mark.firmware
def test_the_firmware_passes_through_a_noisy_line(tmp_path):
    with through_noise(make("firmware", tmp_path)) as (target, line):
        assert_passes(run_suite(target, profiles=["device"], strict=True, timeout=PATIENCE))
    assert line.damaged > 20


@pytest.mark.firmware
def test_a_fault_is_caught_through_a_noisy_line(tmp_path):
    fault = FAULTS["cut-at-159"]
    with through_noise(make("firmware", tmp_path, fault.edits)) as (target, line):
        report = run_suite(target, profiles=["device"], timeout=PATIENCE)
    assert (report["verdict"], report["problems"], line.damaged > 20) == ("fails", [], True)
    assert "159 bytes" in rows(report, "failed")[fault.rule]["failure"]["observed"]
    assert all(row["failure"]["repeatable"] for row in rows(report, "failed").values())


@pytest.mark.parametrize(
    "name", ["fixed-64-slots", "writer-4-accepted", "counts-from-zero", "refusal-takes-a-count", "cut-at-159"]
)
def test_a_fault_in_the_firmware_is_caught_and_shrunk(name, tmp_path):
    with booted(make("firmware", tmp_path, FAULTS[name].edits)) as (port, _):
        failure = caught({"serial": port}, FAULTS[name].rule, timeout=PATIENCE)
    assert len(failure["steps"]) <= 3


def test_a_hard_fault_is_shrunk_with_the_reset_command(tmp_path):
    with booted(make("firmware", tmp_path, FAULTS["dies-on-a-cost"].edits)) as (port, reset):
        target = {"serial": port, "reset-command": reset}
        failure = caught(target, "device.harness.answers", kinds=["vectors"], timeout=3)
    assert [step["kind"] for step in failure["steps"]] == [6]
    assert "hard fault" in failure["observed"]
