"""Walking a journal in either direction, in bounded memory, while others append to it."""

import os
from collections.abc import Callable, Iterator

from busspec.agentbus.events import record
from busspec.agentbus.records import Record

BLOCK_BYTES = 4096

Sieve = Callable[[bytes], object]
"""Whether these bytes may hold a line that is wanted. To parse a line costs far more than to pass over it."""


def backwards(descriptor: int, end: int, wanted: Sieve = bool) -> Iterator[tuple[int, Record]]:
    """Each sound event before the offset `end`, last first, with the offset at which its line starts."""
    rest = b""
    while end:
        start = max(0, end - BLOCK_BYTES)
        block = os.pread(descriptor, end - start, start) + rest
        offset = start + len(block) + 1
        lines = block.split(b"\n")
        # The first may have begun in an earlier block. Enough of it is kept to show that it is too long.
        rest = lines.pop(0)[: record.MAX_LINE_BYTES] if start else b""
        for line in reversed(lines) if wanted(block) else ():
            offset -= len(line) + 1
            if not wanted(line):
                continue
            if event := record.read(line):
                yield offset, event
        end = start


def forwards(descriptor: int, start: int, wanted: Sieve = bytes.strip) -> Iterator[tuple[int, Record | None]]:
    """Each line from the offset `start`, with the offset of its end. None is a damaged line, and {} an unwanted one.

    An unfinished last line is left for a later walk, since its writer may be in the middle of it.
    """
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(end := start)
        while line := file.readline(record.MAX_LINE_BYTES):
            if line.endswith(b"\n") and not wanted(line):
                yield (end := end + len(line)), {}
                continue
            event = record.read(line.removesuffix(b"\n"))
            while event is None and not line.endswith(b"\n"):
                if len(line) < record.MAX_LINE_BYTES or not (line := file.readline(record.MAX_LINE_BYTES)):
                    return
            yield (end := file.tell()), event
