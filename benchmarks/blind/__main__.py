"""How many of a round's faults the quick budget catches: `python -m benchmarks.blind ROUND`."""

import argparse
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.blind import Fault, rounds


def is_caught(seed: int, fault: Fault) -> bool:
    with tempfile.TemporaryDirectory(prefix="blind-") as scratch:
        outcome = fault.hunt(Path(scratch), seed)
    if outcome.failures:
        print(f"caught  {fault.id}: {', '.join(outcome.failures)}, by {outcome.check}", flush=True)
    else:
        print(f"MISSED  {fault.id}{', with no verdict' * bool(outcome.trouble)}", flush=True)
    return bool(outcome.failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("round", type=int, choices=rounds())
    parser.add_argument("ids", nargs="*", metavar="ID", help="only these faults")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=3)
    given = parser.parse_args()
    faults = [each for each in rounds()[given.round] if not given.ids or each.id in given.ids]
    with ProcessPoolExecutor(given.jobs) as pool:
        results = list(zip(faults, pool.map(partial(is_caught, given.seed), faults), strict=True))
    caught = Counter(fault.profile for fault, found in results if found)
    for profile, count in Counter(fault.profile for fault in faults).items():
        print(f"{profile}: {caught[profile]} of {count}")
    print(f"all: {caught.total()} of {len(faults)}, {caught.total() / len(faults):.0%}")
