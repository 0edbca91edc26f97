"""What the reference promises beyond the rules."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from buscheck.agentbus.fake_agent import eventually
from buscheck.agentbus.workspace import git, snapshot
from busref import disk
from busref.agentbus import Bus, Refused
from busspec.agentbus.queue import message
from tests.support import command

BUSREF = [sys.executable, "-m", "busref"]
SEND = ["send", "--from", "codex", "--to", "antigravity", "--type", "IMPLEMENT", "--subject", "Hello"]


@pytest.fixture
def root(git_repository, monkeypatch):
    monkeypatch.chdir(git_repository)
    return git_repository


def send(bus, **named):
    return bus.send("codex", "antigravity", "IMPLEMENT", "Hello", "Body", **named)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([*SEND, "--body", "b", "--dedup-key", "k"], "--dedup-key=k; see `busref send --help` [usage]"),
        ([*SEND, "--body-file", "../large"], "the body is over 16 MiB [too-large]"),
        ([*SEND, "--body-file", "/dev/zero"], "[too-large]"),
        ([*SEND, "--body-file", "../utf-16"], "not UTF-8 (byte 0); save it as UTF-8 [bad-value]"),
        ([*SEND, "--body-file", "../missing"], "No such file or directory [system]"),
        (["wait", "--agent", "codex", "--lease-seconds", "nan"], "above zero [usage]"),
        (
            ["agent-add", "--agent", "x", "--adapter", "y", "--args", "[1]"],
            "not a list of strings [bad-value]",
        ),
        (["status", "--root", ".."], "[no-repository]"),
        (["sned"], "no command 'sned'"),
    ],
)
def test_bad_input_is_refused_by_name_with_nothing_changed(root, words, said):
    (root.parent / "large").write_bytes(b"x" * (message.MAX_BODY_BYTES + 1))
    (root.parent / "utf-16").write_text("body", encoding="utf-16")
    before = snapshot(root)
    done = command("busref", *words)
    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr
    assert snapshot(root) == before


def test_a_body_of_exactly_the_limit_is_delivered(root):
    bus, body = Bus(), "x" * message.MAX_BODY_BYTES
    bus.send("codex", "antigravity", "IMPLEMENT", "Large", body)
    assert Path(bus.wait("antigravity")).read_text().endswith(f"---\n{body}\n")


def test_another_agents_text_cannot_steer_the_terminal(root):
    Bus().set_state("antigravity", "ERROR", details="\x1b[2J\nforged [usage]")
    assert command("busref", "wait", "--agent", "codex").stderr.endswith(
        "\\x1b[2J\\nforged [usage] [agent-failed]\n"
    )


def test_a_blocked_wait_wakes_without_waiting_for_its_poll(root):
    with ThreadPoolExecutor() as pool:
        claim = pool.submit(Bus().wait, "antigravity", timeout_seconds=3600, poll_seconds=3600)
        assert eventually((root / ".agent-bus/state/antigravity").exists, 60)
        name = Path(send(Bus())).name
        assert Path(claim.result(timeout=60)).name == name


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_wait_that_is_stopped_while_it_holds_its_lock_leaves_none(root, stop):
    send(Bus())
    stall = "import time, busref.cli, busref.agentbus.store as s; s.Store.move = lambda *_: time.sleep(600); "
    words = [
        sys.executable,
        "-c",
        stall + "raise SystemExit(busref.cli.main())",
        "wait",
        "--agent",
        "antigravity",
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE) as waiting:
        assert eventually(lambda: list(root.glob(".agent-bus/inbox/antigravity/processing/*.lease.json")), 60)
        waiting.send_signal(stop)
        assert waiting.communicate(timeout=60)[1] == b""
    assert waiting.returncode == 128 + stop
    assert os.listdir(root / ".agent-bus/locks") == []
    assert Bus().wait("antigravity", timeout_seconds=0)


def test_clean_ends_a_blocked_wait_and_stays_clean(root):
    Bus().init()
    with ThreadPoolExecutor() as pool:
        (root / ".agent-bus/state/antigravity").rmdir()
        claim = pool.submit(Bus().wait, "antigravity", timeout_seconds=60)
        assert eventually((root / ".agent-bus/state/antigravity").exists, 60)
        Bus().clean("DELETE_AGENT_BUS")
        assert isinstance(claim.exception(), OSError)
    assert not (root / ".agent-bus").exists()


def test_a_message_is_synced_before_it_is_visible_and_its_directory_after(root, monkeypatch):
    bus, steps = Bus(), []
    send(bus)
    real = disk.rename
    monkeypatch.setattr(disk, "sync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(disk, "rename", lambda *paths: (steps.append("rename"), real(*paths)))
    path = Path(send(bus))
    assert steps == [path.stat().st_ino, "rename", path.parent.stat().st_ino]


def test_order_holds_while_the_clock_stands_still_or_goes_back(root):
    now = [1_800_000_000_000]
    bus, sent = Bus(clock=lambda: now[0]), []
    for step in (0, 0, 0, -2000, 0, 5000):
        now[0] += step
        sent.append(Path(send(bus)).name)
    assert [Path(bus.wait("antigravity")).name for _ in sent] == sent


def test_a_peers_name_with_no_room_for_a_lease_is_still_delivered(root):
    bus = Bus()
    path = Path(send(bus))
    stranded = path.parent.parent / "processing" / f"{'é' * 126}.md"
    path.rename(stranded)
    time.sleep(0.01)
    assert len(bus.recover(stale_after_seconds=0.001)) == 1
    assert Path(bus.complete(bus.wait("antigravity", timeout_seconds=0))).read_text().endswith("Body\n")


def test_a_pipe_or_a_directory_in_the_inbox_is_quarantined(root):
    bus = Bus()
    inbox = Path(send(bus)).parent
    os.mkfifo(inbox / "0-pipe.md")
    (inbox / "0-folder.md").mkdir()
    assert bus.wait("antigravity", timeout_seconds=0)
    assert bus.status()["diagnostics"]["quarantined_messages"]["antigravity"] == 2


def test_a_registry_as_windows_saves_it_is_read(root):
    config = Bus().init()
    (root / ".agent-bus/config.json").write_text(
        json.dumps(config, indent=1), encoding="utf-8-sig", newline="\r\n"
    )
    assert Bus().init() == config


def test_a_damaged_registry_is_named_and_kept(root):
    Bus().init()
    (root / ".agent-bus/config.json").write_text("[" * 100_000)
    with pytest.raises(Refused, match="nested more than 64") as refusal:
        Bus().status()
    assert refusal.value.reason == "bad-config"


def test_subdirectories_share_a_bus_and_worktrees_do_not(root):
    git(root, "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "--allow-empty", "-m", "first")
    git(root, "worktree", "add", str(root.parent / "linked"))
    (root / "deep").mkdir()
    assert Bus(root / "deep").status()["root"] == str(root)
    assert Bus(root.parent / "linked").status()["root"] == str(root.parent / "linked")
    assert (root / ".git/info/exclude").read_text().splitlines().count(".agent-bus/") == 1


def test_the_queue_commands_import_nothing_heavy(root):
    code = "import sys, busref.cli; busref.cli.main(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, *SEND, "--body", "b"], capture_output=True, text=True
    ).stdout
    bare = subprocess.run(
        [sys.executable, "-c", "import sys; print(*sys.modules)"], capture_output=True, text=True
    ).stdout
    assert (set(loaded.split()) - set(bare.split())).isdisjoint(
        {"dataclasses", "hashlib", "shutil", "subprocess", "uuid"}
    )


def test_the_reference_and_coordinate_agents_share_a_bus(root, upstream_bus):
    def run(program, *words):
        return subprocess.run([*program, *words], capture_output=True, text=True).stdout.strip()

    def produce(program):  # both send every key
        return [run(program, *SEND, "--body", "b", "--dedupe-key", f"k{n}") for n in range(20)]

    def consume(program):
        done = []
        while len(os.listdir(root / ".agent-bus/inbox/antigravity/processed")) < 20:
            claim = run(
                program,
                "wait",
                "--agent",
                "antigravity",
                "--timeout-minutes",
                "0.01",
                "--poll-seconds",
                "0.02",
            )
            done += [] if claim == "TIMEOUT" else [run(program, "complete", "--message-path", claim)]
        return done

    Bus().init()
    with ThreadPoolExecutor(4) as pool:
        sent, done = (pool.map(work, (BUSREF, upstream_bus)) for work in (produce, consume))
        completed = [path for paths in done for path in paths]
        assert all(all(paths) for paths in sent)
    assert len(completed) == len(set(completed)) == 20
    assert Bus().status()["queues"]["antigravity"] == {"new": 0, "processing": 0, "processed": 20}
    assert command("buscheck", "validate", "--strict", root).returncode == 0


@pytest.mark.parametrize(
    ("save", "reason"),
    [
        (
            lambda text: f"\ufeff{text}".encode("utf-16-le"),
            "not UTF-8 text: it starts with the bytes ff fe 2d 00",
        ),
        (
            lambda text: f"\ufeff{text}".encode("utf-16-be"),
            "not UTF-8 text: it starts with the bytes fe ff 00 2d",
        ),
        (lambda text: text.encode("utf-16-le"), "not UTF-8 text: it starts with the bytes 2d 00 2d 00"),
        (lambda text: text.encode("utf-32-be"), "not UTF-8 text: it starts with the bytes 00 00 00 2d"),
        (lambda text: text.replace("\n", "\r").encode(), "its lines end in CR alone"),
        (lambda text: "café".encode("latin-1"), "missing YAML front matter"),
    ],
)
def test_a_quarantined_file_is_given_the_true_reason(root, save, reason):
    path = Path(send(Bus()))
    path.write_bytes(save(path.read_text()))
    assert Bus().wait("antigravity", timeout_seconds=0) is None
    error = root / ".agent-bus/quarantine/antigravity" / f"{path.name}.error.json"
    assert json.loads(error.read_bytes())["reason"] == reason
