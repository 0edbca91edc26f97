"""`busref drain --ring-fd`: the consumer's side of the ring."""

import mmap
import os
import signal
import sys
import time
from contextlib import suppress

from busref.aotx.drain.clock import system_clock
from busref.aotx.drain.drain import Drain
from busref.aotx.drain.resume import BATCH_BLOCKS
from busspec.aotx.drain import journal, ring
from busspec.aotx.records import BLOCK_HEADER_BYTES, MAX_BLOCK_BYTES, BlockKind
from busspec.refusal import Refused

SHORTEST_SLEEP_S, LONGEST_SLEEP_S = 50e-6, 2e-3


class Ring:
    def __init__(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        self.preamble = ring.unpack_preamble(
            os.pread(descriptor, ring.PREAMBLE_BYTES, 0) if size else b"", size
        )
        self._bytes = mmap.mmap(descriptor, self.preamble.preamble_bytes + self.preamble.data_bytes)
        # An item of this view is read or written as one aligned word.
        self._words = memoryview(self._bytes).cast("Q")

    @property
    def closed(self) -> bool:
        return self._bytes[ring.CLOSED_AT] != 0

    @property
    def cursor(self) -> int:
        return self._words[ring.CURSOR_AT // 8]

    def advance(self, cursor: int) -> None:
        self._words[ring.CURSOR_AT // 8] = cursor

    def block_at(self, cursor: int) -> tuple[bytes, int] | None:
        """A copy of the next block, and the cursor after it. A pad is only its header."""
        head = self._words[ring.HEAD_AT // 8]
        if cursor >= head:
            return None
        position = cursor % self.preamble.data_bytes
        if position % 8 or position + BLOCK_HEADER_BYTES > self.preamble.data_bytes:
            raise Refused("bad-block", "no block can start there")
        start = self.preamble.preamble_bytes + position
        seq_word = (start + ring.BLOCK_SEQ_AT) // 8
        if not (seq := self._words[seq_word]):
            return None
        block = self._bytes[start : start + BLOCK_HEADER_BYTES]
        header = ring.check_block(block, cursor, head, self.preamble)
        if header.kind != BlockKind.PAD:
            if header.length > MAX_BLOCK_BYTES:
                raise Refused("bad-block", f"a length of {header.length} bytes is over {MAX_BLOCK_BYTES}")
            block = self._bytes[start : start + header.length]
        return (block, cursor + header.length) if self._words[seq_word] == seq else None


def run(descriptor: int, root: str, selections: frozenset[str]) -> int:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: signals.append(number))
    parent = os.getppid()
    try:
        source = Ring(descriptor)
    except Refused as refusal:
        _warn(f"{refusal} [{refusal.reason}]")
        return ring.EXIT_BAD_PREAMBLE
    except (OSError, OverflowError) as error:
        raise Refused("usage", f"descriptor {descriptor} is not a ring that can be mapped: {error}") from None
    drain = Drain(root, source.preamble.boot, selections, system_clock, _warn, _echo)
    status = ring.EXIT_CLEAN
    try:
        try:
            pause = SHORTEST_SLEEP_S
            while not (source.closed or signals or os.getppid() != parent):
                if _take_batch(source, drain):
                    pause = SHORTEST_SLEEP_S
                else:
                    time.sleep(pause)
                    pause = min(2 * pause, LONGEST_SLEEP_S)
            # The ring holds no more than this, so a device that goes on cannot keep the drain from leaving.
            last = source.cursor + source.preamble.data_bytes
            while source.cursor < last and _take_batch(source, drain):
                pass
        finally:
            drain.close()
    except Refused as refusal:
        _warn(f"{refusal} [{refusal.reason}]")
        status = ring.EXIT_FAULT
    except OSError as error:
        _warn(f"{error.filename or root}: {error.strerror} [system]")
        status = ring.EXIT_FAULT
    sys.stderr.write(drain.counters.report())
    return status


def _take_batch(source: Ring, drain: Drain) -> bool:
    first = cursor = source.cursor
    try:
        for _ in range(BATCH_BLOCKS):
            if cursor - first > journal.SEGMENT_BYTES // 2 or (found := source.block_at(cursor)) is None:
                break
            drain.take(found[0])
            cursor = found[1]
    except Refused as refusal:
        raise Refused(refusal.reason, f"block at cursor {cursor} refused: {refusal}") from None
    if cursor != first:
        drain.sync()
        source.advance(cursor)
    return cursor != first


def _warn(remark: str) -> None:
    print(f"drain: {remark}", file=sys.stderr)


def _echo(text: bytes) -> None:
    # The log has the text, so a reader that has gone away is no reason to stop storing.
    with suppress(OSError):
        while text:
            text = text[os.write(1, text) :]
