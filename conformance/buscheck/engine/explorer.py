"""One check's trials, and the sum of what they found."""

import random
from collections.abc import Iterable
from typing import Any, Protocol, TypeVar

from buscheck.engine.outcome import Outcome, Step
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


class Explorer:
    def __init__(self, check: str, driver: type[Driver[Any]], connection: Connection, orders: Orders) -> None:
        self.outcome = Outcome(check)
        self.driver = driver
        self.connection = connection
        self.random = random.Random(f"{orders.seed}/{check}")
        self._orders = orders

    def budget(self, quick: T, default: T, deep: T) -> T:
        """Budgets count work, never time, so that a seed does the same on any machine."""
        return (quick, default, deep)[BUDGETS.index(self._orders.budget)]

    def play(self, steps: Iterable[Step]) -> Trial:
        trial = Trial(self.connection, self.driver)
        try:
            trial.play(steps)
        finally:
            self.outcome.absorb(trial.outcome)
        if self.stops_at(trial):
            raise Stop
        return trial

    def stops_at(self, trial: Trial) -> bool:
        return any(map(self._orders.stops_at, trial.outcome.failures))
