"""Every lock of a bus, shared with any other implementation on it.

POSIX cannot delete a lock only if it is still the one that was examined. So the reference also holds `flock` on
the directory around a lock, for the moment in which it takes or breaks one, and two of its processes never both
break it. The kernel drops that guard when a process dies, and other implementations need not know of it.
"""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from busref import disk
from busref.agentbus.queue import choices
from busref.agentbus.store import Store, host_name, new_uuid, nonce
from busspec.agentbus import records
from busspec.agentbus.queue import locks
from busspec.agentbus.queue.locks import Owner
from busspec.agentbus.records import Record
from busspec.refusal import Refused

RETRY_SECONDS = 0.002
SLOWEST_RETRY_SECONDS = 0.05
SET_ASIDE = ".broken-"
"""Starts the name of a lock that was broken, but that only its own user can delete."""


class Lock:
    """One attempt on a lock: how it lies on the disk, and how long a contender bears with it.

    This is a directory with an `owner.json`. The journal's lock, a file that holds a pid, derives from it.
    """

    mode = 0o666

    def __init__(self, store: Store, path: str, stale_ms: int = locks.STALE_MS) -> None:
        self.store, self.path, self.stale_ms = store, path, stale_ms
        self.descriptor: int | None = None
        """The owner's file, which stays open and under `flock` while the lock is held."""

    @property
    def owner_file(self) -> str:
        return f"{self.path}/{locks.OWNER_FILE}"

    def signature(self) -> bytes:
        record = locks.owner_record(new_uuid(), os.getpid(), host_name(), self.store.now())
        return records.compact(record | {"flock": True})

    def record_in(self, data: bytes | None) -> Record | None:
        return records.read(data)

    def now(self) -> int:
        return self.store.now()

    def is_abandoned(self, owner: Owner, age_ms: int) -> bool:
        return choices.abandoned(owner, age_ms, self.stale_ms)

    def gives_up(self, waited_seconds: float) -> bool:
        return waited_seconds > locks.TIMEOUT_MS / 1000

    def dated(self) -> int | None:
        """None if nobody holds it."""
        try:
            return os.lstat(self.store.path(self.path)).st_mtime_ns // 1_000_000
        except FileNotFoundError:
            return None


def hold(store: Store, name: str, stale_ms: int = locks.STALE_MS) -> AbstractContextManager[None]:
    return holding(Lock(store, f"locks/{name}", stale_ms))


@contextmanager
def holding(lock: Lock) -> Iterator[None]:
    started = time.monotonic()
    try:
        while not _take(lock):
            waited = time.monotonic() - started
            if lock.gives_up(waited):
                raise Refused("lock-timeout", _obstacle(lock))
            # Each try examines the owner, which is too much work to repeat so often behind a stuck one.
            time.sleep(min(max(RETRY_SECONDS, waited / 50), SLOWEST_RETRY_SECONDS))
        yield
    finally:
        with _uninterrupted():
            _release(lock)


def sweep(store: Store, stale_ms: int) -> list[str]:
    """Delete the abandoned locks, and return their names."""
    deadline = time.monotonic() + locks.TIMEOUT_MS / 1000
    while store.names("locks") and time.monotonic() < deadline:
        with _guard(store.path("locks")) as guarded:
            if guarded:
                names = sorted(name for name in store.names("locks") if not name.startswith(SET_ASIDE))
                return [name for name in names if _break(Lock(store, f"locks/{name}", stale_ms))]
        time.sleep(RETRY_SECONDS)
    return []


def _take(lock: Lock) -> bool:
    store = lock.store
    with _guard(os.path.dirname(store.path(lock.path))) as guarded:
        if not guarded or (store.exists(lock.path) and not _break(lock)):
            return False
        is_directory = lock.owner_file != lock.path
        try:
            if is_directory:
                disk.mkdir(store.path(lock.path))
        except FileExistsError:
            return False
        try:
            lock.descriptor = disk.create(store.path(lock.owner_file), lock.mode)
        except (FileExistsError, FileNotFoundError):  # a peer came first, or has broken it already
            return False
        except OSError:
            if is_directory:
                _discard(lock)
            raise
        fcntl.flock(lock.descriptor, fcntl.LOCK_EX)
        disk.write(lock.descriptor, lock.signature())
        return True


def _release(lock: Lock) -> None:
    if lock.descriptor is None:
        return
    try:
        # While it is open, no successor's file can be given its inode.
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.samestat(os.fstat(lock.descriptor), os.lstat(lock.store.path(lock.owner_file))):
                _discard(lock)
    finally:
        os.close(lock.descriptor)


def _break(lock: Lock) -> bool:
    from busref.agentbus import owners

    signature, dated = _signature_on(lock), lock.dated()
    if dated is None:
        return False
    flocked = owners.is_flocked(lock.store.path(lock.owner_file))
    owner = locks.owner_of(lock.record_in(signature), dated, host_name(), owners.look_for, flocked)
    # The owner may have released the lock and ended since the first look, and a peer taken it since.
    if not lock.is_abandoned(owner, lock.now() - dated) or (_signature_on(lock), lock.dated()) != (
        signature,
        dated,
    ):
        return False
    _discard(lock)
    return True


def _signature_on(lock: Lock) -> bytes | None:
    with suppress(FileNotFoundError, PermissionError):
        return lock.store.read(lock.owner_file)
    return None


def _discard(lock: Lock) -> None:
    path = lock.store.path(lock.path)
    if lock.owner_file == lock.path:
        disk.remove(path)
        return
    # Deleting a directory in place would leave a lock with no owner, were the process to die half way.
    aside = disk.scratch_name(lock.store.path("tmp"))
    try:
        disk.rename(path, aside)
    except FileNotFoundError:
        return
    except PermissionError:  # another user's directory can be given another name, but no other parent
        disk.rename(path, f"{os.path.dirname(path)}/{SET_ASIDE}{nonce()}")
        return
    except OSError:  # a rename can need disk space
        aside = path
    disk.remove(aside)


def _obstacle(lock: Lock) -> str:
    """Who is in the way, and what a person can do about it."""
    from busref.agentbus import owners

    path = lock.store.path(lock.path)
    if lock.dated() is None:
        return (
            f"{path} could not be taken: other processes kept taking it, or one that is stopped is about to"
        )
    pid = locks.local_pid(lock.record_in(_signature_on(lock)), host_name())
    if pid is None:
        return f"another process still holds {path}; try again in {locks.STALE_MS // 1000} seconds"
    if owners.is_stopped(pid):
        return f"process {pid} still holds {path}, and is stopped; continue it or end it"
    return f"process {pid} still holds {path}; if that process does not use this bus, delete the lock"


@contextmanager
def _guard(directory: str) -> Iterator[bool]:
    with _uninterrupted():
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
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
    """Put off Ctrl-C, Ctrl-Z and their kin, so that they cannot fall between a lock's two steps."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(
            signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP)
        )
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
