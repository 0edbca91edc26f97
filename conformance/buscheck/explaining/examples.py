"""An example of a rule: a few steps, played on the reference, in the last of which the spec judges that rule.

None is stored. The checks that are aimed at the rule are played until it comes up, and then steps are left out.
"""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from buscheck.engine import catalog
from buscheck.engine.explorer import Stop
from buscheck.engine.outcome import Step
from buscheck.engine.plan import Plan, aims
from buscheck.engine.profile import Check
from buscheck.explaining.watching import Moment, WatchedTrial, Watcher
from buscheck.stepping.faults import COUNT
from buscheck.targets.connection import Connection

REFERENCE = Plan(budget="quick", seed=1)
PLAINEST_FIRST = ("scenario", "vectors", "crash", "race", "search")
PATIENCE = 25
"""How many more steps of a check are played in the hope of a better example."""


class Example(NamedTuple):
    rule: str
    model: str
    moments: list[Moment]
    """The steps that were taken, and last the moment in which the rule was judged."""

    @property
    def steps(self) -> list[Step]:
        return [each.step for each in self.moments if each.step]

    @property
    def is_telling(self) -> bool:
        """Some rules are judged after any step. One that the rule's id speaks of says more."""
        last = self.moments[-1]
        return bool(
            last.step and _stems(self.rule.partition(".")[2]) & _stems(f"{last.step['op']} {last.words}")
        )


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall("[a-z]{4,}", text.lower())}


def _so_far(rule: str, trial: WatchedTrial) -> Example:
    *earlier, last = trial.moments
    return Example(
        rule, trial.driver.name, [*(each for each in earlier if each.step and not each.is_skipped), last]
    )


def find(
    rules: Iterable[str], connection: Connection, *, patience: int = PATIENCE
) -> dict[str, Example | str]:
    """For each rule an example, or why there is none. No check is played twice."""
    reasons = dict.fromkeys(rules, "no check is aimed at it")
    found: dict[str, Example] = {}
    for check in sorted(catalog.checks().values(), key=lambda each: PLAINEST_FIRST.index(each.kind)):
        if not (wanted := {rule for rule in aims(check) if rule in reasons and rule not in found}):
            continue
        hindrance = check.hindrance(connection)
        if not hindrance:
            finder = _Finder(check, connection, wanted, patience)
            with suppress(Stop):
                check.explore(finder)
            found |= finder.found
            hindrance = finder.outcome.skipped
            reasons |= {rule: why for rule, why in finder.outcome.skips.items() if rule in reasons}
            wanted -= finder.outcome.skips.keys()
        reasons |= dict.fromkeys(wanted, hindrance or "its situation did not arise")
    return {rule: found.get(rule, why) for rule, why in reasons.items()}


class _Finder(Watcher):
    """Plays one check until it has an example of each wanted rule."""

    def __init__(self, check: Check, connection: Connection, wanted: set[str], patience: int) -> None:
        super().__init__(check, connection, REFERENCE, self._consider)
        self.found: dict[str, Example] = {}
        self._wanted, self._patience = set(wanted), patience

    def _consider(self, trial: WatchedTrial, moment: Moment) -> None:
        if any(step["op"] == COUNT for step in trial.steps):
            return  # a rehearsal for the crashes to come
        for rule in self._wanted & {each.rule.id for each in moment.verdicts}:
            example, known = _so_far(rule, trial), self.found.get(rule)
            if example.is_telling:
                self._wanted.remove(rule)
            if example.is_telling or not (known and known.steps):
                self.found[rule] = example
        if self._wanted <= self.found.keys():
            self._patience -= 1
            if self._patience < 0 or not self._wanted or moment.timeline:  # crashes and races are slow
                raise Stop


def shortened(example: Example, connection: Connection, deadline: float) -> Example:
    """With every step left out that can be, or as many as there is time for."""

    def without(dropped: Sequence[int]) -> Example | None:
        if not dropped or time.monotonic() > deadline:
            return None
        return _again(example, [each for n, each in enumerate(example.steps) if n not in dropped], connection)

    def droppable() -> int:
        return len(example.moments) - 1

    idle = [n for n, each in enumerate(example.moments[:-1]) if each.before == each.after]
    example = without(range(droppable())) or without(idle) or example
    for size in _halves(droppable()):
        start = 0
        while start < droppable():
            shorter = without(range(start, min(start + size, droppable())))
            example, start = shorter or example, start + (0 if shorter else size)
    return example


def _halves(count: int) -> Iterator[int]:
    while count > 1:
        yield (count := (count + 1) // 2)
    yield 1


def _again(example: Example, steps: list[Step], connection: Connection) -> Example | None:
    """The example in these steps, if they end in the same way: with the same step, judged by the same clause."""
    rule, old = example.rule, example.moments[-1]
    trial = WatchedTrial(connection, catalog.drivers()[example.model])
    trial.play(steps)
    if old.step:
        del trial.moments[len(steps) + 1 :]
    new = trial.moments[-1]
    is_same = new.meets(rule) and new.step == old.step and new.lines.get(rule) == old.lines.get(rule)
    is_sound = not (trial.outcome.failures or trial.gap)
    return _so_far(rule, trial) if is_same and is_sound and _answers(new) == _answers(old) else None


def _answers(moment: Moment) -> list[tuple[str, str | None]]:
    return [(op, reply.error) for op, reply in moment.replies[:1]]
