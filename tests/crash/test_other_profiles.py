"""Beyond the queue, each crash and race rule is blamed for a planted fault, and the failure replays."""

import pytest

from buscheck.engine import catalog
from tests.crash.other_faults import FAULTS
from tests.crash.support import blamed, replayed, stepped_checks
from tests.drain.faults import RING_CRASH_FAULTS
from tests.session import crash_faults

pytestmark = pytest.mark.usefixtures("controller")

# The first check that is aimed at each rule.
CHECKS = {
    rule.id: name
    for name in reversed(stepped_checks("events", "task", "session", "graph", "drain"))
    for rule in catalog.checks()[name].rules
}


def test_every_rule_has_a_planted_fault():
    """The one that is left out needs no crash, and has its fault among the Task's."""
    assert {*FAULTS, *crash_faults.FAULTS, *RING_CRASH_FAULTS} == set(CHECKS) - {"task.dispatch.needs-resume"}


@pytest.mark.parametrize(("rule", "fault"), [(rule, fault) for rule in FAULTS for fault in FAULTS[rule]])
def test_a_planted_fault_is_blamed_and_replays(rule, fault):
    target = {"python": f"tests.crash.other_faults:with_{fault}"}
    # These two show only when the suite has waited a third of the timeout for something to happen.
    patience = {"timeout": 9} if rule.startswith("session.crash") else {}
    assert replayed(target, blamed(CHECKS[rule], target, rule, **patience), times=1, **patience) == 1
