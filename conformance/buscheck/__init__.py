"""The conformance suite. What `__all__` names is public; the modules below it are not."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from buscheck.public_machine import Checked
    from buscheck.public_play import Played

__all__ = ["play", "state_machine", "suite"]


def suite(
    *,
    profiles: Sequence[str] = (),
    checks: Sequence[str] = (),
    rules: Sequence[str] = (),
    budget: str = "default",
    seed: int | None = None,
    timeout: float | None = None,
    strict: bool = False,
    expect: str | None = None,
    replays: str | None = None,
    **target: str | Callable[[], Any],
) -> Callable[..., None]:
    """The checks as a pytest test: `test_bus = buscheck.suite(harness="./my-harness")`.

    The arguments are the flags of `buscheck run`, with `_` for `-`. `python` also takes a factory itself, which
    then runs in this process. `replays` is a folder of saved failures, which are played first.
    """
    # Imported here, because `--python` starts a child through this package and has no use for pytest.
    from buscheck.engine.plan import make_plan
    from buscheck.pytest_suite import as_test

    return as_test(make_plan(target, profiles, checks, rules, budget, seed, timeout, strict, expect, replays))


def state_machine(
    profile: str,
    *,
    timeout: float | None = None,
    strict: bool = False,
    expect: str | None = None,
    **target: str | Callable[[], Any],
) -> "type[Checked]":
    """A profile's Hypothesis state machine: `TestQueue = buscheck.state_machine("queue", harness="./mine").TestCase`.

    The arguments are those of `suite`. A broken *must* raises an `AssertionError` that names its rule. A subclass
    can add rules and invariants, which read `self.state` and take steps with `self.perform(op, **fields)`.
    """
    from buscheck.engine.plan import make_plan
    from buscheck.public_machine import public_machine

    return public_machine(make_plan(target, [profile], [], [], "default", None, timeout, strict, expect))


def play(
    profile: str,
    steps: Iterable[Mapping[str, Any]],
    *,
    timeout: float | None = None,
    **target: str | Callable[[], Any],
) -> "list[Played]":
    """Play steps as `buscheck replay --explain` does, on the reference unless a target is given as for `suite`.

    There is one result for each step. A broken rule raises nothing: it is in that step's `broken`.
    """
    from buscheck.engine.plan import make_plan
    from buscheck.public_play import play

    return play(make_plan(target, [profile], [], [], "default", None, timeout, False, None), steps)
