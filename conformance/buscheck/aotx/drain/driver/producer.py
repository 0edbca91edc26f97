"""The device's side of a ring, in a real memfd."""

import ctypes
import mmap
import os

from busspec.aotx.drain import ring
from busspec.aotx.records import LAYOUT

MFD_CLOEXEC = 1


def _new_memfd(name: bytes) -> int:
    """From the C library, since conda's Python is built without `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name, MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class Producer:
    def __init__(self, preamble: ring.Preamble, layout: int = LAYOUT) -> None:
        self.preamble = preamble
        size = -(-(preamble.preamble_bytes + preamble.data_bytes) // 4096) * 4096
        self.descriptor = _new_memfd(b"aotx-host-ring")
        os.ftruncate(self.descriptor, size)
        self._bytes = mmap.mmap(self.descriptor, size)
        # An item of this view is read or written as one aligned word.
        self._words = memoryview(self._bytes).cast("Q")
        self._written = bytearray(size)
        self.head = 0
        self._seq_by_end: dict[int, int] = {}
        self._put(0, ring.pack_preamble(preamble, layout))

    @property
    def cursor(self) -> int:
        return self._words[ring.CURSOR_AT // 8]

    @property
    def last_block_passed(self) -> int:
        """The sequence of the block that ends at the cursor, or 0."""
        return self._seq_by_end.get(self.cursor, 0)

    def has_room(self, block: bytes) -> bool:
        return self.head + len(block) - self.cursor <= self.preamble.data_bytes

    def publish(self, block: bytes) -> None:
        """The caller has put a pad first if need be, and waited for room."""
        start = self.preamble.preamble_bytes + self.head % self.preamble.data_bytes
        seq_end = ring.BLOCK_SEQ_AT + 8
        seq = int.from_bytes(block[ring.BLOCK_SEQ_AT : seq_end], "little")
        self._put_word(start + ring.BLOCK_SEQ_AT, 0)
        self._put(start, block[: ring.BLOCK_SEQ_AT])
        self._put(start + seq_end, block[seq_end:])
        self._put_word(start + ring.BLOCK_SEQ_AT, seq)
        self.head += len(block)
        self._seq_by_end[self.head] = seq
        self._put_word(ring.HEAD_AT, self.head)
        self._put_word(ring.LAST_BLOCK_SEQ_AT, seq)

    def set_closed(self, closed: bool) -> None:
        self._put(ring.CLOSED_AT, bytes([closed]))

    def is_untouched(self) -> bool:
        """Whether all but the cursor is as the device left it."""
        before, after = ring.CURSOR_AT, ring.CURSOR_AT + 8
        return self._bytes[:before] == self._written[:before] and self._bytes[after:] == self._written[after:]

    def close(self) -> None:
        self._words.release()
        self._bytes.close()
        os.close(self.descriptor)

    def _put(self, offset: int, data: bytes) -> None:
        self._bytes[offset : offset + len(data)] = self._written[offset : offset + len(data)] = data

    def _put_word(self, offset: int, value: int) -> None:
        self._words[offset // 8] = value
        self._written[offset : offset + 8] = value.to_bytes(8, "little")
