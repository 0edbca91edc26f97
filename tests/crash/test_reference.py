"""The reference passes every crash and race check."""

import pytest

from buscheck.agentbus.graph.crashes import FINISHED, CrashDriver
from buscheck.engine import catalog
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from tests.crash.support import outcome_of, stepped_checks
from tests.support import assert_passes, run_suite


@pytest.mark.usefixtures("controller")
@pytest.mark.parametrize("name", stepped_checks())
def test_each_rule_is_exercised_and_holds(name):
    outcome = outcome_of(name)
    assert outcome.failures == {}
    assert not outcome.skipped
    assert not outcome.skips
    assert {rule.id for rule in catalog.checks()[name].rules} <= set(outcome.counts)


@pytest.mark.usefixtures("controller")
def test_integration_gets_past_a_worktree_entry_that_git_cannot_read():
    """Git is killed between creating `commondir` and writing it. The quick budget only samples that step."""
    with Plan().connect() as connection:
        counted = Trial(connection, CrashDriver).play([*FINISHED, {"op": "kill", "at": -1}]).driver
        at = next(at for at, call in enumerate(counted.calls) if str(call).endswith("/commondir")) + 1
        outcome = Trial(connection, CrashDriver).play([*FINISHED, {"op": "kill", "at": at}]).outcome
    assert (outcome.failures, outcome.counts["graph.crash.integrate"]) == ({}, 1)


@pytest.mark.usefixtures("controller")
def test_the_race_checks_alone_give_a_verdict():
    assert_passes(run_suite(profiles=["session"], kinds=["race"], strict=True))
