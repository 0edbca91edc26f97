"""Reading and following the journal."""

import os
import re
import time
from bisect import bisect_right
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
            events = _sound(descriptor, _start(store, descriptor, query), _sieve(query), on_damage)
            yield from islice(filter(query.matches, events), query.limit)


def _sound(
    descriptor: int, offset: int, wanted: lines.Sieve, on_damage: Callable[[], object]
) -> Iterator[Record]:
    size = os.fstat(descriptor).st_size
    for end, event in lines.forwards(descriptor, offset, wanted):
        if event:
            yield event
        elif event is None and os.pread(descriptor, min(end - offset, 8), offset).strip():
            on_damage()
        offset = end
    if offset < size:
        on_damage()


def _sieve(query: Query) -> lines.Sieve:
    """A line that has a plain word as a value holds its very bytes, unless it spells them with `\\u00`."""
    choices = [*([wanted] for wanted in query.ids.values()), query.types]
    plain = next((words for words in choices if words and all(map(_is_plain, words))), None)
    if plain is None:
        return bytes.strip
    needles = [b"\\u00", *(f'"{word}"'.encode() for word in plain)]
    return lambda data: any(map(data.count, needles))


def _is_plain(word: str) -> bool:
    return re.fullmatch("[A-Za-z0-9_.:-]+", word) is not None


def recent(store: Store, limit: int, **ids: str) -> list[Record]:
    """The last events about something, for a report that has to work without them."""
    try:
        with _opened(store) as descriptor:
            last = [] if descriptor is None else _last(store, descriptor, Query(ids, limit=limit))
            return [event for _, event in last][::-1]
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
                for end, event in lines.forwards(descriptor, offset, _sieve(query)):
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
    """Where to read forwards from. To find it parses few lines but those that the query gives."""
    size = plain_size(store, descriptor)
    if query.after == 0 or (query.after is None and query.limit is None):
        return 0

    def last_before(end: int) -> tuple[int, Record]:
        return next(lines.backwards(descriptor, end), (0, {"sequence": 0}))

    if query.after is not None:  # sequences rise along the file
        beyond = bisect_right(range(size + 1), query.after, key=lambda end: last_before(end)[1]["sequence"])
        return last_before(beyond - 1)[0]
    offsets = [offset for offset, _ in _last(store, descriptor, query)]
    # With too few matches it starts at the top, so that damage before the first is counted too.
    return offsets[-1] if len(offsets) == query.limit else 0


def _last(store: Store, descriptor: int, query: Query) -> Iterator[tuple[int, Record]]:
    """The last matches, last first."""
    events = lines.backwards(descriptor, plain_size(store, descriptor), _sieve(query))
    return islice((found for found in events if query.matches(found[1])), query.limit)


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
