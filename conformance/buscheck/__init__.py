"""The conformance suite. What `__all__` names is public; the modules below it are not."""

from collections.abc import Callable, Sequence

__all__ = ["suite"]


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
    **target: str,
) -> Callable[..., None]:
    """The checks as a pytest test: `test_bus = buscheck.suite(harness="./my-harness")`.

    The arguments are the flags of `buscheck run`, with `_` for `-`.
    """
    # Imported here, because `--python` starts a child through this package and has no use for pytest.
    from buscheck.engine.plan import make_plan
    from buscheck.pytest_suite import as_test

    return as_test(make_plan(target, profiles, checks, rules, budget, seed, timeout, strict, expect))
