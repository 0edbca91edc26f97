"""The vectors against the schemas and the spec."""

import jsonschema
import pytest

import busschemas
import busvectors
from buscheck import schemas
from busref.agentbus.task import choices
from busspec.agentbus import instants, records
from busspec.agentbus.queue import message, registry
from busspec.agentbus.task import letters, record, workflow
from busspec.refusal import Refused

COMMIT, TREE = "c0ffee" + "1" * 34, "7" * 40
NOON = 1_800_000_000_000


def cases(name):
    return pytest.mark.parametrize("case", busvectors.load(name)["cases"], ids=lambda case: case["id"])


def task_in(status, **changes):
    task = choices.new("task-a1", "A title", "A specification.", {}, registry.DEFAULT, NOON - 9000)
    return task | {"status": status, "implementer": "impl", **changes}


@cases("task/record")
def test_a_record(case):
    value = case["value"]
    assert jsonschema.Draft202012Validator(busschemas.load("task/record")).is_valid(value) == case["valid"]
    assert schemas.scanner("task/record").is_valid(value) == case["valid"]
    if case["valid"]:
        assert record.parse(value["id"], records.pretty(value)).items() >= value.items()
    elif case["rule"] == record.DAMAGED.id:
        with pytest.raises(Refused, match="cannot be used"):
            record.parse(value["id"], records.pretty(value))


@cases("task/transitions")
def test_a_transition(case):
    try:
        result = workflow.move(task_in(case["status"]), case["event"])["status"]
    except Refused:
        result = None
    assert result == case["result"]


@cases("task/completion")
def test_a_completion(case):
    given = {
        key: text.replace("$COMMIT", COMMIT).replace("$TREE", TREE) for key, text in case["message"].items()
    }
    draft = message.Draft(
        given["from"],
        given["to"],
        given["type"],
        "Done",
        given["body"],
        given["dedupe_key"],
        given["related_commit"],
    )
    letter = letters.read("a.md", message.render(draft, "m1", NOON + (-1 if case["early"] else 1)))
    task = task_in("WAITING_IMPLEMENTER", round=2, dispatch={"dispatchedAt": instants.iso(NOON)})
    verdict = choices.take_completion(task, [letter], lambda name: COMMIT if name == COMMIT else None)
    assert verdict.task["status"] == ("REVIEWING" if case["counts"] else "WAITING_IMPLEMENTER")
    assert verdict.task["implementationCommit"] == (COMMIT if case["counts"] else None)
    assert [each["reason"] for each in verdict.ignored] == [case["reason"]] * bool(case["reason"])
