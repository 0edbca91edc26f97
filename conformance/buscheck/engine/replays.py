"""Stored steps as checks: replay files, and the known causes of a list of known failures."""

import struct
from difflib import get_close_matches
from functools import partial
from typing import Any

from buscheck.engine import catalog, typed_steps
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check
from buscheck.errors import BadStep, UsageError
from busspec import harness
from busspec.text import shown

Saved = dict[str, Any]
"""Has `rule`, `model` and `steps`, and from `admit` its `place` and `cause`."""

_UNPLAYABLE = (
    BadStep,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OSError,
    ArithmeticError,
    struct.error,
)
"""What a driver raises on a value that fits its step's schema and nothing else."""

TRIES = 3
"""A known cause may depend on timing, so it has to stay away this often to count as mended."""


def admit(stored: dict[str, Any], place: str) -> Saved:
    """Check every step before any is played. Steps that name no rule are about the one that any request meets."""
    if "rule" not in stored and (slips := get_close_matches("rule", stored, 1)):
        raise UsageError(f"{place} has the field {shown(slips[0])}; did you mean rule?")
    if "rule" in stored and stored["rule"] not in catalog.rules():
        near = "".join(
            f"; did you mean {each}?" for each in get_close_matches(stored["rule"], catalog.rules(), 1)
        )
        raise UsageError(f"{place} names the rule {shown(stored['rule'])}, which this version lacks{near}")
    if not (driver := catalog.drivers().get(stored["model"])):
        lacking = f"{place} names the model {shown(stored['model'])}, which this version lacks"
        raise UsageError(f"{lacking}; the profiles are {', '.join(catalog.profiles())}")
    for number, step in enumerate(stored["steps"], 1):
        try:
            typed_steps.parse(step, driver.steps)
        except BadStep as error:
            raise UsageError(f"{place}: step {number}: {error}") from None
    kept: Saved = {name: stored[name] for name in ("rule", "steps", "died", "repeatable") if name in stored}
    if "rule" not in stored:
        kept |= {"rule": harness.answers(driver.name.partition(".")[0]).id, "names_no_rule": True}
    if "story" not in stored:
        kept["by_hand"] = True
    return {**kept, "model": driver.name, "place": place, "cause": driver.cause_of(stored["steps"])}


def as_check(name: str, saved: Saved, tries: int = 1) -> Check:
    driver = catalog.drivers()[saved["model"]]
    like = next(check for check in catalog.checks().values() if check.driver is driver)
    rules = [catalog.rules()[saved["rule"]]]
    return Check(f"{like.profile}.replay.{name}", driver, rules, partial(_play, saved, tries), like.obstacle)


def _play(saved: Saved, tries: int, explorer: Explorer) -> None:
    explorer.connection.has_worked |= saved.get("died", False)
    for _ in range(tries):
        steps = iter(saved["steps"])
        try:
            trial = explorer.play(steps)
        except _UNPLAYABLE as error:
            number = len(saved["steps"]) - sum(1 for _ in steps)
            cause = f"{error} is not a value that it takes" if isinstance(error, KeyError) else error
            raise BadStep(f"{saved['place']}: step {number} cannot be played: {cause}") from None
        if saved["rule"] in trial.outcome.failures:
            return
    if "names_no_rule" in saved:
        explorer.outcome.unjudged = trial.gap
    elif trial.gap or saved["rule"] not in trial.outcome.counts:
        explorer.outcome.unjudged = trial.gap or trial.outcome.skips.get(
            saved["rule"], "its situation never arose"
        )
