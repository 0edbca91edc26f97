"""Checked steps a second through `busref harness`, with the suite and the harness sharing one core."""

import argparse
import os
import time

from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.engine.plan import Plan
from buscheck.engine.profile import searches
from buscheck.engine.runner import run_check

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2500)
    (check,) = searches(QueueDriver, [], (parser.parse_args().steps,) * 3, checks=1)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    plan = Plan(seed=1)
    with plan.connect() as connection:
        start = time.perf_counter()
        outcome = run_check(check, plan, connection)
        seconds = time.perf_counter() - start
    assert not outcome.failures and not outcome.trouble, outcome
    print(f"{outcome.figures['steps'] / seconds:.0f} steps a second ({outcome.figures['steps']:,} steps)")
