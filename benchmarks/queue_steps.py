"""Checked steps a second through `busref harness`, with the suite and the harness sharing one core."""

import argparse
import os
import time

from buscheck.agentbus.queue.model import QueueModel
from buscheck.agentbus.queue.moves import MOVES

from buscheck.engine.plan import Plan
from buscheck.engine.profile import Check
from buscheck.engine.runner import run_check

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    # Steps that hold a lock, block a wait or restart the target mostly measure a sleep.
    for label, moves in (("the profile's mix", MOVES), ("without steps that sleep or restart", MOVES[:-1])):
        check = Check(
            "queue.model.benchmark",
            QueueModel,
            [],
            lambda explorer, moves=moves: explorer.search(moves, trials, 40),
        )
        plan = Plan(seed=1)
        with plan.connect() as connection:
            start = time.perf_counter()
            outcome = run_check(check, plan, connection)
            seconds = time.perf_counter() - start
        assert not outcome.failures and not outcome.trouble, outcome
        print(
            f"{label}: {outcome.figures['steps'] / seconds:.0f} steps a second ({outcome.figures['steps']:,} steps)"
        )
