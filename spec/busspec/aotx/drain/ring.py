"""The ring: how blocks reach the drain, and how a run ends.

The ring is shared memory that the drain inherits as a file descriptor: a preamble, then a data area. The
device adds blocks and moves `head`. The drain stores them and moves `cursor`, which frees their room. Both
count bytes from the start of the boot and never wrap; a position in the data area is the remainder.

To publish a block the device stores 0 as its sequence, writes the rest, stores the true sequence and then
`head`. Each of those stores, like the drain's of `cursor`, is one aligned store of 8 bytes.
"""

import struct
from typing import NamedTuple

from busspec.aotx.drain.sources import journal_format, transport
from busspec.aotx.records import (
    BLOCK_HEADER_BYTES,
    LAYOUT,
    MAGIC,
    BlockHeader,
    BlockKind,
    pack_block_header,
    unpack_block_header,
)
from busspec.refusal import Refused
from busspec.rules import must

__all__ = ["Preamble", "check_block", "pack_preamble", "pad_before", "unpack_preamble"]

CURSOR = must(
    "drain.ring.cursor",
    "`cursor` reaches `head`, and passes a block only once the block is in a segment.",
    transport("The one consumer field"),
)
READ_ONLY = must(
    "drain.ring.read-only",
    "A drain writes nothing in the ring but `cursor`.",
    transport("The one consumer field"),
)
GAP = must(
    "drain.ring.gap",
    "A drain goes on after a gap in the block sequence.",
    transport("Sequences and loss"),
)
INVALID_BLOCK = must(
    "drain.ring.invalid-block",
    "A block with a bad header, length or record is neither stored nor rendered.",
    transport("Publication and acquisition"),
)
CLOSED = must(
    "drain.ring.closed",
    "When the ring is closed, a drain takes what is left in it and exits with status 0.",
    f"{transport('Making and attaching a ring')}; {journal_format('Reading a journal')}",
)
LAYOUT_VERSION = must(
    "drain.ring.layout",
    "A drain exits with status 2 when the preamble names another layout version.",
    journal_format("Reading a journal"),
)

EXIT_CLEAN, EXIT_FAULT, EXIT_BAD_PREAMBLE = 0, 1, 2

PREAMBLE_BYTES = 256
_PREAMBLE = struct.Struct("<4sH2xQQQ")  # magic, layout, boot, data bytes, preamble bytes

# Offsets of the fields that change. `closed` has 2 bytes and the others 8.
CLOSED_AT, HEAD_AT, CURSOR_AT, LAST_BLOCK_SEQ_AT = 6, 64, 128, 192
BLOCK_SEQ_AT = 8
"""Within a block."""


class Preamble(NamedTuple):
    boot: int
    data_bytes: int
    preamble_bytes: int = PREAMBLE_BYTES


def pack_preamble(preamble: Preamble, layout: int = LAYOUT) -> bytes:
    return _PREAMBLE.pack(MAGIC, layout, *preamble).ljust(preamble.preamble_bytes, b"\0")


def unpack_preamble(start: bytes, ring_bytes: int) -> Preamble:
    if ring_bytes < PREAMBLE_BYTES:
        raise Refused("bad-preamble", f"a ring of {ring_bytes} bytes has no room for a preamble")
    magic, layout, boot, data_bytes, preamble_bytes = _PREAMBLE.unpack_from(start)
    if magic != MAGIC or layout != LAYOUT:
        raise Refused("bad-preamble", f"the ring has magic {magic!r} and layout {layout}, not AOTX and 1")
    if data_bytes < BLOCK_HEADER_BYTES or data_bytes.bit_count() != 1:
        raise Refused("bad-preamble", f"a data area of {data_bytes} bytes is not a power of two from 64 up")
    if preamble_bytes < PREAMBLE_BYTES or preamble_bytes % 8 or preamble_bytes + data_bytes > ring_bytes:
        raise Refused("bad-preamble", f"a preamble of {preamble_bytes} bytes does not suit this ring")
    return Preamble(boot, data_bytes, preamble_bytes)


def pad_before(block_bytes: int, seq: int, head: int, ring: Preamble) -> bytes:
    """A block never wraps. If it does not fit, a pad fills the area first, and uses up a block sequence."""
    room = ring.data_bytes - head % ring.data_bytes
    if block_bytes <= room:
        return b""
    return pack_block_header(BlockHeader(BlockKind.PAD, seq, ring.boot, 0, 0, 0, room)).ljust(room, b"\0")


def check_block(start: bytes, cursor: int, head: int, ring: Preamble) -> BlockHeader:
    """The header of the block at `cursor`, if the block lies within what was published."""
    room = ring.data_bytes - cursor % ring.data_bytes
    header = unpack_block_header(start)
    if not BLOCK_HEADER_BYTES <= header.length <= min(room, head - cursor):
        raise Refused("bad-block", f"a length of {header.length} bytes does not fit what was published")
    if header.kind == BlockKind.PAD and header.length != room:
        raise Refused("bad-block", "a pad block stops short of the end of the ring")
    return header
