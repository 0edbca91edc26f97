import pytest

from buscheck.agentbus.events import driver
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from busspec.agentbus.events import hooks, locking
from tests.events.faults import FAULTS
from tests.support import assert_passes, caught, run_suite, sequential_rules


def test_the_reference_passes():
    assert_passes(run_suite(profiles=["events"], strict=True))


def test_a_torn_line_may_be_cut_off():
    target = {"python": "tests.events.variants:with_torn_lines_cut"}
    assert_passes(run_suite(target, profiles=["events"], strict=True))


def test_a_failed_append_may_be_returned():
    target = {"python": "tests.events.variants:with_failed_appends_returned"}
    assert_passes(run_suite(target, profiles=["events"], kinds=["scenario"], strict=True))


def test_an_id_that_does_not_apply_may_be_empty():
    target = {"python": "tests.events.variants:with_blanks_for_no_id"}
    assert_passes(run_suite(target, profiles=["events"], kinds=["scenario"], strict=True))


def test_every_rule_has_a_fault():
    assert set(FAULTS) == {rule.id for rule in sequential_rules("events")}


@pytest.mark.parametrize(("rule", "fault"), [(rule, fault) for rule in FAULTS for fault in FAULTS[rule]])
def test_a_fault_is_caught(rule, fault):
    caught({"python": f"tests.events.faults:with_{fault}"}, rule, shrink=False)


def test_a_secret_that_a_cut_reveals_is_shown_in_two_steps():
    assert len(caught({"python": "tests.events.faults:with_cuts_first"}, "events.sanitize.cut")["steps"]) <= 2


def test_a_lock_that_was_not_brief_blames_nobody(monkeypatch):
    monkeypatch.setattr(driver, "HOLD_SECONDS", locking.BRIEF_MS / 1000)
    monkeypatch.setattr(hooks, "BACKGROUND_MS", 0)
    with Plan({"python": "tests.events.faults:with_gives_up_at_once"}).connect() as connection:
        outcome = Trial(connection, driver.EventsDriver).play([{"op": "hold"}]).outcome
    assert (outcome.failures, list(outcome.skips)) == ({}, ["events.lock.awaited"])
