"""The checks as pytest tests, for a user's own pytest and for `buscheck run` alike."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

import pytest

from buscheck import files, pytest_plugin
from buscheck.engine import consequences, stored, verdict
from buscheck.engine.outcome import Failure, Outcome
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Check
from buscheck.engine.runner import run_check
from buscheck.errors import UsageError
from buscheck.pytest_results import pack
from buscheck.reports import terminal
from buscheck.targets.connection import Connection


class _Runner:
    """One suite in one process. It keeps the target running from check to check."""

    def __init__(self, plan: Plan, config: pytest.Config, spool: Path | None) -> None:
        self.plan = plan if plan.seed is not None else replace(plan, seed=config.stash[pytest_plugin.SEED])
        self.connection: Connection = plan.connect()
        self._trouble: str | None = None
        self._folder = stored.Folder(seed=self.plan.seed)
        self._spool, self._numbers = spool, count()
        config.add_cleanup(self.connection.close)

    def run(self, check: Check) -> Outcome:
        # Waiting out a hung target once is enough.
        if self._trouble:
            return Outcome(check.name, trouble=self._trouble)
        so_far = Outcome(check.name)
        outcome = run_check(
            check,
            self.plan,
            self.connection,
            lambda each: so_far.add_failure(each) and self._keep(check, each),
        )
        self._trouble = outcome.trouble
        return outcome

    def _keep(self, check: Check, failure: Failure) -> bool:
        if self._spool:
            name = f"{next(self._numbers):09}.{os.getpid()}"
            files.replace_text(self._spool / name, json.dumps([check.name, asdict(failure)]))
        elif self.plan.is_fatal(failure):
            with suppress(UsageError):  # the failure matters more than its file
                self._folder.save_draft(failure)
        return True

    def explain(self, outcome: Outcome) -> list[str]:
        """Shrink, save and tell each failure that fails the run."""
        for rule in {each.rule for each in outcome.every_failure() if self.plan.is_fatal(each)}:
            verdict.shrink_failure(outcome, rule, self.connection, self.plan)
        self._folder.drop_drafts()
        told = []
        for failure in filter(self.plan.is_fatal, outcome.every_failure()):
            saved = None
            with suppress(UsageError):
                saved = self._folder.save(failure)
            told.append(terminal.failure_text(consequences.as_json(failure), saved, self.plan.target))
        return told


def as_test(
    plan: Plan, checks: Sequence[Check] | None = None, spool: Path | None = None
) -> Callable[..., None]:
    """Each test shrinks and shows its own failures, unless `buscheck run` has a `spool` to take them from."""
    runner_key = pytest.StashKey[_Runner]()

    @pytest.mark.parametrize(
        "check", plan.checks() if checks is None else checks, ids=lambda check: check.name
    )
    def test(check: Check, request: pytest.FixtureRequest) -> None:
        if runner_key not in request.config.stash:
            request.config.stash[runner_key] = _Runner(plan, request.config, spool)
        runner = request.config.stash[runner_key]
        outcome = runner.run(check)
        told = (
            [each.rule for each in filter(plan.is_fatal, outcome.every_failure())]
            if spool
            else runner.explain(outcome)
        )
        hello = None if outcome.trouble else runner.connection.hello
        request.node.user_properties.append((pytest_plugin.OUTCOME, pack(runner.plan, hello, outcome)))
        if told:
            pytest.fail("\n\n".join(told), pytrace=False)
        if outcome.trouble:
            pytest.fail(terminal.problem_text(outcome.trouble), pytrace=False)
        if outcome.failures:
            pytest.xfail(f"known or not binding: {', '.join(outcome.failures)}")
        if outcome.skipped:
            pytest.skip(outcome.skipped)

    return test
