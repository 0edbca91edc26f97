import importlib
from itertools import islice

from hypothesis import strategies as st

from buscheck.engine.generate import trials

MOVES = [
    (3, st.fixed_dictionaries({"op": st.just("count"), "n": st.integers(0, 10**9)})),
    (1, st.just([{"op": "a"}] * 2)),
]


def drawn(salt):
    return list(islice(trials(MOVES, 50, salt), 12))


def test_a_seed_gives_the_same_steps_whatever_modules_are_loaded(tmp_path_factory, monkeypatch):
    first, directory = drawn("1"), tmp_path_factory.mktemp("project")
    (directory / "full_of_constants.py").write_text(f"NUMBERS = {list(range(5000, 9000, 7))}")
    monkeypatch.syspath_prepend(directory)
    importlib.import_module("full_of_constants")
    assert drawn("1") == first != drawn("2")


def test_no_trial_is_short_or_wasted_on_one_move():
    for steps in drawn("1"):
        assert len(steps) >= 50
        assert len({str(step) for step in steps}) > 10
