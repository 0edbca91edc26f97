"""What an implementation really left is never blamed: after a kill, or while it is in use."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from buscheck.agentbus.audit import folders, stored
from buscheck.agentbus.events.crashes import CrashDriver
from buscheck.agentbus.queue import validate as queue_validate
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from busref.agentbus import Bus, Tasks
from busspec.agentbus.queue import locks
from busspec.agentbus.session import record as session_record
from tests.audit.support import JOURNAL, delete, events, findings, verdicts, watch_strikes
from tests.crash.support import outcome_of, stepped_checks
from tests.support import ROOT

NO_SUCH_PID = 2**31 - 1


@pytest.fixture
def used(git_repository):
    used = Bus(git_repository)
    used.send("codex", "antigravity", "IMPLEMENT", "Hello", "Body", dedupe_key="a")
    return used


CRASHES = [
    name for name in stepped_checks("queue", "events", "task", "session", "graph") if ".crash." in name
]
USUAL = ("events.crash.append", "task.crash.review", "task.crash.stop")


@pytest.mark.usefixtures("controller")
@pytest.mark.parametrize("check", CRASHES)
def test_the_references_crashes_break_no_must(check, monkeypatch):
    if check not in USUAL and not os.environ.get("BUSSPEC_AUDIT_ALL"):
        pytest.skip("set BUSSPEC_AUDIT_ALL to run every crash check once more")
    struck = watch_strikes(monkeypatch)
    outcome = outcome_of(check)
    assert outcome.counts
    assert set().union(*struck) == set()


@pytest.mark.usefixtures("controller")
def test_the_watch_sees_a_crash_that_loses_a_message(monkeypatch):
    struck = watch_strikes(monkeypatch)
    with Plan({"python": "tests.audit.faults:with_tells_before_it_sends"}).connect() as connection:
        Trial(connection, CrashDriver).play([{"op": "send"}, {"op": "kill", "at": 3}])
    assert {rule for each in struck for rule, _ in each} == {"queue.message.kept"}


@pytest.mark.usefixtures("controller")
@pytest.mark.parametrize("check", [name for name in CRASHES if name.startswith(("queue", "task", "session"))])
def test_upstreams_crashes_break_no_must(check, upstream_bus, monkeypatch):
    server = ["node", f"{os.environ['BUSSPEC_COORDINATE_AGENTS']}/mcp/server.mjs", "--stdio"]
    kind, words = ("agent-bus-cli", upstream_bus) if check.startswith("queue") else ("agent-bus-mcp", server)
    struck = watch_strikes(monkeypatch)
    if (outcome := outcome_of(check, {kind: shlex.join(words)})).skipped:
        pytest.skip(outcome.skipped)
    assert outcome.counts
    assert set().union(*struck) == set()


def test_a_soak_shared_with_upstream_breaks_no_must(upstream_bus):
    words = [
        ROOT / "benchmarks/soak.py",
        "--messages",
        "30",
        "--kills",
        "6",
        "--peer",
        shlex.join(upstream_bus),
    ]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=600)
    assert "Valid: 0 must" in done.stdout, done.stdout + done.stderr


def work(used):
    """Take the message one stage on, through a recovery and to its end, and a Task with it."""
    root, tasks = used.store.root, Tasks(used.store.root)
    yield used.wait("antigravity", timeout_seconds=0, lease_seconds=60)
    yield tasks.create("A Task", task_id="task-a1")
    yield Bus(root, lambda: used.store.now() + 120_000).recover()
    yield (claim := used.wait("antigravity", timeout_seconds=0))
    yield tasks.stop("task-a1")
    yield used.complete(claim)
    yield tasks.resume("task-a1")


@pytest.mark.parametrize("gap", [1, 3, 7, 13, 29])
def test_a_bus_that_changes_as_it_is_read_breaks_no_rule(used, gap, monkeypatch):
    steps, names, listings = work(used), folders.names, []

    def listing(top, folder):
        found = names(top, folder)
        listings.append(folder)
        if len(listings) % gap == 0:
            next(steps, None)
        return found

    monkeypatch.setattr(folders, "names", listing)
    monkeypatch.setattr(queue_validate, "names", listing)
    while len(listings) < 8 * gap:
        assert verdicts(Path(used.store.directory)) <= {"note"}


def test_a_message_that_is_recovered_behind_the_reader_is_not_lost(used, monkeypatch):
    used.wait("antigravity", timeout_seconds=0, lease_seconds=60)
    names = folders.names

    def listing(top, folder):
        found = names(top, folder)
        if folder == "inbox/antigravity/new":
            Bus(used.store.root, lambda: used.store.now() + 120_000).recover()
        return found

    monkeypatch.setattr(folders, "names", listing)
    assert [each.stage for each in stored.observe(Path(used.store.directory))[0].messages.values()] == ["new"]


def test_an_expired_claim_is_noted(used):
    Bus(used.store.root, lambda: used.store.now() - 120_000).wait(
        "antigravity", timeout_seconds=0, lease_seconds=60
    )
    (note,) = findings(Path(used.store.directory))
    assert note.rule is None
    assert "its lease ended" in note.message


@pytest.mark.parametrize(
    ("pid", "age", "said"),
    [
        (NO_SUCH_PID, 0, "is dead"),
        (None, 60, "is dead"),
        (None, -60, "is dead"),
        (None, 0, None),
        (os.getpid(), 0, None),
        (os.getpid(), 60, "holds others up"),
    ],
    ids=["ended", "old", "future", "young", "held", "stuck"],
)
def test_a_lock_is_noted_if_it_needs_attention(used, pid, age, said):
    lock = Path(used.store.directory) / "locks/queue-codex"
    lock.mkdir()
    if pid:
        owner = locks.owner_record("token", pid, socket.gethostname(), used.store.now())
        (lock / locks.OWNER_FILE).write_text(json.dumps(owner))
    os.utime(lock, (time.time() - age,) * 2)
    notes = [each.message for each in findings(Path(used.store.directory))]
    assert [said in each for each in notes] == [True] * bool(said)


@pytest.mark.parametrize(("pid", "count"), [(NO_SUCH_PID, 1), (os.getpid(), 0)], ids=["ended", "held"])
def test_a_fresh_append_lock_is_noted_if_its_writer_has_died(used, pid, count):
    (Path(used.store.directory) / "events/.append.lock").write_text(f"{pid}\n")
    assert ["is dead" in each.message for each in findings(Path(used.store.directory))] == [True] * count


def test_a_clean_or_an_init_that_was_cut_short_breaks_no_must(git_repository, used):
    (git_repository / ".agent-bus/config.json").unlink()
    assert verdicts(git_repository) == {"should queue.setup.creates"}
    shutil.rmtree(git_repository / ".agent-bus")
    (git_repository / ".agent-bus/inbox").mkdir(parents=True)
    assert verdicts(git_repository) == {"should queue.setup.creates"}


def test_a_keyed_message_that_was_written_by_hand_breaks_no_must(used):
    top = Path(used.store.directory)
    (sent,), (key,) = top.glob("inbox/*/new/*.md"), top.glob("dedupe/*")
    sent.write_text(sent.read_text().replace(key.stem, "19f12c81-6d10-4294-9607-0a212168aa8e"))
    (top / JOURNAL).unlink()
    assert "must queue.dedupe.record" in verdicts(top)
    key.unlink()
    assert verdicts(top) == {"should queue.dedupe.record"}


def test_a_cleared_quarantine_breaks_no_must(used):
    top = Path(used.store.directory)
    (sent,) = top.glob("inbox/*/new/*.md")
    sent.write_text(sent.read_text().replace("from: codex", "from: nobody"))
    assert used.wait("antigravity", timeout_seconds=0) is None
    assert verdicts(top) == set()
    delete("quarantine/*/*")(top)
    assert verdicts(top) == {"should queue.message.kept"}


def test_a_pruned_message_breaks_no_must_whichever_events_are_late_or_lost(used):
    top = Path(used.store.directory)
    used.complete(used.wait("antigravity", timeout_seconds=0))
    delete("inbox/*/processed/*", "dedupe/*")(top)
    whole = (top / JOURNAL).read_bytes()
    events(lambda all: [*all[1:], all[0]])(top)
    assert verdicts(top) == {"should queue.message.kept"}
    later = Bus(used.store.root, lambda: used.store.now() + 1000)
    later.send("codex", "antigravity", "IMPLEMENT", "Hello", "Body", dedupe_key="a")
    (top / JOURNAL).write_bytes(whole)
    assert verdicts(top) == set()


def test_a_session_with_no_host_is_noted_only_at_home(used):
    for root, count in [(used.store.root, 1), ("/elsewhere", 0)]:
        session = session_record.new("session_12345678", "codex", "sh", "/bin/sh", [], root, 0)
        used.store.ensure_directories(session_record.DIRECTORY)
        used.store.publish_record(session_record.path(session["id"]), session | {"hostPid": NO_SUCH_PID})
        assert ["is gone" in each.message for each in findings(Path(used.store.directory))] == [True] * count
