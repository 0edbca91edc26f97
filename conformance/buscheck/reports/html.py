"""One self-contained page: a single report, or several side by side. It has no script and loads nothing."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from buscheck.engine import catalog
from buscheck.engine.outcome import LEFT_OUT, UNDECLARED
from buscheck.engine.verdict import Report, failures_of, followers
from buscheck.explaining import explanation
from buscheck.explaining.explanation import Explanation
from buscheck.reports.terminal import VERDICTS
from busspec.text import clipped, printable

STATUSES = ("passed", "failed", "expected", "untested", "skipped")


def render(*reports: Report, with_examples: bool = True) -> str:
    import jinja2  # only a run that asks for HTML pays for it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("buscheck.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    return environment.get_template("page.html").render(
        runs=[_run(number, report, len(reports) > 1) for number, report in enumerate(reports, 1)],
        profiles=_profiles(reports),
        statuses=STATUSES,
        explanations=_explanations(reports, with_examples),
    )


def _explanations(reports: Sequence[Report], with_examples: bool) -> dict[str, Explanation]:
    """Of each broken rule that this version has."""
    failed = (row["id"] for report in reports for row in report["rules"] if "failure" in row)
    known = list(dict.fromkeys(each for each in failed if each in catalog.rules()))
    if with_examples:
        return explanation.explain(known)
    return {each: explanation.of(catalog.rules()[each], "the run was stopped") for each in known}


def _run(number: int, report: Report, numbered: bool) -> dict[str, Any]:
    target = report["target"]
    name = f"{target.get('name', 'A target that did not answer')} {target.get('version', '')}".strip()
    name = clipped(f"{name}, {report['label']}" if report.get("label") else name)
    failed = [{**row, "failures": failures_of(row)} for row in report["rules"] if "failure" in row]
    leaders = followers(report)
    for row in failed:
        row["followers"] = [each for each in failed if leaders.get(each["id"]) == row["id"]]
    findings = (row for row in failed if row["id"] not in leaders)
    return {
        **report,
        "number": number,
        "name": f"{number}. {name}" if numbered else name,
        "heading": VERDICTS[report["verdict"]][0],
        "counts": Counter(row["status"] for row in report["rules"]),
        "failed": sorted(findings, key=lambda row: (row["status"] != "failed", row["level"])),
    }


def _profiles(reports: Sequence[Report]) -> dict[str, list[dict[str, Any]]]:
    """By profile, the rules that any run took up, each with a cell for every run."""
    by_id = [{row["id"]: row for row in report["rules"]} for report in reports]
    profiles: dict[str, list[dict[str, Any]]] = {}
    for rule_id, rule in {key: row for rows in by_id for key, row in rows.items()}.items():
        # A report from an earlier version may lack the rule.
        cells = [
            rows.get(rule_id, {"status": "skipped", "checks": 0, "reason": "not in its report"})
            for rows in by_id
        ]
        if any(cell.get("reason") not in (LEFT_OUT, UNDECLARED) for cell in cells):
            profiles.setdefault(rule_id.partition(".")[0], []).append({**rule, "cells": cells})
    return profiles
