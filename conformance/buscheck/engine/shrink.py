"""Making a failure as short and plain as it can be, by playing it again with less in it."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from buscheck.engine import catalog
from buscheck.engine.outcome import Failure, Step
from buscheck.engine.trial import Trial
from buscheck.errors import NoVerdict
from buscheck.targets.connection import Connection

MAX_REPLAYS = 300
LEAST_SECONDS, MOST_SECONDS = 20, 120
PATIENCE = 20
"""Between those limits, shrinking may take this many times as long as the steps took before it."""
SILENCES = 12
"""A board that hangs is only known to have by waiting, so shrinking such a failure gets this many waits more."""


def shrink(failure: Failure, connection: Connection) -> Failure:
    shrinker = _Shrinker(failure, connection)
    if not shrinker.repeats():
        return replace(failure, repeatable=False)
    any(map(shrinker.try_instead, _guesses(shrinker.best.steps)))
    shrinker.drop_kinds()
    while shrinker.drop_steps() | shrinker.simplify_steps():
        pass
    return replace(shrinker.best, stopped_early=shrinker.gave_up)


def _guesses(steps: list[Step]) -> Iterator[list[Step]]:
    """Short lists are cheap to play, and most failures need only their last step and the one that set its stage."""
    *earlier, last = steps or [{}]
    if len(earlier) > 3:
        yield [last]
        related = [each for each in earlier if each.get("task") == last.get("task")] or earlier
        yield from ([first, last] for first in {each["op"]: each for each in reversed(related)}.values())
        yield from [[*related, last]] * (len(related) < len(earlier))


class _Shrinker:
    def __init__(self, failure: Failure, connection: Connection) -> None:
        self.best = failure
        self.gave_up = False
        self._connection = connection
        self._driver = catalog.drivers()[failure.model]
        self._in_vain: list[list[Step]] = []
        self._replays_left = MAX_REPLAYS
        self._deadline = 0.0

    def repeats(self) -> bool:
        began = time.monotonic()
        repeats = self._fails(self.best.steps) or self._fails(self.best.steps)
        now = time.monotonic()
        self._deadline = now + min(max(LEAST_SECONDS, PATIENCE * (now - began)), MOST_SECONDS)
        if self.best.died and not self._connection.target.owned:
            self._deadline += SILENCES * self._connection.timeout
        return repeats

    def try_instead(self, steps: list[Step]) -> bool:
        if steps in self._in_vain:
            return False
        self.gave_up |= self._replays_left <= 0 or time.monotonic() > self._deadline
        if not self.gave_up and self._fails(steps):
            return True
        self._in_vain += [steps] * (not self.gave_up)
        return False

    def _fails(self, steps: list[Step]) -> bool:
        self._replays_left -= 1
        trial = Trial(self._connection, self._driver)
        try:
            trial.play(steps)
        except NoVerdict:
            return False
        again = trial.outcome.failures.get(self.best.rule)
        self.best = again or self.best
        return again is not None

    def drop_kinds(self) -> None:
        """Leave out all steps of one op at once, the commonest first."""
        for op, count in Counter(step["op"] for step in self.best.steps[:-1]).most_common():
            *earlier, last = self.best.steps
            if count > 1 and len(rest := [step for step in earlier if step["op"] != op]) < len(earlier):
                self.try_instead([*rest, last])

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
