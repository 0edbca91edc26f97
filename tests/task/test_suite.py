"""The suite passes the reference, blames each planted fault on its rule, and blames nothing that is allowed."""

import psutil
import pytest

from tests.support import assert_passes, caught, rows, run_suite, sequential_rules
from tests.task import dispatch_faults, review_faults, variants  # noqa: F401 - they fill the tables
from tests.task.tampering import FAULTS, VARIANTS


def test_the_reference_passes_and_leaves_no_process(monkeypatch):
    monkeypatch.setenv("TASK_TEST_MARK", mark := f"left-by-{psutil.Process().pid}")
    assert_passes(run_suite(profiles=["task"], strict=True))
    others = (each for each in psutil.process_iter(["environ"]) if each != psutil.Process())
    assert [each for each in others if (each.info["environ"] or {}).get("TASK_TEST_MARK") == mark] == []


def test_every_rule_has_a_planted_fault():
    assert set(FAULTS.values()) == {rule.id for rule in sequential_rules("task")}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_blamed_on_its_rule(name):
    caught({"python": name}, FAULTS[name], shrink=False)


def test_a_failure_shrinks_to_its_cause():
    failure = caught({"python": "tests.task.review_faults:revives_a_stopped_task"}, "task.completion.ended")
    assert [step["op"] for step in failure["steps"]] == ["plant", "stop", "send", "status"]


@pytest.mark.parametrize("name", VARIANTS)
def test_an_allowed_choice_is_not_blamed(name):
    report = run_suite({"python": name}, profiles=["task"], strict=True, shrink=False)
    assert_passes(report)
    assert len(rows(report, "passed")) > 50
