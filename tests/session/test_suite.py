"""The `session` profile passes correct implementations, and blames each planted fault on its own rule."""

import os
import re
import tempfile

import psutil
import pytest

from buscheck.engine.plan import Plan
from tests.session import faults
from tests.support import ROOT, assert_passes, caught, rows, run_suite, sequential_rules

RULES = [rule.id for rule in sequential_rules("session")]


@pytest.fixture(autouse=True)
def scratch(monkeypatch):
    """Short, for the sockets that a faulty Host leaves behind."""
    monkeypatch.chdir(ROOT)
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        monkeypatch.setenv("SOCKETS", directory)
        yield directory


def planted(name):
    return {"python": f"{faults.__name__}:{re.sub('[.-]', '_', name)}"}


def test_the_reference_passes_and_leaves_nothing_behind(scratch, monkeypatch):
    monkeypatch.setenv("TMPDIR", scratch)
    # Hosts must have left of their own accord, not by the sweep at the end of a run.
    monkeypatch.setattr("buscheck.targets.base.Target.end_strays", lambda _: None)
    assert_passes(run_suite(profiles=["session"], strict=True))
    others = [each for each in psutil.process_iter(["environ"]) if each.pid != os.getpid()]
    assert [each for each in others if (each.info["environ"] or {}).get("SOCKETS") == scratch] == []
    assert os.listdir(scratch) == []


def test_an_implementation_that_chooses_otherwise_passes():
    assert_passes(run_suite(planted("unusual"), profiles=["session"], strict=True))


@pytest.mark.parametrize("rule", RULES)
def test_a_planted_fault_is_blamed_on_its_rule(rule):
    # Some of these faults are that something never happens, which takes a third of the timeout to see.
    caught(planted(rule.removeprefix("session.")), rule, shrink=False, timeout=9)


def test_a_program_that_starts_unasked_is_seen_however_slowly_it_starts(slow_agents):
    failure = caught(planted("state.no-retry"), "session.state.no-retry", shrink=False)
    assert [step["op"] for step in failure["steps"]] == ["open", "end"]


def test_a_failure_is_shrunk():
    failure = caught(planted("state.killed"), "session.state.killed")
    assert [step["op"] for step in failure["steps"]] == ["open", "end"]


@pytest.mark.parametrize("ours_first", [True, False])
def test_each_manager_can_use_the_other_implementations_host(project, upstream, ours_first):
    project.add("bob", str(project.agents.install("bob")), "converse")
    with Plan({}).connect() as ours, Plan(upstream).connect() as theirs:
        opener, user = (ours, theirs) if ours_first else (theirs, ours)
        for each in (opener, user):
            each.call("open", {"root": str(project.root)})
        session = {"session": opener.call("session.open", {"agent": "bob"})["session"]["id"]}
        assert (
            user.call("session.open", {"agent": "bob", "prompt": "hello"})["session"]["id"]
            == session["session"]
        )
        run = project.run()
        assert project.agents.wait(
            lambda: run.input == "hello\n" and "hello" in user.call("session.read", session)["output"]
        )
        assert user.call("session.close", session)["session"]["state"] == "exited" and not run.alive


def test_the_findings_on_coordinate_agents(upstream):
    report = run_suite(upstream, profiles=["session"], strict=True, shrink=False)
    section = (
        (ROOT / "docs/findings.md").read_text().split("## coordinate-agents: sessions")[1].split("\n## ")[0]
    )
    assert not report["problems"] and not rows(report, "untested")
    assert set(rows(report, "failed")) == set(re.findall(r"`(session\.[a-z.-]+)`", section))
