"""The profile against the reference, the C example, and that example with faults and legal choices put in."""

import json
import shlex
import shutil

import pytest

from buscheck import schemas
from buscheck.aotx.device.driver import DeviceDriver
from buscheck.aotx.device.profile import PROFILE
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from buscheck.targets.connection import Connection
from tests.device.builds import KIT, make, needs
from tests.device.variations import CHOICES, FAULTS, START
from tests.support import assert_passes, command, rows, run_suite

needs_c = needs("cc", "make")


def harness(program):
    return {"harness": shlex.quote(str(program))}


def check(target, **choices):
    return run_suite(target, **{"profiles": ["device"], "kinds": [], "strict": True, **choices})


def appends_in(failure):
    unstated = {"append": 1, "batch": 2}
    return sum(step.get("count", step.get("times", unstated.get(step["op"], 0))) for step in failure["steps"])


def test_the_reference_passes_every_rule_and_is_only_sent_valid_requests(monkeypatch):
    call = Connection.call

    def validated(self, op, fields, patience=0):
        if "." in op:
            assert schemas.problem(f"harness/device#{op}.request", dict(fields)) is None
        return call(self, op, fields, patience)

    monkeypatch.setattr(Connection, "call", validated)
    report = check(None)
    assert_passes(report)
    assert set(rows(report, "passed")) == {rule.id for rule in PROFILE.rules}


def test_scenarios_alone_exercise_every_rule(monkeypatch):
    checks = Plan.checks
    monkeypatch.setattr(Plan, "checks", lambda plan: [c for c in checks(plan) if c.kind != "search"])
    assert set(rows(check(None), "passed")) == {rule.id for rule in PROFILE.rules}


@needs_c
@pytest.mark.parametrize("slots", [32, 64, 100, 256])
def test_the_example_passes_with_any_slot_count(slots, tmp_path):
    assert_passes(check(harness(make("host", tmp_path, SLOTS=slots)), seed=slots))


@needs_c
@pytest.mark.parametrize("choice", CHOICES)
def test_a_legal_choice_is_not_blamed(choice, tmp_path):
    assert_passes(check(harness(make("host", tmp_path, CHOICES[choice]))))


@needs_c
def test_records_of_other_types_between_messages_are_not_blamed(tmp_path):
    another = "ring[TAKE_NEXT(last_seq) % BUS_RING_RECORDS][45] = 7;"
    examples = shutil.copytree(KIT, tmp_path / "kit") / "examples"
    (examples / "host.c").write_text(
        (examples / "host.c").read_text().replace("bus_only = 1", "bus_only = 0")
    )
    report = check(harness(make("host", tmp_path, [(START, another + START)], examples)))
    assert_passes(report)
    assert "bus-only" in rows(report, "skipped")["device.seq.contiguous"]["reason"]


def test_every_rule_has_a_fault():
    assert {fault.rule for fault in FAULTS.values()} == {rule.id for rule in PROFILE.rules}


@needs_c
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_blamed_on_its_rule_and_shrunk(name, tmp_path):
    fault = FAULTS[name]
    report = check(harness(make("host", tmp_path, fault.edits)))
    assert not report["problems"]
    failed = rows(report, "failed")
    assert fault.rule in failed
    assert set(failed) <= {fault.rule, *fault.also}
    failure = failed[fault.rule]["failure"]
    assert failure["repeatable"]
    assert appends_in(failure) <= 3, failure["story"]


@needs_c
def test_a_count_of_eight_bits_is_caught_at_the_default_budget(tmp_path):
    host = make("host", tmp_path, [("static uint32_t counts", "static uint8_t counts")])
    report = check(harness(host), rules=["device.count.next"], budget="default", fail_fast=True)
    assert appends_in(rows(report, "failed")["device.count.next"]["failure"]) == 256


@needs_c
@pytest.mark.parametrize(
    ("edits", "writer", "broken"),
    [
        (FAULTS["racy-refusals"].edits, 4, {"device.batch.refusals"}),
        (FAULTS["racy-count"].edits, 1024, {"device.batch.counts"}),
        (FAULTS["racy-seq"].edits, 1024, {"device.batch.records"}),
        ([("TAKE_NEXT(refusals);", "")], 4, set()),
    ],
)
def test_a_storm_blames_only_what_is_right_on_one_thread(edits, writer, broken, tmp_path):
    with Plan(harness(make("host", tmp_path, edits))).connect() as connection:
        trial = Trial(connection, DeviceDriver).play(
            [{"op": "storm", "writer": writer, "count": 8, "times": 5}]
        )
    assert set(trial.outcome.failures) == broken


@needs_c
@pytest.mark.parametrize("name", ["fixed-64-slots", "counts-survive-reboot"])
def test_a_saved_failure_replays_on_a_fresh_device_until_it_is_mended(name, tmp_path):
    rule, faulty = FAULTS[name].rule, make("host", tmp_path / "faulty", FAULTS[name].edits)
    words = ["--harness", faulty, "--budget=quick", "--jobs=1", "--seed=1", "--json=report.json"]
    assert command("buscheck", "run", *words, cwd=tmp_path).returncode == 1
    assert set(rows(json.loads((tmp_path / "report.json").read_text()), "failed")) == {rule}
    [saved] = (tmp_path / "buscheck-failures").iterdir()
    assert command("buscheck", "replay", saved, "--harness", faulty).returncode == 1
    assert command("buscheck", "replay", saved, "--harness", make("host", tmp_path / "sound")).returncode == 0
