"""Whole-process times of the queue's commands, and how soon a blocked `wait` returns.

With BUSSPEC_COORDINATE_AGENTS set, the two implementations take turns, so that both meet the same noise.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from busref.agentbus import Bus
from busspec.agentbus import instants
from busspec.agentbus.queue import message, sending

SEND = [
    "send",
    "--from",
    "codex",
    "--to",
    "antigravity",
    "--type",
    "IMPLEMENT",
    "--subject",
    "s",
    "--body",
    "b",
]
WAIT = ["wait", "--agent", "antigravity"]

PROGRAMS = {"busref": [str(Path(sys.executable).with_name("busref"))]}
if checkout := os.environ.get("BUSSPEC_COORDINATE_AGENTS"):
    PROGRAMS["node"] = ["node", f"{checkout}/skills/coordinate-agents/scripts/agent-bus.mjs"]


def new_bus(root, messages):
    """A bus with this many messages waiting, and as many processed."""
    subprocess.run(["git", "init", "-q", root], check=True)
    Bus(root).init()
    draft = message.Draft("codex", "antigravity", "IMPLEMENT", "s", "b")
    for n in range(2 * messages):
        then, message_id = 1_700_000_000_000 + n, os.urandom(16).hex()
        folder = Path(root, ".agent-bus/inbox/antigravity", "processed" if n < messages else "new")
        name = sending.name(instants.stamp(then), draft.type, message_id)
        (folder / name).write_bytes(message.render(draft, message_id, then))
    os.sync()
    return root


def commands(messages, rounds):
    taken = {}
    with tempfile.TemporaryDirectory() as scratch:
        roots = {name: new_bus(f"{scratch}/{name}", messages) for name in PROGRAMS}

        def timed(name, *words):
            start = time.perf_counter()
            done = subprocess.run([*PROGRAMS[name], *words], cwd=roots[name], capture_output=True, check=True)
            taken.setdefault(words[0], {}).setdefault(name, []).append(time.perf_counter() - start)
            return done.stdout.strip()

        for name in list(PROGRAMS) * rounds:
            timed(name, *SEND)
            timed(name, "complete", "--message-path", timed(name, *WAIT))
            timed(name, "status")
    for command, times in taken.items():
        medians = {name: statistics.median(each) * 1000 for name, each in times.items()}
        ratio = f"ratio {medians['busref'] / medians['node']:.2f}" if "node" in medians else ""
        print(
            f"{messages:>6,} messages  {command:<9}",
            *(f"{k} {v:5.1f} ms " for k, v in medians.items()),
            ratio,
        )


def wake(name, rounds):
    """From a message being in `new/` to the `wait` process having ended."""
    taken, delays = [], random.Random(1)
    with tempfile.TemporaryDirectory() as root:
        bus = Bus(new_bus(root, 0))
        for _ in range(rounds):
            with subprocess.Popen([*PROGRAMS[name], *WAIT], cwd=root, stdout=subprocess.DEVNULL) as waiting:
                time.sleep(0.3 + delays.random() * (5 if name == "node" else 0.1))  # anywhere in its poll
                start = time.perf_counter()
                bus.send("codex", "antigravity", "IMPLEMENT", "s", "b")
                assert waiting.wait() == 0
                taken.append(time.perf_counter() - start)
    print(
        f"send to a blocked wait returning: {name} {statistics.median(taken) * 1000:.0f} ms (median of {rounds})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--wakes", type=int, default=11)
    arguments = parser.parse_args()
    for size in (0, 10_000):
        commands(size, arguments.rounds)
    for program in PROGRAMS if arguments.wakes else ():
        wake(program, arguments.wakes)
