"""What the state machines do alone, at the quick budget: the *must* rules exercised, and their planted faults caught.

A rule is sequential if a check that is neither a crash nor a race is aimed at it. A fault is caught if it is blamed
on its own rule. Run it from the top of a clone, as `python -m benchmarks.search`.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from buscheck.engine import catalog
from buscheck.engine.plan import Plan, aims
from buscheck.engine.runner import run_check
from tests.planted import Fault, faults

GOAL = 0.9


def sequential_musts(profile: str) -> set[str]:
    checks = Plan(profiles=[profile], kinds=["vectors", "model"]).checks()
    aimed = {rule for check in checks for rule in aims(check) if rule.startswith(f"{profile}.")}
    return {rule for rule in aimed if catalog.rules()[rule].level == "must"}


def exercised(plan: Plan) -> tuple[set[str], int, float]:
    """The rules whose situation arose on the reference, the steps, and the seconds."""
    began = time.monotonic()
    with plan.connect() as connection:
        outcomes = [run_check(check, plan, connection) for check in plan.checks()]
    if wrong := [each.trouble or each.failures for each in outcomes if each.trouble or each.failures]:
        raise SystemExit(f"the reference does not pass with seed {plan.seed}: {wrong[0]}")
    steps = sum(each.figures.get("steps", 0) for each in outcomes)
    return {rule for each in outcomes for rule in each.counts}, steps, time.monotonic() - began


def is_caught(plan: Plan, fault: Fault) -> bool:
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        os.environ["SOCKETS"] = scratch
        target = fault.target(Path(scratch))
        plan = replace(plan, target=target, timeout=fault.timeout, rules=[fault.rule], fail_fast=True)
        with plan.connect() as connection:
            return any(fault.rule in run_check(check, plan, connection).failures for check in plan.checks())


def share(what: str, every: set[str], missed: set[str]) -> bool:
    reached = len(every) - len(missed)
    print(f"  {what}: {reached} of {len(every)}, {reached / len(every):.0%}", flush=True)
    for each in sorted(missed):
        print(f"    not {each}", flush=True)
    return reached >= GOAL * len(every)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="append", choices=catalog.profiles(), help="default: all")
    parser.add_argument("--seed", action="append", type=int, help="default: 1, 2 and 3")
    parser.add_argument(
        "--fault", default="", metavar="TEXT", help="only the faults with this in their names"
    )
    parser.add_argument("--rules-only", action="store_true", help="plant no fault")
    parser.add_argument("--jobs", type=int, default=4)
    given = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)  # where a child finds the faults
    met = []
    with ProcessPoolExecutor(given.jobs) as pool:
        for profile in given.profile or catalog.profiles():
            musts = sequential_musts(profile)
            planted = [each for each in faults().values() if each.rule in musts and each.is_sequential]
            planted = [each for each in planted if given.fault in each.name and not given.rules_only]
            for seed in given.seed or (1, 2, 3):
                plan = Plan(profiles=[profile], kinds=["search"], budget="quick", seed=seed)
                rules, steps, seconds = exercised(plan)
                print(f"{profile}, seed {seed}: {steps} steps in {seconds:.1f} s")
                met.append(share("rules exercised", musts, musts - rules))
                caught = pool.map(partial(is_caught, plan), planted)
                missed = {fault.name for fault, found in zip(planted, caught, strict=True) if not found}
                if planted:
                    met.append(share("faults caught", {each.name for each in planted}, missed))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
