"""`buscheck rules`: list the rules, search them, or explain one."""

import json
import re
from argparse import ArgumentParser, Namespace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from rich.text import Text

from buscheck import files
from buscheck.engine import catalog
from buscheck.errors import NoVerdict, UsageError
from buscheck.explaining.explanation import explain
from buscheck.reports import rule as rule_report
from buscheck.reports import terminal
from busspec.rules import Rule
from busspec.text import printable


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        default=["*"],
        metavar="ID|WORD",
        help="rules to explain, a profile or a glob to list, or words to search for",
    )
    parser.add_argument("--save", metavar="FILE", help="write the rule's example as a replay file")


def main(arguments: Namespace) -> int:
    asked = " ".join(arguments.words)
    if all(each in catalog.rules() for each in arguments.words):
        _explain(arguments.words, arguments.save)
        return 0
    patterns: list[str] = []
    if not (chosen := [each for each in catalog.rules().values() if _is_named(each, asked)]):
        patterns = [_pattern(word) for word in asked.split()]
        chosen = [
            each for each in catalog.rules().values() if asked.split() and _is_about(each, asked.split())
        ]
    if not chosen:
        near = get_close_matches(asked, catalog.rules(), 1) or get_close_matches(asked, _vocabulary(), 1, 0.8)
        raise UsageError(f"no rule matches {asked!r}" + (f"; did you mean {near[0]}?" if near else ""))
    if arguments.save is not None:
        raise UsageError(f"--save takes one rule's id, such as {chosen[0].id}")
    width = max(len(rule.id) for rule in chosen)
    listing = Text("\n".join(f"{rule.id:<{width}}  {rule.level:<6}  {rule.statement}" for rule in chosen))
    for pattern in patterns:
        listing.highlight_regex(pattern, "bold")
    terminal.console().print(listing)
    return 0


def _explain(rules: list[str], path: str | None) -> None:
    if path is not None:
        if len(rules) > 1:
            raise UsageError("--save takes one rule's id")
        files.check_writable(path)
    explanations = explain(rules)
    terminal.console().print(Text("\n\n").join(map(rule_report.text, explanations.values())))
    if path is None:
        return
    ((rule, explanation),) = explanations.items()
    if not explanation.example:
        raise NoVerdict(f"{path} was not written, since there is no example")
    told = explanation.told
    head = json.dumps({"format": 1, "rule": rule, "model": told["model"]})[1:-1]
    steps = ",\n".join(f"  {json.dumps(step)}" for step in told["steps"])
    files.write_text(path, f'{{{head}, "steps": [\n{steps}\n]}}\n')
    terminal.console().print(f"\nWrote {printable(path)}")


def _is_named(rule: Rule, name: str) -> bool:
    return fnmatchcase(rule.id, name) or rule.id.startswith(f"{name}.")


def _is_about(rule: Rule, words: list[str]) -> bool:
    """Each word is a part of its id, or begins a word of its sentence."""
    parts = {*rule.id.split("."), *re.split("[.-]", rule.id)}
    return all(
        word.lower() in parts or _is_named(rule, word) or re.search(_pattern(word), rule.statement)
        for word in words
    )


def _pattern(word: str) -> str:
    """`leases` finds `lease` too, and neither finds `release`."""
    stem = word.removesuffix("s") if len(word) > 4 else word
    return f"(?i)(?<![a-z]){re.escape(stem)}" if word[0].isalpha() else re.escape(word)


def _vocabulary() -> set[str]:
    return {
        word for each in catalog.rules().values() for word in re.findall("[a-z]+", each.statement.lower())
    }
