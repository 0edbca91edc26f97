"""Several drains are killed in one batch, and what the cursor has passed is safe."""

import pytest

from buscheck.aotx.drain.crashes import TakeoverDriver
from buscheck.stepping import gate
from tests.crash.support import outcome_of, replayed
from tests.drain.support import findings, needs_memfd
from tests.drain.test_profile import on_a_ring
from tests.support import run_suite

pytestmark = pytest.mark.skipif(bool(gate.unavailable()), reason="the step controller cannot work here")


@pytest.mark.parametrize(
    "fault", ["only_the_last_segment_read", "only_the_last_block_known", "large_frames_taken_for_damage"]
)
def test_a_drain_that_forgets_part_of_the_batch_is_blamed(fault):
    target = {"python": f"tests.drain.faults:{fault}"}
    failures = outcome_of("drain.crash.relay", target).failures
    assert list(failures) == ["drain.crash.once"]
    assert replayed(target, failures["drain.crash.once"], times=1) == 1


@needs_memfd
def test_a_block_that_the_cursor_has_passed_is_not_offered_again():
    outcome = outcome_of("drain.crash.relay", on_a_ring("cursor_after_each_block"))
    assert (outcome.failures, outcome.counts["drain.crash.once"]) == ({}, 2)


@needs_memfd
@pytest.mark.parametrize(
    ("plant", "blamed"),
    [
        ("never_syncs", ["drain.crash.synced"]),
        ("syncs_after_the_cursor", ["drain.crash.synced"]),
        ("syncs_every_other_block", ["drain.crash.synced"]),
        ("writes_through", []),
        ("cursor_after_each_block", []),
    ],
)
def test_a_frame_has_to_be_synced_in_one_way_or_another(plant, blamed):
    outcome = outcome_of("drain.crash.sync", on_a_ring(plant))
    assert (list(outcome.failures), outcome.counts["drain.crash.synced"]) == (blamed, 1)


@needs_memfd
def test_a_drain_that_does_not_sync_does_not_conform():
    report = run_suite(on_a_ring("never_syncs"), rules=["drain.crash.synced"], kinds=[], shrink=False)
    assert report["verdict"] == "fails"


@pytest.mark.parametrize("check", ["drain.crash.take", "drain.crash.relay"])
def test_validate_finds_no_must_in_what_a_killed_drain_leaves(check, monkeypatch):
    levels, take_over = set(), TakeoverDriver._run

    def look(root):
        levels.update(each.level or each.rule.level for each in findings(root, "console,bus") if each.rule)

    def watched(self, *arguments, **options):
        look(self.trial.root)
        succeeded = take_over(self, *arguments, **options)
        look(self.trial.root)
        return succeeded

    monkeypatch.setattr(TakeoverDriver, "_run", watched)
    assert (outcome_of(check).failures, levels) == ({}, {"should"})
