"""Running one check: its trials, and the sum of what they found."""

import random
import traceback
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from buscheck.engine.outcome import UNDECLARED, Outcome, Step
from buscheck.engine.plan import BUDGETS, Plan
from buscheck.engine.profile import Check
from buscheck.engine.trial import Trial
from buscheck.errors import NoVerdict
from buscheck.targets.connection import Connection

if TYPE_CHECKING:
    from buscheck.engine.generate import Moves

T = TypeVar("T")


class _Stop(Exception):
    """`--fail-fast` has its failure."""


class Explorer:
    def __init__(self, check: Check, plan: Plan, connection: Connection) -> None:
        self.outcome = Outcome(check.name)
        self.connection = connection
        self.random = random.Random(f"{plan.seed}/{check.name}")
        self._check = check
        self._plan = plan

    def budget(self, quick: T, default: T, deep: T) -> T:
        """Budgets count work, never time, so that a seed does the same on any machine."""
        return (quick, default, deep)[BUDGETS.index(self._plan.budget)]

    def play(self, steps: Iterable[Step]) -> Trial:
        trial = Trial(self.connection, self._check.model)
        try:
            trial.play(steps)
        finally:
            self.outcome.absorb(trial.outcome)
        if self._plan.fail_fast and any(map(self._plan.fails_the_run, trial.outcome.failures)):
            raise _Stop
        return trial

    def generate(self, moves: "Moves", trials: int, length: int) -> Iterable[list[Step]]:
        from buscheck.engine import generate  # `replay` loads the profiles, and runs without Hypothesis

        return islice(generate.trials(moves, length, str(self.random.getrandbits(64))), trials)

    def search(self, moves: "Moves", trials: int, length: int) -> None:
        for steps in self.generate(moves, trials, length):
            self.play(steps)


def run_check(check: Check, plan: Plan, connection: Connection) -> Outcome:
    explorer = Explorer(check, plan, connection)
    outcome = explorer.outcome
    try:
        if check.profile not in connection.hello.profiles:
            # If the user asked for the profile by name, its rules are untested instead.
            outcome.skipped = None if plan.profiles else UNDECLARED
        elif obstacle := check.obstacle(connection):
            outcome.skipped = obstacle
        else:
            check.explore(explorer)
    except _Stop:
        pass
    except NoVerdict as trouble:
        outcome.trouble = str(trouble)
    except Exception:
        # The target may have provoked it, but a model that falls over is never the target's fault.
        outcome.trouble = (
            f"buscheck itself failed in {check.name}; please report this:\n{traceback.format_exc()}"
        )
    outcome.failures = {rule: each for rule, each in outcome.failures.items() if plan.wants_rule(rule)}
    return outcome
