"""Replay files that the last release saved give the results that it gave."""

import json
import shutil
import tempfile
from contextlib import nullcontext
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
RULES = set(json.loads((HERE / "catalog.json").read_bytes())["rules"])
ACQUITTED = {f"tests.graph.faults:with_{name}" for named in LAWFUL.values() for name in named}
"""The release blamed some of these choices, which the documents allow."""


@pytest.fixture(autouse=True)
def sockets(monkeypatch):
    """Short, for the sockets that a faulty Host leaves behind."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        monkeypatch.setenv("SOCKETS", directory)
        yield


@pytest.fixture(scope="module")
def reference():
    """Shared, as it is by the trials of a run."""
    with Plan().connect() as connection:
        yield connection


@pytest.mark.parametrize(("file", "target"), [(file, target) for file in RESULTS for target in RESULTS[file]])
def test_a_saved_replay_gives_the_same_result(file, target, tmp_path, reference):
    saved, fault = stored.load(HERE / "replays" / file), faults().get(target)
    if reason := _obstacle(saved["model"], target):
        pytest.skip(reason)
    plan = Plan(fault.target(tmp_path), timeout=fault.timeout) if fault else Plan()
    expected = RESULTS[file][target]
    if target in ACQUITTED:
        plan, expected = Plan({"python": target}), {**expected, "broken": []}
    with plan.connect() if plan.target else nullcontext(reference) as connection:
        connection.has_worked = saved.get("died", False)
        trial = Trial(connection, catalog.drivers()[saved["model"]]).play(saved["steps"])
    # A fault may also break a rule that is newer than the release.
    broken = sorted(each for each in trial.outcome.failures if each in RULES or not expected["broken"])
    assert {"steps": len(trial.steps), "broken": broken} == expected
    if "by_hand" in saved:  # with no story: saved from a run of the reference, with a rule that held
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
