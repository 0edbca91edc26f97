"""Creating a bus, reading its registry, adding to it, and deleting it all."""

import os
from contextlib import AbstractContextManager

from busref import disk
from busref.agentbus.store import Store, nonce
from busspec.agentbus.queue import layout, registry
from busspec.agentbus.records import Record
from busspec.refusal import Refused


def prepare(store: Store) -> Record:
    """Create whatever is missing, and return the registry."""
    store.ensure_directories(*layout.SHARED_DIRECTORIES)
    _exclude_from_git(store.repository.exclude_file)
    if not store.exists(layout.CONFIG):
        with _registry_lock(store):
            if not store.exists(layout.CONFIG):
                store.publish_record(layout.CONFIG, registry.DEFAULT)
    config = read_config(store)
    agents = registry.agent_ids(config)
    store.ensure_directories(*(each for agent in agents for each in layout.agent_directories(agent)))
    return config


def read_config(store: Store) -> Record:
    data = store.read(layout.CONFIG)
    if data is None:
        raise Refused("unsafe-path", f"{store.path(layout.CONFIG)} is a link, or not a regular file")
    return registry.parse(data)


def add_agent(store: Store, entry: Record) -> Record:
    with _registry_lock(store):
        config = registry.with_agent(read_config(store), entry)
        store.ensure_directories(*layout.agent_directories(entry["id"]))
        store.publish_record(layout.CONFIG, config)
    return config


def _registry_lock(store: Store) -> AbstractContextManager[None]:
    from busref.agentbus import locks  # a command that only reads needs none
    from busspec.agentbus.queue.locks import CONFIG

    return locks.hold(store, CONFIG)


def clean(store: Store, confirmation: str) -> None:
    if confirmation != layout.CONFIRMATION:
        raise Refused("usage", f"deleting the bus has to be confirmed with {layout.CONFIRMATION}")
    if os.path.islink(store.directory):
        raise Refused("unsafe-path", f"{store.directory} is a symbolic link")
    if os.path.isdir(store.directory):
        # Messages go first and at once: a clean that is cut short must not leave half an inbox to deliver.
        if store.exists("inbox"):
            disk.rename(store.path("inbox"), store.path(f".deleted-{nonce()}"))
        disk.remove(store.directory)
        disk.sync_directory(store.root)


def _exclude_from_git(path: str) -> None:
    try:
        with open(path, "rb") as file:
            addition = layout.exclude_addition(file.read())
    except FileNotFoundError:
        addition = layout.exclude_addition(b"")
    if addition:
        disk.make_directory(os.path.dirname(path))
        descriptor = disk.open_to_append(path)
        try:
            disk.write(descriptor, addition)
        finally:
            os.close(descriptor)
