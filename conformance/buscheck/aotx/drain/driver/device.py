"""The device that the suite plays: it turns steps into records, and records into blocks."""

import struct
from collections import Counter

from buscheck.aotx.drain.driver.steps import Message, text_of
from busspec.aotx.drain import derived, ring
from busspec.aotx.messages import FIXED, TEXT_BYTES, WRITER_NAMES, Kind, unpack_message
from busspec.aotx.records import (
    BLOCK_HEADER_BYTES,
    CLASS_A,
    CLASS_B,
    FRAME_HEADER,
    RECORD_BYTES,
    BlockHeader,
    BlockKind,
    Record,
    RecordType,
    pack_block_header,
    pack_record,
    unpack_record,
)
from busspec.refusal import Refused
from busspec.text import shown

FIRST_BOOT = 0xB007_0000_0000_00F9
RING_BYTES = 1 << 20
STALE = b"STALE " * 32
_INPUTS = {RecordType.BOOT, RecordType.TICK_START, RecordType.TICK_COMMIT, RecordType.TOKEN}
_INPUTS |= {RecordType.SETTING, RecordType.IMPORT, RecordType.REMOVE, RecordType.MODEL}

CORRUPTIONS = {
    "block magic": (0, b"X"),
    "block layout": (4, b"\2"),
    "block sequence": (8, bytes(8)),
    "record count": (40, b"\1"),
    "record magic": (-RECORD_BYTES, b"X"),
    "record layout": (-RECORD_BYTES + 4, b"\2"),
    "header size": (-RECORD_BYTES + 6, b"\x20"),
    "body length": (-RECORD_BYTES + 48, b"\xc1"),
    "block layout, of 0": (4, b"\0"),
    "record count, too high": (41, b"\1"),
    "record layout, of 257": (-RECORD_BYTES + 5, b"\1"),
    "header size, too high": (-RECORD_BYTES + 6, b"\x48"),
    "body length, over 16 bits": (-RECORD_BYTES + 50, b"\1"),
}
"""Bytes that make a block invalid, and where they go: in the block's header or its last record's."""


class Device:
    """One boot."""

    def __init__(self, boot: int, ring_bytes: int = RING_BYTES) -> None:
        self.ring = ring.Preamble(boot, ring_bytes)
        self.record_seq = self.block_seq = self._head = 0
        self.tick = 1
        self.pending: list[tuple[Record, bytes]] = []
        self._counts: Counter[int] = Counter()
        self.notable: list[Record] = []
        """The records of the types that can give a line."""

    @property
    def is_full(self) -> bool:
        """Whether the block has room for nothing more but its commit record."""
        return (len(self.pending) + 3) * RECORD_BYTES > self.ring.data_bytes // 2

    def add(self, type: int, body: bytes, writer: int = 0, flags: int = 0, stale: bytes = STALE) -> Record:
        seq = self.record_seq + 1
        record_class = CLASS_A if type in _INPUTS else CLASS_B
        record = Record(type, body, writer, seq, self.tick, self.ring.boot, record_class, flags, seq * 1000)
        return self._keep(record, pack_record(record, stale))

    def blocks_for(self, framed_bytes: int) -> list[int]:
        """The number of records in each of some blocks whose frames have just so many bytes. Empty if none do."""
        overhead = FRAME_HEADER.size + BLOCK_HEADER_BYTES
        least, most = 2, self.ring.data_bytes // 2 // RECORD_BYTES - 1
        for blocks in range(1, framed_bytes // (overhead + least * RECORD_BYTES) + 1):
            records, odd = divmod(framed_bytes - blocks * overhead, RECORD_BYTES)
            if not odd and records <= blocks * most:
                spare, step = records - blocks * least, most - least
                return [least + min(step, max(0, spare - number * step)) for number in range(blocks)]
        return []

    def add_pads(self, count: int) -> None:
        """Records of type 0, which say nothing."""
        first = self.add(0, b"", stale=b"")
        before, after = self.pending[-1][1][:24], self.pending[-1][1][32:]  # around the record sequence
        seqs = range(first.seq + 1, first.seq + count)
        self.pending += [(first, before + seq.to_bytes(8, "little") + after) for seq in seqs]
        self.record_seq += len(seqs)

    def add_raw(self, packed: bytes) -> Record:
        return self._keep(unpack_record(packed), packed)

    def _keep(self, record: Record, packed: bytes) -> Record:
        self.record_seq = record.seq
        self.pending.append((record, packed))
        if record.type == RecordType.BUS or record.type in derived.DERIVATIONS:
            self.notable.append(record)
        return record

    def add_boot(self, wall_ns: int) -> None:
        self.add(RecordType.BOOT, struct.pack("<Q8xQ", self.ring.boot, wall_ns))

    def add_message(self, step: Message) -> Record:
        text = text_of(step)[:TEXT_BYTES]
        self._counts[step.writer] += 1
        fixed = FIXED.pack(
            step.kind,
            step.kind == Kind.FINDING if step.provenance is None else step.provenance,
            self._counts[step.writer] if step.writer_seq is None else step.writer_seq,
            self.pick(step.re) if step.re_seq is None else step.re_seq,
            self.pick(step.corrects),
            0.5 * (step.kind == Kind.RANK) if step.score is None else float(step.score),
            len(text) if step.length is None else step.length,
        )
        return self.add(RecordType.BUS, (fixed + text)[: step.cut], step.writer)

    def pick(self, back: int) -> int:
        """The record that many lines back. One from before the first is a record that is yet to come."""
        if back == 0:
            return 0
        return self.notable[-back].seq if 0 < back <= len(self.notable) else self.record_seq + 1_000_000

    def commit(self) -> None:
        self.add(RecordType.TICK_COMMIT, struct.pack("<24xQ", len(self.pending) + 1))

    def end_tick(self) -> tuple[list[Record], list[bytes]]:
        """The pending records, and their block after any pad that the ring needs."""
        records = [record for record, _ in self.pending]
        first = records[0] if records else Record(0, b"", seq=self.record_seq + 1, tick=self.tick)
        length = BLOCK_HEADER_BYTES + RECORD_BYTES * len(records)
        pad = ring.pad_before(length, self.block_seq + 1, self._head, self.ring)
        self.block_seq += 2 if pad else 1
        header = BlockHeader(
            BlockKind.RECORDS, self.block_seq, self.ring.boot, first.tick, first.seq, len(records), length
        )
        block = pack_block_header(header) + b"".join(packed for _, packed in self.pending)
        self._head += len(pad) + length
        self.pending, self.tick = [], (first.tick + 1) % 2**64
        return records, [pad, block] if pad else [block]


_NAMES = {type.value: type.name.lower().replace("_", " ") for type in RecordType}
_KINDS = {kind.value: kind.name.lower() for kind in Kind}


def describe(record: Record) -> str:
    """A record as a step of a story."""
    who = WRITER_NAMES.get(record.writer, f"writer {record.writer}")
    what = f"the {_NAMES.get(record.type, f'type {record.type}')} record"
    try:
        if record.type == RecordType.BUS:
            what = _describe_message(record.body)
        elif record.type in (RecordType.CONSOLE, RecordType.NOTE):
            what += f" {_quoted(record.body)}{', a fragment' if record.flags & 2 else ''}"
        elif record.type in derived.DERIVATIONS and (said := derived.derive(record._replace(writer=0))):
            what += f" ({said[1].fields})"
    except Refused:
        what += f" of {len(record.body)} bytes"
    return f"record {record.seq}: {who} writes {what}"


def _describe_message(body: bytes) -> str:
    message = unpack_message(body)
    kind = _KINDS.get(message.kind, f"kind-{message.kind} message")
    length = FIXED.unpack_from(body)[-1]
    details = [
        (True, f"writer sequence {message.writer_seq}"),
        (message.provenance or kind == "finding", f"provenance {message.provenance}"),
        (message.re_seq or kind in ("rank", "answer"), f"about record {message.re_seq}"),
        (kind == "rank", f"score {message.score:.7g}"),
        (message.corrects_seq, f"correcting record {message.corrects_seq}"),
        (length != len(message.text), f"text length {length}"),
    ]
    listed = ", ".join(words for applies, words in details if applies)
    return f"the {kind} {_quoted(message.text)} ({listed})"


def _quoted(text: bytes) -> str:
    try:
        return shown(text.decode())
    except UnicodeDecodeError:
        return shown(text)
