"""Making a failure as short and plain as it can be, by playing it again with less in it."""

import time
from dataclasses import replace

from buscheck.engine import catalog
from buscheck.engine.outcome import Failure, Step
from buscheck.engine.trial import Trial
from buscheck.errors import NoVerdict
from buscheck.targets.connection import Connection

MAX_REPLAYS = 300
MAX_SECONDS = 20
SILENCES = 12
"""A board that hangs is only known to have by waiting, so shrinking such a failure gets this many waits more."""


def shrink(failure: Failure, connection: Connection) -> Failure:
    shrinker = _Shrinker(failure, connection)
    if not (shrinker.try_instead(failure.steps) or shrinker.try_instead(failure.steps)):
        return replace(failure, repeatable=False)
    while shrinker.drop_steps() | shrinker.simplify_steps():
        pass
    return shrinker.best


class _Shrinker:
    def __init__(self, failure: Failure, connection: Connection) -> None:
        self.best = failure
        self._connection = connection
        self._driver = catalog.drivers()[failure.model]
        self._replays_left = MAX_REPLAYS
        self._deadline = time.monotonic() + MAX_SECONDS
        if failure.died and not connection.target.owned:
            self._deadline += SILENCES * connection.timeout

    def try_instead(self, steps: list[Step]) -> bool:
        if self._replays_left == 0 or time.monotonic() > self._deadline:
            return False
        self._replays_left -= 1
        trial = Trial(self._connection, self._driver)
        try:
            trial.play(steps)
        except NoVerdict:
            return False
        again = trial.outcome.failures.get(self.best.rule)
        self.best = again or self.best
        return again is not None

    def drop_steps(self) -> bool:
        before = len(self.best.steps)
        sizes = sorted({max(1, before >> halvings) for halvings in range(1, 12)} | {2}, reverse=True)
        for size in sizes:
            start = 0
            while start + size < len(self.best.steps):  # the last step is the one that fails
                if not self.try_instead(self.best.steps[:start] + self.best.steps[start + size :]):
                    start += 1 if size == 2 else size
        return len(self.best.steps) < before

    def simplify_steps(self) -> bool:
        before = self.best.steps
        index = 0
        while index < len(steps := self.best.steps):
            candidates = (
                [*steps[:index], each, *steps[index + 1 :]] for each in self._driver.simpler(steps[index])
            )
            if not any(map(self.try_instead, candidates)):
                index += 1
        return self.best.steps != before
