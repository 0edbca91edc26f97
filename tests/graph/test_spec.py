import hashlib
import json

import pytest

import busvectors
from buscheck import schemas
from busref.agentbus.graph.choices import changes
from busref.agentbus.graph.display import lanes
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import definition, record

AGENTS = ["codex", "antigravity"]


def cases(name):
    return pytest.mark.parametrize("case", busvectors.load(name)["cases"], ids=lambda case: case["id"])


def defined(needs, bound=2, **fields):
    return {
        "schemaVersion": 1,
        "maxConcurrency": bound,
        "parentTask": {"id": "task-demo", "title": "Demo", "planner": "codex", "reviewer": "codex"},
        "subtasks": [
            {"id": name, "implementer": "codex", "spec": "s", "dependsOn": needs[name], **fields}
            for name in needs
        ],
    }


def created(needs, bound=2):
    return changes.create(definition.validate(defined(needs, bound), AGENTS), 0)


@cases("graph/definition")
def test_definitions(case):
    assert (schemas.problem("graph/definition", case["value"]) is None) == case["valid"]
    if case["accepted"]:
        graph = changes.create(definition.validate(case["value"], AGENTS), 0)
        assert record.order(graph) == case["order"]
        assert schemas.problem("graph/record", graph) is None
    else:
        with pytest.raises(Failure) as refusal:
            definition.validate(case["value"], AGENTS)
        assert refusal.value.reason == "TASK_GRAPH_INVALID"
        assert refusal.value.may_pass == case.get("mayPass", False)


@cases("graph/states")
def test_states(case):
    states = {name: {"state": state} for name, state in case["set"].items()}
    graph = changes.change(created(case["dependsOn"], case["maxConcurrency"]), 1, states)
    assert {each["id"]: each["status"] for each in graph["subtasks"]} == case["states"]
    assert graph["frontier"]["reasons"].items() >= case["reasons"].items()
    assert (graph["frontier"]["eligible"], graph["state"]) == (case["eligible"], case["graphState"])
    assert changes.change(graph, 2) == graph


def test_a_cycle_is_shown_without_what_only_waits_for_it():
    with pytest.raises(Failure, match=r"cycle: c -> d -> c$"):
        created({"a": ["c"], "b": [], "c": ["b", "d"], "d": ["c"]})


@pytest.mark.parametrize(
    ("field", "most"), [("title", "😀" * 512), ("spec", "é" * 131_072)], ids=["title", "spec"]
)
def test_texts_are_measured_as_the_format_measures_them(field, most):
    assert (
        definition.validate(defined({"a": []}, **{field: f" {most}\n"}), AGENTS)["subtasks"][0][field] == most
    )
    with pytest.raises(Failure, match=f"{field} is over"):
        definition.validate(defined({"a": []}, **{field: most + "x"}), AGENTS)


def replaced(value):
    """The value with one part of it swapped for a value of another kind, in every way."""
    yield from (None, True, 1.5, "x", [], [[]], {}, {"x": {}})
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in replaced(value[key]):
            copy = value.copy()
            copy[key] = other
            yield copy


def test_no_ill_typed_definition_or_record_escapes_as_a_python_error():
    needs, refused = {"a": [], "b": ["a"]}, 0
    readers = [
        (defined(needs), lambda value: definition.validate(value, AGENTS)),
        (
            created(needs),
            lambda value: changes.change(record.parse(json.dumps(value).encode(), "task-demo"), 1),
        ),
    ]
    for sound, read in readers:
        for value in replaced(sound):
            try:
                read(value)
            except Failure:
                refused += 1
    assert refused > 250


def test_the_fingerprint_is_of_the_sources_by_id():
    sources = [{"order": n, "commit": "c", "ref": "r", "subtaskId": name} for n, name in enumerate("ba")]
    text = b'[{"subtaskId":"a","ref":"r","commit":"c"},{"subtaskId":"b","ref":"r","commit":"c"}]'
    assert record.fingerprint(sources) == hashlib.sha256(text).hexdigest()


def test_a_drawing_joins_each_subtask_to_its_dependencies_alone():
    drawn = lanes({"a": [], "b": [], "c": ["a"], "d": ["a", "b"], "e": ["b", "c"], "f": []})
    assert [row.rstrip() for row, _ in drawn] == ["●", "│ ●", "├─│─●", "●─┤ │", "  ●─╯", "●"]
