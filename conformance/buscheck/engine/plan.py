"""What the user asked a run to do."""

import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from buscheck.engine import catalog, replays, stored
from buscheck.engine.explorer import BUDGETS
from buscheck.engine.outcome import Failure
from buscheck.engine.profile import KINDS, Check
from buscheck.engine.replays import Saved
from buscheck.errors import UsageError
from buscheck.targets.connection import Connection
from buscheck.targets.in_process import Factory, name_of
from buscheck.targets.kinds import make_target
from busspec import harness


@dataclass(frozen=True)
class Plan:
    target: dict[str, str] = field(default_factory=dict)
    """The target's flags, without their dashes. Empty for the reference."""
    profiles: Sequence[str] = ()
    kinds: Sequence[str] = ()
    rules: Sequence[str] = ()
    budget: str = "default"
    seed: int | None = None
    timeout: float | None = None
    """None leaves it to the kind of target."""
    strict: bool = False
    expected: Sequence[str] = ()
    """Rules that are known to be broken, by any cause."""
    fail_fast: bool = False
    factory: Factory | None = None
    """The `python` target itself, if it was given as an object."""
    known: Sequence[Saved] = ()
    """Causes that are known."""
    replays: Sequence[Saved] = ()
    """Replay files that were asked for."""
    saved: Sequence[Saved] = ()
    """Replay files that an earlier run left. Each is played if a check of its model is."""

    def connect(self) -> Connection:
        target = make_target(self.target, self.factory)
        return Connection(target, self.timeout or target.timeout)

    def wants_rule(self, rule: str) -> bool:
        in_profile = not self.profiles or rule.partition(".")[0] in self.profiles
        return in_profile and (not self.rules or any(fnmatchcase(rule, glob) for glob in self.rules))

    def checks(self) -> list[Check]:
        fixed = [check for check in catalog.checks().values() if not self.kinds or check.is_among(self.kinds)]
        models = {check.driver.name for check in fixed}
        stored_checks = [
            replays.as_check(name, saved, replays.TRIES if name.startswith("known-") else 1)
            for name, saved in self.stored_steps().items()
            if saved in self.replays or "replay" in self.kinds or saved["model"] in models
        ]
        return [check for check in [*stored_checks, *fixed] if any(map(self.wants_rule, aims(check)))]

    def stored_steps(self) -> dict[str, Saved]:
        """By the last part of their checks' names."""
        files = {Path(each["place"]).stem: each for each in (*self.saved, *self.replays)}
        return {f"file-{name}": each for name, each in files.items()} | {
            f"known-{number}": each for number, each in enumerate(self.known, 1)
        }

    def is_binding(self, rule: str) -> bool:
        return self.strict or catalog.rules()[rule].level == "must"

    def fails_the_run(self, rule: str) -> bool:
        return self.is_binding(rule) and self.wants_rule(rule) and rule not in self.expected

    def stops_at(self, rule: str) -> bool:
        return self.fail_fast and self.fails_the_run(rule)

    def knows(self, failure: Failure) -> bool:
        """Whether it comes of a known cause. One that does not repeat was never shrunk, so its steps say little."""
        return any(
            failure.comes_of(each["model"], each["cause"] if each.get("repeatable", True) else [])
            for each in self.known
            if each["rule"] == failure.rule
        )

    def expects(self, failure: Failure) -> bool:
        return failure.rule in self.expected or self.knows(failure)

    def is_fatal(self, failure: Failure) -> bool:
        return self.is_binding(failure.rule) and not self.expects(failure)

    def reports(self, failure: Failure, check: Check) -> bool:
        """A step that went unanswered was not judged by the rules that were asked for, so it is never passed over.

        A search meets every fault of the target, though, and there a rule that was left out may account for it.
        """
        is_accounted_for = check.kind == "search" and not failure.rule.endswith(".harness.answers")
        return self.wants_rule(failure.rule) or (failure.unanswered and not is_accounted_for)


def aims(check: Check) -> list[str]:
    """A request that is cut short or raced is judged by those checks' own rules, not by the harness rule."""
    own = [rule.id for rule in check.rules]
    return own if check.kind in ("crash", "race", "replay") else [harness.answers(check.profile).id, *own]


def new_seed() -> int:
    return secrets.randbelow(1_000_000)


def make_plan(
    target: Mapping[str, object],
    profiles: Sequence[str],
    kinds: Sequence[str],
    rules: Sequence[str],
    budget: str,
    seed: int | None,
    timeout: float | None,
    strict: bool,
    expect: str | None,
    replay_path: str | None = None,
    saved: Sequence[Saved] = (),
) -> Plan:
    """Check the user's choices, so that a slip of the keys is never taken for a pass."""
    _require_known("profile", profiles, catalog.profiles())
    _require_known("kind of check", kinds, KINDS)
    _require_known("budget", [budget], BUDGETS)
    for glob in rules:
        if not any(fnmatchcase(rule, glob) for rule in catalog.rules()):
            raise UsageError(f"no rule matches {glob!r}; see `buscheck rules`")
    flags = {name.replace("_", "-"): str(value) for name, value in target.items()}
    factory = given if callable(given := target.get("python")) else None
    flags |= {"python": name_of(factory)} if factory else {}
    make_target(flags, factory)
    expected, known = stored.read_expected(expect) if expect is not None else ([], [])
    asked = stored.load_all(replay_path) if replay_path is not None else []
    timeout = checked_timeout(timeout)
    plan = Plan(flags, profiles, kinds, rules, budget, seed, timeout, strict, expected, factory=factory)
    plan = replace(plan, known=known, replays=asked, saved=saved)
    if not plan.checks():
        raise UsageError("no check fits that choice of profiles, kinds and rules")
    return plan


def checked_timeout(timeout: float | None) -> float | None:
    if timeout is not None and not 0 < timeout < math.inf:
        raise UsageError("the timeout has to be a number of seconds above zero")
    return timeout


def _require_known(what: str, given: Iterable[str], known: Iterable[str]) -> None:
    for name in given:
        if name not in known:
            raise UsageError(f"there is no {what} {name!r}; choose from {', '.join(known)}")
