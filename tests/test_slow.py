"""No rule holds a target to a speed."""

import pytest

from busref.harness import PROFILES
from tests.support import assert_passes, run_suite


@pytest.mark.parametrize("profile", PROFILES)
def test_slow_replies_are_not_blamed(profile):
    assert_passes(run_suite({"python": "tests.slow:hesitant"}, profiles=[profile], strict=True, shrink=False))
