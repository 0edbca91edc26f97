"""What a profile hands to the engine."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Driver
from buscheck.engine.typed_steps import Record, script
from buscheck.targets.connection import Connection
from busspec.model import Words
from busspec.rules import Rule

KINDS = ("vectors", "model", "scenario", "search", "crash", "race", "replay")
"""`model` stands for `scenario` and `search` together, and `replay` for saved failures."""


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
        _, kind, what = self.name.split(".", 2)
        return kind if kind != "model" else "search" if what.startswith("search-") else "scenario"

    def is_among(self, kinds: Sequence[str]) -> bool:
        return self.kind in kinds or self.name.split(".")[1] in kinds

    def hindrance(self, connection: Connection) -> str | None:
        """Why it cannot run with this target or on this machine, if it cannot."""
        if self.profile not in connection.hello.profiles:
            return f"the target does not declare the profile {self.profile}"
        if lacking := [each for each in self.driver.needs if each not in connection.hello.profiles]:
            return f"the target does not declare the {lacking[0]} profile"
        return self.obstacle(connection) or self.driver.obstacle()


class Scenarios(list[Check]):
    """A profile's fixed checks. Each has a name, as `WHAT` or `vectors.WHAT`, and the globs of its rules."""

    def __init__(self, chapters: ModuleType, driver: type[Driver[Any]]) -> None:
        self.driver, self.rules = driver, rules_in(chapters)
        self.steps: list[Step] = []
        """Those of every trial that is played as it stands. The manual quotes their values."""

    def play(
        self, name: str, globs: str, *trials: Iterable[Record], driver: type[Driver[Any]] | None = None
    ) -> None:
        """Add a check that plays the same trials at any budget and seed."""
        scripts = [script(*each) for each in trials]
        self.steps += [step for each in scripts for step in each]
        self.explore(name, globs, lambda explorer: [explorer.play(each) for each in scripts], driver)

    def explore(
        self,
        name: str,
        globs: str,
        explore: Callable[[Explorer], object],
        driver: type[Driver[Any]] | None = None,
    ) -> None:
        full_name = f"{self.driver.name}.{name if '.' in name else f'model.{name}'}"
        self.append(Check(full_name, driver or self.driver, self.matching(globs), explore))

    def matching(self, globs: str) -> list[Rule]:
        found = [
            [r for r in self.rules if fnmatchcase(r.id.partition(".")[2], glob)] for glob in globs.split()
        ]
        assert all(found), f"one of these matches no rule: {globs}"
        return sorted(set[Rule]().union(*found))

    @property
    def aims(self) -> list[Rule]:
        return sorted({rule for check in self for rule in check.rules})


def searches(
    driver: type[Driver[Any]], rules: Sequence[Rule], steps: tuple[int, int, int], checks: int = 2
) -> list[Check]:
    """Checks that run a profile's machine, each for so many `steps` at the three budgets. Several spread over cores."""

    def explore(explorer: Explorer) -> None:
        from buscheck.engine.search import search

        search(explorer, machine_of(driver), explorer.budget(*steps))

    profile = driver.name.partition(".")[0]
    return [Check(f"{profile}.model.search-{n + 1}", driver, rules, explore) for n in range(checks)]


def machine_of(driver: type[Driver[Any]]) -> Any:
    """`QueueMachine` in the profile's `machine.py`. It is imported late, since `replay` runs without Hypothesis."""
    package = driver.__module__.partition(".driver")[0]
    return pkgutil.resolve_name(f"{package}.machine:{driver.name.partition('.')[0].title()}Machine")


class Finding(NamedTuple):
    """Something that `validate` saw in a file."""

    file: str
    line: int | None
    rule: Rule | None
    """None makes it a note, which changes no verdict."""
    message: Words
    """A function is called only if the finding is shown or saved."""
    level: Literal["should"] | None = None
    """Lowers a *must* where the files alone cannot show that it is broken."""


class Inspection(NamedTuple):
    """One path of `buscheck validate`, with the command's options."""

    path: Path
    derive: str | None = None
    tally: Callable[[str, int], None] = lambda noun, count: None
    """Tells the user how much was checked, as in `tally("line", 500)`."""
    derived: Callable[[], object] = lambda: None
    """Says that `derive` was put to use."""


class Validator(NamedTuple):
    recognises: Callable[[Path], bool]
    findings: Callable[[Inspection], Iterable[Finding]]
    gaps: Callable[[Sequence[Inspection]], Iterable[str]] = lambda inspections: ()
    """Given every path of the command: what its options asked for, and no path could answer."""


@dataclass(frozen=True)
class Profile:
    scenarios: Scenarios
    searches: Sequence[Check]
    crashes: Sequence[Check]
    validator: Validator | None = None
    export: Callable[[Path], None] | None = None
    """Writes what `buscheck export` gives besides schemas and vectors."""
    aliases: Mapping[str, type[Driver[Any]]] = field(default_factory=dict)
    """Names that stored replay files hold and no driver has, with the driver that plays each."""
    traffic: tuple[int, int, int] = (0, 0, 0)
    """About how many bytes cross a serial line at each budget, if the profile is one for boards."""

    @property
    def name(self) -> str:
        return self.scenarios.driver.name

    @property
    def rules(self) -> list[Rule]:
        return self.scenarios.rules

    @property
    def checks(self) -> list[Check]:
        return [*self.scenarios, *self.searches, *self.crashes]


def rules_in(*chapters: ModuleType) -> list[Rule]:
    """The rules that these spec modules declare. A package stands for itself and all of its modules."""
    found: dict[Rule, None] = {}
    for chapter in chapters:
        found |= dict.fromkeys(each for each in vars(chapter).values() if isinstance(each, Rule))
        for inner in pkgutil.iter_modules(getattr(chapter, "__path__", ()), f"{chapter.__name__}."):
            found |= dict.fromkeys(rules_in(import_module(inner.name)))
    return list(found)
