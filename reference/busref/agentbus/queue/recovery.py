"""Returning stale claims to their inboxes, and clearing what crashes leave behind."""

import errno
import os
from collections.abc import Callable, Iterator

from busref.agentbus import locks
from busref.agentbus.events import journal
from busref.agentbus.queue import choices
from busref.agentbus.store import Store, nonce
from busspec.agentbus.events import record as event
from busspec.agentbus.queue import claiming, recovery
from busspec.agentbus.queue.layout import NEW, PROCESSING, folder
from busspec.agentbus.queue.locks import queue_lock
from busspec.agentbus.records import Record


def recover(
    store: Store, agents: list[str], stale_after_ms: int, is_held: Callable[[str], bool]
) -> list[Record]:
    lock_stale_ms = choices.stale_ms_for_recovery(stale_after_ms)
    swept = locks.sweep(store, lock_stale_ms)
    messages: list[Record] = []
    for agent in agents:
        with locks.hold(store, queue_lock(agent), lock_stale_ms):
            messages += _recover_inbox(store, agent, stale_after_ms, is_held)
            _drop_orphaned_leases(store, agent)
    return messages + [recovery.recovered_lock(name) for name in swept]


def read_claim(store: Store, path: str) -> choices.Claim:
    lease = path + claiming.LEASE_SUFFIX
    try:
        return choices.Claim(
            claiming.expiry(store.record(lease)), os.lstat(store.path(lease)).st_mtime_ns // 10**6
        )
    except OSError as error:
        if error.errno not in (
            errno.ENOENT,
            errno.ENAMETOOLONG,
        ):  # a peer's name may leave no room for a lease
            raise
        return choices.Claim(None, os.lstat(store.path(path)).st_ctime_ns // 10**6)


def _recover_inbox(
    store: Store, agent: str, stale_after_ms: int, is_held: Callable[[str], bool]
) -> Iterator[Record]:
    for name in claiming.in_order(store.names(folder(agent, PROCESSING))):
        path = f"{folder(agent, PROCESSING)}/{name}"
        try:
            if choices.is_stale(read_claim(store, path), store.now(), stale_after_ms) and not is_held(path):
                returned = choices.renamed(name, nonce())
                store.move(path, f"{folder(agent, NEW)}/{returned}")
                journal.message_at(store, event.RECOVERED, agent, f"{folder(agent, NEW)}/{returned}")
                yield recovery.recovered_message(agent, returned, name)
        except FileNotFoundError:  # completed since the listing
            continue


def _drop_orphaned_leases(store: Store, agent: str) -> None:
    names = set(store.names(folder(agent, PROCESSING)))
    for name in sorted(names):
        if (
            name.endswith(f".md{claiming.LEASE_SUFFIX}")
            and name.removesuffix(claiming.LEASE_SUFFIX) not in names
        ):
            store.remove(f"{folder(agent, PROCESSING)}/{name}")
