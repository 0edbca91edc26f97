"""Measure `busref drain` and `buscheck validate` on a journal of generated messages.

    python benchmarks/drain.py --records 500000

Each figure is for a whole process, start-up included. The journal takes about 550 bytes of disk a record.
"""

import argparse
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import google_crc32c

from busspec.aotx.drain import journal
from busspec.aotx.messages import FIRST_AGENT, Kind, Message, pack_message
from busspec.aotx.records import Record, RecordType, pack_block, pack_frame

BOOT = 0xBE7C
NOW = "2026-03-14T12:00:00+00:00"


def frames(messages, per_tick):
    """All seven kinds in equal parts, from 32 agents. One in twenty is a correction."""
    chance, counts, seq, finding = random.Random(1), Counter(), 0, 0
    for tick, first in enumerate(range(0, messages, per_tick), start=1):
        seq += 1
        block = [Record(RecordType.TICK_START, struct.pack("<Q", 1_773_489_599 * 10**9), 1, seq, tick, BOOT)]
        for number in range(first, min(first + per_tick, messages)):
            seq, kind, writer = seq + 1, Kind(number % 7 + 1), FIRST_AGENT + chance.randrange(32)
            counts[writer] += 1
            text = b'message %d of the run, about the "first line" of the file' % number
            text += b"\nready" if kind in (Kind.HANDOFF, Kind.COST) else b""
            corrects = finding if number % 20 == 19 else 0
            message = Message(kind, text, counts[writer], kind == Kind.FINDING, finding, corrects, 0.75)
            block.append(Record(RecordType.BUS, pack_message(message), writer, seq, tick, BOOT))
            finding = seq if kind == Kind.FINDING else finding
        yield pack_frame(pack_block(tick, block), google_crc32c.value)


def write_segments(directory, messages, per_tick):
    directory.mkdir()
    number, size = 0, 0
    for frame in frames(messages, per_tick):
        if not journal.fits(len(frame), size):
            number, size = number + 1, 0
        with open(directory / journal.segment_name(number), "ab") as segment:
            size += segment.write(frame)


def measure(what, count, *words):
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *map(str, words)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    if status:
        sys.exit(f"{what} failed")
    memory = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{what:<38}{count / wall:>12,.0f}{count / cpu:>16,.0f}{memory:>10.0f}")


def main():
    flags = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    flags.add_argument("--records", type=int, default=500_000, help="BUS records")
    flags.add_argument("--per-tick", type=int, default=64, help="BUS records in a block")
    given = flags.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, count = Path(scratch), given.records
        # In a process of its own, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_segments, root / journal.boot_name(BOOT), count, given.per_tick).result()
        print(f"{f'{count:,} records':<38}{'a second':>12}{'a CPU second':>16}{'peak MiB':>10}")
        measure("drain, printing", count, "busref", "drain", root, "--now", NOW)
        measure("drain, to a journal", count, "busref", "drain", root, "--now", NOW, "--journal", root)
        validate = "buscheck", "validate", "--derive", "bus"
        measure("validate, the bus file", count, "buscheck", "validate", "--strict", root / "bus")
        measure("validate, lines against records", count, *validate, "--strict", root)
        # One line that is spelled otherwise, and the whole boot takes the audit that allows for that.
        with open(next((root / "bus").iterdir()), "r+b") as file:
            file.write(b'{"run":"aotx","v":1')
        measure("validate, with a line that differs", count, *validate, root)


if __name__ == "__main__":
    main()
