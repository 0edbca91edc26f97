"""Measure `busref drain` and `buscheck validate` on a journal of generated messages.

    python benchmarks/drain.py --records 500000

Each figure is for a whole process, start-up included. The journal takes about 800 bytes of disk a record.
"""

import argparse
import json
import os
import random
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import google_crc32c

from busspec.aotx.drain import journal
from busspec.aotx.messages import FIRST_AGENT, Kind, Message, pack_message
from busspec.aotx.records import Record, RecordType, pack_block, pack_frame

BOOT = 0xBE7C
NOW = "2026-03-14T12:00:00+00:00"


def on_a_running_clock(number, line):
    """As a live drain writes them: eight lines a millisecond, each with a lag of its own."""
    ts = datetime.fromisoformat(NOW) + timedelta(microseconds=125 * number)
    line = line.replace(b"2026-03-14T12:00:00.000+00:00", ts.isoformat(timespec="milliseconds").encode())
    return line.replace(b'"lag_ms":1000.000', b'"lag_ms":%.3f' % (1000 + number / 8))


def sorted_and_spaced(number, line):
    return json.dumps(json.loads(line), sort_keys=True).encode() + b"\n"


def misworded(number, line):
    return line.replace(b"message", b"massage")


def another_run(number, line):
    return line.replace(b'"aotx"', b'"other"')


def junk(number, line):
    """After a first line that is sound, since a file that starts with junk is not read to its end."""
    return re.sub(rb'[":]', b" ", line) if number else line


INPUTS = {
    "lines as the spec renders them": (lambda number, line: line, "journal", 0),
    "one line in 1,000 wrong": (
        lambda number, line: line if number % 1000 else misworded(number, line),
        "journal",
        1,
    ),
    "every line spelled otherwise": (sorted_and_spaced, "journal", 0),
    "every text wrong": (misworded, "journal", 1),
    "every line against the schema": (another_run, "journal", 1),
    "every tenth line missing": (lambda number, line: line * (number % 10 > 0), "journal", 1),
    "no segments": (lambda number, line: line, "bus", 0),
    "no segments, spelled otherwise": (sorted_and_spaced, "bus", 0),
    "no segments, against the schema": (another_run, "bus", 1),
    "no segments, junk": (junk, "bus", 1),
}
"""What becomes of each line, what is checked, and the exit status that is due."""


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


def measure(what, count, words, due=0):
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *map(str, words)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    if os.waitstatus_to_exitcode(status) != due:
        sys.exit(f"{what}: exit status {os.waitstatus_to_exitcode(status)}, not {due}")
    memory = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{what:<44}{count / wall:>12,.0f}{count / cpu:>16,.0f}{memory:>10.0f}", flush=True)


def rewrite(source, destination, change):
    with open(source, "rb") as lines, open(destination, "wb") as file:
        file.writelines(change(number, line) for number, line in enumerate(lines))


def main():
    flags = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    flags.add_argument("--records", type=int, default=500_000, help="BUS records")
    flags.add_argument("--per-tick", type=int, default=64, help="BUS records in a block")
    flags.add_argument(
        "--only", default="", metavar="WORDS", help="validate only the inputs with this in their name"
    )
    given = flags.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, count = Path(scratch), given.records
        # In a process of its own, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_segments, root / journal.boot_name(BOOT), count, given.per_tick).result()
        print(f"{f'{count:,} records':<44}{'a second':>12}{'a CPU second':>16}{'peak MiB':>10}")
        drain = "busref", "drain", root, "--now", NOW
        measure("drain, printing", count, drain)
        measure("drain, to a journal", count, [*drain, "--journal", root])
        [day] = (root / "bus").iterdir()
        rewrite(day, rendered := root / "rendered", on_a_running_clock)
        for name, (change, subject, due) in INPUTS.items():
            if given.only in name:
                rewrite(rendered, day, change)
                words = [root, "--derive", "bus"] if subject == "journal" else [day]
                measure(f"validate, {name}", count, ["buscheck", "validate", *words], due)


if __name__ == "__main__":
    main()
