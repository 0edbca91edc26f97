"""One bug is one finding: a failure that follows from another says so in every report."""

import copy
import graphlib
import re
from xml.etree import ElementTree

import pytest

from buscheck import schemas
from buscheck.engine import catalog, consequences, verdict
from buscheck.engine.outcome import Failure
from buscheck.reports import html, junit, terminal
from tests.support import rows, run_suite

ROOT_RULE, FOLLOWER = "drain.file.torn-line", "drain.seq.recovered"


def test_every_rule_follows_from_rules_that_exist_and_never_from_itself():
    follows = {rule.id: rule.follows for rule in catalog.rules().values()}
    assert [(rule, each) for rule in follows for each in follows[rule] if each not in follows] == []
    graphlib.TopologicalSorter(follows).prepare()
    assert ROOT_RULE in follows[FOLLOWER]


@pytest.fixture(scope="module")
def glued():
    """A drain that glues its line to a torn one, and so cannot read that line's number later."""
    target = {"python": "tests.explain.faults:glues_and_reads_only_whole_lines"}
    return run_suite(target, rules=[ROOT_RULE, FOLLOWER], kinds=["scenario", "vectors"])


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
    (article,) = re.findall(
        r"<article id=.*?</article>", html.render(glued | {"cut_short": "no time"}), re.DOTALL
    )
    assert article.startswith(f'<article id="1-{ROOT_RULE}"')
    assert f'<summary id="1-{FOLLOWER}">This also breaks' in article
    assert "There is no example here" in article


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
