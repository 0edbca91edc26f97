"""Publishing messages, and finding the earlier message of a dedupe key."""

from collections.abc import Iterable, Iterator

from busref.agentbus import locks
from busref.agentbus.events import journal
from busref.agentbus.store import Store, new_uuid
from busspec.agentbus import instants
from busspec.agentbus.events import record as event
from busspec.agentbus.queue import layout, message, names, sending
from busspec.agentbus.queue.locks import dedupe_lock, queue_lock
from busspec.agentbus.queue.message import Draft


def send(store: Store, draft: Draft) -> str:
    if not draft.dedupe_key:
        return store.path(_publish(store, draft, new_uuid().replace("-", "")))
    hashed = sending.key_hash(draft)
    with locks.hold(store, dedupe_lock(hashed)):
        recorded = sending.recorded_name(store.record(sending.record_path(hashed)))
        path = _earlier(store, draft.recipient, hashed, recorded) or _publish(store, draft, hashed)
        name = path.rpartition("/")[2]
        if name != recorded:
            store.publish_record(sending.record_path(hashed), sending.record(hashed, name, store.now()))
    return store.path(path)


def _publish(store: Store, draft: Draft, message_id: str) -> str:
    now = store.now()
    inbox = layout.folder(draft.recipient, layout.NEW)
    unfinished = store.names(inbox) + store.names(layout.folder(draft.recipient, layout.PROCESSING))
    path = f"{inbox}/{sending.name(instants.next_stamp(now, unfinished), draft.type, message_id)}"
    data = message.render(draft, message_id, now)
    store.publish(path, data)
    journal.message_moved(store, event.SENT, draft.sender, message.parse(data[: message.MAX_HEADER_BYTES]))
    return path


def _earlier(store: Store, recipient: str, hashed: str, recorded: str | None) -> str | None:
    folders = [layout.folder(recipient, stage) for stage in layout.STAGES]
    if recorded and names.fits(recorded):
        found = _with_id(store, hashed, (f"{folder}/{recorded}" for folder in folders))
        if found:
            return found
    # Under the queue lock a message can only move forward, which is the way that this search goes.
    with locks.hold(store, queue_lock(recipient)):
        found = _with_id(store, hashed, _named(store, folders, hashed[:12]))
        # A peer may put no part of the id in its names, and a recovery may leave nothing of the recorded one.
        return found or (_with_id(store, hashed, _named(store, folders, "")) if recorded else None)


def _named(store: Store, folders: list[str], part: str) -> Iterator[str]:
    for folder in folders:
        yield from (
            f"{folder}/{name}" for name in store.names(folder) if part in name and layout.is_message(name)
        )


def _with_id(store: Store, message_id: str, paths: Iterable[str]) -> str | None:
    for path in paths:
        try:
            parsed = message.parse(store.read(path, message.MAX_HEADER_BYTES) or b"")
        except FileNotFoundError:
            continue
        if parsed and parsed.get("id") == message_id:
            return path
    return None
