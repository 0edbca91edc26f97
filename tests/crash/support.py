from buscheck.engine import catalog
from buscheck.engine.plan import Plan
from buscheck.engine.runner import run_check
from buscheck.engine.trial import Trial
from tests.support import RELEASED, released_blame

KINDS = ["crash", "race"]


def outcome_of(check, target=None, **choices):
    plan = Plan(target or {}, budget="quick", seed=1, strict=True, **choices)
    with plan.connect() as connection:
        outcome = run_check(catalog.checks()[check], plan, connection)
    assert not outcome.trouble, outcome.trouble
    return outcome


def blamed(check, target, rule, **choices):
    """The failure of a planted fault's rule. It must not be blamed on more rules than in the last release."""
    plan = StopsAt(target, budget="quick", seed=1, expected=[rule], **choices)
    with plan.connect() as connection:
        outcome = run_check(catalog.checks()[check], plan, connection)
    assert not outcome.trouble, outcome.trouble
    others = set(RELEASED["rules"]) - set(released_blame(target) or [rule])
    assert [each for name, each in outcome.failures.items() if name in others] == []
    return outcome.failures[rule]


class StopsAt(Plan):
    """Judges every rule, and stops once the expected one is broken."""

    def stops_at(self, rule):
        return rule in self.expected


def replayed(target, failure, times, **choices):
    """How often the failure's steps break its rule again."""
    with Plan(target, **choices).connect() as connection:
        trials = (
            Trial(connection, catalog.drivers()[failure.model]).play(failure.steps) for _ in range(times)
        )
        return sum(failure.rule in trial.outcome.failures for trial in trials)


def stepped_checks(*profiles):
    return [
        name
        for name, check in catalog.checks().items()
        if check.kind in KINDS and (not profiles or check.profile in profiles)
    ]
