"""`buscheck replay`: play saved failures again, or steps written by hand, with nothing generated."""

from argparse import ArgumentParser, Namespace

from buscheck.commands import target_flags
from buscheck.engine import consequences, replays, stored, verdict
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Outcome
from buscheck.engine.plan import Plan, checked_timeout
from buscheck.engine.replays import Saved
from buscheck.errors import NoVerdict, UsageError
from buscheck.explaining import by_hand
from buscheck.explaining.watching import Watcher
from buscheck.reports import terminal
from buscheck.reports.steps import Narrator
from buscheck.targets.connection import Connection
from busspec.text import one_line, plural

HELD, FAILED, UNJUDGED = 0, 1, 3


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="a replay file, or a folder of them")
    add("--explain", action="store_true", help="after each step, show what the spec allowed, and the state")
    add("--verbose", action="store_true", help="with --explain, shorten and fold nothing")
    target_flags.add(parser)


def main(arguments: Namespace) -> int:
    if arguments.verbose and not arguments.explain:
        raise UsageError("--verbose goes with --explain")
    saved = stored.load_all(arguments.path)
    plan = Plan(target_flags.given(arguments), timeout=checked_timeout(arguments.timeout))
    results = []
    with plan.connect() as connection:
        for each in saved:
            narrator = Narrator(whole=arguments.verbose) if arguments.explain else None
            if narrator and len(saved) > 1:
                terminal.console().print(one_line(each["place"], 500), style="bold")
            results.append(_tell(each, _play(each, plan, connection, narrator), plan, named=len(saved) > 1))
    if len(saved) > 1:
        held, failed, unjudged = map(results.count, (HELD, FAILED, UNJUDGED))
        terminal.console().print(
            f"Of {len(saved)} files, {held} held, {failed} failed and {unjudged} were not judged."
        )
    return FAILED if FAILED in results else max(results)


def _play(saved: Saved, plan: Plan, connection: Connection, narrator: Narrator | None) -> Outcome:
    check = replays.as_check("file", saved)
    if hindrance := check.hindrance(connection):
        return Outcome(check.name, unjudged=hindrance)
    first, second = (Explorer(check.name, check.driver, connection, plan) for _ in range(2))
    if "by_hand" in saved:
        first = by_hand.Vetter(check, connection, plan, narrator or (lambda trial, _: trial.moments.clear()))
    elif narrator:
        first = Watcher(check, connection, plan, narrator)
    check.explore(first)
    if first.outcome.failures and connection.may_be_noisy:
        check.explore(second)
        if second.outcome.failures.keys() != first.outcome.failures.keys():
            raise NoVerdict(f"{saved['place']} gave two results. {verdict.MAYBE_NOISE}")
    for each in by_hand.withdraw_doubtful(first.outcome, check, plan) if "by_hand" in saved else ():
        terminal.console().print(f"Not counted: {each.rule}\n{terminal.story_text(each.as_json())}\n")
    return first.outcome


def _tell(saved: Saved, outcome: Outcome, plan: Plan, *, named: bool) -> int:
    rule = saved["rule"]
    for failure in sorted(outcome.failures.values(), key=lambda each: each.rule == rule):
        terminal.print_failure(consequences.as_json(failure), saved["place"] if named else None, plan.target)
    is_failed = rule in outcome.failures or any(map(plan.fails_the_run, outcome.failures))
    taken, why = outcome.figures.get("steps", 0), outcome.unjudged
    if "names_no_rule" not in saved:
        result = (
            f"{rule} was not put to the test: {why}" if why else f"{rule} held in {plural(taken, 'step')}"
        )
    elif why := why or (None if taken else "no step could be taken"):
        result = f"The steps were not all judged: {why}"
    else:
        idle = len(saved["steps"]) - taken
        result = (
            f"{plural(len(outcome.counts.keys() - outcome.failures), 'rule')} held in {plural(taken, 'step')}"
        )
        result += f", and {len(outcome.failures)} failed" * bool(outcome.failures)
        result += f"; {idle} more made no sense at that point, and did nothing" * bool(idle)
    if rule not in outcome.failures:
        terminal.console().print(one_line(f"{saved['place']}: " * named + f"{result}.", 500))
    return FAILED if is_failed else UNJUDGED if why else HELD
