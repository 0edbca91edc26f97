"""Looks for false blame: checks a correct target strictly, at the quick budget, with one seed after another.

The first seed runs every check. Most checks never draw from the seed, so the other seeds run only those that did.
"""

import argparse
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import repeat

from buscheck.engine import catalog, verdict
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.runner import run_check


def run(plan: Plan, names: list[str]) -> list[tuple[Outcome, bool]]:
    """Each check's outcome, and whether it drew from the seed."""
    drew = set()

    def explore(name: str, explorer: Explorer) -> None:
        before = explorer.random.getstate()
        catalog.checks()[name].explore(explorer)
        if explorer.random.getstate() != before:
            drew.add(name)

    with plan.connect() as connection:
        checks = [replace(catalog.checks()[name], explore=partial(explore, name)) for name in names]
        return [(run_check(check, plan, connection), check.name in drew) for check in checks]


def is_clean(seed: int, outcomes: list[Outcome], untested: list[str]) -> bool:
    failures = [failure for each in outcomes for failure in each.failures.values()]
    odd = [*map(repr, failures), *(each.trouble for each in outcomes if each.trouble), *untested]
    steps = sum(each.figures.get("steps", 0) for each in outcomes)
    print(f"seed {seed}: {len(outcomes)} checks, {steps} steps", *odd, sep="\n  ", flush=True)
    return not odd


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harness", metavar="CMD", help="default: the reference")
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--jobs", type=int, default=4, help="more than the cores, to load the machine")
    given = parser.parse_args()
    plan = Plan({"harness": given.harness} if given.harness else {}, budget="quick", seed=1, strict=True)
    with ProcessPoolExecutor(given.jobs) as pool:
        names = [check.name for check in plan.checks()]
        shares = [names[job :: given.jobs] for job in range(given.jobs)]
        first = [each for share in pool.map(run, repeat(plan), shares) for each in share]
        outcomes, drawn = (
            [outcome for outcome, _ in first],
            [outcome.check for outcome, drew in first if drew],
        )
        report = verdict.make_report(plan, None, outcomes, verdict.total(outcomes))
        untested = [f"{row['id']} is untested" for row in report["rules"] if row["status"] == "untested"]
        clean, loads = [is_clean(1, outcomes, untested)], [os.getloadavg()[0]]
        plans = [replace(plan, seed=seed) for seed in range(2, given.seeds + 1)]
        for seed, results in enumerate(pool.map(run, plans, repeat(drawn)), 2):
            clean.append(is_clean(seed, [outcome for outcome, _ in results], []))
            loads.append(os.getloadavg()[0])
    print(
        f"{sum(clean)} of {len(clean)} seeds blamed nothing, at a mean load of {statistics.mean(loads):.1f}"
    )
    return all(clean)


if __name__ == "__main__":
    sys.exit(not main())
