"""`buscheck validate`: check stored files against the rules. It only ever reads them."""

import gc
import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from buscheck import files
from buscheck.engine import catalog
from buscheck.engine.profile import Finding, Inspection, Validator
from buscheck.errors import UsageError
from buscheck.reports import terminal
from busspec.text import plural, printable

# One fault can repeat on a million lines. Past these limits, for each rule and level, findings are only counted.
MAX_PRINTED = 20
MAX_SAVED = 1000


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        metavar="PATH",
        help="an .agent-bus or its event journal, or an aotx bus file, segment or journal",
    )
    add(
        "--derive",
        metavar="LIST",
        help="the selection that a journal's drain ran with, to find missing lines",
    )
    add("--strict", action="store_true", help="let a broken should fail the run")
    add("--json", metavar="FILE", help="save the findings")


class _Results:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.seen: dict[tuple[str, str, str], int] = {}
        """Findings by rule and level, and notes by their file's extension, so that no kind crowds out another."""
        self.checked: Counter[str] = Counter()
        self.saved: list[dict[str, object]] = []
        self.has_derived = False

    def derived(self) -> None:
        self.has_derived = True

    def tally(self, noun: str, count: int) -> None:
        self.checked[noun] += count

    def add(self, finding: Finding) -> None:
        file, number, broken, words, lowered = finding
        rule, level = (broken.id, lowered or broken.level) if broken else ("note", "note")
        kind = rule, level, "" if broken else _extension(file)
        self.seen[kind] = seen = self.seen.get(kind, 0) + 1
        if seen > self.limit:
            return
        message = words if isinstance(words, str) else words()
        self.saved.append(
            {"file": file, "line": number, "rule": broken and rule, "message": message, "level": level}
        )
        if seen <= MAX_PRINTED:
            place = file if number is None else f"{file}:{number}"
            print(
                printable(f"{place}: {level}: {message}{f' [{rule}]' if broken else ''}").replace("\n", "\\n")
            )

    def at(self, level: str) -> int:
        return sum(count for (_, each, _), count in self.seen.items() if each == level)

    def by_rule(self, beyond: int = 0) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (rule, _, _), count in self.seen.items():
            counts[rule] += max(0, count - beyond)
        return +counts


@lru_cache(1)
def _extension(file: str) -> str:
    return Path(file).suffix


def main(arguments: Namespace) -> int:
    if arguments.json:
        _check_destination(arguments.json, arguments.paths)
    gc.set_threshold(50_000)  # what is read has no cycles, and looking for them takes a tenth of the time
    results = _Results(MAX_SAVED if arguments.json else MAX_PRINTED)
    unreadable: list[str] = []
    gaps: list[str] = []
    for path in arguments.paths:
        try:
            before = results.checked.total() + results.at("must")
            for finding in _findings(
                Inspection(Path(path), arguments.derive, results.tally, results.derived)
            ):
                results.add(finding)
            gaps += [f"{path} holds nothing to check"] * (
                results.checked.total() + results.at("must") == before
            )
        except UsageError as error:  # the other paths still get their turn
            unreadable.append(str(error))
            terminal.console(stderr=True).print(terminal.problem_text(str(error)))
    for rule, count in results.by_rule(MAX_PRINTED).items():
        print(f"... and {count:,} more of {rule}")
    if arguments.derive is not None and not results.has_derived:
        gaps.append("--derive was not judged, since no path is a journal")
    inspections = [Inspection(Path(path), arguments.derive) for path in arguments.paths]
    gaps += [gap for validator in _validators() for gap in validator.gaps(inspections)]
    for gap in gaps:
        terminal.console(stderr=True).print(terminal.problem_text(gap))
    levels = {level: results.at(level) for level in ("must", "should", "note")}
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
        saved |= {"counts": results.by_rule(), "findings": results.saved}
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


def _validators() -> list[Validator]:
    return [each.validator for each in catalog.profiles().values() if each.validator]


def _findings(inspection: Inspection) -> Iterator[Finding]:
    path = inspection.path
    try:
        path.stat()
        fitting = [validator for validator in _validators() if validator.recognises(path)]
        if not fitting and (path / ".git").exists():
            raise UsageError(f"{path} is a repository with no .agent-bus")
        if not fitting:
            raise UsageError(
                f"{path} is not an aotx bus file, segment or journal, or an .agent-bus or its event journal"
            )
        # Every profile has its part of a directory, but a file is of one kind.
        for validator in fitting if path.is_dir() else fitting[:1]:
            yield from validator.findings(inspection)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None
