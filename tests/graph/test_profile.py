import json

import pytest

from buscheck.agentbus.graph import validate
from buscheck.agentbus.graph.driver import watching
from buscheck.agentbus.graph.driver.steps import defined
from buscheck.engine import catalog, verdict
from buscheck.engine.plan import Plan
from buscheck.engine.profile import Inspection
from buscheck.engine.runner import run_check
from busref.agentbus.graph.choices import changes
from busspec.agentbus.graph import definition, record
from tests.graph import slowness
from tests.graph.faults import FAULTS, LAWFUL
from tests.support import SEQUENTIAL, assert_passes, caught, rows, run_suite, sequential_rules

MUSTS = {rule.id for rule in sequential_rules("graph") if rule.level == "must"}


def planted(fault):
    return {"python": f"tests.graph.faults:with_{fault}"}


def test_the_reference_passes():
    assert_passes(run_suite(profiles=["graph"], strict=True))


def test_every_rule_has_a_fault():
    assert set(FAULTS) == {rule.id for rule in sequential_rules("graph")}


@pytest.mark.parametrize(("rule", "fault"), [(rule, fault) for rule in FAULTS for fault in FAULTS[rule]])
def test_a_fault_is_caught(rule, fault):
    caught(planted(fault), rule, shrink=False)


@pytest.mark.parametrize(
    ("variant", "rule", "check"),
    [
        ("starts_at_the_base", "graph.dispatch.inherits", "model.diamond"),
        ("leaves_a_merge", "graph.integrate.usable", "model.conflict"),
        ("evidence_in_the_worktree", "graph.cleanup.evidence", "model.stopping"),
        ("commits_the_rest", "graph.cleanup.work", "model.stopping"),
        ("takes_what_the_documents_allow", "graph.definition.shape", "vectors.definitions"),
        ("takes_up_a_healthy_session", "graph.state.steady", "model.healthy"),
    ],
)
def test_what_the_documents_allow_breaks_no_rule(variant, rule, check):
    assert variant in LAWFUL[rule]
    plan = Plan(planted(variant), budget="quick", seed=1, strict=True)
    with plan.connect() as connection:
        outcome = run_check(catalog.checks()[f"graph.{check}"], plan, connection)
    assert not outcome.trouble
    assert not outcome.failures
    assert outcome.counts[rule]


def test_keeping_only_the_promises_passes_every_must_in_the_scripts():
    plan = Plan(planted("only_the_promises"), profiles=["graph"], kinds=SEQUENTIAL, budget="quick", seed=1)
    with plan.connect() as connection:
        scripts = (check for check in plan.checks() if check.kind != "search")
        outcome = verdict.total([run_check(check, plan, connection) for check in scripts])
    assert not outcome.trouble
    assert set(outcome.counts) >= MUSTS
    lost = ("integrate.earlier", "cleanup.work", "cleanup.completion", "resume.rework", "review.announced")
    assert set(outcome.failures) == {f"graph.{name}" for name in lost}


@pytest.mark.parametrize("name", slowness.SLOW)
def test_a_slow_watch_is_neither_blamed_nor_untested(name, monkeypatch):
    monkeypatch.setattr(watching, "WAIT_SECONDS", slowness.WAIT_SECONDS)
    plan = Plan({"python": f"tests.graph.slowness:with_{name}"}, budget="quick", seed=1)
    with plan.connect() as connection:
        outcome = run_check(catalog.checks()["graph.model.watch"], plan, connection)
    assert not outcome.trouble
    assert not outcome.failures
    assert "graph.dispatch.watches" in outcome.counts | outcome.skips


def test_a_failure_is_shrunk_to_the_steps_that_matter():
    steps = caught(planted("trusts_any_hash"), "graph.completion.exists")["steps"]
    assert [step["op"] for step in steps][:3] == ["create", "run", "work"]
    assert len(steps) == 4


def test_squashing_each_subtask_onto_the_base_breaks_no_must():
    report = run_suite(planted("squashes"), profiles=["graph"], shrink=False)
    assert report["verdict"] == "conforms", report["problems"]
    assert set(rows(report, "passed")) >= MUSTS


GRAPH = changes.create(
    definition.validate(defined({"a": [], "b": [], "c": ["a"]}, 1, "impl"), ["codex", "impl"]), 0
)
RUNNING = {"state": "RUNNING"}


@pytest.mark.parametrize(
    ("stored", "rules"),
    [
        (GRAPH, []),
        ("{", ["graph.record.stored"]),
        ({**GRAPH, "id": "task-other"}, ["graph.record.stored"]),
        ({**GRAPH, "maxConcurrency": 0}, ["graph.record.schema"]),
        ({**GRAPH, "state": "APPROVED"}, ["graph.review.only"]),
        (changes.change(GRAPH, 0, {"a": RUNNING, "b": RUNNING}), ["graph.dispatch.bound"]),
        (
            {**GRAPH, "subtasks": [{**each, "state": "READY"} for each in GRAPH["subtasks"]]},
            ["graph.state.derived", "graph.state.frontier"],
        ),
    ],
)
def test_validate(stored, rules, tmp_path):
    path = tmp_path / ".agent-bus" / record.path(GRAPH["id"])
    path.parent.mkdir(parents=True)
    path.write_text(stored if isinstance(stored, str) else json.dumps(stored))
    assert sorted({finding.rule.id for finding in validate.VALIDATOR.findings(Inspection(tmp_path))}) == rules
