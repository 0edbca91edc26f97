"""Every state that a lock's owner can be in, against the reference."""

import json
import os
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from buscheck.agentbus import holders
from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from busref import disk
from busref.agentbus import Bus, Refused, locks
from busspec.agentbus import instants
from busspec.agentbus.queue import locks as rules
from busspec.agentbus.queue.locks import Owner
from tests.support import assert_passes, run_suite

DAY = 86_400


@pytest.fixture
def bus(git_repository, monkeypatch):
    monkeypatch.setattr(rules, "TIMEOUT_MS", 20)
    bus = Bus(git_repository)
    bus.send("codex", "antigravity", "IMPLEMENT", "s", "b")
    return bus


@pytest.fixture
def lock(bus, git_repository):
    return git_repository / ".agent-bus/locks/queue-antigravity"


def date(lock, age):
    os.utime(lock, (time.time() - age,) * 2, follow_symlinks=False)


def plant(lock, age, pid, **more):
    taken = instants.iso(round((time.time() - age) * 1000))
    record = {"owner": "peer", "pid": pid, "host": socket.gethostname(), "acquired_at": taken, **more}
    lock.mkdir()
    (lock / "owner.json").write_text(json.dumps(record))
    date(lock, age)


def claims(bus):
    """False if the lock is respected. That is a refusal, and never a timeout."""
    try:
        assert bus.wait("antigravity", timeout_seconds=0)
    except Refused as refusal:
        assert refusal.reason == "lock-timeout"
        return False
    return True


@pytest.mark.parametrize(
    ("state", "age", "more", "owner", "taken"),
    [
        ("running", 0, {}, Owner.ALIVE, False),
        ("running", -DAY, {}, Owner.ALIVE, False),
        ("stopped", 0, {}, Owner.ALIVE, False),
        ("reaped", 0, {}, Owner.DEAD, True),
        ("reaped", -DAY, {}, Owner.DEAD, True),
        ("zombie", 0, {}, Owner.ZOMBIE, True),
        ("running", DAY, {}, Owner.REPLACED, True),
        # Only one of its two dates is from before the process.
        ("running", DAY, {"acquired_at": "2999-01-01T00:00:00Z"}, Owner.ALIVE, False),
        ("running", 0, {"acquired_at": "2001-01-01T00:00:00Z"}, Owner.ALIVE, False),
        # It promised an flock that nobody has, so no date is needed.
        ("running", 0, {"flock": True}, Owner.DEAD, True),
        ("running", -DAY, {"flock": True}, Owner.DEAD, True),
        ("reaped", 0, {"host": "elsewhere", "flock": True}, Owner.UNKNOWN, False),
        ("reaped", -20, {"host": "elsewhere"}, Owner.UNKNOWN, False),
        ("running", 31, {"host": "elsewhere"}, Owner.UNKNOWN, True),
        ("running", -DAY, {"host": "elsewhere"}, Owner.UNKNOWN, True),
    ],
)
def test_a_lock_is_taken_over_only_from_an_owner_that_is_gone(bus, lock, state, age, more, owner, taken):
    with holders.child(state) as pid:
        plant(lock, age, pid, **more)
        assert holders.owner(lock) is owner
        assert claims(bus) == taken
        assert lock.exists() != taken
        assert holders.lives(pid) == (state in ("running", "stopped"))


ODD = {
    "no owner file": lambda lock: lock.mkdir(),
    "a torn owner file": lambda lock: lock.mkdir() or (lock / "owner.json").write_text('{"pid'),
    "a pipe for an owner file": lambda lock: lock.mkdir() or os.mkfifo(lock / "owner.json"),
    "a directory for an owner file": lambda lock: (lock / "owner.json").mkdir(parents=True),
    "a file for a lock": lambda lock: lock.write_text("1"),
    "a dangling link for a lock": lambda lock: lock.symlink_to("nowhere"),
}


@pytest.mark.parametrize("form", ODD)
@pytest.mark.parametrize("age", [31, -DAY])
def test_a_lock_with_no_readable_owner_is_respected_only_while_it_is_young(bus, lock, form, age):
    ODD[form](lock)
    assert holders.owner(lock) is Owner.UNKNOWN
    assert not claims(bus)
    date(lock, age)
    assert claims(bus)


def denied(*arguments, **named):
    raise PermissionError


def test_another_users_process_keeps_its_lock_even_if_it_is_hidden(bus, lock, monkeypatch):
    plant(lock, DAY, os.getpid())
    monkeypatch.setattr(os, "kill", denied)
    monkeypatch.setattr(psutil, "Process", denied)
    assert not claims(bus)


def test_another_users_stale_lock_is_set_aside_though_it_cannot_be_read_or_deleted(bus, lock, monkeypatch):
    plant(lock, 31, os.getpid())
    theirs, real_open, rename = (lock / "owner.json").stat(), os.open, disk.rename

    def is_theirs(path):
        return os.path.exists(path) and os.path.samestat(os.stat(path), theirs)

    monkeypatch.setattr(
        os, "open", lambda path, *rest: (denied if is_theirs(path) else real_open)(path, *rest)
    )
    monkeypatch.setattr(
        disk,
        "rename",
        lambda old, new: (
            denied if is_theirs(f"{old}/owner.json") and os.path.dirname(new) != str(lock.parent) else rename
        )(old, new),
    )
    assert claims(bus)
    assert [each.name[:8] for each in lock.parent.iterdir()] == [locks.SET_ASIDE]
    assert bus.recover() == []


@pytest.mark.parametrize("change", [{}, {"host": "another-container"}, {"pid": 2**22}])
def test_a_holder_keeps_its_lock_when_the_clock_jumps_or_its_pid_cannot_be_seen(bus, lock, change):
    with locks.hold(bus.store, lock.name):
        record = json.loads((lock / "owner.json").read_bytes())
        (lock / "owner.json").write_text(json.dumps({**record, "acquired_at": instants.iso(0), **change}))
        date(lock, 9000 * DAY)
        assert holders.owner(lock) is Owner.ALIVE
        assert not claims(bus)
    assert not lock.exists()


def test_a_lock_that_could_not_be_released_stops_nobody(bus, lock, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(PermissionError), locks.hold(bus.store, lock.name):
        patch.setattr(disk, "rename", denied)
    assert lock.exists()
    assert claims(bus)


def test_a_holder_that_has_lost_its_lock_leaves_its_successors(bus, lock):
    with locks.hold(bus.store, lock.name):
        disk.remove(str(lock))
        plant(lock, 0, os.getpid())
    assert (lock / "owner.json").exists()


@pytest.mark.parametrize(
    ("state", "words"), [("stopped", "is stopped; continue it or end it"), ("running", "delete the lock")]
)
def test_a_timeout_names_the_owner_and_the_way_out(bus, lock, state, words):
    with (
        holders.child(state) as pid,
        pytest.raises(Refused, match=f"process {pid} still holds {lock}.*{words}"),
    ):
        plant(lock, 0, pid)
        bus.recover()


def test_a_long_wait_for_a_lock_is_no_busy_one(bus, lock, monkeypatch):
    naps = []
    monkeypatch.setattr(rules, "TIMEOUT_MS", 10_000)
    monkeypatch.setattr(locks, "time", SimpleNamespace(monotonic=lambda: sum(naps), sleep=naps.append))
    plant(lock, 0, os.getpid())
    assert not claims(bus)
    assert (naps[0], max(naps)) == (0.002, 0.05)
    assert len(naps) < 400


def test_an_uncontended_command_looks_at_no_process(git_repository):
    script = (
        "import sys; from busref.agentbus import Bus; bus = Bus(); "
        "bus.send('codex', 'codex', 'STOP', 's', 'b', dedupe_key='k'); bus.complete(bus.wait('codex')); "
        "print({'psutil', 'busref.agentbus.owners'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=git_repository) == b"set()\n"


# The suite's side.


def test_a_target_that_knows_when_processes_start_is_not_blamed_for_a_living_owners_lock():
    aims = {"rules": ["queue.lock.live"], "kinds": ["scenario"], "strict": True}
    assert_passes(run_suite({"python": "tests.queue.variants:strict_about_births"}, **aims))


@pytest.mark.parametrize("seconds", [-3600, 3600])
def test_nor_is_it_when_its_clock_has_been_moved(seconds):
    steps = [{"op": "send"}, {"op": "pass-time", "seconds": seconds}]
    steps += [{"op": "contend", "owner": "alive", "then": "wait", "age_seconds": 99}]
    with Plan({"python": "tests.queue.variants:strict_about_births"}).connect() as connection:
        outcome = Trial(connection, QueueDriver).play(steps).outcome
    assert (outcome.failures, outcome.counts["queue.lock.live"]) == ({}, 1)


def test_with_no_old_ancestor_the_suite_waits_until_it_is_old_enough_itself(monkeypatch):
    born, slept = time.time() - 10, []
    monkeypatch.setattr(psutil.Process, "parent", lambda _: None)
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: born)
    monkeypatch.setattr(time, "time", lambda: born + 10 + sum(slept))
    monkeypatch.setattr(time, "sleep", slept.append)
    assert holders.elder(0) == (os.getpid(), 0)
    assert slept == []
    assert holders.elder(99_000) == (os.getpid(), 32_000)
    assert slept == [pytest.approx(24)]
