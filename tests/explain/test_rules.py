"""`buscheck rules`: every rule has a place in the spec and an example that really runs."""

import json
import os
import re
from pathlib import Path

import pytest

from buscheck.engine import catalog
from buscheck.engine.profile import rules_in
from buscheck.explaining import examples, explanation, places, telling
from buscheck.reports import rule as rule_report
from tests.support import ROOT, command

FAULTY = ["--python", "tests.queue.mail_faults:second_complete_refused"]
RULE = "queue.complete.idempotent"


@pytest.mark.parametrize("profile", catalog.profiles())
def test_every_rule_has_an_example_and_a_place(profile):
    rules = catalog.profiles()[profile].rules
    with examples.REFERENCE.connect() as connection:
        found = examples.find([rule.id for rule in rules], connection, patience=0)
        hindrances = {check.hindrance(connection) for check in catalog.profiles()[profile].checks}
    missing = {rule: why for rule, why in found.items() if isinstance(why, str)}
    assert {rule: why for rule, why in missing.items() if why not in hindrances} == {}
    for rule in (each for each in rules if each.id not in missing):
        told = explanation.of(rule, found[rule.id])
        last = told.example.moments[-1]
        assert {each.held for each in telling.demands(last) if each.rule == rule} == {True}, rule.id
        assert told.excerpts, rule.id
        chapter, line = told.declared
        assert rule.id in "".join(chapter.source.split("\n")[line - 1 : line + 1]) or "harness" in rule.id
        assert "   1. " in rule_report.text(told).plain
    if missing:
        pytest.skip(f"no example of {len(missing)} rules: {next(iter(missing.values()))}")


def test_every_rule_of_the_spec_is_in_a_profile():
    declared = rules_in(*(each.module for each in places.chapters().values()))
    assert sorted(declared) == sorted(catalog.rules().values())


def test_an_excerpt_is_the_specs_own_text_at_its_own_lines():
    for rule in catalog.rules().values():
        for excerpt in places.excerpts(rule):
            source = Path(excerpt.chapter.path).read_text().split("\n")
            assert all(source[row.number - 1].endswith(row.text) for row in excerpt.rows if row.number)
            assert excerpt.line in [row.number for row in excerpt.rows if row.is_marked]


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    saved = tmp_path_factory.mktemp("rules") / "example.json"
    done = command("buscheck", "rules", RULE, "--save", saved, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout, saved


def test_a_rule_is_explained_by_its_source_its_clause_and_numbered_steps(explained):
    text, _ = explained
    rule = catalog.rules()[RULE]
    assert text.startswith(f"{RULE} (must)\n  {rule.statement}\n  source: {rule.source}\n  checks: ")
    path, line = re.search(r"Judged by\n  (.*):(\d+)\n", text).groups()
    clause = (ROOT / path).read_text().split("\n")[int(line) - 1]
    assert "IDEMPOTENT" in clause and f">{line:>4}  {clause}\n" in text
    assert re.findall(r"^ +\d+\. (\w+)", text, re.MULTILINE)[-2:] == ["complete", "complete"]


def test_a_saved_example_is_a_test_of_its_rule(explained):
    _, saved = explained
    assert json.loads(saved.read_text())["rule"] == RULE
    assert command("buscheck", "replay", saved, *FAULTY).returncode == 1


def test_an_example_keeps_only_the_steps_that_it_needs():
    with examples.REFERENCE.connect() as connection:
        (long,) = examples.find([RULE], connection).values()
        short = examples.shortened(long, connection, deadline=float("inf"))
    assert len(long.steps) > 4
    assert [step["op"] for step in short.steps] == ["send", "wait", "complete", "complete"]


def test_a_rule_that_is_only_picked_is_shown_with_the_clause_that_it_goes_into():
    (told,) = explanation.explain(["queue.recover.prompt"]).values()
    marked = [row.text for each in told.excerpts for row in each.rows if row.is_marked]
    assert "PROMPT" in marked[0] and any("yield Becomes(" in each for each in marked)


def test_several_rules_are_explained_in_turn():
    asked = ["device.writer.stamped", "device.count.first"]
    text = command("buscheck", "rules", *asked).stdout
    assert re.findall(r"^(\S+) \(must\)$", text, re.MULTILINE) == asked and text.count("\nExample, ") == 2


def test_words_are_searched_for_in_ids_and_sentences():
    found = command("buscheck", "rules", "Leases", "recover").stdout
    ids = [line.split()[0] for line in found.splitlines()]
    assert "queue.recover.live" in ids
    assert "queue.claim.lease" not in ids and not [each for each in ids if ".release." in each]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["quarantene"], "did you mean quarantine?"),
        (["(["], "no rule matches"),
        (["queue", "--save", "x"], "one rule"),
    ],
)
def test_a_search_that_finds_nothing_says_so(words, said, tmp_path):
    done = command("buscheck", "rules", *words, cwd=tmp_path)
    assert done.returncode == 2 and said in done.stderr


def test_a_signal_while_a_pages_examples_are_made_costs_only_those(tmp_path):
    (tmp_path / "interrupted.py").write_text(
        "import signal, sys\n"
        "from buscheck import cli\n"
        "from buscheck.explaining import examples\n"
        "examples.find = lambda *_: signal.raise_signal(signal.SIGTERM)\n"
        "sys.exit(cli.main())\n"
    )
    flags = ["--rule", RULE, "--check=scenario", "--jobs=1", "--html=page.html", *FAULTY]
    done = command("interrupted", "run", *flags, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 1 and f"FAILED {RULE}" in done.stdout
    page = (tmp_path / "page.html").read_text()
    assert "<mark>" in page and "There is no example here: the run was stopped." in page
