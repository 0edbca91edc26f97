"""Records, journals and runs for the drain's tests."""

import json
import struct
import subprocess
import sys

import google_crc32c
import pytest

import busvectors
from buscheck.aotx.drain import validate
from buscheck.engine.profile import Inspection
from busref.aotx.drain.drain import Drain
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.judges.verdicts import spoken
from busspec.aotx.drain.selections import EVERYTHING
from busspec.aotx.messages import Kind, Message, pack_message
from busspec.aotx.records import Record, RecordType, pack_block, pack_frame

BUSREF = [sys.executable, "-m", "busref"]
RECORDED = {case["id"]: case for case in busvectors.load("drain/recorded")["cases"]}
EXAMPLES = {case["id"]: case for case in busvectors.load("drain/examples")["cases"]}
NOON = Instant(1_773_489_600 * 10**9, 0)
TODAY = "2026-03-14-aotx.jsonl"
BOOT = 0xA1

needs_memfd = pytest.mark.skipif(sys.platform != "linux", reason="there is no memfd here")


def message(seq, text=b"text", kind=Kind.NOTE, *, writer=1024, tick=1, boot=BOOT, **fields):
    fields = {"writer_seq": seq, "provenance": int(kind == Kind.FINDING), **fields}
    return Record(RecordType.BUS, pack_message(Message(kind, text, **fields)), writer, seq, tick, boot)


def boot_record(boot, wall_ns):
    return Record(RecordType.BOOT, struct.pack("<QQQ", boot, 0, wall_ns), 0, 1, 1, boot)


def segment(*blocks):
    """Each block is a list of records."""
    packed = (pack_block(seq, records) for seq, records in enumerate(blocks, start=1))
    return b"".join(pack_frame(block, google_crc32c.value) for block in packed)


def drain_into(root, *blocks, boot=BOOT, now=NOON, selections=EVERYTHING):
    drain = Drain(str(root), boot, selections, lambda: now)
    for seq, records in enumerate(blocks, start=1):
        drain.take(pack_block(seq, records))
    drain.close()


def findings(path, derive=None):
    assert validate.recognises(path)
    found = validate.findings(Inspection(path, derive))
    return [each._replace(message=spoken(each.message)) for each in found]


def bus_files(root):
    return {path.name: path.read_bytes() for path in (root / "bus").iterdir()}


def parsed(data):
    return [json.loads(line) for line in data.split(b"\n") if line]


def busref(*words, **options):
    return subprocess.run(
        [*BUSREF, *map(str, words)], capture_output=True, timeout=120, check=False, **options
    )
