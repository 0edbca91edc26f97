"""What a profile hands to the engine."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Driver
from buscheck.targets.connection import Connection
from busspec.rules import Rule

KINDS = ("vectors", "model", "scenario", "search", "crash", "race")
"""`model` stands for `scenario` and `search` together."""


@dataclass(frozen=True)
class Check:
    """One pytest test, and so the unit that is spread over cores and hosts."""

    name: str
    """`PROFILE.KIND.WHAT`, as in `queue.model.dedupe`. A machine's checks are `PROFILE.model.search-N`."""
    driver: type[Driver[Any]]
    rules: Sequence[Rule]
    """The rules that it is aimed at. It counts, and can fail, any other that the spec judges on the way."""
    explore: Callable[[Explorer], object]
    obstacle: Callable[[Connection], str | None] = lambda _: None
    """Why it cannot run with this target or on this machine, and how to change that."""

    @property
    def profile(self) -> str:
        return self.name.split(".")[0]

    @property
    def kind(self) -> str:
        _, kind, what = self.name.split(".")
        return kind if kind != "model" else "search" if what.startswith("search-") else "scenario"

    def is_among(self, kinds: Sequence[str]) -> bool:
        return self.kind in kinds or self.name.split(".")[1] in kinds


def scripted(name: str, driver: type[Driver[Any]], rules: Sequence[Rule], *trials: Sequence[Step]) -> Check:
    """A check that plays the same trials at any budget and seed."""
    return Check(name, driver, rules, lambda explorer: [explorer.play(steps) for steps in trials])


def searches(
    machine: str,
    driver: type[Driver[Any]],
    rules: Sequence[Rule],
    steps: tuple[int, int, int],
    checks: int = 2,
) -> list[Check]:
    """Checks that run a machine, each for so many `steps` at the three budgets. Several spread over cores.

    `machine` is `module:name`, since `replay` loads the profiles and runs without Hypothesis.
    """

    def explore(explorer: Explorer) -> None:
        from buscheck.engine.search import search

        search(explorer, pkgutil.resolve_name(machine), explorer.budget(*steps))

    profile = driver.name.partition(".")[0]
    return [Check(f"{profile}.model.search-{n + 1}", driver, rules, explore) for n in range(checks)]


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
    machine: str = ""
    """The state machine, as `module:name`."""
    aliases: Mapping[str, type[Driver[Any]]] = field(default_factory=dict)
    """Names that stored replay files hold and no driver has, with the driver that plays each."""


def rules_in(*chapters: ModuleType) -> list[Rule]:
    """The rules that these spec modules declare. A package stands for itself and all of its modules."""
    found: dict[Rule, None] = {}
    for chapter in chapters:
        found |= dict.fromkeys(each for each in vars(chapter).values() if isinstance(each, Rule))
        for inner in pkgutil.iter_modules(getattr(chapter, "__path__", ()), f"{chapter.__name__}."):
            found |= dict.fromkeys(rules_in(import_module(inner.name)))
    return list(found)
