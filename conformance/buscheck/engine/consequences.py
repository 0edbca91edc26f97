"""One bug is one finding: a failure is put down to the rules that it follows from, if its steps broke those too."""

from functools import cache
from typing import Any

from buscheck.engine import catalog
from buscheck.engine.outcome import Failure


@cache
def ancestors(rule: str) -> tuple[str, ...]:
    """The rules that this one follows from, at any remove, the nearest first."""
    found = list(catalog.rules()[rule].follows)
    for each in found:
        found += [further for further in catalog.rules()[each].follows if further not in found]
    return tuple(found)


def as_json(failure: Failure) -> dict[str, Any]:
    """As a report holds it. `follows` has the broken rules that come of no other broken one."""
    broken = [each for each in ancestors(failure.rule) if each in failure.beside]
    roots = [each for each in broken if not set(ancestors(each)) & set(broken)]
    return failure.as_json() | ({"follows": roots} if roots else {})
