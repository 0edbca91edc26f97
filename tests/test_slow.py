"""No rule holds a target to a speed. These profiles have leases, locks and waits; graphs have their own test."""

import pytest

from tests.support import assert_passes, run_suite


@pytest.mark.parametrize("profile", ["queue", "events", "session"])
def test_slow_replies_are_not_blamed(profile):
    assert_passes(run_suite({"python": "tests.slow:hesitant"}, profiles=[profile], strict=True, shrink=False))
