"""Helpers for the tests of every profile."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from buscheck.engine import verdict
from buscheck.engine.explorer import run_check
from buscheck.engine.plan import Plan

ROOT = Path(__file__).parent.parent


def run_suite(target=None, *, shrink=True, **choices):
    """Run checks in this process, at the quick budget with a fixed seed, and return the JSON report.

    Crash and race checks have tests of their own, and run only if `kinds` names them.
    """
    plan = replace(Plan(target or {}, kinds=["vectors", "model"], budget="quick", seed=1), **choices)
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
            verdict.shrink_failure(summed, rule, connection)
        return verdict.make_report(plan, connection.hello, outcomes, summed)


def rows(report, *statuses):
    return {row["id"]: row for row in report["rules"] if row["status"] in statuses}


def assert_passes(report):
    """Every rule that was asked for was exercised, and held."""
    assert not report["problems"], report["problems"][0]
    assert rows(report, "failed", "untested") == {}
    assert report["verdict"] == "conforms"


def caught(target, rule, **choices):
    """Assert that the checks aimed at a rule blame the target for it, and return the failure."""
    report = run_suite(target, rules=[rule], strict=True, fail_fast=True, **choices)
    assert not report["problems"], report["problems"][0]
    assert rule in rows(report, "failed"), f"{rule} is {rows(report, 'passed', 'untested')}"
    return rows(report, "failed")[rule]["failure"]


def command(program, *words, **options):
    """Run `busref` or `buscheck` as a user would."""
    options = {"capture_output": True, "text": True, "timeout": 300, **options}
    return subprocess.run([sys.executable, "-m", program, *map(str, words)], **options)
