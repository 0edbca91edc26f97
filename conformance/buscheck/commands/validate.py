"""`buscheck validate`: check stored files against the rules. It only ever reads them."""

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from buscheck import files
from buscheck.engine import catalog
from buscheck.engine.profile import Finding, Inspection
from buscheck.errors import UsageError
from buscheck.reports import terminal
from busspec.text import plural, printable

# One fault can repeat on a million lines. Past these limits, for each rule, findings are only counted.
MAX_PRINTED = 20
MAX_SAVED = 1000


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="an aotx bus file, segment or journal, or an .agent-bus")
    add(
        "--derive",
        metavar="LIST",
        help="the selection that a journal's drain ran with, to find missing lines",
    )
    add("--strict", action="store_true", help="let a broken should fail the run")
    add("--json", metavar="FILE", help="save the findings")


class _Results:
    def __init__(self) -> None:
        self.by_level: Counter[str] = Counter()
        self.by_rule: Counter[str] = Counter()
        self.checked: Counter[str] = Counter()
        self.saved: list[dict[str, object]] = []
        self.has_derived = False

    def derived(self) -> None:
        self.has_derived = True

    def tally(self, noun: str, count: int) -> None:
        self.checked[noun] += count

    def add(self, finding: Finding) -> None:
        rule = finding.rule.id if finding.rule else None
        level = (finding.level or finding.rule.level) if finding.rule else "note"
        self.by_level[level] += 1
        self.by_rule[rule or "note"] += 1
        seen = self.by_rule[rule or "note"]
        if seen <= MAX_SAVED:
            self.saved.append({**finding._asdict(), "rule": rule, "level": level})
        if seen <= MAX_PRINTED:
            place = finding.file if finding.line is None else f"{finding.file}:{finding.line}"
            line = f"{place}: {level}: {finding.message}" + (f" [{rule}]" if rule else "")
            print(printable(line).replace("\n", "\\n"))


def main(arguments: Namespace) -> int:
    if arguments.json:
        _check_destination(arguments.json, arguments.paths)
    results = _Results()
    unreadable: list[str] = []
    gaps: list[str] = []
    for path in arguments.paths:
        try:
            before = results.checked.total() + results.by_level["must"]
            for finding in _findings(
                Inspection(Path(path), arguments.derive, results.tally, results.derived)
            ):
                results.add(finding)
            gaps += [f"{path} holds nothing to check"] * (
                results.checked.total() + results.by_level["must"] == before
            )
        except UsageError as error:  # the other paths still get their turn
            unreadable.append(str(error))
            terminal.console(stderr=True).print(terminal.problem_text(str(error)))
    for rule, count in results.by_rule.items():
        if count > MAX_PRINTED:
            print(f"... and {count - MAX_PRINTED:,} more of {rule}")
    if arguments.derive is not None and not results.has_derived:
        gaps.append("--derive was not judged, since no path is a journal")
    for gap in gaps:
        terminal.console(stderr=True).print(terminal.problem_text(gap))
    levels = results.by_level
    valid = not (levels["must"] or (arguments.strict and levels["should"]))
    checked = ", ".join(plural(count, noun) for noun, count in results.checked.items()) or "nothing"
    heading = (
        "Not valid" if not valid else "Not all read" if unreadable else "Incomplete" if gaps else "Valid"
    )
    found = f"{levels['must']:,} must, {levels['should']:,} should, {plural(levels['note'], 'note')}"
    print(f"{heading}: {found} in {checked}.")
    if arguments.json:
        saved = {
            "format": 1,
            "valid": valid and not (unreadable or gaps),
            "problems": unreadable + gaps,
            "checked": results.checked,
        }
        saved |= {"counts": results.by_rule, "findings": results.saved}
        files.write_text(arguments.json, json.dumps(saved, indent=2) + "\n")
    return 2 if unreadable else 1 if not valid else 3 if gaps else 0


def _check_destination(destination: str, paths: list[str]) -> None:
    resolved = Path(destination).resolve()
    for path in map(Path, paths):
        # A repository's own files are not checked, only its bus.
        checked = path / ".agent-bus" if (path / ".agent-bus").is_dir() else path
        if resolved.is_relative_to(checked.resolve()) and (resolved.exists() or checked.name == ".agent-bus"):
            raise UsageError(f"--json {destination} would write to {path}, which is being checked")
    files.check_writable(destination)


def _findings(inspection: Inspection) -> Iterator[Finding]:
    path = inspection.path
    try:
        path.stat()
        validators = [each.validator for each in catalog.profiles().values() if each.validator]
        fitting = [validator for validator in validators if validator.recognises(path)]
        if not fitting:
            raise UsageError(
                f"{path} is not an aotx bus file, segment or journal, or an .agent-bus directory"
            )
        for validator in fitting:
            yield from validator.findings(inspection)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None
