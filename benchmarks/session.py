"""A Session Host's memory while its agent prints without end, and the time that each operation takes."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

from busref.agentbus import Bus
from busref.agentbus.session import executables, files, manager

# For each number that it reads, it prints that many MiB of lines, one in fifty with a credential.
AGENT = """
import sys
block = (b"compiling module 0123456789 abcdefghijklmnopqrstuvwxyz .......\\n" * 49 + b"token=0123456789abcdef\\n") * 400
for line in sys.stdin:
    for _ in range(int(line)):
        sys.stdout.buffer.write(block[: 1 << 20])
    sys.stdout.buffer.write(b"\\nfinished %d\\n" % int(line))
    sys.stdout.flush()
"""


def timed(action):
    start = time.perf_counter()
    return action(), (time.perf_counter() - start) * 1000


def flood(store, session_id, mebibytes):
    host = psutil.Process(files.load(store, session_id)["hostPid"])
    print(f"{'printed, MiB':>12} {'Host, peak MiB':>15} {'MiB/s':>7} {'slowest read, ms':>17}")
    print(f"{0:>12} {host.memory_info().rss / 2**20:>15.1f}")
    printed = 0
    for total in sorted({max(mebibytes // 256, 1), max(mebibytes // 16, 3), mebibytes}):
        start, peak, slowest, shown = time.perf_counter(), 0, 0.0, ""
        manager.write(store, session_id, str(total - printed))
        while f"finished {total - printed}\r" not in shown:
            time.sleep(0.02)
            read, took = timed(lambda: manager.read(store, session_id, max_lines=2))
            shown, peak, slowest = read["output"], max(peak, host.memory_info().rss), max(slowest, took)
        rate = (total - printed) / (time.perf_counter() - start)
        print(f"{total:>12} {peak / 2**20:>15.1f} {rate:>7.1f} {slowest:>17.1f}")
        printed = total


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--mebibytes", type=int, default=1024, help="how much the agent prints; at least 8")
    size = max(flags.parse_args().mebibytes, 8)
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["git", "init", "-q", root], check=True)
        bus = Bus(root)
        config = bus.add_agent("loud", "generic-cli", command=sys.executable, args=["-c", AGENT])
        store, executable = bus.store, executables.resolve(bus.store.root, config, "loud")
        opened, opening = timed(lambda: manager.open_session(store, executable))
        session_id = opened.session["id"]
        try:
            flood(store, session_id, size)
            reuse = statistics.median(
                timed(lambda: manager.open_session(store, executable))[1] for _ in range(50)
            )
            status = statistics.median(timed(lambda: manager.status(store, session_id))[1] for _ in range(50))
        finally:
            closing = timed(lambda: manager.close(store, session_id))[1]
        print(f"open {opening:.0f} ms, reuse {reuse:.1f} ms, status {status:.2f} ms, close {closing:.0f} ms")


if __name__ == "__main__":
    main()
