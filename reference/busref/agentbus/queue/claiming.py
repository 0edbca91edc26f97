"""Claiming, quarantining and completing messages."""

import os
import time

from busref import disk
from busref.agentbus import locks
from busref.agentbus.events import journal
from busref.agentbus.queue import choices, setup, states
from busref.agentbus.store import Store, host_name, new_uuid, nonce
from busspec.agentbus.events import record as event
from busspec.agentbus.queue import claiming, completing, layout, message, names, quarantine, registry
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING, QUARANTINE, folder
from busspec.agentbus.queue.locks import queue_lock
from busspec.agentbus.records import Record
from busspec.refusal import Refused

GLANCE_SECONDS = 0.01


def wait(
    store: Store, config: Record, agent: str, timeout_ms: int, poll_ms: int, lease_ms: int
) -> str | None:
    deadline = time.monotonic() + timeout_ms / 1000
    watched = states.watched(config, agent)
    while True:
        last_look = time.monotonic() >= deadline
        seen = _state_times(store, watched)
        states.refuse_if_failed(store, watched)
        try:
            path = _claim(store, agent, lease_ms) if _has_mail(store, agent) else None
        except Refused as refusal:
            if refusal.reason != "lock-timeout" or time.monotonic() >= deadline:
                raise
            continue
        if path or last_look:
            return path
        # Two glances cost a few microseconds and work on every file system, unlike change notification.
        # File times are coarse, so a glance can miss a state; the poll is what bounds that delay.
        next_poll = min(deadline, time.monotonic() + poll_ms / 1000)
        while (left := next_poll - time.monotonic()) > 0:
            time.sleep(min(left, GLANCE_SECONDS))
            if _has_mail(store, agent) or _state_times(store, watched) != seen:
                break


def _has_mail(store: Store, agent: str) -> bool:
    with os.scandir(store.path(folder(agent, NEW))) as entries:
        return any(layout.is_message(entry.name) for entry in entries)


def _state_times(store: Store, agents: list[str]) -> list[int]:
    return [os.stat(store.path(layout.state_folder(agent))).st_mtime_ns for agent in agents]


def _claim(store: Store, agent: str, lease_ms: int) -> str | None:
    with locks.hold(store, queue_lock(agent)):
        waiting = claiming.in_order(store.names(folder(agent, NEW)))
        # Read after the listing, so that it knows the sender of everything listed.
        agents = registry.agent_ids(setup.read_config(store))
        for name in waiting:
            data = store.read(f"{folder(agent, NEW)}/{name}", message.MAX_HEADER_BYTES)
            parsed = message.parse(data or b"")
            fault = quarantine.NOT_PLAIN if data is None else message.fault(parsed, agent, agents, data)
            if fault is None:
                lease = claiming.lease(store.now(), lease_ms, os.getpid(), host_name(), new_uuid())
                path = _advance(store, agent, name, (PROCESSING, PROCESSED), claiming.LEASE_SUFFIX, lease)
                journal.message_moved(store, event.PROCESSING, agent, parsed)
                return path
            error = quarantine.error_record(fault, store.now())
            _advance(store, agent, name, (QUARANTINE,), quarantine.ERROR_SUFFIX, error)
            why, given = {"name": name, "reason": fault}, parsed.get("id") if parsed else None
            journal.append(store, event.QUARANTINED, why, agentId=agent, messageId=given)
    return None


def _advance(
    store: Store, agent: str, name: str, stages: tuple[str, ...], suffix: str, sidecar: Record
) -> str:
    """Move a message from `new/` to the first of `stages`, under a name that is free in all of them."""
    destination = f"{folder(agent, stages[0])}/{_free_name(store, agent, name, stages)}"
    # The sidecar goes first, so that a crash or a full disk cannot leave the message without it.
    store.publish_record(destination + suffix, sidecar)
    try:
        return store.move(f"{folder(agent, NEW)}/{name}", destination)
    except BaseException:
        if not store.exists(destination):
            store.remove(destination + suffix)
        raise


def _free_name(store: Store, agent: str, name: str, stages: tuple[str, ...]) -> str:
    free = names.fits(name) and not any(store.exists(f"{folder(agent, stage)}/{name}") for stage in stages)
    return name if free else choices.renamed(name, nonce())


def complete(store: Store, config: Record, path: str) -> str:
    directory, name = os.path.split(os.path.abspath(path))
    inside = os.path.join(os.path.realpath(directory), name).removeprefix(f"{store.directory}/")
    agent, name = completing.claim_at(inside, registry.agent_ids(config))
    done = f"{folder(agent, PROCESSED)}/{name}"
    try:
        if store.read(inside, 0) is None:
            raise Refused("unsafe-path", f"{path} is a link, or not a regular file")
        # Only a peer's claim can have a name that `processed/` holds already.
        if store.exists(done) and store.exists(inside):
            done = f"{folder(agent, PROCESSED)}/{choices.renamed(name, nonce())}"
        store.move(inside, done)
        journal.message_at(store, event.PROCESSED, agent, done)
    except FileNotFoundError:
        if not store.exists(done):
            raise Refused("not-a-claim", f"there is no claim at {path}; it may have been recovered") from None
        # The first attempt may have died before it synced.
        disk.sync_directory(store.path(folder(agent, PROCESSED)))
    store.remove(inside + claiming.LEASE_SUFFIX)
    return store.path(done)
