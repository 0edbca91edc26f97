"""Messages through eight processes on one bus, which are killed at random. Exits 1 if any is lost or doubled.

    python benchmarks/soak.py [--messages 100000] [--kills 1000] [--peer 'node agent-bus.mjs']

Three processes send, four claim and complete, and one recovers. With `--peer`, every other one runs that
command for each operation, and it is the command that is killed. At the end `buscheck validate` checks the bus.
"""

import argparse
import multiprocessing
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from busref.agentbus.queue.bus import Bus
from busspec.agentbus.queue import layout, message
from busspec.refusal import Refused

AGENTS = ("codex", "antigravity")
SENDERS, WORKERS = 3, 4
LEASE_SECONDS = 2
BACKLOG = 200
KEYED_ONE_IN = 100
STALL_SECONDS = 120

forks = multiprocessing.get_context("fork")


class Peer:
    """The methods of `Bus` that the soak uses, as runs of another implementation's command."""

    def __init__(self, words, root):
        self._words, self._root = words, root

    def _run(self, verb, **flags):
        words = [
            word
            for name, value in flags.items()
            if value
            for word in (f"--{name.replace('_', '-')}", str(value))
        ]
        done = subprocess.run(
            [*self._words, verb, *words, "--root", self._root], capture_output=True, text=True
        )
        if done.returncode not in (0, 2):
            raise Refused("failed", done.stderr)
        return done.stdout.strip() if done.returncode == 0 else None

    def send(self, sender, to, type, subject, body, dedupe_key):
        return self._run(
            "send", **{"from": sender}, to=to, type=type, subject=subject, body=body, dedupe_key=dedupe_key
        )

    def wait(self, agent, timeout_seconds, **timing):
        return self._run("wait", agent=agent, timeout_minutes=timeout_seconds / 60, **timing)

    def complete(self, path):
        return self._run("complete", message_path=path)


class Soak:
    def __init__(self, root, messages, peer):
        self.root, self.bus, self.peer = root, root / layout.BUS, peer
        self.share = -(-messages // SENDERS)
        self.keyed_one_in = KEYED_ONE_IN if messages >= 10_000 else 4
        self.sent = forks.RawArray("q", SENDERS)
        self.log = os.open(root / "acknowledged", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def start(self, index):
        process = forks.Process(target=self._work, args=(index,), daemon=True)
        process.start()
        return process

    def uses_peer(self, index):
        return bool(self.peer) and index % 2 == 0

    def _work(self, index):
        bus = Peer(self.peer, self.root) if self.uses_peer(index) else Bus(self.root)
        while True:
            with suppress(Refused):  # a lock that a kill has left, or a claim that was recovered
                if index < SENDERS:
                    self._send(bus, index)
                elif index < SENDERS + WORKERS:
                    self._claim(bus, AGENTS[(index - SENDERS) // 2])
                else:
                    bus.recover(stale_after_seconds=LEASE_SECONDS)
                    time.sleep(0.2)

    def _send(self, bus, index):
        number = self.sent[index]
        to = AGENTS[number // self.keyed_one_in % 2 if number % self.keyed_one_in == 0 else number % 2]
        if number == self.share or len(self.names(to, layout.NEW)) > BACKLOG:
            time.sleep(0.02)
            return
        # A send with no key may be made twice if its answer is lost, so each attempt is a message of its own.
        key = f"key-{index}-{number}" if number % self.keyed_one_in == 0 else ""
        name = key or f"plain-{index}-{number}-{os.urandom(6).hex()}"
        bus.send("codex", to, "QUESTION", name, f"{name} in full", dedupe_key=key)
        os.write(self.log, f"\nsent {name} .".encode())
        self.sent[index] += 1

    def _claim(self, bus, agent):
        if claim := bus.wait(agent, timeout_seconds=0.5, poll_seconds=0.05, lease_seconds=LEASE_SECONDS):
            os.write(self.log, f"\ncompleted {os.path.basename(bus.complete(claim))} .".encode())

    def names(self, agent, stage):
        return [
            name for name in os.listdir(self.bus / layout.folder(agent, stage)) if layout.is_message(name)
        ]

    def unfinished(self):
        # A recovery moves a message against the order of the first two looks, so there is a third.
        stages = (layout.NEW, layout.PROCESSING, layout.NEW)
        return sum(len(self.names(agent, stage)) for agent in AGENTS for stage in stages)

    def kill(self, processes, choose):
        """Whether there was something to kill."""
        index = choose.randrange(len(processes))
        if self.uses_peer(index):
            with suppress(psutil.Error, IndexError):
                psutil.Process(processes[index].pid).children()[0].kill()
                return True
            return False
        processes[index].kill()
        processes[index].join()
        processes[index] = self.start(index)
        return True

    def run(self, kills, choose):
        total = self.share * SENDERS
        due = sorted((choose.randrange(total) for _ in range(kills)), reverse=True)
        processes = [self.start(index) for index in range(SENDERS + WORKERS + 1)]
        progress, since = None, time.monotonic()
        try:
            while due or sum(self.sent) < total or self.unfinished():
                if due and sum(self.sent) >= due[-1] and self.kill(processes, choose):
                    due.pop()
                if progress != (now := (os.fstat(self.log).st_size, len(due))):
                    progress, since = now, time.monotonic()
                if time.monotonic() - since > STALL_SECONDS or not all(each.is_alive() for each in processes):
                    sys.exit("a process has crashed, or nothing has moved for two minutes")
                time.sleep(0.005)
        finally:
            for process in processes:
                with suppress(psutil.Error):
                    children = psutil.Process(process.pid).children()
                    process.kill()
                    for child in children:
                        child.kill()
                process.join()

    def audit(self):
        subjects, torn = {}, 0
        for agent in AGENTS:
            for name in self.names(agent, layout.PROCESSED):
                parsed = message.parse(
                    (self.bus / layout.folder(agent, layout.PROCESSED) / name).read_bytes()
                )
                subjects[name] = parsed and parsed.get("subject")
                torn += not parsed or parsed.body != f"{subjects[name]} in full\n"
        acknowledged = defaultdict(list)
        for line in (self.root / "acknowledged").read_text().splitlines():
            if line.endswith(" ."):  # a kill can tear the soak's own log
                kind, name, _ = line.split()
                acknowledged[kind].append(name)
        copies, completions = (
            Counter(subjects.values()),
            Counter(map(subjects.get, acknowledged["completed"])),
        )
        return len(subjects), {
            "lost": sum(name not in copies for name in acknowledged["sent"]) + completions.pop(None, 0),
            "stored twice": sum(times > 1 for times in copies.values()),
            "completed twice": sum(times > 1 for times in completions.values()),
            "torn or quarantined": torn + sum(len(self.names(agent, layout.QUARANTINE)) for agent in AGENTS),
        }


def main():
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--messages", type=int, default=100_000)
    flags.add_argument("--kills", type=int, default=1000)
    flags.add_argument("--peer", type=shlex.split, help="a program with the command line of agent-bus.mjs")
    flags.add_argument("--seed", type=int, default=1)
    given = flags.parse_args()
    with tempfile.TemporaryDirectory(prefix="busspec-soak-") as directory:
        root = Path(directory).resolve()
        subprocess.run(["git", "init", "--quiet", root], check=True)
        Bus(root).init()
        soak, began = Soak(root, given.messages, given.peer), time.monotonic()
        soak.run(given.kills, random.Random(given.seed))
        seconds = time.monotonic() - began
        completed, faults = soak.audit()
        words = [sys.executable, "-m", "buscheck", "validate", root]
        validated = subprocess.run(words, stdout=subprocess.PIPE, text=True)
    print(
        f"{completed:,} messages completed through 8 processes, with {given.kills:,} kills, in {seconds:.0f} s"
    )
    print(", ".join(f"{number} {fault}" for fault, number in faults.items()))
    print(validated.stdout, end="")
    return any(faults.values()) or validated.returncode != 0


if __name__ == "__main__":
    sys.exit(main())
