"""`buscheck rules`: the index of rules."""

from argparse import ArgumentParser, Namespace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from buscheck.engine import catalog
from buscheck.engine.plan import aims
from buscheck.errors import UsageError


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", default="*", metavar="ID", help="a rule, a profile or a glob")


def main(arguments: Namespace) -> int:
    rules = catalog.rules()
    if rule := rules.get(arguments.id):
        kinds = dict.fromkeys(check.kind for check in catalog.checks().values() if rule.id in aims(check))
        print(
            f"{rule.id} ({rule.level})\n  {rule.statement}\n  source: {rule.source}\n  checks: {', '.join(kinds)}"
        )
        return 0
    chosen = [
        r for r in rules.values() if fnmatchcase(r.id, arguments.id) or r.id.startswith(f"{arguments.id}.")
    ]
    if not chosen:
        near = get_close_matches(arguments.id, rules, 1)
        raise UsageError(f"no rule matches {arguments.id!r}" + (f"; did you mean {near[0]}?" if near else ""))
    width = max(len(rule.id) for rule in chosen)
    for rule in chosen:
        print(f"{rule.id:<{width}}  {rule.level:<6}  {rule.statement}")
    return 0
