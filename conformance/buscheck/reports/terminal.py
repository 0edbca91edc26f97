"""The report for a person at a terminal. What a target said is printed as text, never as markup or escapes."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from rich.console import Console
from rich.text import Text

from buscheck.engine import catalog
from buscheck.engine.verdict import Report, Row, failures_of, followers
from busspec.text import one_line, plural, printable

COLOURS = {"passed": "green", "failed": "red", "expected": "yellow", "untested": "magenta", "skipped": "dim"}
VERDICTS = {
    "conforms": ("Conforms", "bold green"),
    "fails": ("Fails", "bold red"),
    "incomplete": ("Incomplete", "bold magenta"),
    "no-verdict": ("No verdict", "bold magenta"),
}

Paths = Mapping[tuple[str, ...], str]
"""Replay files, by `key_of` their failures."""


def key_of(failure: Mapping[str, Any]) -> tuple[str, ...]:
    return failure["rule"], failure["model"], *failure["cause"]


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, soft_wrap=True, markup=False, highlight=False, emoji=False)


def story_text(failure: Mapping[str, Any]) -> str:
    lines = [hanging(f"{number:>4}. ", words) for number, words in enumerate(failure["story"], 1)]
    width = max((len(who) for who, _ in failure["timeline"]), default=0)
    lines += [hanging(f"        {who:<{width}} | ", what) for who, what in failure["timeline"]]
    lines += [hanging(f"  {name}: ", failure[name]) for name in ("expected", "observed") if name in failure]
    if roots := failure.get("follows"):
        lines.append(hanging("  follows:  ", f"from {' and '.join(roots)}, which the same steps break"))
    if not failure.get("repeatable", True):
        lines.append("  This did not happen again when the steps were repeated, so they are not shrunk.")
    elif failure.get("stopped_early"):
        lines.append("  Shrinking stopped early, so fewer steps may show the same.")
    return "\n".join(lines)


def failure_text(
    failure: Mapping[str, Any], saved: str | None, target: Mapping[str, str], which: str = ""
) -> str:
    rule = catalog.rules()[failure["rule"]]
    lines = [f"FAILED {rule.id} ({rule.level}){which}", f"  {rule.statement}", story_text(failure)]
    return "\n".join(lines + _again(saved, target))


def _again(saved: str | None, target: Mapping[str, str]) -> list[str]:
    flags = (word for name, value in target.items() for word in (f"--{name}", value))
    return [f"  again:    {printable(shlex.join(['buscheck', 'replay', saved, *flags]))}"] if saved else []


def problem_text(problem: str) -> str:
    """Later lines are indented, so that no text of a target's can pass for a line of the suite's."""
    return re.sub(r"\n(?! )", "\n  ", f"buscheck: {printable(problem)}")


def hanging(label: str, text: str) -> str:
    return printable(label + text).replace("\n", "\n" + " " * len(label))


def print_failure(
    failure: Mapping[str, Any], saved: str | None, target: Mapping[str, str], which: str = ""
) -> None:
    _print_under_heading(failure["rule"], failure_text(failure, saved, target, which))


def print_consequence(rule_id: str, leader: str, saved: str | None, target: Mapping[str, str]) -> None:
    """A failure that needs no steps of its own, since the `leader` has just been shown."""
    rule = catalog.rules()[rule_id]
    lines = [f"FAILED {rule.id} ({rule.level}), which follows from {leader}", f"  {rule.statement}"]
    _print_under_heading(rule_id, "\n".join(lines + _again(saved, target)))


def _print_under_heading(rule: str, text: str) -> None:
    heading, _, rest = text.partition("\n")
    colour = "red" if catalog.rules()[rule].level == "must" else "yellow"
    console().print(Text.assemble((heading, f"bold {colour}"), f"\n{rest}\n"))


def print_report(report: Report, saved: Paths, *, verbose: bool = False) -> None:
    taken_up = [row for row in report["rules"] if row["status"] != "skipped"]
    if report["verdict"] != "no-verdict":
        (_print_rules if verbose else _print_profiles)(taken_up)
    console().print()
    flags, leaders = report["target"]["flags"], {} if verbose else followers(report)
    # The failures that decide the verdict come last, where they stay on the screen.
    for row in sorted(
        (each for each in taken_up if each["id"] not in leaders), key=lambda row: row["level"] == "must"
    ):
        failures = failures_of(row)
        for number, failure in enumerate((each for each in failures if not each["known"]), 1):
            which = "a new cause" if failures[-1]["known"] else f"cause {number} of {len(failures)}"
            which = f", {which}: {one_line(', '.join(failure['cause']))}" if len(failures) > 1 else ""
            print_failure(failure, saved.get(key_of(failure)), flags, which)
        for each in (each for each in taken_up if leaders.get(each["id"]) == row["id"]):
            if each["status"] == "failed":
                print_consequence(each["id"], row["id"], saved.get(key_of(each["failure"])), flags)
    console().print(summary(report, with_problems=False))
    for problem in report["problems"]:
        console(stderr=True).print(problem_text(problem))


def _print_rules(rows: list[Row]) -> None:
    width = max((len(row["id"]) for row in rows), default=0)
    for row in rows:
        facts = f"{row['level']:<7}{row['id']:<{width}} {plural(row['checks'], 'check'):>14}"
        console().print(Text.assemble((f"{row['status']:<9}", COLOURS[row["status"]]), facts))


def _print_profiles(rows: list[Row]) -> None:
    for profile, rules in groupby(rows, lambda row: row["id"].partition(".")[0]):
        console().print(f"{profile:<9}{_tallies(rules)}")


def _tallies(rows: Iterable[Row]) -> str:
    counts = Counter(f"{row['level']} failed" if row["status"] == "failed" else row["status"] for row in rows)
    order = ("passed", "must failed", "should failed", "expected", "untested", "skipped")
    return ", ".join(f"{counts[status]} {status}" for status in order if counts[status])


def summary(report: Report, *, with_problems: bool = True) -> Text:
    text = Text()
    skipped = defaultdict(list)
    for row in report["rules"]:
        if row["status"] == "skipped":
            skipped[row["reason"]].append(row["id"])
    for reason, rules in skipped.items():
        text.append(f"Skipped {naming(rules)}: {one_line(reason, 400)}.\n", "dim")
    untested = [row["id"] for row in report["rules"] if row["status"] == "untested"]
    if untested and report["verdict"] != "no-verdict":
        text.append(f"Untested, since their situation never arose: {naming(untested)}.\n")
    broken = [row["id"] for row in report["rules"] if row["status"] == "failed"]
    if following := [rule for rule in followers(report) if rule in broken]:
        findings = plural(len(broken) - len(following), "finding")
        text.append(f"The {len(broken)} broken rules are {findings}: the others follow from what is shown.\n")
    for problem in report["problems"] if with_problems else ():
        text.append(f"{problem_text(problem)}\n")
    work = "".join(f"{count:,} {figure}, " for figure, count in sorted(report["figures"].items()))
    text.append(*VERDICTS[report["verdict"]])
    return text.append(f": {_tallies(report['rules'])} ({work}seed {report['seed']}).")


def naming(rules: list[str]) -> str:
    if len(rules) <= 4:
        return ", ".join(rules)
    profiles = dict.fromkeys(rule.partition(".")[0] for rule in rules)
    return f"{len(rules)} rules of {', '.join(profiles)}"
