"""Whichever system calls a target writes with, it is judged on them or gets no verdict."""

import sys

import pytest

from buscheck.engine import catalog
from buscheck.engine.plan import Plan
from buscheck.engine.runner import run_check
from tests.crash.support import outcome_of

if sys.platform != "linux":
    pytest.skip("these calls are Linux's", allow_module_level=True)

from tests.crash import other_ways

pytestmark = pytest.mark.usefixtures("controller")
SHOWN_BY = {"queue.publish.atomic": "queue.crash.send", "queue.sync.file": "queue.crash.power"}


def target(name):
    return {"python": f"{other_ways.__name__}:with_{name}"}


@pytest.mark.parametrize("name", other_ways.LEGAL)
@pytest.mark.parametrize(("rule", "check"), SHOWN_BY.items())
def test_a_legal_way_passes(name, rule, check):
    outcome = outcome_of(check, target(name))
    assert (outcome.failures, outcome.skipped) == ({}, None)
    assert rule in outcome.counts


@pytest.mark.parametrize(
    ("rule", "name"), [(rule, name) for rule, names in other_ways.FAULTS.items() for name in names]
)
def test_a_faulty_way_is_blamed(rule, name):
    assert rule in outcome_of(SHOWN_BY[rule], target(name), rules=[rule], fail_fast=True).failures


def test_writes_through_a_mapping_give_no_verdict():
    plan = Plan(target("a_mapping"), budget="quick", seed=1)
    with plan.connect() as connection:
        outcome = run_check(catalog.checks()["queue.crash.send"], plan, connection)
    assert "writes through a shared mapping" in outcome.trouble


def test_a_file_that_was_written_out_of_sight_does_not_pass_for_synced():
    outcome = outcome_of("queue.crash.power", target("a_file_from_outside"))
    assert (outcome.counts, "written where it does not watch" in outcome.skipped) == ({}, True)
