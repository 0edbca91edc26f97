"""With coordinate-agents at f15fd3d, which needs Node 22 or 24 as `node` on PATH."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import rows, run_suite
from tests.task.helpers import COMPLETES, A, sent

CHECKOUT = os.environ.get("BUSSPEC_COORDINATE_AGENTS")
COMMANDS = {
    "upstream": ["node", f"{CHECKOUT}/bin/coordinate-agents.mjs"],
    "reference": [sys.executable, "-m", "busref"],
}


@pytest.fixture(autouse=True, scope="module")
def _needs_upstream():
    if not CHECKOUT:
        pytest.skip("set BUSSPEC_COORDINATE_AGENTS to a checkout of coordinate-agents")
    if not shutil.which("node") or subprocess.check_output(["node", "--version"]) < b"v22":
        pytest.skip("coordinate-agents' Sessions need Node 22 or later on PATH")


def task(implementation, *words):
    done = subprocess.run(
        [*COMMANDS[implementation], "task", *words, "--id", A, "--json"], capture_output=True
    )
    answer = json.loads(done.stdout)
    assert answer["ok"], answer
    return answer["task"]


@pytest.mark.parametrize(("one", "other"), [("upstream", "reference"), ("reference", "upstream")])
def test_each_carries_on_the_others_task(project, tasks, one, other):
    def by_one_as_the_other_sees_it(one, other, *words):
        written = task(one, *words)
        if written["status"] == "WAITING_IMPLEMENTER":  # the machine is slow
            assert project.agents.wait(
                lambda: len(sent(project, "IMPLEMENTATION_DONE")) == len(sent(project, "IMPLEMENT"))
            )
            written = task(one, "status")
        assert task(other, "status") == written
        return written["status"], written["round"]

    project.agents.script(handover=COMPLETES)
    life = [
        (one, other, "create", "--title", "Grüße", "--spec", "Add a file."),
        (other, one, "stop", "--reason", "Not yet."),
        (one, other, "resume"),
        (other, one, "dispatch"),
        (one, other, "review", "--decision", "CHANGES_REQUESTED", "--feedback", "Add a test."),
        (one, other, "dispatch"),
        (other, one, "review", "--decision", "REVIEW_APPROVED"),
    ]
    assert [by_one_as_the_other_sees_it(*step) for step in life] == [
        ("CREATED", 1),
        ("STOPPED", 1),
        ("SPEC_READY", 2),
        ("REVIEWING", 2),
        ("CHANGES_REQUESTED", 3),
        ("REVIEWING", 3),
        ("APPROVED", 3),
    ]
    (run,) = project.agents.runs()  # one Session served both, whichever of them started it
    assert "Add a test." in run.input
    assert tasks.approve_release(A, "RELEASE_APPROVED")["release"]["commit"] == project.commits()[0]


def test_the_findings_about_a_must():
    target = {"agent-bus-mcp": shlex.join(["node", f"{CHECKOUT}/mcp/server.mjs", "--stdio"])}
    broken = ["task.completion.own-task", "task.dispatch.prompted", "task.inspect.read-only"]
    for rule in broken:
        assert rule in rows(run_suite(target, rules=[rule], fail_fast=True, shrink=False), "failed")
