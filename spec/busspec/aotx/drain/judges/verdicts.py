"""How the drain's judges speak: in `Holds`, each broken one with the place in the journal that shows it."""

import json
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from busspec.model import Holds, Words
from busspec.rules import Rule

T = TypeVar("T")

Json = dict[str, Any]
Verdicts = Iterator[Holds]
Judging = Generator[Holds, None, T]
"""Verdicts, and then something that was learnt on the way."""


@dataclass(slots=True)
class Place:
    path: str
    line: int | None = None
    offset: int | None = None


@dataclass(slots=True)
class Found:
    """Words for what is at a place. Standing alone among verdicts, it is worth knowing but no fault."""

    place: Place
    words: Words

    def __call__(self) -> str:
        path, line, offset = self.place.path, self.place.line, self.place.offset
        where = f", line {line}" if line else f", offset {offset}" if offset else ""
        return f"{spoken(self.words)} ({path}{where})"


class Unsure(NamedTuple):
    """A broken clause in files found on disk, which a correct drain that was cut short may have left as they are."""

    clause: Holds


Remark = Holds | Unsure | Found
"""What is said of files that nobody saw being written."""


def spoken(words: Words) -> str:
    return words if isinstance(words, str) else words()


@cache
def held(rule: Rule) -> Holds:
    """The rule's situation arose, and nothing was wrong."""
    return Holds(rule, True, "")


_holds = partial(tuple.__new__, Holds)  # takes half as long as `Holds`


def broken(rule: Rule, place: Place, expected: Words, observed: Words) -> Holds:
    """One fault may be on a million lines, of which few are shown. So words that cost anything are functions."""
    return _holds((rule, False, expected, Found(place, observed)))


def verdict(rule: Rule, holds: bool, place: Place, expected: Words, observed: object) -> Holds:
    return held(rule) if holds else broken(rule, place, expected, lambda: shown(observed))


def shown(value: object, limit: int = 400) -> str:
    """In ASCII and short, whatever a file held."""
    text = repr(value[: limit + 1])[1:] if isinstance(value, bytes) else json.dumps(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
