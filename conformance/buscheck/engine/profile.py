"""What a profile hands to the engine."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal, NamedTuple

from buscheck.engine.outcome import Step
from buscheck.engine.trial import Model
from buscheck.targets.connection import Connection
from busspec.rules import Rule

if TYPE_CHECKING:
    from buscheck.engine.explorer import Explorer

KINDS = ("vectors", "model", "crash", "race")


@dataclass(frozen=True)
class Check:
    """One pytest test, and so the unit that is spread over cores and hosts."""

    name: str
    """`PROFILE.KIND.WHAT`, as in `queue.model.dedupe`."""
    model: type[Model]
    rules: Sequence[Rule]
    """The rules that it is aimed at. It counts, and can fail, any other that the model judges on the way."""
    explore: Callable[["Explorer"], object]
    obstacle: Callable[[Connection], str | None] = lambda _: None
    """Why it cannot run with this target or on this machine, and how to change that."""

    @property
    def profile(self) -> str:
        return self.name.split(".")[0]

    @property
    def kind(self) -> str:
        return self.name.split(".")[1]


def scripted(name: str, model: type[Model], rules: Sequence[Rule], *trials: Sequence[Step]) -> Check:
    """A check that plays the same trials at any budget and seed."""
    return Check(name, model, rules, lambda explorer: [explorer.play(steps) for steps in trials])


class Finding(NamedTuple):
    """Something that `validate` saw in a file."""

    file: str
    line: int | None
    rule: Rule | None
    """None makes it a note, which changes no verdict."""
    message: str
    level: Literal["should"] | None = None
    """Lowers a *must* where the files alone cannot show that it is broken."""


class Inspection(NamedTuple):
    """One path of `buscheck validate`, with the command's options."""

    path: Path
    derive: str | None = None
    tally: Callable[[str, int], None] = lambda noun, count: None
    """Tells the user how much was checked, as in `tally("line", 500)`."""


class Validator(NamedTuple):
    recognises: Callable[[Path], bool]
    findings: Callable[[Inspection], Iterable[Finding]]


@dataclass(frozen=True)
class Profile:
    name: str
    rules: Sequence[Rule]
    checks: Sequence[Check]
    validator: Validator | None = None
    export: Callable[[Path], None] | None = None
    """Writes what `buscheck export` gives besides schemas and vectors."""


def rules_in(*chapters: ModuleType) -> list[Rule]:
    """The rules that these spec modules declare. A package stands for itself and all of its modules."""
    found: dict[Rule, None] = {}
    for chapter in chapters:
        found |= dict.fromkeys(each for each in vars(chapter).values() if isinstance(each, Rule))
        for inner in pkgutil.iter_modules(getattr(chapter, "__path__", ()), f"{chapter.__name__}."):
            found |= dict.fromkeys(rules_in(import_module(inner.name)))
    return list(found)
