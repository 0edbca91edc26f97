"""Directory locks, shared with any other implementation on the same bus.

POSIX cannot delete a directory only if it is still the one that was examined. So the reference also holds
`flock` on `locks/` for the moment in which it takes or breaks a lock, and two of its processes never both
break one. The kernel drops that guard when a process dies, and other implementations need not know of it.
"""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from busref import disk
from busref.agentbus.queue import choices
from busref.agentbus.store import Store, host_name, new_uuid
from busspec.agentbus import records
from busspec.agentbus.queue import locks
from busspec.agentbus.queue.locks import Owner
from busspec.refusal import Refused

RETRY_SECONDS = 0.002


@contextmanager
def hold(store: Store, name: str, stale_ms: int = locks.STALE_MS) -> Iterator[None]:
    token = new_uuid()
    deadline = time.monotonic() + locks.TIMEOUT_MS / 1000
    try:
        while not _take(store, name, token, stale_ms):
            if time.monotonic() > deadline:
                raise Refused("lock-timeout", f"another process still holds {store.path(f'locks/{name}')}")
            time.sleep(RETRY_SECONDS)
        yield
    finally:
        with _uninterrupted():
            if (store.record(_owner_file(name)) or {}).get("owner") == token:
                _discard(store, name)


def sweep(store: Store, stale_ms: int) -> list[str]:
    """Delete the abandoned locks, and return their names."""
    deadline = time.monotonic() + locks.TIMEOUT_MS / 1000
    while store.names("locks") and time.monotonic() < deadline:
        with _guard(store) as guarded:
            if guarded:
                return [name for name in sorted(store.names("locks")) if _break(store, name, stale_ms)]
        time.sleep(RETRY_SECONDS)
    return []


def _take(store: Store, name: str, token: str, stale_ms: int) -> bool:
    with _guard(store) as guarded:
        if not guarded or (store.exists(f"locks/{name}") and not _break(store, name, stale_ms)):
            return False
        try:
            disk.mkdir(store.path(f"locks/{name}"))
        except FileExistsError:
            return False
        owner = records.compact(locks.owner_record(token, os.getpid(), host_name(), store.now()))
        try:
            disk.write_new(store.path(_owner_file(name)), owner, durable=False)
        except OSError:
            _discard(store, name)
            raise
        return True


def _break(store: Store, name: str, stale_ms: int) -> bool:
    record = store.record(_owner_file(name))
    owner = _look_for(locks.local_pid(record, host_name()))
    try:
        age_ms = store.now() - os.lstat(store.path(f"locks/{name}")).st_mtime_ns // 1_000_000
    except FileNotFoundError:
        return False
    # The owner may have released the lock and ended since the first read, and a peer taken it since.
    if not choices.abandoned(owner, age_ms, stale_ms) or store.record(_owner_file(name)) != record:
        return False
    _discard(store, name)
    return True


def _look_for(pid: int | None) -> Owner:
    if pid is None:
        return Owner.UNKNOWN
    try:
        with suppress(PermissionError):  # it runs, as another user
            os.kill(pid, 0)
    except ProcessLookupError:
        return Owner.DEAD
    return Owner.ALIVE


def _discard(store: Store, name: str) -> None:
    # Deleting in place would leave a lock with no owner, were the process to die half way.
    lock, aside = store.path(f"locks/{name}"), disk.scratch_name(store.path("tmp"))
    try:
        disk.rename(lock, aside)
    except FileNotFoundError:
        return
    except OSError:  # a rename can need disk space
        aside = lock
    disk.remove(aside)


def _owner_file(name: str) -> str:
    return f"locks/{name}/{locks.OWNER_FILE}"


@contextmanager
def _guard(store: Store) -> Iterator[bool]:
    with _uninterrupted():
        descriptor = os.open(store.path("locks"), os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield _try_flock(descriptor)
        finally:
            os.close(descriptor)


def _try_flock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and its kin, so that they cannot fall between a lock's two steps."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
