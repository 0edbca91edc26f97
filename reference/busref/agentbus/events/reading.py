"""Reading and following the journal."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from busref.agentbus.events import lines
from busref.agentbus.events.journal import plain_size
from busref.agentbus.store import Store
from busspec.agentbus.events import layout as journal
from busspec.agentbus.events.reading import Query
from busspec.agentbus.records import Record
from busspec.refusal import Refused

GLANCE_SECONDS = 0.05


def read(store: Store, query: Query, on_damage: Callable[[], object] = lambda: None) -> Iterator[Record]:
    """`on_damage` is called for each line that is skipped on the way."""
    query.check()
    with _opened(store) as descriptor:
        if descriptor is not None:
            events = _sound(descriptor, _start(store, descriptor, query), on_damage)
            yield from islice(filter(query.matches, events), query.limit)


def _sound(descriptor: int, offset: int, on_damage: Callable[[], object]) -> Iterator[Record]:
    size = os.fstat(descriptor).st_size
    for end, event in lines.forwards(descriptor, offset):
        if event:
            yield event
        elif os.pread(descriptor, min(end - offset, 8), offset).strip():
            on_damage()
        offset = end
    if offset < size:
        on_damage()


def recent(store: Store, limit: int, **ids: str) -> list[Record]:
    """The last events about something, for a report that has to work without them."""
    try:
        return list(read(store, Query(ids, limit=limit)))
    except (OSError, Refused):
        return []


def follow(store: Store, query: Query) -> Iterator[Record]:
    """What `read` gives, and then each new match for ever. A journal that is replaced is read afresh."""
    query.check()
    with _opened(store) as descriptor:
        offset = 0 if descriptor is None else _start(store, descriptor, query)
        mark = b"" if descriptor is None else _mark(descriptor, offset)
    while True:
        with _opened(store) as descriptor:
            if descriptor is not None:
                if _mark(descriptor, offset) != mark:
                    offset, query = 0, query._replace(after=None)
                for end, event in lines.forwards(descriptor, offset):
                    offset = end
                    if event and query.matches(event):
                        yield event
                mark = _mark(descriptor, offset)
        time.sleep(GLANCE_SECONDS)


def _mark(descriptor: int, offset: int) -> bytes:
    """The bytes before an offset tell one journal from the next, which may have the same inode."""
    length = min(offset, lines.BLOCK_BYTES)
    return os.pread(descriptor, length, offset - length)


def _start(store: Store, descriptor: int, query: Query) -> int:
    """Where to read forwards from. It is found from the end, so that recent events are cheap."""
    if query.after == 0 or (query.after is None and query.limit is None):
        return 0
    events = lines.backwards(descriptor, plain_size(store, descriptor))
    if query.after is not None:
        return next((offset for offset, event in events if event["sequence"] <= query.after), 0)
    matches = (offset for offset, event in events if query.matches(event))
    return next(islice(matches, (query.limit or 1) - 1, None), 0)


@contextmanager
def _opened(store: Store) -> Iterator[int | None]:
    for path in (store.directory, store.path(journal.DIRECTORY), store.path(journal.JOURNAL)):
        if os.path.islink(path):
            raise Refused("unsafe-path", f"{path} is a symbolic link")
    try:
        descriptor = os.open(store.path(journal.JOURNAL), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        yield None
        return
    try:
        plain_size(store, descriptor)
        yield descriptor
    finally:
        os.close(descriptor)
