"""The line's schema, and the rule that each fault is put down to."""

import json

import jsonschema
import jsonschema_rs
import pytest

import busschemas
import busvectors
from buscheck.aotx.drain.driver.line_schema import misfits
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.judges import lines
from busspec.aotx.drain.judges.bus_directory import BusDirectory
from busspec.model import Holds

CASES = busvectors.load("drain/line")["cases"]
SCHEMA = busschemas.load("drain/line")
QUESTION = json.dumps(next(case["value"] for case in CASES if case["id"] == "question")).encode()


def check_line(raw):
    value, faults = lines.check_line(raw, misfits)
    return value, [Holds(rule, False, expected, found) for rule, expected, found in faults]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_both_validators_agree_and_the_fault_has_one_rule(case):
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid(case["value"]) == case["valid"]
    assert jsonschema_rs.is_valid(SCHEMA, case["value"]) == case["valid"]
    _, faults = check_line(json.dumps(case["value"]).encode())
    assert {fault.rule.id for fault in faults} == (set() if case["valid"] else {case["rule"]})


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b'{"v":1,"run":"ao', "cut short"),
        (b"[1]", "no object"),
        (b'{"a":"\xff"}', "byte 7 is not UTF-8"),
        (b'{"a":NaN}', "NaN"),
        (b'{"agent":"system","agent":"feeder"}', "given twice"),
        (b'{"a":' + b"[" * 64 + b"]" * 64 + b"}", "nesting over 64"),
        (b"[" * 500_000, "nesting over 64"),
        (b'{"a":"' + b"x" * 2**20 + b'"}', "over 1 MiB"),
        (QUESTION + b"\r" + QUESTION, "lone CR"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_line_is_told_why(raw, cause):
    value, [fault] = check_line(raw)
    assert value is None
    assert fault.rule.id == "drain.line.json"
    assert cause in fault.observed()
    assert len(fault.observed()) < 200


def test_nesting_of_64_and_brackets_in_text_are_read():
    assert check_line(b'{"a":' + b"[" * 63 + b"]" * 63 + b"}")[0] is not None
    assert check_line(QUESTION.replace(b"question 0", b"[" * 100))[1] == []


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (b"2000-01-01", b"2001-02-29", "drain.line.time"),
        (b"question 0", b"\\ud800", "drain.line.json"),
        (b'"seq": 1', b'"seq": 1e999', "drain.line.shape"),
    ],
)
def test_faults_that_a_schema_cannot_state(old, new, rule):
    assert [fault.rule.id for fault in check_line(QUESTION.replace(old, new))[1]] == [rule]


@pytest.mark.parametrize(
    ("change", "expected", "found"),
    [
        ({"run": "other"}, '`run` to be "aotx"', '"other"'),
        ({"v": 2}, "`v` to be 1", "2"),
        ({"seq": 0}, "`seq` to be at least 1", "0"),
        ({"seq": "1"}, "`seq` to be of type integer", '"1"'),
        ({"agent": "agent-256"}, "`agent` to name a known writer", '"agent-256"'),
        ({"more": 1}, "the line to have only the fields of its kind", 'also "more"'),
    ],
)
def test_a_misfit_shows_what_was_wanted_and_what_was_there(change, expected, found):
    [fault] = check_line(json.dumps(json.loads(QUESTION) | change).encode())[1]
    assert (fault.expected(), fault.observed()) == (expected, found)


def test_a_whole_number_may_be_written_with_a_point():
    value, faults = check_line(json.dumps({**CASES[0]["value"], "seq": 1.0}).encode() + b"\n")
    assert (repr(value["seq"]), faults) == ("1", [])


def test_a_field_given_twice_in_an_otherwise_valid_line():
    [fault] = check_line(QUESTION.replace(b'{"v"', b'{"agent":"system","v"') + b"\n")[1]
    assert "given twice" in fault.observed()


def test_a_finding_carries_its_own_id():
    finding = json.dumps({**CASES[0]["value"], "seq": 2}).encode()
    assert [fault.rule.id for fault in check_line(finding)[1]] == ["drain.message.finding"]


@pytest.mark.parametrize(
    ("mend", "line"),
    [(lambda torn: torn + b"\n", 3), (lambda torn: torn, 2), (lambda torn: b"", 2)],
    ids=["ended", "glued", "dropped"],
)
def test_lines_after_a_torn_one_are_numbered_as_in_the_file(mend, line):
    bus, name, torn = BusDirectory(misfits, clock_slack_s=0), "2000-01-01-aotx.jsonl", b'{"v":1,"run":"ao'
    bus.inherit(name, torn)
    bus.hand_over()
    verdicts = bus.judge({name: mend(torn) + (QUESTION + b"\n") * 2}, Instant(0, 0), is_final=True)
    [repeated] = [
        each.observed() for each in verdicts if each.rule.id == "drain.seq.unique" and not each.held
    ]
    assert repeated.endswith(f"as on line {line - 1} (bus/{name}, line {line})")
