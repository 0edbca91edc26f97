"""The profile passes correct drains, and blames each planted fault on its rule."""

import os
import shlex
import sys

import pytest

from buscheck.aotx.drain import crashes
from buscheck.aotx.drain.driver import DrainDriver
from buscheck.aotx.drain.scenarios.vectors import steps_of
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from tests.drain.faults import FAULTS, RING_FAULTS
from tests.drain.support import BUSREF, RECORDED, needs_memfd
from tests.support import assert_passes, caught, rows, run_suite, sequential_rules


def planted(faults):
    return [pytest.param(f"drain.{rule}", name, id=name) for rule, group in faults.items() for name in group]


def on_a_ring(fault):
    return {"aotx-drain": shlex.join([sys.executable, "-m", "tests.drain.faults", fault])}


@needs_memfd
def test_the_reference_passes_with_no_rule_of_the_ring_skipped(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as in conda's Python
    report = run_suite(profiles=["drain"], strict=True)
    assert_passes(report)
    skipped = {rule for rule in rows(report, "skipped") if rule.startswith("drain.")}
    assert skipped <= {rule.id for rule in crashes.RULES}


def test_a_harness_skips_the_rules_of_the_ring():
    report = run_suite({"harness": f"{sys.executable} -m busref harness"}, rules=["drain.ring.*"])
    lacking = {rule for rule, row in rows(report, "skipped").items() if "`ring`" in row["reason"]}
    assert lacking == {f"drain.{rule}" for rule in RING_FAULTS}


@needs_memfd
def test_the_reference_passes_on_a_ring_with_its_own_clock():
    report = run_suite({"aotx-drain": shlex.join([*BUSREF, "drain"])}, profiles=["drain"], strict=True)
    assert_passes(report)
    # Only a staged midnight can be missed, on a busy machine.
    assert rows(report, "skipped").keys() & {rule.id for rule in sequential_rules("drain")} <= {
        "drain.ref.same-file"
    }


def test_a_drain_that_reads_the_documents_literally_breaks_no_must():
    report = run_suite({"python": "tests.drain.literal:Literal"}, profiles=["drain"], shrink=False)
    assert [row for row in rows(report, "failed").values() if row["level"] == "must"] == []
    assert report["verdict"] == "conforms"
    assert {"drain.line.bytes", "drain.ref.gap-form", "drain.derived.wording"} <= rows(
        report, "failed"
    ).keys()


def test_one_broken_rule_neither_hides_another_nor_spreads():
    report = run_suite({"python": "tests.drain.faults:five_at_once"}, profiles=["drain"], shrink=False)
    assert {rule.removeprefix("drain.") for rule in rows(report, "failed", "untested")} == {
        "refuse.blank-text", "file.torn-line", "seq.refusal", "message.whole-text", "ref.same-file",
    }  # fmt: skip


def test_every_rule_has_a_planted_fault():
    assert {f"drain.{rule}" for rule in FAULTS | RING_FAULTS} >= {
        rule.id for rule in sequential_rules("drain")
    }


@pytest.mark.parametrize(("rule", "fault"), planted(FAULTS))
def test_a_fault_is_caught_and_shrunk(rule, fault):
    is_heavy = rule == "drain.segment.limit"
    failure = caught({"python": f"tests.drain.faults:{fault}"}, rule, shrink=not is_heavy)
    assert len(failure["steps"]) <= 6, failure["story"]


@needs_memfd
@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        *planted(RING_FAULTS),
        ("drain.refuse.blank-text", "blank_written"),
        ("drain.line.time", "always_utc"),
        ("drain.line.lag", "first_sample_kept"),
        ("drain.ring.gap", "stops_at_a_gap"),
    ],
)
def test_a_fault_is_caught_on_a_ring(rule, fault):
    caught(on_a_ring(fault), rule, shrink=False)


@needs_memfd
def test_a_cursor_that_never_moves_is_a_fault_and_not_a_hang():
    caught(on_a_ring("cursor_stays"), "drain.ring.cursor", shrink=False, timeout=5)


@needs_memfd
@pytest.mark.parametrize(
    ("program", "cause"),
    [("raise SystemExit('no such flag')", "no such flag"), ("import time; time.sleep(600)", "neither took")],
)
def test_a_command_that_is_no_drain_gets_no_verdict(program, cause):
    timeout = 0.5 if "sleep" in program else 60
    report = run_suite({"aotx-drain": shlex.join([sys.executable, "-c", program])}, timeout=timeout)
    assert report["verdict"] == "no-verdict"
    assert cause in report["problems"][0]


@pytest.mark.parametrize("name", RECORDED)
def test_the_verdict_on_each_recorded_run(name, monkeypatch):
    monkeypatch.setenv("RECORDING", name)
    case = RECORDED[name]
    with Plan({"python": "tests.drain.playback:Playback"}).connect() as connection:
        trial = Trial(connection, DrainDriver).play(steps_of(case))
    assert trial.steps == steps_of(case)
    broken = {case["rule"]} if case["verdict"] == "broken" else set()
    # The glued line's id is given out again by the next boot.
    broken |= {"drain.seq.recovered"} if name == "torn-last-line" else set()
    # The console log was not recorded.
    assert trial.outcome.failures.keys() - {"drain.console.log"} == broken
