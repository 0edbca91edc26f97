"""From the outcomes of the checks to the report: a status for each rule, and one verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

from buscheck.engine import catalog, consequences
from buscheck.engine.outcome import LEFT_OUT, NO_COMMAND_LINE, NOT_REACHED, UNDECLARED, Failure, Outcome
from buscheck.engine.plan import Plan, aims
from buscheck.engine.profile import Check
from buscheck.engine.replays import Saved
from buscheck.engine.shrink import shrink
from buscheck.targets.connection import Connection, Hello
from busspec import VERSION
from busspec.rules import Rule
from busspec.text import plural

Report = dict[str, Any]
"""Fits the schema `suite/report`. Every other form of report is drawn from it."""
Row = dict[str, Any]

EXIT_CODES = {"conforms": 0, "fails": 1, "incomplete": 3, "no-verdict": 3}
MOST_CAUSES = 5
"""New ones, for a rule."""
FIRST_FAILURE = "it stopped at its first failure"
MAYBE_NOISE = "The line has no checksum, so a damaged byte may be the cause."


def shrink_failure(
    outcome: Outcome, rule: str, connection: Connection, plan: Plan | None = None, most: int = MOST_CAUSES
) -> None:
    """Shrink one failure for each cause. Those that the `plan` expects are left as they are."""
    expects = (plan or Plan()).expects
    pending, settled = outcome.causes(rule), list[Failure]()
    while pending and sum(not expects(each) for each in settled) < most:
        failure = pending.pop(0)
        if any(each.explains(failure) for each in settled):
            continue
        failure = failure if expects(failure) else shrink(failure, connection)
        if not failure.repeatable and (failure.died or connection.may_be_noisy):
            _doubt(outcome, failure)
        elif not any(
            each.explains(failure) or not (each.repeatable or failure.repeatable) for each in settled
        ):
            settled = [*(each for each in settled if not failure.explains(each)), failure]
        outcome.set_causes(rule, [*settled, *pending])  # in case the run is stopped here
    outcome.set_causes(rule, settled)
    if not settled:
        outcome.counts.pop(rule, None)


def _doubt(outcome: Outcome, failure: Failure) -> None:
    if (
        failure.died
    ):  # what kept the steps from being played again, such as a board that stays down, says more
        outcome.trouble = (
            f"{failure.observed}\n{outcome.trouble or 'The same steps did not end it a second time.'}"
        )
    else:
        seen = f"{failure.rule} failed once, and not when its steps were repeated: {failure.observed}"
        outcome.trouble = outcome.trouble or f"{seen}\n{MAYBE_NOISE}"


def total(outcomes: Sequence[Outcome]) -> Outcome:
    """Their sum, which keeps the shortest failure of each cause whatever order the checks finished in."""
    summed = Outcome("all")
    for outcome in sorted(outcomes, key=lambda each: each.check):
        summed.absorb(outcome)
        summed.trouble = summed.trouble or outcome.trouble
    return summed


def replayed(plan: Plan, outcomes: Sequence[Outcome]) -> Iterator[tuple[Saved, Outcome]]:
    steps = plan.stored_steps()
    return ((steps[each.check.split(".", 2)[2]], each) for each in outcomes if ".replay." in each.check)


def mended(plan: Plan, outcomes: Sequence[Outcome]) -> list[Saved]:
    """The known causes whose steps pass now."""
    return [
        saved
        for saved, outcome in replayed(plan, outcomes)
        if saved in plan.known and saved.get("repeatable", True) and saved["rule"] not in outcome.failures
        if not (outcome.skipped or outcome.unjudged or outcome.trouble)
    ]


def still_known(plan: Plan, outcomes: Sequence[Outcome]) -> Plan:
    """A cause that is mended excuses nothing."""
    gone = mended(plan, outcomes)
    return replace(plan, known=[each for each in plan.known if each not in gone])


def make_report(
    plan: Plan,
    hello: Hello | None,
    outcomes: Sequence[Outcome],
    summed: Outcome,
    *,
    cut_short: str | None = None,
    whole: bool = True,
) -> Report:
    """`cut_short` says why the run ended before its checks did. It is not `whole` if pytest left some out."""
    current = still_known(plan, outcomes)
    is_failed = any(map(current.is_fatal, summed.every_failure()))
    cut_short = cut_short or (FIRST_FAILURE if plan.fail_fast and is_failed else None)
    checks = plan.checks()
    idle = _idle_reasons(plan, checks, hello, outcomes, summed, cut_short)
    seconds = _seconds(plan, checks, outcomes)
    rules: list[Row] = [
        _row(rule, current, summed, idle.get(rule.id, LEFT_OUT)) | {"seconds": round(seconds[rule.id], 3)}
        for rule in catalog.rules().values()
    ]
    is_finished = whole and not (cut_short or summed.trouble)
    stale = list(_stale(plan, outcomes, rules, is_finished))
    gaps = [
        f"the target does not declare the profile {name}"
        for name in plan.profiles
        if hello and name not in hello.profiles
    ]
    gaps += [f"the run was cut short: {cut_short}"] if cut_short else []
    gaps += [] if cut_short or summed.trouble else _unjudged(plan, checks, outcomes, rules, whole)
    if stale or is_failed:
        verdict = "fails"
    elif summed.trouble:
        verdict = "no-verdict"
    elif gaps or any(row["status"] == "untested" and plan.is_binding(row["id"]) for row in rules):
        verdict = "incomplete"
    else:
        verdict = "conforms"
    return {
        "format": 1,
        "buscheck": VERSION,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "target": {"flags": plan.target, **(hello._asdict() if hello else {})},
        "seed": plan.seed,
        "budget": plan.budget,
        "strict": plan.strict,
        "verdict": verdict,
        **({"cut_short": cut_short} if cut_short else {}),
        "problems": [*stale, *gaps, *filter(None, [summed.trouble])],
        "figures": summed.figures | ({"situations": len(summed.situations)} if summed.situations else {}),
        "rules": rules,
    }


def failures_of(row: Row) -> list[dict[str, Any]]:
    """One for each cause, with the new ones first."""
    return [row["failure"], *row.get("other_causes", [])] if "failure" in row else []


def followers(report: Report) -> dict[str, str]:
    """The broken rules that need no finding of their own, each with the rule whose finding it belongs to.

    Every cause of such a rule follows from that one, which is at least as grave.
    """

    def gravity(row: Row) -> tuple[bool, bool]:
        return row["status"] == "failed", row["status"] == "failed" and row["level"] == "must"

    broken = {row["id"]: row for row in report["rules"] if "failure" in row}
    leaders = {}
    for rule, row in broken.items():
        named = [each.get("follows", []) for each in failures_of(row)]
        common = (each for each in named[0] if each in broken and all(each in others for others in named))
        if leader := next((each for each in common if gravity(broken[each]) >= gravity(row)), None):
            leaders[rule] = leader
    return {rule: leader for rule, leader in leaders.items() if leader not in leaders}


def _stale(plan: Plan, outcomes: Sequence[Outcome], rules: list[Row], is_finished: bool) -> Iterator[str]:
    status = {row["id"]: row["status"] for row in rules}
    for entry in plan.expected:
        if entry not in status or (status[entry] == "passed" and is_finished):
            yield f"{entry!r} is listed as a known failure, but {'passes' if entry in status else 'names no rule'}"
    for each in mended(plan, outcomes):
        yield f"{each['place']}: this cause of {each['rule']} is mended, so delete its line"


def _unjudged(
    plan: Plan, checks: list[Check], outcomes: Sequence[Outcome], rules: list[Row], whole: bool
) -> list[str]:
    """Whatever was asked for by name, and then not judged."""
    kinds = {check.name: check.kind for check in checks if plan.kinds and check.kind != "replay"}
    skipped = Counter(
        (kinds[each.check], each.skipped)
        for each in outcomes
        if each.check in kinds and each.skipped not in (None, UNDECLARED, NO_COMMAND_LINE)
    )
    gaps = [
        f"{plural(count, f'{kind} check')} that you asked for could not run: {why}"
        for (kind, why), count in skipped.items()
    ]
    for saved, outcome in replayed(plan, outcomes):
        is_asked = saved in plan.replays or "replay" in plan.kinds
        if is_asked and (why := outcome.unjudged or outcome.skipped):
            gaps.append(f"{saved['place']} was not put to the test: {why}")
    judged = [row["id"] for row in rules if row["checks"]]
    for glob in [*plan.rules, *(f"{name}.*" for name in plan.profiles)] if whole else ():
        if not any(fnmatchcase(rule, glob) for rule in judged):
            gaps.append(f"you asked for {glob}, and no such rule was judged")
    return gaps or ["no rule was judged"] * (not judged)


def _idle_reasons(
    plan: Plan,
    checks: list[Check],
    hello: Hello | None,
    outcomes: Sequence[Outcome],
    summed: Outcome,
    cut_short: str | None,
) -> dict[str, str | None]:
    """For each rule, what to say if its situation never arose: why it is skipped, or None for untested."""
    ran = {outcome.check: outcome.skipped for outcome in outcomes}
    reasons: dict[str, str | None] = {}
    for check in checks:
        if hello and check.profile not in hello.profiles and not plan.profiles:
            reason: str | None = UNDECLARED
        elif cut_short:
            reason = ran.get(check.name) or NOT_REACHED
        elif check.name in ran or summed.trouble:
            reason = ran.get(check.name)
        else:
            continue  # deselected in pytest
        for rule in aims(check):
            if reason is None or rule not in reasons:
                reasons[rule] = reason
    return reasons | summed.skips


def _seconds(plan: Plan, checks: list[Check], outcomes: Sequence[Outcome]) -> defaultdict[str, float]:
    """A check's time is shared among the rules that it is aimed at."""
    taken = {each.check: each.seconds for each in outcomes}
    shares = defaultdict[str, float](float)
    for check in checks:
        for rule in (wanted := set(filter(plan.wants_rule, aims(check)))):
            shares[rule] += taken.get(check.name, 0) / len(wanted)
    return shares


def _row(rule: Rule, plan: Plan, summed: Outcome, idle_reason: str | None) -> Row:
    row: Row = {"id": rule.id, "level": rule.level, "statement": rule.statement, "source": rule.source}
    row |= {"status": "passed", "checks": summed.counts.get(rule.id, 0)}
    if failures := sorted(summed.causes(rule.id), key=plan.expects):
        first, *others = ({**consequences.as_json(each), "known": plan.expects(each)} for each in failures)
        row |= {
            "status": "expected" if first["known"] else "failed",
            "checks": row["checks"] or 1,
            "failure": first,
        }
        return row | ({"other_causes": others} if others else {})
    if not plan.wants_rule(rule.id):
        return {**row, "status": "skipped", "checks": 0, "reason": LEFT_OUT}
    if row["checks"]:
        return row
    return (
        {**row, "status": "skipped", "reason": idle_reason} if idle_reason else {**row, "status": "untested"}
    )
