"""The reference passes every crash and race check."""

import pytest

from buscheck.engine import catalog
from tests.crash.support import outcome_of, stepped_checks


@pytest.mark.usefixtures("controller")
@pytest.mark.parametrize("name", stepped_checks())
def test_each_rule_is_exercised_and_holds(name):
    outcome = outcome_of(name)
    assert outcome.failures == {}
    assert not outcome.skipped
    assert not outcome.skips
    assert {rule.id for rule in catalog.checks()[name].rules} <= set(outcome.counts)
