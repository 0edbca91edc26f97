"""How `buscheck run` hosts a machine."""

import importlib
import random
from collections import Counter

import pytest

from buscheck.engine import catalog
from buscheck.engine.explorer import Explorer, Stop
from buscheck.engine.plan import Plan
from buscheck.engine.search import search
from buscheck.engine.situations import Situations
from buscheck.engine.trial import Trial
from buscheck.errors import NoVerdict
from tests.engine import toy


@pytest.fixture
def searched(monkeypatch):
    """Runs a search, and gives its outcome and the steps of each trial."""

    def run(steps, *fault, seed=1):
        trials, close = [], Trial.close
        explorer = Explorer("toy", toy.ToyDriver, toy.connect(*fault), Plan(seed=seed))
        with monkeypatch.context() as patch:
            patch.setattr(Trial, "close", lambda trial: (trials.append(trial.steps), close(trial)))
            search(explorer, toy.ToyMachine, steps)
        return explorer.outcome, trials

    return run


def test_it_does_the_steps_that_it_was_given_and_wastes_no_trial(searched):
    outcome, trials = searched(126)
    assert (outcome.figures, outcome.failures) == ({"steps": 126}, {})
    assert list(map(len, trials)) == [12] * 10 + [6]
    assert all({step["op"] for step in steps} == {"put", "take"} for steps in trials)


def test_moves_come_by_their_shares_and_values_in_turn(searched):
    steps = [step for each in searched(480)[1] for step in each]
    assert 110 <= Counter(step["op"] for step in steps)["take"] <= 120
    shelves = [step.get("shelf", "a") for step in steps if step["op"] == "put"]
    assert all(sorted(shelves[start : start + 6]) == [*"abcdef"] for start in range(0, 300, 6))


def test_a_seed_gives_the_same_steps_whatever_modules_are_loaded(searched, tmp_path_factory, monkeypatch):
    first, directory = searched(240)[1], tmp_path_factory.mktemp("project")
    (directory / "full_of_constants.py").write_text(f"NUMBERS = {list(range(5000, 9000, 7))}")
    monkeypatch.syspath_prepend(directory)
    importlib.import_module("full_of_constants")
    assert searched(240)[1] == first != searched(240, seed=2)[1]


def test_it_records_a_failure_and_goes_on_from_what_it_saw(searched):
    def two_faults(op, shelves, reply):
        shelves.update({shelf: count % 256 for shelf, count in shelves.items() if count > 255})
        reply["taken"] = 0

    outcome, trials = searched(120, two_faults)
    assert set(outcome.failures) == {toy.ADDS.id, toy.TAKES.id}
    assert list(map(len, trials)) == [12] * 10


def test_an_erratic_target_does_not_upset_hypothesis(searched):
    chance = random.Random(1)
    outcome, _ = searched(600, lambda op, shelves, reply: chance.random() < 0.3 and shelves.clear())
    assert outcome.figures == {"steps": 600}


def test_a_target_that_cannot_be_talked_to_is_not_tried_again(searched):
    takes = []

    def hangs(op, shelves, reply):
        if op == "take":
            takes.append(op)
            raise NoVerdict("it hung")

    with pytest.raises(NoVerdict, match="it hung"):
        searched(100, hangs)
    assert len(takes) == 1


def test_fail_fast_stops_at_the_step_that_failed(monkeypatch):
    monkeypatch.setattr(Plan, "stops_at", lambda plan, rule: True)
    explorer = Explorer("toy", toy.ToyDriver, toy.connect(lambda _, __, reply: reply.update(taken=0)), Plan())
    with pytest.raises(Stop):
        search(explorer, toy.ToyMachine, 100)
    assert explorer.outcome.counts[toy.TAKES.id] == 2


def test_a_situation_is_a_verb_a_phase_and_the_way_there():
    situations, met = Situations(), []
    for phase in ["new", "new", *["claimed", "new"] * 3]:
        situations.follow({1: phase, 2: "new"})
        met.append(situations.of("wait", 1))
    assert met[::2] == [
        "wait: new after nothing, visit 1",
        *(f"wait: claimed after new, visit {n}" for n in (1, 2, 3)),
    ]
    assert met[-1] == met[-3] == "wait: new after claimed, visit 3"
    assert (situations.of("wait", 2), situations.of("wait", 3)) == (met[0], "wait: nothing")


def test_model_is_the_scenarios_and_the_searches():
    scenario, search, model = (
        {check.name for check in Plan(kinds=[kind]).checks()} for kind in ("scenario", "search", "model")
    )
    assert (scenario | search, scenario & search) == (model, set())
    assert {name.split(".")[0] for name in search} == set(catalog.profiles())
    assert all(".search-" in name for name in search)
