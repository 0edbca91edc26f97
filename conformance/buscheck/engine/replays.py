"""Stored steps as checks: replay files, and the known causes of a list of known failures."""

from functools import partial
from typing import Any

from buscheck.engine import catalog, typed_steps
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check
from buscheck.errors import BadStep, UsageError
from busspec.text import shown

Saved = dict[str, Any]
"""Has `rule`, `model` and `steps`, and from `admit` its `place` and `cause`."""

TRIES = 3
"""A known cause may depend on timing, so it has to stay away this often to count as mended."""


def admit(stored: dict[str, Any], place: str) -> Saved:
    """Check every step before any is played."""
    for what, known in (("rule", catalog.rules()), ("model", catalog.drivers())):
        if stored[what] not in known:
            raise UsageError(f"{place} names the {what} {shown(stored[what])}, which this version lacks")
    driver = catalog.drivers()[stored["model"]]
    try:
        for step in stored["steps"]:
            typed_steps.parse(step, driver.steps)
    except BadStep as error:
        raise UsageError(f"{place}: {error}") from None
    kept: Saved = {name: stored[name] for name in ("rule", "steps", "died", "repeatable") if name in stored}
    return {**kept, "model": driver.name, "place": place, "cause": driver.cause_of(stored["steps"])}


def as_check(name: str, saved: Saved, tries: int = 1) -> Check:
    driver = catalog.drivers()[saved["model"]]
    like = next(check for check in catalog.checks().values() if check.driver is driver)
    rules = [catalog.rules()[saved["rule"]]]
    return Check(f"{like.profile}.replay.{name}", driver, rules, partial(_play, saved, tries), like.obstacle)


def _play(saved: Saved, tries: int, explorer: Explorer) -> None:
    explorer.connection.has_worked |= saved.get("died", False)
    for _ in range(tries):
        try:
            trial = explorer.play(saved["steps"])
        except BadStep as error:
            raise BadStep(f"{saved['place']}: {error}") from None
        except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
            raise BadStep(f"{saved['place']} has a step that cannot be played: {error}") from None
        if saved["rule"] in trial.outcome.failures:
            return
    if trial.gap or saved["rule"] not in trial.outcome.counts:
        explorer.outcome.unjudged = trial.gap or trial.outcome.skips.get(
            saved["rule"], "its situation never arose"
        )
