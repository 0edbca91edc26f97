"""Appending to the journal.

Nothing is synced: the journal is history, and a sync would double the cost of a claim.
"""

import os
import stat
from contextlib import AbstractContextManager, suppress

from busref import disk
from busref.agentbus import locks
from busref.agentbus.events import append_lock, choices, lines
from busref.agentbus.store import Store, new_uuid
from busspec.agentbus import records
from busspec.agentbus.events import layout as journal
from busspec.agentbus.events import record
from busspec.agentbus.queue import message
from busspec.agentbus.records import Record
from busspec.refusal import Refused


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


def _locked(store: Store) -> AbstractContextManager[None]:
    return locks.holding(append_lock.AppendLock(store))
