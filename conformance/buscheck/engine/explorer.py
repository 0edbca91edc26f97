"""One check's trials, and the sum of what they found."""

import random
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from buscheck.engine.outcome import Failure, Outcome, Step
from buscheck.engine.trial import Driver, Trial
from buscheck.targets.connection import Connection

T = TypeVar("T")

BUDGETS = ("quick", "default", "deep")


class Stop(Exception):
    """`--fail-fast` has its failure."""


class Orders(Protocol):
    """As much of a plan as one check needs."""

    @property
    def seed(self) -> int | None: ...

    @property
    def budget(self) -> str: ...

    def stops_at(self, rule: str) -> bool: ...

    def knows(self, failure: Failure) -> bool: ...


Found = Callable[[Failure], object]
"""Told of each failure at once, since the check may be cut short."""


class Explorer:
    def __init__(
        self,
        check: str,
        driver: type[Driver[Any]],
        connection: Connection,
        orders: Orders,
        found: Found = lambda failure: None,
    ) -> None:
        self.outcome = Outcome(check)
        self.driver = driver
        self.connection = connection
        self.random = random.Random(f"{orders.seed}/{check}")
        self._orders, self._found = orders, found

    def budget(self, quick: T, default: T, deep: T) -> T:
        """Budgets count work, never time, so that a seed does the same on any machine."""
        return (quick, default, deep)[BUDGETS.index(self._orders.budget)]

    def new_trial(self) -> Trial:
        return Trial(self.connection, self.driver, self._found)

    def play(self, steps: Iterable[Step]) -> Trial:
        trial = self.new_trial()
        try:
            trial.play(steps)
        finally:
            self.outcome.absorb(trial.outcome)
        if self.stops_at(trial):
            raise Stop
        return trial

    def stops_at(self, trial: Trial) -> bool:
        failures = trial.outcome.failures.values()
        return any(self._orders.stops_at(each.rule) and not self._orders.knows(each) for each in failures)
