"""The rules, schemas and vectors of every profile are themselves in order."""

import re

import jsonschema
import pytest

import busschemas
import busvectors
from buscheck import schemas
from buscheck.engine import catalog
from buscheck.engine.plan import aims
from buscheck.engine.profile import KINDS
from tests.support import assert_passes, run_suite

WITH_SCHEMA = [name for name in busvectors.names() if "schema" in busvectors.load(name)]


def test_each_rule_has_an_id_of_its_own_and_a_sentence():
    declared = [rule for profile in catalog.profiles().values() for rule in profile.rules]
    assert len(declared) == len(catalog.rules())
    for name, profile in catalog.profiles().items():
        for rule in profile.rules:
            assert re.fullmatch(rf"{name}(\.[a-z0-9-]+)+", rule.id)
            assert rule.statement.endswith(".") and rule.source


def test_each_must_cites_a_section_or_says_why_it_follows():
    section = r"(coordinate-agents|aotx), [^:]+: \S.*"
    traced = (
        rf"{section}|follows from {section}, since .+"
        r"|needed for two implementations to share files, since .+|the harness protocol"
    )
    musts = [rule for rule in catalog.rules().values() if rule.level == "must"]
    assert [rule.id for rule in musts if not re.fullmatch(traced, rule.source)] == []


def test_each_rule_has_a_check_and_each_check_a_kind():
    assert {rule for check in catalog.checks().values() for rule in aims(check)} == set(catalog.rules())
    assert {check.kind for check in catalog.checks().values()} <= set(KINDS)
    assert len(catalog.checks()) == sum(len(profile.checks) for profile in catalog.profiles().values())


@pytest.mark.parametrize("name", busschemas.names())
def test_a_schema_is_valid(name):
    assert busschemas.load(name)["$schema"] == "https://json-schema.org/draft/2020-12/schema"
    jsonschema.Draft202012Validator.check_schema(busschemas.load(name))


@pytest.mark.parametrize("name", busvectors.names())
def test_a_file_of_vectors_is_well_formed(name):
    file = busvectors.load(name)
    assert schemas.problem("suite/vectors", file) is None
    assert len({case["id"] for case in file["cases"]}) == len(file["cases"])
    assert {case["rule"] for case in file["cases"]} <= set(catalog.rules())


def with_a_final_line_feed(value):
    """Each way to put a line feed after one string: the two validators differ on `$` there."""
    if isinstance(value, str):
        yield value + "\n"
    elif isinstance(value, dict):
        yield from ({**value, key: each} for key in value for each in with_a_final_line_feed(value[key]))
    elif isinstance(value, list):
        yield from ([each, *value[1:]] for first in value[:1] for each in with_a_final_line_feed(first))


@pytest.mark.parametrize("name", WITH_SCHEMA)
def test_both_validators_agree_with_the_vectors_and_each_other(name):
    file = busvectors.load(name)
    fast, slow = (
        schemas.scanner(file["schema"]),
        jsonschema.Draft202012Validator(schemas.schema(file["schema"])),
    )
    for case in (each for each in file["cases"] if "value" in each):
        assert fast.is_valid(case["value"]) == slow.is_valid(case["value"]) == case["valid"], case["id"]
        for value in with_a_final_line_feed(case["value"]) if case["valid"] else ():
            assert fast.is_valid(value) == slow.is_valid(value), value


def test_the_queues_vectors_alone_exercise_each_rule_that_they_name():
    assert_passes(run_suite(profiles=["queue"], kinds=["vectors"], strict=True))
