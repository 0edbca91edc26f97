"""Faults in the reference's queue that only a crash, a failing disk or a race can show."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from busref import disk
from busref.agentbus import locks
from busref.agentbus.queue import choices, claiming, recovery, sending, setup
from busref.agentbus.store import Store
from busspec.agentbus.queue import layout
from busspec.agentbus.queue import locks as lock_rules
from busspec.agentbus.queue import sending as send_rules
from tests.planting import put, serve, together, wrap


def in_place(publish, path, data, scratch, mode=0o666):
    Path(path).write_bytes(data)


def copy_and_delete(move, source, destination):
    disk.publish(destination, Path(source).read_bytes(), f"{source.partition('/inbox/')[0]}/tmp")
    disk.remove(source)


def by_way_of_scratch(move, source, destination):
    aside = disk.scratch_name(f"{source.partition('/inbox/')[0]}/tmp")
    disk.rename(source, aside)
    move(aside, destination)


def record_first(send, store, draft):
    if not draft.dedupe_key:
        return send(store, draft)
    hashed = send_rules.key_hash(draft)
    if not store.exists(send_rules.record_path(hashed)):
        store.publish_record(
            send_rules.record_path(hashed), send_rules.record(hashed, "soon.md", store.now())
        )
        return store.path(sending._publish(store, draft, hashed))
    return store.path("inbox/earlier.md")


def trusting_the_record(earlier, store, recipient, hashed, recorded):
    return recorded and earlier(store, recipient, hashed, recorded)


def without_lock(prefix):
    return wrap(
        locks,
        "hold",
        lambda hold, store, name, *rest: (
            nullcontext() if name.startswith(prefix) else hold(store, name, *rest)
        ),
    )


def forgiving_a_lost_claim(move, source, destination):
    with suppress(FileNotFoundError):
        move(source, destination)


def default_registry_unlocked(prepare, store):
    store.ensure_directories(*layout.SHARED_DIRECTORIES)
    with locks.hold(store, "config") if store.exists(layout.CONFIG) else nullcontext():
        if not store.exists(layout.CONFIG):
            store.publish_record(layout.CONFIG, setup.registry.DEFAULT)
    return prepare(store)


def swallowing(publish, *arguments):
    with suppress(OSError):
        publish(*arguments)


def exiting(write, descriptor, data):
    try:
        return write(descriptor, data)
    except OSError:
        os._exit(1)


def deleting_on_failure(advance, store, agent, name, *rest):
    try:
        return advance(store, agent, name, *rest)
    except OSError:
        store.remove(f"{layout.folder(agent, layout.NEW)}/{name}")
        raise


def only_leased(read_claim, store, path):
    claim = read_claim(store, path)
    return claim if claim.expires_at else claim._replace(expires_at=2**50)


def lease_last(advance, store, agent, name, stages, suffix, sidecar):
    path = store.move(
        f"{layout.folder(agent, layout.NEW)}/{name}", f"{layout.folder(agent, stages[0])}/{name}"
    )
    store.publish_record(f"{layout.folder(agent, stages[0])}/{name}{suffix}", sidecar)
    return path


def completing_what_is_gone(complete, store, config, path):
    try:
        return complete(store, config, path)
    except claiming.Refused:
        return path.replace("/processing/", "/processed/")


def without_owner(signature, lock):
    return signature(lock).replace(b'"pid"', b'"process"')


@contextmanager
def no_guard(directory):
    yield True


def judged_before_the_guard(take, lock):
    was_dead = lock.dated() is not None and lock.now() - lock.dated() > lock_rules.STALE_MS
    with locks._guard(lock.store.path("locks")) as guarded:
        if guarded and was_dead:
            locks._discard(lock)
    return take(lock)


def patient(abandoned, owner, age_ms, stale_ms):
    return owner is not lock_rules.Owner.ALIVE and age_ms > lock_rules.STALE_MS


def after_a_nap(operation, *arguments):
    """Legal in itself, but from outside it looks like waiting for a lock."""
    time.sleep(0.05)
    return operation(*arguments)


FAULTS = {
    "queue.publish.atomic": {"writing_in_place": wrap(disk, "publish", in_place)},
    "queue.message.one-stage": {
        "claiming_by_copy_and_delete": wrap(disk, "move", copy_and_delete),
        "moving_by_way_of_scratch": wrap(disk, "move", by_way_of_scratch),
    },
    "queue.dedupe.crash": {
        "the_record_before_its_message": wrap(sending, "send", record_first),
        "trust_in_the_record_alone": wrap(sending, "_earlier", trusting_the_record),
    },
    "queue.crash.harmless": {"a_failed_claim_deleted": wrap(claiming, "_advance", deleting_on_failure)},
    "queue.crash.resumes": {
        "unleased_claims_kept": together(
            wrap(claiming, "_advance", lease_last), wrap(recovery, "read_claim", only_leased)
        )
    },
    "queue.crash.sidecars": {"sidecars_last": wrap(claiming, "_advance", lease_last)},
    "queue.error.honest": {"errors_swallowed": wrap(disk, "publish", swallowing)},
    "queue.error.explained": {"an_exit_on_error": wrap(disk, "write_some", exiting)},
    "queue.sync.file": {"no_fsync": put(disk, "sync", lambda descriptor: None)},
    "queue.sync.directory": {"no_directory_sync": put(disk, "sync_directory", lambda path: None)},
    "queue.lock.dead": {
        "dead_owners_waited_for": together(
            wrap(choices, "abandoned", patient), put(lock_rules, "TIMEOUT_MS", 100)
        )
    },
    "queue.dedupe.race": {
        "no_lock": without_lock("dedupe-"),
        "no_lock_and_naps": together(without_lock("dedupe-"), wrap(sending, "send", after_a_nap)),
    },
    "queue.claim.exclusive": {
        "a_lost_claim_forgiven": together(without_lock("queue-"), wrap(disk, "move", forgiving_a_lost_claim))
    },
    "queue.race.undisturbed": {"no_queue_lock": without_lock("queue-")},
    "queue.race.linearizable": {
        "a_recovered_claim_completed": wrap(claiming, "complete", completing_what_is_gone)
    },
    "queue.lock.exclusive": {"an_unguarded_takeover": put(locks, "_guard", no_guard)},
    "queue.lock.owner": {"no_pid_in_the_lock": wrap(locks.Lock, "signature", without_owner)},
    "queue.agent.lasts": {"the_default_registry_unlocked": wrap(setup, "prepare", default_registry_unlocked)},
}


def on_another_thread(step):
    """Legal: as an asynchronous runtime does its file work."""

    pool = ThreadPoolExecutor(3)
    return wrap(disk, step, lambda original, *arguments: pool.submit(original, *arguments).result())


def scratch_beside(publish, store, relative, data, mode=0o666):
    disk.publish(store.path(relative), data, os.path.dirname(store.path(relative)), mode)
    return store.path(relative)


def claimed_before_it_is_read(advance, store, agent, name, stages, suffix, sidecar):
    """Legal: a bad file is set aside only once it is ours."""
    if stages != (layout.QUARANTINE,):
        return advance(store, agent, name, stages, suffix, sidecar)
    new, claimed, aside = (
        f"{layout.folder(agent, stage)}/{name}" for stage in (layout.NEW, layout.PROCESSING, *stages)
    )
    store.move(new, claimed)
    store.publish_record(aside + suffix, sidecar)
    return store.move(claimed, aside)


def unusual():
    for step in ("create", "write_some", "sync", "rename", "unlink", "mkdir", "rmdir"):
        on_another_thread(step)()
    wrap(Store, "publish", scratch_beside)()
    wrap(claiming, "_advance", lease_last)()
    wrap(claiming, "_advance", claimed_before_it_is_read)()
    wrap(recovery, "recover", lambda recover, *arguments: recover(*arguments)[:0])()


OTHERS = {"unusual_ways": unusual, "an_early_verdict": wrap(locks, "_take", judged_before_the_guard)}

__getattr__ = serve({**FAULTS, "": OTHERS})
