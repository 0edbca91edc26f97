"""Appending to the journal.

Nothing is synced: the journal is history, and a sync would double the cost of a claim. Beside the lock file
that other implementations see, a writer holds `flock` on `events/`, so two never both break one lock.
"""

import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from busref import disk
from busref.agentbus.events import choices, lines
from busref.agentbus.store import Store, new_uuid, system_clock
from busspec.agentbus import records
from busspec.agentbus.events import layout as journal
from busspec.agentbus.events import locking, record
from busspec.agentbus.queue import message
from busspec.agentbus.records import Record
from busspec.refusal import Refused

RETRY_SECONDS = 0.001
GIVE_UP_SECONDS = 5


def append(store: Store, event_type: str, data: object = None, /, **ids: str | None) -> Record | None:
    """Record an event and return it, or None if the journal cannot take it. It never fails its caller.

    `ids` are the record's own keys: `taskId`, `subtaskId`, `sessionId`, `agentId`, `role` and `messageId`.
    """
    if unknown := ids.keys() - record.IDS:
        raise TypeError(f"an event has no {', '.join(sorted(unknown))}")
    try:
        return write(store, choices.draft(event_type, data, ids))
    except (OSError, Refused):
        return None


def message_moved(store: Store, event_type: str, agent: str, parsed: message.Parsed | None) -> None:
    data, ids = choices.about_message(parsed)
    append(store, event_type, data, agentId=agent, **ids)


def message_at(store: Store, event_type: str, agent: str, path: str) -> None:
    """As `message_moved`, for a caller that has not read the message."""
    parsed = None
    with suppress(OSError):  # it may have moved on already
        parsed = message.parse(store.read(path, message.MAX_HEADER_BYTES) or b"")
    message_moved(store, event_type, agent, parsed)


def write(store: Store, drafted: Record) -> Record:
    store.ensure_directories(journal.DIRECTORY)
    with _locked(store):
        descriptor = disk.open_to_append(store.path(journal.JOURNAL), journal.MODE)
        try:
            size = plain_size(store, descriptor)
            last = next((event for _, event in lines.backwards(descriptor, size)), None)
            event = record.numbered(drafted, new_uuid(), choices.next_sequence(last), store.now())
            torn = size and os.pread(descriptor, 1, size - 1) != b"\n"
            disk.write(descriptor, (b"\n" if torn else b"") + records.compact(event))
        finally:
            os.close(descriptor)
    return event


def plain_size(store: Store, descriptor: int) -> int:
    facts = os.fstat(descriptor)
    if not stat.S_ISREG(facts.st_mode) or facts.st_nlink > 1:
        raise Refused("unsafe-path", f"{store.path(journal.JOURNAL)} is a link, or not a regular file")
    return facts.st_size


@contextmanager
def _locked(store: Store) -> Iterator[None]:
    deadline = time.monotonic() + GIVE_UP_SECONDS
    guard = os.open(store.path(journal.DIRECTORY), os.O_RDONLY | os.O_DIRECTORY)
    try:
        while not _take(store, guard):
            # Judging by the lock's age, a stuck writer delays one event and not each of them.
            if _age_ms(store) > locking.PATIENCE_MS + 100 or time.monotonic() > deadline:
                raise Refused("lock-timeout", f"another process still holds {store.path(journal.LOCK)}")
            time.sleep(RETRY_SECONDS)
        try:
            yield
        finally:
            store.remove(journal.LOCK)
    finally:
        os.close(guard)


def _take(store: Store, guard: int) -> bool:
    try:
        fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if store.exists(journal.LOCK) and choices.abandoned(_owner_lives(store), _age_ms(store)):
            store.remove(journal.LOCK)
        disk.write_new(store.path(journal.LOCK), b"%d\n" % os.getpid(), durable=False, mode=journal.MODE)
    except (BlockingIOError, FileExistsError):
        return False
    except OSError:  # a full disk leaves the lock made and empty
        store.remove(journal.LOCK)
        raise
    return True


def _age_ms(store: Store) -> int:
    try:
        # A lock from the future is from before the clock was set back.
        return abs(system_clock() - os.lstat(store.path(journal.LOCK)).st_mtime_ns // 10**6)
    except FileNotFoundError:
        return 0


def _owner_lives(store: Store) -> bool | None:
    try:
        pid = int(store.read(journal.LOCK, 32) or b"")
        if pid < 1:
            return None
        os.kill(pid, 0)
    except ProcessLookupError:
        # It may have finished and ended since the read, and a peer have taken the lock.
        with suppress(OSError, ValueError):
            return int(store.read(journal.LOCK, 32) or b"") != pid
        return None
    except PermissionError:  # it runs, as another user
        return True
    except (OSError, ValueError, OverflowError):
        return None
    return True
