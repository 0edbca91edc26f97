"""`buscheck replay`: play a saved failure's steps again, with nothing generated."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from buscheck.commands import target_flags
from buscheck.engine import catalog
from buscheck.engine.plan import Plan, checked_timeout
from buscheck.engine.trial import Trial
from buscheck.errors import BadStep, NoVerdict, UsageError
from buscheck.reports import replay_file, terminal
from busspec.text import plural, shown


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a replay file, as `buscheck run` saves them")
    target_flags.add(parser)


def main(arguments: Namespace) -> int:
    saved = replay_file.load(arguments.file)
    for what, known in (("rule", catalog.rules()), ("model", catalog.drivers())):
        if saved[what] not in known:
            raise UsageError(f"{arguments.file} names the {what} {saved[what]!r}, which this version lacks")
    rule = catalog.rules()[saved["rule"]]
    plan = Plan(target_flags.given(arguments), timeout=checked_timeout(arguments.timeout))
    with plan.connect() as connection:
        if rule.profile not in connection.hello.profiles:
            raise NoVerdict(f"the target does not declare the profile {rule.profile}")
        connection.has_worked = saved.get("died", False)
        trial = Trial(connection, catalog.drivers()[saved["model"]])
        try:
            failures = trial.play(saved["steps"]).outcome.failures
        except BadStep as error:
            raise UsageError(f"{arguments.file}: {error}") from None
        except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
            which = f"step {shown(trial.steps[-1])}" if trial.steps else "the first step"
            raise UsageError(f"{arguments.file}: {which} cannot be played: {error!r}") from None
    for failure in sorted(failures.values(), key=lambda each: each.rule == rule.id):
        terminal.print_failure(asdict(failure), None, plan.target)
    if rule.id not in failures:
        steps = plural(len(trial.steps), "step")
        arose = rule.id in trial.outcome.counts
        terminal.console().print(f"{rule.id} {'held' if arose else 'was not put to the test'} in {steps}.")
    if rule.id in failures or any(map(plan.fails_the_run, failures)):
        return 1
    # A mended target may refuse a step that it used to take, and then the rule's situation does not arise.
    return 0 if trial.outcome.counts else 3
