"""What the user asked a run to do."""

import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from buscheck import files
from buscheck.engine import catalog
from buscheck.engine.explorer import BUDGETS
from buscheck.engine.profile import KINDS, Check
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
    fail_fast: bool = False
    factory: Factory | None = None
    """The `python` target itself, if it was given as an object."""

    def connect(self) -> Connection:
        target = make_target(self.target, self.factory)
        return Connection(target, self.timeout or target.timeout)

    def wants_rule(self, rule: str) -> bool:
        in_profile = not self.profiles or rule.partition(".")[0] in self.profiles
        return in_profile and (not self.rules or any(fnmatchcase(rule, glob) for glob in self.rules))

    def checks(self) -> list[Check]:
        return [
            check
            for check in catalog.checks().values()
            if (not self.kinds or check.is_among(self.kinds)) and any(map(self.wants_rule, aims(check)))
        ]

    def fails_the_run(self, rule: str) -> bool:
        counts = self.strict or catalog.rules()[rule].level == "must"
        return counts and self.wants_rule(rule) and rule not in self.expected

    def stops_at(self, rule: str) -> bool:
        return self.fail_fast and self.fails_the_run(rule)


def aims(check: Check) -> list[str]:
    """A request that is cut short or raced is judged by those checks' own rules, not by the harness rule."""
    own = [rule.id for rule in check.rules]
    return own if check.kind in ("crash", "race") else [harness.answers(check.profile).id, *own]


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
    expected = read_expected(expect) if expect is not None else []
    timeout = checked_timeout(timeout)
    plan = Plan(flags, profiles, kinds, rules, budget, seed, timeout, strict, expected, factory=factory)
    if not plan.checks():
        raise UsageError("no check fits that choice of profiles, kinds and rules")
    return plan


def checked_timeout(timeout: float | None) -> float | None:
    if timeout is not None and not 0 < timeout < math.inf:
        raise UsageError("the timeout has to be a number of seconds above zero")
    return timeout


def read_expected(path: str) -> list[str]:
    """A list of known failures has one rule id on a line. `#` starts a comment."""
    entries = (line.partition("#")[0].strip() for line in files.read_text(path).splitlines())
    return list(dict.fromkeys(filter(None, entries)))


def _require_known(what: str, given: Iterable[str], known: Iterable[str]) -> None:
    for name in given:
        if name not in known:
            raise UsageError(f"there is no {what} {name!r}; choose from {', '.join(known)}")
