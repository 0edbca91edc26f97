"""`buscheck run`: greet the target, run the checks, shrink what failed, and report."""

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace

from buscheck import files
from buscheck.commands import target_flags, through_pytest
from buscheck.engine import verdict
from buscheck.engine.explorer import BUDGETS
from buscheck.engine.outcome import Outcome
from buscheck.engine.plan import Plan, make_plan, new_seed
from buscheck.engine.profile import KINDS
from buscheck.engine.verdict import Report
from buscheck.errors import NoVerdict, UsageError
from buscheck.reports import html, junit, replay_file, terminal
from buscheck.reports.progress import Bar
from buscheck.targets.connection import Connection
from busspec.text import printable

FORMATS: dict[str, Callable[[Report], str]] = {
    "json": lambda report: json.dumps(report, indent=2) + "\n",
    "junit": junit.render,
    "html": html.render,
}
MAX_DEFAULT_JOBS = 4


def add_flags(parser: ArgumentParser) -> None:
    target_flags.add(parser)
    add = parser.add_argument
    add(
        "--profile", action="append", default=[], metavar="NAME", help="default: all that the target declares"
    )
    add("--check", action="append", default=[], choices=KINDS, help="run only these kinds of check")
    add("--rule", action="append", default=[], metavar="GLOB", help="judge only these rules")
    add("--budget", choices=BUDGETS, default="default", help="how much to generate")
    add("--seed", type=int, metavar="N", help="repeat an earlier run")
    add("--jobs", type=int, metavar="N", help=f"default: two for each core, up to {MAX_DEFAULT_JOBS}")
    add("--strict", action="store_true", help="let a broken should fail the run")
    add("--fail-fast", action="store_true", help="stop at the first failure that fails the run")
    add("--expect", metavar="FILE", help="known failures, one rule id on a line")
    add(
        "--failures",
        metavar="DIR",
        default=replay_file.DIRECTORY,
        help="for replay files (default: %(default)s)",
    )
    for name in FORMATS:
        add(
            f"--{name}",
            metavar="FILE",
            help=f"write the report as {'JUnit XML' if name == 'junit' else name.upper()}",
        )


def main(arguments: Namespace) -> int:
    plan = make_plan(
        target_flags.given(arguments),
        arguments.profile,
        arguments.check,
        arguments.rule,
        arguments.budget,
        new_seed() if arguments.seed is None else arguments.seed,
        arguments.timeout,
        arguments.strict,
        arguments.expect,
    )
    plan = replace(plan, fail_fast=arguments.fail_fast)
    outputs = {name: path for name in FORMATS if (path := vars(arguments)[name]) is not None}
    for path in outputs.values():
        files.check_writable(path)
    with plan.connect() as connection:
        report = _run(plan, connection, _jobs(arguments.jobs, connection))
    for name, path in outputs.items():
        files.write_text(path, FORMATS[name](report))
    terminal.print_report(report, _save_failures(report, arguments.failures))
    return verdict.EXIT_CODES[report["verdict"]]


def _jobs(asked: int | None, connection: Connection) -> int:
    if asked is not None and asked < 1:
        raise UsageError("--jobs has to be at least 1")
    if not connection.target.owned:
        if (asked or 1) > 1:
            raise UsageError("a target that the suite does not start takes one job")
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # A job and its target wait for each other, so one job leaves part of a core idle.
    return asked or min(2 * (cores or 1), MAX_DEFAULT_JOBS)


def _run(plan: Plan, connection: Connection, jobs: int) -> Report:
    try:
        hello = connection.hello
    except NoVerdict as trouble:
        return verdict.make_report(plan, None, [], Outcome("hello", trouble=str(trouble)))
    connection.close()  # a board has room for only one conversation
    name = printable(f"{hello.name} {hello.version}")
    terminal.console().print(f"Checking {name} at the {plan.budget} budget, with --seed {plan.seed}")
    checks = [check for check in plan.checks() if plan.profiles or check.profile in hello.profiles]
    outcomes = through_pytest.run(plan, checks, jobs) if checks else []
    summed = verdict.total(outcomes)
    connection.has_worked = bool(summed.counts)
    with Bar(len(summed.failures)) as bar:
        for rule in sorted(set(summed.failures) - set(plan.expected)):
            bar.starting(f"shrinking {rule}")
            verdict.shrink_failure(summed, rule, connection)
            bar.finished()
    return verdict.make_report(plan, hello, outcomes, summed)


def _save_failures(report: Report, directory: str) -> dict[str, str]:
    failed = [row for row in report["rules"] if row["status"] == "failed"]
    try:
        return {row["id"]: replay_file.save(row["failure"], report["seed"], directory) for row in failed}
    except UsageError as error:  # the verdict matters more than its files
        terminal.console(stderr=True).print(terminal.problem_text(f"no replay files: {error}"))
        return {}
