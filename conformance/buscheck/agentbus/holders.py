"""The processes that locks name: those that the suite plants in them, and those that it finds there."""

import fcntl
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import psutil

from busspec.agentbus import records
from busspec.agentbus.queue import locks

State = Literal["running", "stopped", "zombie", "reaped"]

MARGIN_MS = 2000
"""The start of a process is known only to a second, here and in the target."""


def elder(age_ms: int) -> tuple[int, int]:
    """A living process that can have held a lock for so long, and for how long it really can.

    No process takes a lock before it starts, and a target may know that. So this is the suite, or else the nearest of
    its ancestors that is old enough. If none is, as in a new container, the age is cut, though never to less than
    that of a stale lock: it waits for the eldest to grow that old.
    """
    line = [psutil.Process()]
    with suppress(psutil.Error):
        # Another user's process raises a question of its own.
        while (
            _held_at_most(line[-1]) < age_ms
            and (parent := line[-1].parent())
            and parent.uids() == line[0].uids()
        ):
            line.append(parent)
    least = min(age_ms, locks.STALE_MS + MARGIN_MS)
    if _held_at_most(line[-1]) < least:
        time.sleep((least + MARGIN_MS) / 1000 - (time.time() - line[-1].create_time()))
    return line[-1].pid, max(least, min(age_ms, _held_at_most(line[-1])))


def _held_at_most(process: psutil.Process) -> int:
    return max(0, round((time.time() - process.create_time()) * 1000) - MARGIN_MS)


@contextmanager
def child(state: State) -> Iterator[int]:
    """The pid of a new process that stays in this state."""
    # `cat` runs until its input ends, which it does even if the suite is killed.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        try:
            if state != "running":
                process.send_signal(signal.SIGSTOP if state == "stopped" else signal.SIGKILL)
                while psutil.Process(process.pid).status() != state.replace("reaped", "zombie"):
                    time.sleep(0.001)
            if state == "reaped":
                process.wait()
            yield process.pid
        finally:
            process.kill()


def look_for(pid: int) -> locks.Process | None:
    if not psutil.pid_exists(pid):
        return None
    try:
        process = psutil.Process(pid)
        # Linux also calls a process a zombie once its first thread has ended, while the others work on.
        if process.status() == psutil.STATUS_ZOMBIE and (not psutil.LINUX or process.num_threads() < 2):
            return locks.Process(is_zombie=True)
        return locks.Process(round(process.create_time() * 1000))
    except psutil.Error:
        return locks.Process()


def lives(pid: int) -> bool:
    return (process := look_for(pid)) is not None and not process.is_zombie


def owner(lock: Path) -> locks.Owner:
    """Who holds this directory in `locks/`. It changes nothing."""
    record, flocked, dated = None, None, 0
    with suppress(OSError):
        dated = lock.lstat().st_mtime_ns // 10**6
        with open(lock / locks.OWNER_FILE, "rb", opener=_without_waiting) as file:
            record = records.read(file.read(records.MAX_BYTES + 1))
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                flocked = False
            except BlockingIOError:
                flocked = True
    return locks.owner_of(record, dated, socket.gethostname(), look_for, flocked)


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
