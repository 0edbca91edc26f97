"""From the outcomes of the checks to the report: a status for each rule, and one verdict."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from buscheck.engine import catalog
from buscheck.engine.outcome import LEFT_OUT, UNDECLARED, Outcome
from buscheck.engine.plan import Plan, aims
from buscheck.engine.shrink import shrink
from buscheck.targets.connection import Connection, Hello
from busspec import VERSION
from busspec.rules import Rule

Report = dict[str, Any]
"""Fits the schema `suite/report`. Every other form of report is drawn from it."""

EXIT_CODES = {"conforms": 0, "fails": 1, "incomplete": 3, "no-verdict": 3}


def shrink_failure(outcome: Outcome, rule: str, connection: Connection) -> None:
    failure = outcome.failures[rule] = shrink(outcome.failures[rule], connection)
    if failure.died and not failure.repeatable:
        del outcome.failures[rule]
        outcome.counts.pop(rule, None)
        # What kept the steps from being played again, such as a board that stays down, says more.
        outcome.trouble = (
            f"{failure.observed}\n{outcome.trouble or 'The same steps did not end it a second time.'}"
        )


def total(outcomes: Sequence[Outcome]) -> Outcome:
    """Their sum, which keeps the shortest failure of each rule whatever order the checks finished in."""
    summed = Outcome("all")
    for outcome in sorted(outcomes, key=lambda each: each.check):
        summed.absorb(outcome)
        summed.trouble = summed.trouble or outcome.trouble
    return summed


def make_report(plan: Plan, hello: Hello | None, outcomes: Sequence[Outcome], summed: Outcome) -> Report:
    idle = _idle_reasons(plan, hello, outcomes, summed)
    rules = [_row(rule, plan, summed, idle.get(rule.id, LEFT_OUT)) for rule in catalog.rules().values()]
    status = {row["id"]: row["status"] for row in rules}
    stale = [
        f"{entry!r} is listed as a known failure, but {'passes' if entry in status else 'names no rule'}"
        for entry in plan.expected
        if status.get(entry, "passed") == "passed"
    ]
    undeclared = [name for name in plan.profiles if hello and name not in hello.profiles]
    problems = [*stale, *(f"the target does not declare the profile {name}" for name in undeclared)]
    if stale or any(status[rule] == "failed" and plan.fails_the_run(rule) for rule in status):
        verdict = "fails"
    elif summed.trouble:
        verdict = "no-verdict"
    elif any(row["status"] == "untested" and row["level"] == "must" for row in rules) or not any(
        row["checks"] for row in rules
    ):
        verdict = "incomplete"
    else:
        verdict = "conforms"
    return {
        "format": 1,
        "buscheck": VERSION,
        "target": {"flags": plan.target, **(hello._asdict() if hello else {})},
        "seed": plan.seed,
        "budget": plan.budget,
        "strict": plan.strict,
        "verdict": verdict,
        "problems": [*problems, *filter(None, [summed.trouble])],
        "figures": summed.figures | ({"situations": len(summed.situations)} if summed.situations else {}),
        "rules": rules,
    }


def _idle_reasons(
    plan: Plan, hello: Hello | None, outcomes: Sequence[Outcome], summed: Outcome
) -> dict[str, str | None]:
    """For each rule, what to say if its situation never arose: why it is skipped, or None for untested."""
    ran = {outcome.check: outcome.skipped for outcome in outcomes}
    cut_short = summed.trouble or (plan.fail_fast and summed.failures)
    reasons: dict[str, str | None] = {}
    for check in plan.checks():
        if hello and check.profile not in hello.profiles and not plan.profiles:
            reason: str | None = UNDECLARED
        elif check.name in ran or cut_short:
            reason = ran.get(check.name)
        else:
            continue  # deselected in pytest
        for rule in aims(check):
            if reason is None or rule not in reasons:
                reasons[rule] = reason
    return reasons | summed.skips


def _row(rule: Rule, plan: Plan, summed: Outcome, idle_reason: str | None) -> dict[str, Any]:
    if not plan.wants_rule(rule.id):
        return {**rule._asdict(), "status": "skipped", "checks": 0, "reason": LEFT_OUT}
    row = {**rule._asdict(), "status": "passed", "checks": summed.counts.get(rule.id, 0)}
    if failure := summed.failures.get(rule.id):
        return {
            **row,
            "status": "expected" if rule.id in plan.expected else "failed",
            "failure": asdict(failure),
        }
    if row["checks"]:
        return row
    return (
        {**row, "status": "skipped", "reason": idle_reason} if idle_reason else {**row, "status": "untested"}
    )
