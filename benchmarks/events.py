"""The cost of an append, and of reading the last events, in a short journal and a long one."""

import argparse
import statistics
import subprocess
import tempfile
import time

from busref.agentbus import Bus
from busref.agentbus.events import journal, reading
from busspec.agentbus import records
from busspec.agentbus.events.journal import JOURNAL
from busspec.agentbus.events.reading import Query

DATA = {"from": "codex", "to": "antigravity", "type": "IMPLEMENT"}


def median_us(action, times):
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        assert action()
        taken.append(time.perf_counter() - start)
    return statistics.median(taken) * 1e6


def measure(size, appends):
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["git", "init", "-q", root], check=True)
        store = Bus(root).store
        first = journal.append(store, "BUS_MESSAGE_SENT", DATA)
        with open(store.path(JOURNAL), "ab") as file:
            file.writelines(records.compact({**first, "sequence": n}) for n in range(2, size + 1))
        append = median_us(lambda: journal.append(store, "BUS_MESSAGE_SENT", DATA), appends)
        read = median_us(lambda: list(reading.read(store, Query())), 20)
    print(f"{size:>9,} records: append {append:.0f} us, read the last 100 in {read / 1000:.1f} ms (medians)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--appends", type=int, default=200)
    given = parser.parse_args()
    for size in (10, given.records):
        measure(size, given.appends)
