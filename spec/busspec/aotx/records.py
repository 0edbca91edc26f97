"""Records, blocks and frames: the bytes that leave the device.

Everything the device reports is a *record* of 256 bytes. The records of one tick travel together in a
*block*. On disk each block lies in a *frame*, which adds a length and a checksum, and a *segment* file is
a run of frames. Integers are little-endian and unsigned.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, IntFlag
from functools import partial
from typing import NamedTuple

from busspec.refusal import Refused

__all__ = [
    "BLOCK_HEADER_BYTES",
    "BLOCK_MAGIC",
    "BODY_BYTES",
    "CLASS_A",
    "CLASS_B",
    "FRAME_HEADER",
    "LAYOUT",
    "MAGIC",
    "MAX_BLOCK_BYTES",
    "RECORD_BYTES",
    "BlockHeader",
    "BlockKind",
    "Checksum",
    "Flag",
    "Record",
    "RecordType",
    "crc32c",
    "frames",
    "pack_block",
    "pack_block_header",
    "pack_frame",
    "pack_record",
    "unpack_block",
    "unpack_block_header",
    "unpack_record",
]

LAYOUT = 1

# Records

MAGIC = b"AOTX"
RECORD_HEADER_BYTES = 64
BODY_BYTES = 192
RECORD_BYTES = RECORD_HEADER_BYTES + BODY_BYTES

# magic, layout, header size, boot, tick, seq, timer, writer, class, type, flags, body length, source, body
RECORD = struct.Struct("<4sHHQQQQIBBHIQ4x192s")

CLASS_A = 1
"""An input to the device. Replaying these restores its state."""
CLASS_B = 2
"""An observation. Bus messages are of this class."""


class RecordType(IntEnum):
    """The types that matter to the bus. Others exist, and pass through it untouched."""

    BOOT = 1
    TICK_START = 2
    TICK_COMMIT = 3
    CONSOLE = 5
    NOTE = 9
    BUS = 12
    TOKEN = 14
    SEQUENCE = 15
    TOOL_REQUEST = 16
    MANIFEST = 18
    TASK = 19
    AGENT = 20
    SETTING = 21
    CARD = 22
    IMPORT = 23
    REMOVE = 24
    MODEL = 26


class Flag(IntFlag):
    REPLAYED = 1
    FRAGMENT = 2
    DURING_REPLAY = 4
    ADMISSION_REQUIRED = 8


class Record(NamedTuple):
    type: int
    body: bytes
    """Only the bytes that count. What follows them in the 192 may be stale, and means nothing."""
    writer: int = 0
    seq: int = 0
    """The record sequence: one series for all types, from 1 in each boot."""
    tick: int = 0
    boot: int = 0
    record_class: int = CLASS_B
    flags: int = 0
    timer: int = 0
    source_seq: int = 0


_record = partial(tuple.__new__, Record)  # takes half as long as `Record`


def pack_record(record: Record, stale: bytes = b"") -> bytes:
    """`stale` fills the room that the body leaves, as an earlier record's bytes may. Zeros fill the rest."""
    if len(record.body) > BODY_BYTES:
        raise Refused("bad-record", f"a body of {len(record.body)} bytes is over {BODY_BYTES}")
    type, body, writer, seq, tick, boot, record_class, flags, timer, source_seq = record
    header = (MAGIC, LAYOUT, RECORD_HEADER_BYTES, boot, tick, seq, timer, writer, record_class, type, flags)
    return RECORD.pack(*header, len(body), source_seq, body + stale)


def unpack_record(data: bytes) -> Record:
    if len(data) != RECORD_BYTES:
        raise Refused("bad-record", f"a record has {RECORD_BYTES} bytes, not {len(data)}")
    return _unpack_records(data)[0]


def _unpack_records(data: bytes | memoryview) -> list[Record]:
    """Only the form is checked. A record's sequence may jump or repeat, and its class may be anything."""
    records: list[Record] = []
    for fields in RECORD.iter_unpack(data):
        magic, layout, size, boot, tick, seq, timer, writer, cls, type, flags, length, source, body = fields
        if magic != MAGIC or layout != LAYOUT or size != RECORD_HEADER_BYTES:
            raise Refused("bad-record", f"record {len(records)} has the wrong magic, layout or header size")
        if length > BODY_BYTES:
            raise Refused("bad-record", f"record {len(records)} claims a body of {length} bytes")
        records.append(_record((type, body[:length], writer, seq, tick, boot, cls, flags, timer, source)))
    return records


# Blocks

BLOCK_MAGIC = b"ABLK"
BLOCK_HEADER_BYTES = 64

# magic, layout, kind, block sequence, boot, tick, first record's sequence, record count, length
BLOCK_HEADER = struct.Struct("<4sHHQQQQII16x")


class BlockKind(IntEnum):
    RECORDS = 0
    PAD = 1
    """Fills the end of the ring, and is never stored."""
    BULK = 2


class BlockHeader(NamedTuple):
    kind: int
    seq: int
    """The block sequence, from 1 in each boot."""
    boot: int
    tick: int
    first_seq: int
    records: int
    length: int
    """In bytes, with this header."""


def pack_block_header(header: BlockHeader) -> bytes:
    return BLOCK_HEADER.pack(BLOCK_MAGIC, LAYOUT, *header)


def pack_block(seq: int, records: Sequence[Record], stale: bytes = b"") -> bytes:
    """A block with the boot and tick of its first record."""
    first = records[0] if records else Record(0, b"")
    length = BLOCK_HEADER_BYTES + RECORD_BYTES * len(records)
    header = BlockHeader(BlockKind.RECORDS, seq, first.boot, first.tick, first.seq, len(records), length)
    return pack_block_header(header) + b"".join(pack_record(record, stale) for record in records)


def unpack_block_header(data: bytes) -> BlockHeader:
    if len(data) < BLOCK_HEADER_BYTES:
        raise Refused("bad-block", f"{len(data)} bytes are too few for a block header")
    magic, layout, *fields = BLOCK_HEADER.unpack_from(data)
    header = BlockHeader(*fields)
    if magic != BLOCK_MAGIC or layout != LAYOUT:
        raise Refused("bad-block", "the block has the wrong magic or layout")
    if header.seq == 0:
        raise Refused("bad-block", "the block sequence is 0")
    return header


def unpack_block(data: bytes) -> tuple[BlockHeader, list[Record]]:
    """A block of records is taken whole or not at all."""
    header = unpack_block_header(data)
    if header.kind != BlockKind.RECORDS:
        raise Refused("bad-block", f"a block of kind {header.kind} holds no records")
    if not len(data) == header.length == BLOCK_HEADER_BYTES + RECORD_BYTES * header.records:
        raise Refused(
            "bad-block", f"a block of {len(data)} bytes claims {header.length} and {header.records} records"
        )
    return header, _unpack_records(memoryview(data)[BLOCK_HEADER_BYTES:])


# Frames

FRAME_HEADER = struct.Struct("<II")  # the block's length, and its CRC-32C

MAX_BLOCK_BYTES = BLOCK_HEADER_BYTES + 65_536 * RECORD_BYTES
"""The device holds at most 65,536 records, so no tick has more. A longer claim is damage."""

Checksum = Callable[[bytes], int]


def crc32c(data: bytes) -> int:
    """The definition. Callers that need speed pass a library's CRC-32C in its place."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def pack_frame(block: bytes, checksum: Checksum = crc32c) -> bytes:
    return FRAME_HEADER.pack(len(block), checksum(block)) + block


def frames(read: Callable[[int], bytes], checksum: Checksum = crc32c) -> Iterator[bytes]:
    """The blocks of a segment, up to its clean end. `read(n)` gives the next n bytes, or all that are left.

    Damage ends the reading: nothing marks where the next frame starts.
    """
    while header := read(FRAME_HEADER.size):
        if len(header) < FRAME_HEADER.size:
            raise Refused("torn-frame", "the file ends inside a frame header")
        length, expected = FRAME_HEADER.unpack(header)
        if not BLOCK_HEADER_BYTES <= length <= MAX_BLOCK_BYTES:
            limits = f"{BLOCK_HEADER_BYTES} to {MAX_BLOCK_BYTES}"
            raise Refused("bad-frame", f"the frame claims {length} bytes, but a block has {limits}")
        block = read(length)
        if len(block) < length:
            raise Refused("torn-frame", f"the file ends after {len(block)} of the block's {length} bytes")
        if (found := checksum(block)) != expected:
            raise Refused("bad-checksum", f"the block's CRC-32C is {found:08x}, not {expected:08x}")
        yield block
