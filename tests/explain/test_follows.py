"""One bug is one finding: a failure that follows from another says so in every report."""

import copy
import graphlib
import json
import os
import re
from xml.etree import ElementTree

import pytest

from buscheck import schemas
from buscheck.engine import catalog, consequences, verdict
from buscheck.engine.outcome import Failure
from buscheck.explaining import places
from buscheck.reports import html, junit, terminal
from tests.support import ROOT, command, rows, run_suite

ROOT_RULE, FOLLOWER = "drain.file.torn-line", "drain.seq.recovered"
GLUING = "tests.explain.faults:glues_and_reads_only_whole_lines"


def test_every_rule_follows_from_rules_that_exist_and_never_from_itself():
    follows = {rule.id: rule.follows for rule in catalog.rules().values()}
    assert [(rule, each) for rule in follows for each in follows[rule] if each not in follows] == []
    graphlib.TopologicalSorter(follows).prepare()
    assert ROOT_RULE in follows[FOLLOWER]


@pytest.fixture(scope="module")
def glued():
    """A drain that glues its line to a torn one, and so cannot read that line's number later."""
    return run_suite({"python": GLUING}, rules=[ROOT_RULE, FOLLOWER], kinds=["scenario", "vectors"])


def printed(report, capsys, **options):
    terminal.print_report(report, {}, **options)
    return capsys.readouterr().out


def test_the_json_report_names_what_a_failure_follows_from(glued):
    failed = rows(glued, "failed")
    assert (list(failed), glued["verdict"]) == ([ROOT_RULE, FOLLOWER], "fails")
    assert failed[FOLLOWER]["failure"]["follows"] == [ROOT_RULE]
    assert "follows" not in failed[ROOT_RULE]["failure"]
    assert schemas.problem("suite/report", glued) is None


def test_the_terminal_shows_one_finding(glued, capsys):
    text = printed(glued, capsys)
    _, _, after = text.partition(f"FAILED {FOLLOWER} (must), which follows from {ROOT_RULE}\n")
    assert after and "expected:" not in after and "FAILED" not in after
    assert "The 2 broken rules are 1 finding" in after
    assert f"follows:  from {ROOT_RULE}" in printed(glued, capsys, verbose=True)


def test_junit_keeps_both_red_and_says_which_follows(glued):
    cases = ElementTree.fromstring(junit.render(glued)).findall(".//testcase[failure]")
    assert {each.get("name"): f"from {ROOT_RULE}" in each.find("failure").text for each in cases} == {
        ROOT_RULE: False,
        FOLLOWER: True,
    }


def test_the_page_folds_the_one_into_the_other(glued):
    (article,) = re.findall(r"<article id=.*?</article>", html.render(glued), re.DOTALL)
    assert article.startswith(f'<article id="1-{ROOT_RULE}"')
    assert f'<summary id="1-{FOLLOWER}">This also breaks' in article
    explained = article.split('<details class="why">')[1:]
    for rule, told in zip((ROOT_RULE, FOLLOWER), explained, strict=True):
        chapter, line = places.declaration(catalog.rules()[rule])
        assert f"{chapter.file}:{line}" in told and "<mark>" in told
        assert re.search("An example, run on the reference</h4>\\s*<ol><li", told)


def test_replay_and_pytest_say_which_follows(glued, tmp_path):
    (tmp_path / "steps").mkdir()
    saved = tmp_path / f"steps/{FOLLOWER}.json"
    saved.write_text(json.dumps(rows(glued, "failed")[FOLLOWER]["failure"] | {"rule": FOLLOWER}))
    suite = f"buscheck.suite(python={GLUING!r}, checks=['replay'], replays='steps')"
    (tmp_path / "test_mine.py").write_text(f"import buscheck\ntest_bus = {suite}\n")
    for words in (["buscheck", "replay", saved, "--python", GLUING], ["pytest", "test_mine.py"]):
        done = command(*words, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
        assert done.returncode == 1 and f"follows:  from {ROOT_RULE}" in done.stdout


def test_a_diff_says_which_follows(glued, tmp_path):
    for name, report in (("old", glued | {"rules": []}), ("new", glued)):
        (tmp_path / name).write_text(json.dumps(report))
    done = command("buscheck", "report", "--diff", "old", "new", cwd=tmp_path)
    assert done.returncode == 1 and f"follows:  from {ROOT_RULE}" in done.stdout


def test_a_failure_whose_steps_break_nothing_else_follows_from_nothing():
    alone = Failure(FOLLOWER, "drain", [], [], "", "", beside=["drain.line.json"])
    assert "follows" not in consequences.as_json(alone)


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        (ROOT_RULE, {"level": "should"}),
        (ROOT_RULE, {"status": "expected"}),
        (FOLLOWER, {"other_causes": [{}]}),
    ],
    ids=["graver", "new-beside-known", "another-cause"],
)
def test_no_failure_is_folded_out_of_sight(glued, rule, change):
    assert verdict.followers(glued) == {FOLLOWER: ROOT_RULE}
    report = copy.deepcopy(glued)
    rows(report, "failed")[rule] |= change
    assert verdict.followers(report) == {}
