"""`buscheck run`: its flags, and the reports that it leaves however it ends."""

import json
import math
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from buscheck import files, signals
from buscheck.commands import target_flags
from buscheck.commands.running import Run
from buscheck.engine import stored, verdict
from buscheck.engine.explorer import BUDGETS
from buscheck.engine.plan import Plan, make_plan, new_seed
from buscheck.engine.profile import KINDS
from buscheck.engine.verdict import Report
from buscheck.errors import UsageError
from buscheck.reports import html, junit, terminal
from buscheck.targets.connection import Connection
from busspec.text import printable

FORMATS: dict[str, Callable[[Report], str]] = {
    "json": lambda report: json.dumps(report, indent=2) + "\n",
    "junit": junit.render,
    "html": html.render,
}
MAX_DEFAULT_JOBS = 4
LONGEST_TIME_LIMIT = 10**8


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
    add("--time-limit", type=float, metavar="SECONDS", help="stop then, and report what was found")
    add("--expect", metavar="FILE", help="known failures: rules, or causes as --write-expect saves them")
    add("--write-expect", metavar="FILE", help="save this run's failures as known, each by its cause")
    add("--verbose", action="store_true", help="list every rule")
    add("--label", metavar="TEXT", help="a name for this run in its reports, such as a commit")
    add(
        "--failures",
        metavar="DIR",
        default=stored.DIRECTORY,
        help="for replay files, which a run plays first (default: %(default)s)",
    )
    for name in FORMATS:
        add(
            f"--{name}",
            metavar="FILE",
            help=f"write the report as {'JUnit XML' if name == 'junit' else name.upper()}",
        )


def main(arguments: Namespace) -> int:
    """Signals are held from the start, and again from the end of the checks."""
    plan = _plan(arguments)
    outputs = {name: path for name in FORMATS if (path := vars(arguments)[name]) is not None}
    _check_outputs([*outputs.values(), arguments.write_expect], arguments)
    with plan.connect() as connection:
        run = Run(plan, connection, _jobs(arguments.jobs, connection), arguments.failures, arguments.label)
        # Even SIGKILL must not leave an earlier run's report to be taken for this one's.
        earlier = {
            name: path for name, path in outputs.items() if Path(path).is_file() and os.stat(path).st_size
        }
        _write(run.report("it was killed, or is still going on"), earlier)
        stopped = _until_stopped(run, arguments)
    report = run.report(None if run.is_whole else stopped)
    page = outputs.pop("html", None)
    _write(report, outputs)
    try:
        terminal.print_report(report, run.save_failures(), verbose=arguments.verbose)
        if arguments.write_expect is not None:
            _write_expected(run, arguments.write_expect, is_sound=not (stopped or run.summed.trouble))
    finally:
        if page is not None:
            files.write_text(page, html.render(report, with_examples=False) if stopped else _page(report))
    return 130 if stopped and not signals.is_out_of_time() else verdict.EXIT_CODES[report["verdict"]]


def _plan(arguments: Namespace) -> Plan:
    if arguments.time_limit is not None and not 0 < arguments.time_limit < math.inf:
        raise UsageError("--time-limit has to be a number of seconds above zero")
    if arguments.fail_fast and arguments.write_expect is not None:
        raise UsageError("--write-expect needs a whole run, so leave out --fail-fast")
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
        saved=stored.Folder(arguments.failures).saved(),
    )
    return replace(plan, fail_fast=arguments.fail_fast)


def _check_outputs(paths: list[str | None], arguments: Namespace) -> None:
    taken = [] if arguments.expect is None else [Path(arguments.expect).resolve()]
    for path in (each for each in paths if each is not None):
        if (
            Path(path).resolve() in taken
            and path is not arguments.write_expect
            and not path.startswith("/dev/")
        ):
            raise UsageError(f"{path} is named twice, and would be written over")
        files.check_writable(path)
        taken.append(Path(path).resolve())


def _until_stopped(run: Run, arguments: Namespace) -> str | None:
    """Why it was stopped, if it was."""
    try:
        signals.stop_after(min(arguments.time_limit or 0, LONGEST_TIME_LIMIT))
        try:
            signals.release()
            run.check()
            run.shrink(every_cause=arguments.write_expect is not None)
        finally:
            signals.hold()
    except KeyboardInterrupt:
        run.give_up_shrinking()
        return (
            f"it reached its time limit of {arguments.time_limit:g} s"
            if signals.is_out_of_time()
            else "it was interrupted"
        )
    return None


def _page(report: Report) -> str:
    """Its examples take a while, so they come last, and a signal or the time limit costs only them."""
    try:
        try:
            signals.release()
            return html.render(report)
        finally:
            signals.hold()
    except KeyboardInterrupt:
        return html.render(report, with_examples=False)


def _write(report: Report, outputs: dict[str, str]) -> None:
    for name, path in outputs.items():
        files.write_text(path, FORMATS[name](report))


def _write_expected(run: Run, path: str, *, is_sound: bool) -> None:
    if is_sound:
        files.write_text(path, stored.expected_text(*run.baseline()))
    said = f"Wrote {path}" if is_sound else f"buscheck: {path} was not written, since the run did not finish"
    terminal.console(stderr=True).print(printable(said))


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
