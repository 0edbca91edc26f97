"""Replay files that the last release saved give the results that it gave."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from buscheck.engine import catalog, stored
from buscheck.engine.plan import Plan
from buscheck.engine.trial import Trial
from buscheck.stepping import gate
from tests.graph.faults import LAWFUL
from tests.planted import faults

HERE = Path(__file__).parent
RESULTS = json.loads((HERE / "results.json").read_bytes())
ACQUITTED = {f"tests.graph.faults:with_{name}" for named in LAWFUL.values() for name in named}
"""The release blamed some of these choices, which the documents allow."""


@pytest.fixture(autouse=True)
def sockets(monkeypatch):
    """Short, for the sockets that a faulty Host leaves behind."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        monkeypatch.setenv("SOCKETS", directory)
        yield


@pytest.mark.parametrize(("file", "target"), [(file, target) for file in RESULTS for target in RESULTS[file]])
def test_a_saved_replay_gives_the_same_result(file, target, tmp_path):
    saved, fault = stored.load(HERE / "replays" / file), faults().get(target)
    if reason := _obstacle(saved["model"], target):
        pytest.skip(reason)
    plan = Plan(fault.target(tmp_path), timeout=fault.timeout) if fault else Plan()
    expected = RESULTS[file][target]
    if target in ACQUITTED:
        plan, expected = Plan({"python": target}), {**expected, "broken": []}
    with plan.connect() as connection:
        connection.has_worked = saved.get("died", False)
        trial = Trial(connection, catalog.drivers()[saved["model"]]).play(saved["steps"])
    assert {"steps": len(trial.steps), "broken": sorted(trial.outcome.failures)} == expected
    if (
        b'"story"' not in (HERE / "replays" / file).read_bytes()
    ):  # saved from a run of the reference, with a rule that held
        assert saved["rule"] in trial.outcome.counts


def _obstacle(model, target):
    if target.startswith("c:") and not (shutil.which("cc") and shutil.which("make")):
        return "needs cc and make on PATH"
    return gate.unavailable() if "." in model else None


def test_the_files_have_every_model_name_of_the_release():
    names = {json.loads((HERE / "replays" / file).read_bytes())["model"] for file in RESULTS}
    assert len(names) == 21
    assert set(RESULTS) == {path.name for path in (HERE / "replays").iterdir()}


def test_every_fault_of_the_release_is_still_planted():
    assert json.loads((HERE / "blame.json").read_bytes()).keys() <= faults().keys() | ACQUITTED
