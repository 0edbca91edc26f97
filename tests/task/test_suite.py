"""The suite passes the reference, blames each planted fault on its rule, and blames nothing that is allowed."""

import psutil
import pytest

from buscheck.agentbus.task.profile import RULES
from tests.support import assert_passes, caught, rows, run_suite
from tests.task import faults


def planted(name):
    return {"python": f"tests.task.faults:{name}"}


def test_the_reference_passes_and_leaves_no_process(monkeypatch):
    monkeypatch.setenv("TASK_TEST_MARK", mark := f"left-by-{psutil.Process().pid}")
    assert_passes(run_suite(profiles=["task"], strict=True))
    others = (each for each in psutil.process_iter(["environ"]) if each != psutil.Process())
    assert [each for each in others if (each.info["environ"] or {}).get("TASK_TEST_MARK") == mark] == []


def test_every_rule_has_a_planted_fault():
    assert set(faults.FAULTS.values()) == {rule.id for rule in RULES}


@pytest.mark.parametrize("name", faults.FAULTS)
def test_a_fault_is_blamed_on_its_rule(name):
    caught(planted(name), faults.FAULTS[name], shrink=False)


def test_a_failure_shrinks_to_its_cause():
    failure = caught(planted("revives_a_stopped_task"), "task.completion.ended")
    assert [step["op"] for step in failure["steps"]] == ["plant", "stop", "send", "status"]


@pytest.mark.parametrize("name", faults.VARIANTS)
def test_an_allowed_choice_is_not_blamed(name):
    report = run_suite(planted(name), profiles=["task"], strict=True, shrink=False)
    assert_passes(report)
    assert len(rows(report, "passed")) > 50
