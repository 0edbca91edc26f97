"""`buscheck replay`: play saved failures again, with nothing generated."""

from argparse import ArgumentParser, Namespace

from buscheck.commands import target_flags
from buscheck.engine import replays, stored, verdict
from buscheck.engine.explorer import Explorer
from buscheck.engine.plan import Plan, checked_timeout
from buscheck.engine.replays import Saved
from buscheck.errors import NoVerdict
from buscheck.reports import terminal
from buscheck.targets.connection import Connection
from busspec.text import one_line, plural

HELD, FAILED, UNJUDGED = 0, 1, 3


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a replay file, or a folder of them")
    target_flags.add(parser)


def main(arguments: Namespace) -> int:
    saved = stored.load_all(arguments.path)
    plan = Plan(target_flags.given(arguments), timeout=checked_timeout(arguments.timeout))
    with plan.connect() as connection:
        results = [_play(each, plan, connection, named=len(saved) > 1) for each in saved]
    if len(saved) > 1:
        held, failed, unjudged = map(results.count, (HELD, FAILED, UNJUDGED))
        terminal.console().print(
            f"Of {len(saved)} files, {held} held, {failed} failed and {unjudged} were not judged."
        )
    return FAILED if FAILED in results else max(results)


def _play(saved: Saved, plan: Plan, connection: Connection, *, named: bool) -> int:
    check, rule = replays.as_check("file", saved), saved["rule"]
    obstacle = check.hindrance(connection)
    explorers = [Explorer(check.name, check.driver, connection, plan) for _ in range(2)]
    outcome, again = (each.outcome for each in explorers)
    if not obstacle:
        check.explore(explorers[0])
    if outcome.failures and connection.may_be_noisy:
        check.explore(explorers[1])
        if again.failures.keys() != outcome.failures.keys():
            raise NoVerdict(f"{saved['place']} gave two results. {verdict.MAYBE_NOISE}")
    for failure in sorted(outcome.failures.values(), key=lambda each: each.rule == rule):
        terminal.print_failure(failure.as_json(), saved["place"] if named else None, plan.target)
    why = obstacle or outcome.unjudged
    if rule not in outcome.failures:
        steps = plural(outcome.figures.get("steps", 0), "step")
        result = f"was not put to the test: {why}" if why else f"held in {steps}"
        terminal.console().print(one_line(f"{saved['place']}: " * named + f"{rule} {result}.", 500))
    if rule in outcome.failures or any(map(plan.fails_the_run, outcome.failures)):
        return FAILED
    return UNJUDGED if why else HELD
