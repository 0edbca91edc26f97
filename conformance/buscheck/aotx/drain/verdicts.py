"""Where the drain's checks say what they found."""

import json
from typing import Any, NamedTuple

from busspec.rules import Rule

Json = dict[str, Any]


class Place(NamedTuple):
    path: str
    line: int | None = None
    offset: int | None = None


class Verdicts:
    """This one forgets everything. A model counts and reports, and a validator collects."""

    def held(self, rule: Rule) -> None:
        pass

    def broken(self, rule: Rule, place: Place, expected: str, observed: str) -> None:
        pass

    def note(self, place: Place, remark: str) -> None:
        """Worth knowing, but no fault."""

    def check(self, rule: Rule, holds: bool, place: Place, expected: str, observed: object) -> bool:
        if holds:
            self.held(rule)
        else:
            self.broken(rule, place, expected, shown(observed))
        return holds


def shown(value: object, limit: int = 400) -> str:
    """In ASCII and short, whatever a file held."""
    text = repr(value[: limit + 1])[1:] if isinstance(value, bytes) else json.dumps(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
