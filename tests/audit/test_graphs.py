"""Edits to the bus of a graph that was reworked, integrated, approved and released."""

import shutil

import pytest

from busref.agentbus import Tasks
from busspec.agentbus.graph import completion, operations, review
from busspec.agentbus.graph.record import SCHEMA, SUBTASK_CHANGED, SURVIVES
from tests.audit.support import (
    JOURNAL,
    both,
    delete,
    events,
    findings,
    record,
    retold,
    told,
    verdicts,
    with_each_field_odd,
)
from tests.graph.test_reference import ID, Project

GRAPH, CHANGED, NOWHERE = f"task-graphs/{ID}.json", "TASK_GRAPH_STATUS_CHANGED", "f" * 40
NO_JOURNAL = delete(JOURNAL)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("graph"))
    project.create(a="", b="a")
    try:
        project.finish("a", one="1")
        project.finish("b", two="2")
        project.graphs.integrate(ID)
        project.graphs.review(ID, "CHANGES_REQUESTED", feedback="More.")
        project.graphs.resume(ID, "b")
        project.finish("b", two="22")
        project.graphs.integrate(ID)
        project.graphs.review(ID, "REVIEW_APPROVED")
        Tasks(project.root).approve_release(ID, "RELEASE_APPROVED")
    except BaseException:
        project.graphs.stop(ID, timeout_ms=100)
        raise
    project.graphs.cleanup(ID, timeout_ms=100)
    return project.root


@pytest.fixture
def bus(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project", symlinks=True) / ".agent-bus"


def broken(rule):
    return f"{rule.level} {rule.id}"


def commit_of_a(choose):
    def change(graph):
        commit = graph["subtasks"][0]["implementationCommit"] = choose(graph)
        graph["integration"]["sourceRefs"][0]["commit"] = commit

    return record(GRAPH, change)


def aggregate_is_false(graph):
    graph["review"]["integrationCommit"] = graph["integration"]["aggregateCommit"] = NOWHERE


EDITS = {
    "it is approved as it is created": (
        retold(CHANGED, {"to": "APPROVED"}, **{"from": "CREATED"}),
        {"must graph.review.needs-aggregate"},
    ),
    "the journal goes on after the approval": (
        told(CHANGED, {"from": "APPROVED", "to": "RUNNING"}, taskId=None),
        {broken(review.FINAL), "note"},
    ),
    "a subtask succeeds with no run": (
        retold(SUBTASK_CHANGED, {"to": "SUCCEEDED"}, **{"from": "WAITING"}),
        {f"should {operations.STEADY.id}"},
    ),
    "the record says CREATED": (
        record(GRAPH, state="CREATED", status="CREATED"),
        {"must events.hook.truthful"},
    ),
    "the record is back under review": (
        record(GRAPH, state="REVIEWING", status="REVIEWING"),
        {broken(review.FINAL)},
    ),
    "the same, with no journal": (
        both(NO_JOURNAL, record(GRAPH, state="REVIEWING", status="REVIEWING")),
        {broken(review.FINAL)},
    ),
    "the graph is deleted": (delete(GRAPH), {broken(SURVIVES), "should task.release.reviewed"}),
    "a subtask is gone": (
        told(SUBTASK_CHANGED, {"to": "READY"}, taskId=None, subtaskId="c"),
        {broken(SURVIVES)},
    ),
    "a subtask is a round behind": (
        record(GRAPH, lambda graph: graph["subtasks"][1].update(round=1)),
        {"should events.hook.truthful"},
    ),
    "a commit is swapped after the review": (
        both(
            NO_JOURNAL, record(GRAPH, lambda graph: graph["subtasks"][0].update(implementationCommit=NOWHERE))
        ),
        {broken(review.CURRENT), f"should {completion.EXISTS.id}"},
    ),
    "only the journal has the true commit": (commit_of_a(lambda graph: NOWHERE), {f"should {SURVIVES.id}"}),
    "a subtask has no commit": (
        record(GRAPH, lambda graph: graph["subtasks"][0].pop("implementationCommit")),
        {broken(review.CURRENT), broken(completion.EXISTS), broken(SCHEMA)},
    ),
    "a subtask's commit is the base": (
        both(NO_JOURNAL, commit_of_a(lambda graph: graph["baseCommit"])),
        {f"should {completion.OWN_WORK.id}"},
    ),
    "the aggregate is swapped": (record(GRAPH, aggregate_is_false), {broken(review.APPROVES)}),
    "only the release has the true aggregate": (
        both(NO_JOURNAL, record(GRAPH, aggregate_is_false)),
        {"should task.release.one-commit"},
    ),
    "only git knows that the aggregate is false": (
        both(delete(JOURNAL, "releases/*"), record(GRAPH, aggregate_is_false)),
        {f"should {review.APPROVES.id}"},
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_found(bus, name):
    edit, expected = EDITS[name]
    edit(bus)
    assert verdicts(bus) == expected


def test_the_graph_leaves_nothing_to_say(bus):
    assert findings(bus) == findings(bus / JOURNAL) == []


def test_a_field_of_any_kind_is_survived(bus):
    assert broken(SCHEMA) in with_each_field_odd(bus, GRAPH)


def test_no_loss_of_events_breaks_a_rule(bus):
    whole = (bus / JOURNAL).read_bytes()
    shutil.rmtree(bus.parent / ".git")
    for at in range(1, len(whole.splitlines())):
        for kept in (lambda all, at=at: all[:at], lambda all, at=at: all[:at] + all[at + 2 :]):
            (bus / JOURNAL).write_bytes(whole)
            events(kept)(bus)
            assert verdicts(bus) == {"note"}, at
