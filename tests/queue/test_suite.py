"""The queue profile blames each planted fault on its rule, and blames nothing else."""

import shlex
import shutil
import sys

import pytest

from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from tests.queue import bus_faults, command_faults, mail_faults  # noqa: F401 - they fill the table
from tests.queue.tampering import FAULTS
from tests.support import ROOT, assert_passes, caught, rows, run_suite, sequential_rules

SEQUENTIAL = {"profiles": ["queue"], "kinds": ["vectors", "model"]}


def test_the_reference_passes_every_rule():
    report = run_suite(strict=True, **SEQUENTIAL)
    assert_passes(report)
    assert set(rows(report, "passed")) >= {rule.id for rule in sequential_rules("queue")}


def test_the_reference_passes_through_its_command_line():
    target = {"agent-bus-cli": shlex.join([sys.executable, "-m", "busref"])}
    assert_passes(run_suite(target, strict=True, **SEQUENTIAL))


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_node_example_passes():
    target = {"harness": shlex.join(["node", str(ROOT / "conformance/harnesses/node/harness.mjs")])}
    assert_passes(run_suite(target, strict=True, **SEQUENTIAL))


def test_every_rule_has_a_planted_fault():
    assert {*FAULTS.values(), *command_faults.FAULTS} >= {rule.id for rule in sequential_rules("queue")}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_blamed_on_its_rule(fault):
    failure = caught({"python": fault}, FAULTS[fault], shrink=False, **SEQUENTIAL)
    assert failure["expected"] != failure["observed"]


@pytest.mark.parametrize("name", ["lenient", "fussy"])
def test_an_unusual_but_legal_implementation_breaks_no_must(name):
    report = run_suite({"python": f"tests.queue.variants:{name}"}, shrink=False, **SEQUENTIAL)
    assert {
        rule: row["failure"] for rule, row in rows(report, "failed").items() if row["level"] == "must"
    } == {}
    assert report["verdict"] == "conforms"


@pytest.mark.parametrize(
    ("fault", "ops"),
    [
        ("tests.queue.mail_faults:recovered_name_not_followed", ["send", "wait", "recover", "send"]),
        ("tests.queue.mail_faults:second_complete_refused", ["send", "wait", "complete", "complete"]),
        ("tests.queue.bus_faults:throws_on_status", ["status"]),
    ],
)
def test_a_failure_is_shrunk_to_its_fewest_steps(fault, ops):
    failure = caught({"python": fault}, FAULTS[fault], **SEQUENTIAL)
    assert [step["op"] for step in failure["steps"]] == ops


def test_a_key_that_was_first_sent_with_odd_fields_is_still_remembered():
    steps = [{"op": "send", "dedupe_key": "other"}, {"op": "send", "dedupe_key": "k", "subject": "a\nb"}]
    with Plan().connect() as connection:
        outcome = Trial(connection, QueueDriver).play([*steps, {"op": "send", "dedupe_key": "k"}]).outcome
    assert (outcome.failures, outcome.counts["queue.dedupe.once"]) == ({}, 1)


def test_a_key_need_not_be_known_in_a_file_with_no_header():
    steps = [{"op": "save", "form": "a file with no header", "dedupe_key": "k"}, {"op": "wait"}]
    with Plan().connect() as connection:
        trial = Trial(connection, QueueDriver).play([*steps, {"op": "send", "dedupe_key": "k"}])
    assert (len(trial.steps), trial.outcome.failures) == (3, {})


def test_one_broken_rule_hides_no_other():
    report = run_suite(
        {"python": "tests.queue.bus_faults:queue_lock_never_released"}, shrink=False, **SEQUENTIAL
    )
    assert "queue.lock.released" in rows(report, "failed")
    assert rows(report, "untested") == {}


def test_a_complete_that_fails_after_its_move_has_harmed_no_other_message():
    steps = [{"op": "send"}, {"op": "wait"}, {"op": "edit-lease", "text": ""}, {"op": "complete"}]
    with Plan({"python": "tests.queue.variants:needs_the_lease"}).connect() as connection:
        trial = Trial(connection, QueueDriver).play(steps)
    assert (trial.steps, trial.outcome.failures) == (steps, {})


def test_coordinate_agents_breaks_these_musts_and_no_other(upstream_bus):
    report = run_suite({"agent-bus-cli": shlex.join(upstream_bus)}, shrink=False, **SEQUENTIAL)
    broken = {rule for rule, row in rows(report, "failed").items() if row["level"] == "must"}
    assert broken == {
        "queue.dedupe.once",
        "queue.quarantine.unparsable",
        "queue.recover.repeatable",
        "queue.send.deliverable",
    }
    assert rows(report, "untested") == {}
