"""`--tcp` and `--serial` over untidy links, against small boards that the tests play."""

import json
import os
import pty
import select
import shlex
import socket
import subprocess
import sys
import threading
import tty
from contextlib import contextmanager, suppress

import pytest

from buscheck.engine.plan import Plan
from buscheck.errors import NoVerdict, UsageError
from buscheck.targets import stream
from buscheck.targets.kinds import make_target
from busref.harness import Harness
from tests.device.builds import make, needs
from tests.device.variations import FAULTS
from tests.support import assert_passes, caught, command, run_suite

STARTED = b'{"event":"started"}\r\n'
COST = 6


class Board:
    """The reference behind a file descriptor. Subclasses make the link worse."""

    def __init__(self):
        self.harness = Harness()
        self.stopping = False

    def hear(self, line):
        request = json.loads(line)
        return [json.dumps({"id": request["id"], **self.harness.handle(request)}).encode() + b"\n"]

    def serve(self, descriptor):
        heard = b""
        while not self.stopping:
            if select.select([descriptor], [], [], 0.02)[0]:
                if not (data := os.read(descriptor, 4096)):
                    return
                *lines, heard = (heard + data).split(b"\n")
                for piece in (piece for line in lines if line for piece in self.hear(line)):
                    os.write(descriptor, piece)


class Untidy(Board):
    def hear(self, line):
        [reply] = super().hear(line)
        stale = b'{"id":0,"ok":false,"error":"broken"}\n'
        noise = b'\0\xff\x1b[32mI (12) {"heap": 3} free\x1b[0m\r\n\r\n{"id":\r\n'
        return [line + b"\r\n", noise, stale, b'log {"a":1} uart> ' + reply[:5], reply[5:-1], b"\r", b"\n"]


class SlowToBoot(Board):
    missed = 0

    def hear(self, line):
        self.missed += 1
        return [b"bootloader 1.0\r\n"] if self.missed == 1 else super().hear(line)


class ResetsOnACost(Board):
    def hear(self, line):
        if json.loads(line).get("kind") == COST:
            self.harness = Harness()
            return [b'{"id":', b"\r\nwatchdog reset\r\n", STARTED]
        return super().hear(line)


class HangsOnACost(Board):
    """It hangs for as long as a file exists."""

    def __init__(self, mark):
        super().__init__()
        self.mark = mark

    def hear(self, line):
        if json.loads(line).get("kind") == COST:
            self.mark.touch()
            return [b"assertion failed: bus.c:40\r\n"]
        return [] if self.mark.exists() else super().hear(line)


@contextmanager
def in_a_thread(board, work):
    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        board.stopping = True
        thread.join()


@contextmanager
def over_serial(board):
    near, far = pty.openpty()
    tty.setraw(far)
    try:
        with in_a_thread(board, lambda: board.serve(near)):
            yield {"serial": os.ttyname(far)}
    finally:
        os.close(near)
        os.close(far)


@contextmanager
def over_tcp(board):
    def accept():
        while not board.stopping:
            if select.select([listener], [], [], 0.02)[0]:
                with listener.accept()[0] as connection, suppress(ConnectionError):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    board.serve(connection.fileno())

    with socket.create_server(("127.0.0.1", 0)) as listener, in_a_thread(board, accept):
        yield {"tcp": f"127.0.0.1:{listener.getsockname()[1]}"}


links = pytest.mark.parametrize("link", [over_serial, over_tcp])


def python(code, *words):
    return shlex.join([sys.executable, "-c", code, *map(str, words)])


@links
@pytest.mark.parametrize("board", [Untidy, SlowToBoot])
def test_noise_changes_nothing(link, board):
    with link(board()) as target:
        assert_passes(run_suite(target, profiles=["device"], kinds=["vectors"], timeout=30))


@links
def test_a_reset_is_blamed_on_the_request_that_did_it(link):
    with link(ResetsOnACost()) as target:
        failure = caught(target, "device.harness.answers", kinds=["vectors"], timeout=30)
    assert [step["kind"] for step in failure["steps"]] == [COST]
    assert "reset before it replied" in failure["observed"]
    assert '"kind": 6' in failure["observed"]
    assert "watchdog reset" in failure["observed"]


def test_the_reset_command_lets_the_run_and_the_shrinking_go_on(tmp_path):
    mark = tmp_path / "hung; $(not a shell)"
    with over_tcp(HangsOnACost(mark)) as target:
        words = [
            "--tcp",
            target["tcp"],
            "--reset-command",
            python("import os,sys; os.remove(sys.argv[1])", mark),
        ]
        words += ["--profile=device", "--check=vectors", "--timeout=2", "--json=report.json"]
        done = command("buscheck", "run", *words, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    rules = {row["id"]: row for row in json.loads((tmp_path / "report.json").read_text())["rules"]}
    failure = rules["device.harness.answers"]["failure"]
    assert [step["kind"] for step in failure["steps"]] == [COST]
    assert "bus.c:40" in failure["observed"]
    assert rules["device.record.score"]["status"] == "passed"
    assert not mark.exists()


def test_silence_with_no_reset_command_gives_no_verdict_and_names_the_request(tmp_path):
    with over_serial(HangsOnACost(tmp_path / "hung")) as target:
        report = run_suite(target, profiles=["device"], timeout=2)
    assert report["verdict"] == "no-verdict"
    assert "--reset-command" in report["problems"][0]
    assert '"kind": 6' in report["problems"][0]


@pytest.mark.parametrize(
    ("reset", "cause"),
    [
        (python("raise SystemExit('no probe found')"), "exited with status 1\nno probe found"),
        ("/no/such/program", "would not start"),
    ],
    ids=["fails", "missing"],
)
def test_a_reset_command_that_fails_says_why(reset, cause):
    with pytest.raises(NoVerdict, match=cause):
        make_target({"tcp": "127.0.0.1:1", "reset-command": reset}).revive()


def test_a_board_that_only_babbles_is_asked_about_its_baud_rate():
    class Babbles(Board):
        def hear(self, line):
            return [b"\xf8\x80\x1b[2J"]

    with over_serial(Babbles()) as target:
        done = command("buscheck", "run", "--serial", target["serial"], "--baud=9600", "--timeout=1")
    assert done.returncode == 3
    assert "at 9600 baud?" in done.stdout + done.stderr
    assert "\x1b[2J" not in done.stdout + done.stderr


def test_a_port_in_use_is_left_alone():
    with over_serial(Board()) as target, Plan(target, timeout=30).connect() as first:
        assert first.hello.name == "busref"
        with pytest.raises(NoVerdict, match="another program is using it"):
            make_target(target).connect()


def test_what_cannot_be_reached_is_named(tmp_path):
    (tmp_path / "file").touch()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for target, cause in [
            ({"tcp": f"127.0.0.1:{deaf.getsockname()[1]}"}, "Connection refused"),
            ({"serial": str(tmp_path / "none")}, "No such file"),
            ({"serial": str(tmp_path / "file")}, "not a serial port"),
        ]:
            with pytest.raises(NoVerdict, match=cause):
                make_target(target).connect()


@pytest.mark.parametrize(
    "flags",
    [
        *(
            {"tcp": value}
            for value in ["", "7000", "localhost", "localhost:0", "localhost:65536", "::1:7000"]
        ),
        *({"serial": "port", "baud": value} for value in ["0", "-1", "fast", "9600.5"]),
        {"serial": ""},
        {"serial": "port", "reset-command": ""},
        {"tcp": "localhost:7000", "baud": "9600"},
    ],
    ids=str,
)
def test_bad_flags_are_usage_errors(flags):
    with pytest.raises(UsageError):
        make_target(flags)


@needs("cc", "make")
def test_a_server_that_crashes_and_stays_down_is_reported_with_the_request(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "COMEBACK_SECONDS", 0.1)
    crashes = make("host", tmp_path, FAULTS["dies-on-a-cost"].edits)
    with subprocess.Popen([crashes, "0"], stdout=subprocess.PIPE, text=True) as host:
        try:
            report = run_suite({"tcp": host.stdout.readline().strip()}, profiles=["device"], timeout=30)
        finally:
            host.kill()
    assert report["verdict"] == "no-verdict"
    assert '"kind": 6' in report["problems"][0]
    assert "--reset-command" in report["problems"][0]


@needs("cc", "make")
def test_the_host_example_passes_over_tcp(tmp_path):
    with subprocess.Popen([make("host", tmp_path), "0"], stdout=subprocess.PIPE, text=True) as host:
        try:
            address = host.stdout.readline().strip()
            done = command("buscheck", "run", "--tcp", address, "--budget=quick", "--seed=1", "--timeout=30")
        finally:
            host.kill()
    assert done.returncode == 0, done.stdout + done.stderr
