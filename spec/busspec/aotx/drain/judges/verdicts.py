"""How the drain's judges speak: in `Holds`, each broken one with the place in the journal that shows it."""

import json
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

from busspec.model import Holds
from busspec.rules import Rule

T = TypeVar("T")

Json = dict[str, Any]
Verdicts = Iterator[Holds]
Judging = Generator[Holds, None, T]
"""Verdicts, and then something that was learnt on the way."""


class Place(NamedTuple):
    path: str
    line: int | None = None
    offset: int | None = None


@dataclass(frozen=True)
class Found:
    """Words for what is at a place. Standing alone among verdicts, it is worth knowing but no fault."""

    place: Place
    words: str

    def __call__(self) -> str:
        path, line, offset = self.place
        return f"{self.words} ({path}{f', line {line}' if line else f', offset {offset}' if offset else ''})"


@cache
def held(rule: Rule) -> Holds:
    """The rule's situation arose, and nothing was wrong."""
    return Holds(rule, True, "")


def broken(rule: Rule, place: Place, expected: str, observed: str) -> Holds:
    return Holds(rule, False, expected, Found(place, observed))


def verdict(rule: Rule, holds: bool, place: Place, expected: str, observed: object) -> Holds:
    return held(rule) if holds else broken(rule, place, expected, shown(observed))


def shown(value: object, limit: int = 400) -> str:
    """In ASCII and short, whatever a file held."""
    text = repr(value[: limit + 1])[1:] if isinstance(value, bytes) else json.dumps(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
