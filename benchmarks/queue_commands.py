"""Whole-process times of the queue's commands, and how soon a blocked `wait` returns.

With BUSSPEC_COORDINATE_AGENTS set, the two implementations take turns, so that both meet the same noise.
"""

import argparse
import os
import random
import resource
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

os.environ.pop("NODE_EXTRA_CA_CERTS", None)  # it would add some 50 ms to each start of Node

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


def commands(messages, rounds, clock):
    """The median milliseconds of each command, by program."""
    taken = {}
    with tempfile.TemporaryDirectory() as scratch:
        roots = {name: new_bus(f"{scratch}/{name}", messages) for name in PROGRAMS}

        def timed(name, *words):
            start = clock()
            done = subprocess.run([*PROGRAMS[name], *words], cwd=roots[name], capture_output=True, check=True)
            taken.setdefault(words[0], {}).setdefault(name, []).append(clock() - start)
            return done.stdout.strip()

        for name in list(PROGRAMS) * rounds:
            timed(name, *SEND)
            timed(name, "complete", "--message-path", timed(name, *WAIT))
            timed(name, "status")
    return {
        command: [statistics.median(each) * 1000 for each in times.values()]
        for command, times in taken.items()
    }


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def table(empty, full):
    def cells(medians):
        ours, *theirs = medians
        return f"{ours:.0f} | " + (f"{theirs[0]:.0f} | {ours / theirs[0]:.2f}" if theirs else "- | -")

    print(
        "| Command | Empty: busref | Node | Ratio | Full: busref | Node | Ratio |\n|---|---|---|---|---|---|---|"
    )
    for command in empty:
        print(f"| `{command}` | {cells(empty[command])} | {cells(full[command])} |")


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
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    arguments = parser.parse_args()
    clock = children_cpu if arguments.cpu else time.perf_counter
    table(*(commands(size, arguments.rounds, clock) for size in (0, 10_000)))
    for program in PROGRAMS if arguments.wakes else ():
        wake(program, arguments.wakes)
