"""A harness that cannot be talked to gets no verdict, an explanation, and leaves nothing behind."""

import os
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import ROOT, command


def bad(mode, trigger, mark=""):
    return shlex.join([sys.executable, str(ROOT / "tests/engine/bad_harness.py"), mode, trigger, str(mark)])


def running_with(mark):
    return [each for each in psutil.process_iter(["cmdline"]) if str(mark) in (each.info["cmdline"] or [])]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The only place for temporary files, and a word that marks this test's processes."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "tmp"
    assert running_with(tmp_path / "tmp") == []
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "tmp"]


@pytest.mark.parametrize(
    ("mode", "trigger", "said"),
    [
        ("exits", "hello", "exited with status 7"),
        ("exits", "open", "exited with status 7"),
        ("exits", "queue.init", "exited with status 7"),
        ("hangs", "queue.init", "gave no reply in 5 s"),
        ("logs", "hello", "logs belong on stderr"),
        ("logs", "queue.init", "starting up..."),
        ("wrong-id", "open", "answered with the id 3, not 2"),
        ("no-error", "queue.init", "'error' is a required property"),
        ("deep", "hello", "not a JSON reply"),
        ("floods", "queue.init", "over 32 MiB"),
    ],
)
def test_a_bad_harness_gets_no_verdict(scratch, mode, trigger, said):
    timeout = 5 if mode == "hangs" else 60
    done = command(
        "buscheck", "run", "--harness", bad(mode, trigger, scratch), "--timeout", timeout, "--jobs", 1
    )
    assert done.returncode == 3
    assert said in done.stderr
    assert f'"op": "{trigger}"' in done.stderr
    assert "words on stderr \\x1b[2J" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_flood_on_stderr_is_a_hang(scratch):
    done = command("buscheck", "run", "--harness", bad("floods-stderr", "hello", scratch), "--timeout", 1)
    assert done.returncode == 3
    assert len(done.stderr) < 10_000


@pytest.mark.parametrize(
    ("flag", "value", "said"),
    [
        ("--harness", "./no-such-program", "No such file"),
        ("--python", "no_such_module:Harness", "No module named"),
        ("--agent-bus-cli", f"{sys.executable} no-such-script.py", "no-such-script.py"),
    ],
)
def test_a_missing_target_gets_no_verdict(scratch, flag, value, said):
    done = command("buscheck", "run", flag, value)
    assert done.returncode == 3
    assert said in done.stderr


def test_answering_unsupported_to_everything_is_no_way_to_pass(scratch):
    done = command(
        "buscheck", "run", "--harness", bad("none", "none"), "--budget", "quick", "--check", "vectors"
    )
    assert done.returncode == 3
    assert "Incomplete" in done.stdout


@pytest.mark.parametrize(
    ("send", "stop", "jobs"),
    [
        (os.killpg, signal.SIGINT, 1),
        (os.killpg, signal.SIGINT, 2),
        (os.killpg, signal.SIGHUP, 2),
        (os.killpg, signal.SIGTERM, 2),
        (os.kill, signal.SIGTERM, 2),
    ],
)
def test_an_interrupted_run_leaves_nothing_behind(scratch, send, stop, jobs):
    """A terminal and `timeout` signal the whole group, and a supervisor may signal one process."""
    harness = bad("hangs", "queue.init", scratch)
    words = [
        sys.executable,
        "-m",
        "buscheck",
        "run",
        "--harness",
        harness,
        "--jobs",
        str(jobs),
        "--timeout",
        "300",
    ]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as run:
        while len(running_with(scratch)) < 2 * jobs:
            assert run.poll() is None
            time.sleep(0.1)
        send(run.pid, stop)
        _, errors = run.communicate(timeout=120)
    assert run.returncode == 130
    assert b"Traceback" not in errors
