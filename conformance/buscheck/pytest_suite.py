"""The checks as pytest tests, for a user's own pytest and for `buscheck run` alike."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import pytest

from buscheck import pytest_plugin
from buscheck.engine import verdict
from buscheck.engine.outcome import Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Check
from buscheck.engine.runner import run_check
from buscheck.pytest_results import pack
from buscheck.reports import replay_file, terminal
from buscheck.targets.connection import Connection


class _Runner:
    """One suite in one process. It keeps the target running from check to check."""

    def __init__(self, plan: Plan, config: pytest.Config) -> None:
        self.plan = plan if plan.seed is not None else replace(plan, seed=config.stash[pytest_plugin.SEED])
        self.connection: Connection = plan.connect()
        self.trouble: str | None = None
        config.add_cleanup(self.connection.close)

    def run(self, check: Check) -> Outcome:
        # Waiting out a hung target once is enough.
        if self.trouble:
            return Outcome(check.name, trouble=self.trouble)
        outcome = run_check(check, self.plan, self.connection)
        self.trouble = outcome.trouble
        return outcome


def as_test(
    plan: Plan, checks: Sequence[Check] | None = None, *, explain: bool = True
) -> Callable[..., None]:
    """With `explain`, each test shrinks and shows its own failures. `buscheck run` does that once, later."""
    runner_key = pytest.StashKey[_Runner]()

    @pytest.mark.parametrize(
        "check", plan.checks() if checks is None else checks, ids=lambda check: check.name
    )
    def test(check: Check, request: pytest.FixtureRequest) -> None:
        if runner_key not in request.config.stash:
            request.config.stash[runner_key] = _Runner(plan, request.config)
        runner = request.config.stash[runner_key]
        outcome = runner.run(check)
        for rule in list(filter(plan.fails_the_run, outcome.failures)) if explain else ():
            verdict.shrink_failure(outcome, rule, runner.connection)
        hello = None if outcome.trouble else runner.connection.hello
        request.node.user_properties.append((pytest_plugin.OUTCOME, pack(runner.plan, hello, outcome)))
        _conclude(runner.plan, outcome, explain)

    return test


def _conclude(plan: Plan, outcome: Outcome, explain: bool) -> None:
    failures = [asdict(failure) for rule, failure in outcome.failures.items() if plan.fails_the_run(rule)]
    if failures:
        saved = [replay_file.save(each, plan.seed) if explain else None for each in failures]
        told = (
            terminal.failure_text(each, path, plan.target) for each, path in zip(failures, saved, strict=True)
        )
        pytest.fail("\n\n".join(told), pytrace=False)
    if outcome.trouble:
        pytest.fail(terminal.problem_text(outcome.trouble), pytrace=False)
    if outcome.failures:
        pytest.xfail(f"known or not binding: {', '.join(outcome.failures)}")
    if outcome.skipped:
        pytest.skip(outcome.skipped)
