"""Steps that a person wrote may ask for what no check does, and no implementation is blamed for that."""

from collections.abc import Mapping
from typing import Any

from buscheck import schemas
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Failure, Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Check
from buscheck.errors import BadStep
from buscheck.explaining.watching import WatchedTrial, Watcher
from busspec.harness import Reply


class _VettedTrial(WatchedTrial):
    def call(self, op: str, fields: Mapping[str, object] = {}, **options: Any) -> Reply:
        profile, dot, _ = op.partition(".")
        if problem := schemas.problem(f"harness/{profile if dot else 'common'}#{op}.request", dict(fields)):
            raise BadStep(f"the harness protocol has no such {op} request, {problem}")
        return super().call(op, fields, **options)


class Vetter(Watcher):
    """Sends no request that its schema forbids."""

    trial_type = _VettedTrial


def withdraw_doubtful(outcome: Outcome, check: Check, plan: Plan) -> list[Failure]:
    """Take out the failures from the step on at which the reference fails too, and leave the steps unjudged."""
    control = outcome
    if outcome.failures and plan.target:
        with Plan().connect() as connection:
            explorer = Explorer(check.name, check.driver, connection, plan)
            if not check.hindrance(connection):
                check.explore(explorer)
            control = explorer.outcome
    if not control.failures:
        return []
    first = min(control.failures.values(), key=lambda each: len(each.steps))
    doubtful = [each for each in outcome.failures.values() if len(each.steps) >= len(first.steps)]
    for each in doubtful:
        outcome.set_causes(each.rule, [])
    if doubtful:
        outcome.unjudged = (
            f"the reference itself breaks {first.rule} in step {len(first.steps)}, so either the steps have a"
            " value that the model was not made for, or busspec has a bug"
        )
    return doubtful
