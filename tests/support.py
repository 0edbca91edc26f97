"""Helpers for the tests of every profile."""

import json
import subprocess
import sys
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from buscheck.engine import verdict
from buscheck.engine.outcome import Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.runner import run_check

ROOT = Path(__file__).parent.parent
SEQUENTIAL = ["vectors", "model"]

RELEASED = json.loads((ROOT / "tests/released/catalog.json").read_bytes())
ALSO_BROKEN = {
    # It does not find the record that a peer saved, and so sends the message again.
    "tests.queue.mail_faults:record_under_another_name": "queue.dedupe.once",
    # A last line that lacks only its line feed is an event, and gluing loses it.
    "tests.events.faults:with_glues_lines": "events.journal.append-only",
    # A cost with nothing produced is now among the lines that are compared byte by byte.
    "tests.drain.faults:produced_empty": "drain.line.bytes",
}


def run_suite(target=None, *, shrink=True, **choices):
    """Run checks in this process, at the quick budget with a fixed seed, and return the JSON report.

    Crash and race checks have tests of their own, and run only if `kinds` names them.
    """
    plan = replace(Plan(target or {}, kinds=SEQUENTIAL, budget="quick", seed=1), **choices)
    outcomes = []
    with plan.connect() as connection:
        for check in plan.checks():
            outcomes.append(run_check(check, plan, connection))
            if outcomes[-1].trouble or (
                plan.fail_fast and any(map(plan.fails_the_run, outcomes[-1].failures))
            ):
                break
        summed = verdict.total(outcomes)
        for rule in list(summed.failures) if shrink else ():
            verdict.shrink_failure(summed, rule, connection, verdict.still_known(plan, outcomes))
        return verdict.make_report(plan, connection.hello, outcomes, summed)


def rows(report, *statuses):
    return {row["id"]: row for row in report["rules"] if row["status"] in statuses}


def assert_passes(report):
    """Every rule that was asked for was exercised, and held."""
    assert not report["problems"], report["problems"][0]
    assert rows(report, "failed", "untested") == {}
    assert report["verdict"] == "conforms"


def caught(target, rule, *, shrink=True, **choices):
    """Assert that the checks aimed at a rule blame the target for it, and return the failure.

    A planted fault must not be blamed on more rules than the fixed scripts of the last release blamed it on.
    """
    plan = replace(Plan(target, kinds=SEQUENTIAL, rules=[rule], budget="quick", seed=1), **choices)
    released = released_blame(target)
    summed = Outcome("all")
    with plan.connect() as connection:
        for check in sorted(plan.checks(), key=lambda each: (each.kind == "search", not is_released(each))):
            whole = released is not None and is_released(check)
            if rule in summed.failures and not whole:
                break
            asked = replace(plan, rules=[]) if whole else replace(plan, strict=True, fail_fast=True)
            outcome = run_check(check, asked, connection)
            assert not outcome.trouble, outcome.trouble
            if whole:
                assert [
                    each
                    for name, each in outcome.failures.items()
                    if name in RELEASED["rules"]
                    and name not in (*released, ALSO_BROKEN.get(target.get("python")))
                ] == [], check.name
            summed.absorb(outcome)
        assert rule in summed.failures, f"{rule} held {summed.counts.get(rule, 0)} times"
        if shrink:
            verdict.shrink_failure(summed, rule, connection, most=1)
    assert not summed.trouble, summed.trouble
    return asdict(summed.failures[rule])


def is_released(check):
    """Whether it is a fixed check that the last release had. Later ones show more of what a fault breaks."""
    return check.kind in ("vectors", "scenario") and check.name in RELEASED["checks"]


def released_blame(target):
    """The rules that `tests/released/blame.json` lists for this target, if it is a planted fault."""
    on_a_ring = f"ring:{target['aotx-drain'].split()[-1]}" if "aotx-drain" in target else None
    return _blame().get(target.get("python", on_a_ring))


@cache
def _blame():
    return json.loads((ROOT / "tests/released/blame.json").read_bytes())


def command(program, *words, **options):
    """Run `busref` or `buscheck` as a user would."""
    options = {"capture_output": True, "text": True, "timeout": 300, **options}
    return subprocess.run([sys.executable, "-m", program, *map(str, words)], **options)


def sequential_rules(profile):
    """Those that need no crash and no race."""
    checks = Plan(kinds=SEQUENTIAL).checks()
    return sorted({rule for check in checks if check.profile == profile for rule in check.rules})
