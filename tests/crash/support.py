from buscheck.engine import catalog
from buscheck.engine.explorer import run_check
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial

KINDS = ["crash", "race"]


def outcome_of(check, target=None, **choices):
    plan = Plan(target or {}, budget="quick", seed=1, strict=True, **choices)
    with plan.connect() as connection:
        outcome = run_check(catalog.checks()[check], plan, connection)
    assert not outcome.trouble, outcome.trouble
    return outcome


def replayed(target, failure, times, **choices):
    """How often the failure's steps break its rule again."""
    with Plan(target, **choices).connect() as connection:
        trials = (
            Trial(connection, catalog.models()[failure.model]).play(failure.steps) for _ in range(times)
        )
        return sum(failure.rule in trial.outcome.failures for trial in trials)


def stepped_checks(*profiles):
    return [
        name
        for name, check in catalog.checks().items()
        if check.kind in KINDS and (not profiles or check.profile in profiles)
    ]
