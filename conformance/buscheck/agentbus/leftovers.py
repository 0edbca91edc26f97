"""The locks that a crash leaves in a bus."""

import os
import socket
import time
from pathlib import Path

from buscheck.engine.trial import Trial
from buscheck.stepping.actor import Actor
from busspec.agentbus import records
from busspec.agentbus.queue import locks

NO_SUCH_PID = 2**22
"""Linux gives out only lower ones."""
LONG_AGO_SECONDS = 3600


def age(path: Path) -> None:
    then = time.time() - LONG_AGO_SECONDS
    os.utime(path, (then, then), follow_symlinks=False)


def locks_in(bus: Path) -> list[Path]:
    return sorted([*bus.glob("locks/*"), *bus.glob("*/.*.lock")])


def age_locks(bus: Path) -> None:
    """As if the crash had been an hour ago."""
    for lock in locks_in(bus):
        for path in (*lock.glob("*"), lock):
            age(path)


def plant_lock(bus: Path, name: str, *, owned: bool) -> None:
    lock = bus / "locks" / name
    lock.mkdir(parents=True)
    if owned:
        then = time.time_ns() // 10**6 - LONG_AGO_SECONDS * 1000
        (lock / locks.OWNER_FILE).write_bytes(owner_file(NO_SUCH_PID, socket.gethostname(), then))
    age_locks(bus)


def owner_file(pid: int, host: str, since: int) -> bytes:
    return records.compact(locks.owner_record("6f1c0a52-7d3e-4b8a-9c41-2e5d8f0b7a13", pid, host, since))


def an_hour_later(trial: Trial, bus: Path, struck: Actor) -> None:
    """A process that could not release a lock has to be restarted."""
    if locks_in(bus):
        struck.kill()
    age_locks(bus)
    trial.timeline.append(["later", "the locks have grown stale"])
