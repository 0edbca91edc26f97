"""The readings of clauses that every profile shares."""

from typing import NamedTuple

import pytest

from busspec import judging
from busspec.model import ANY, IF_ALL_HELD, Becomes, Holds, Like, Reads, Span, Stays
from busspec.rules import must, should

MOVES, TIDY, KEPT, CRASH = (
    must("moves", "", ""),
    should("tidy", ""),
    must("kept", "", ""),
    must("crash", "", ""),
)


class Letter(NamedTuple):
    stage: str
    lease: int | None = None


class Post(NamedTuple):
    letters: dict


BEFORE = Post({1: Letter("claimed", 5), 2: Letter("new")})
FIRST = ("letters", 1)


def recover():
    yield Becomes(MOVES, FIRST, [Letter("new"), Letter("new", 5)])
    yield Becomes(TIDY, FIRST, [Letter("new")])
    yield IF_ALL_HELD
    yield Stays(KEPT, ("letters",), "the rest")


def after(**letters):
    changed = BEFORE.letters | {int(name[1:]): letter for name, letter in letters.items()}
    return Post({number: letter for number, letter in changed.items() if letter})


def verdicts(clauses, state):
    return {each.rule.id: bool(each.held) for each in judging.judge(clauses, BEFORE, state)}


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (after(n1=Letter("new")), {"moves": True, "tidy": True, "kept": True}),
        (after(n1=Letter("new", 5)), {"moves": True, "tidy": False}),
        (BEFORE, {"moves": False}),
        (after(n1=Letter("new"), n2=None), {"moves": True, "tidy": True, "kept": False}),
        (after(n1=Letter("new"), n3=Letter("new")), {"moves": True, "tidy": True, "kept": False}),
    ],
)
def test_a_part_is_blamed_once_and_the_rest_stays(state, expected):
    assert verdicts(recover(), state) == expected


@pytest.mark.parametrize(
    ("letter", "held"), [(Letter("new", 5), True), (Letter("done", 5), False), (None, False)]
)
def test_latitude_lets_only_its_own_values_by(letter, held):
    clauses = [Becomes(None, (*FIRST, "stage"), ["new"]), Stays(KEPT, ("letters",), "")]
    assert verdicts(clauses, after(n1=letter)) == {"kept": held}


def test_a_part_that_may_grow_loses_nothing():
    clauses = [Stays(KEPT, ("letters",), "", may_grow=True)]
    assert verdicts(clauses, after(n3=Letter("new"))) == {"kept": True}
    assert verdicts(clauses, after(n2=None)) == {"kept": False}
    assert verdicts(clauses, after(n2=Letter("new", 1))) == {"kept": False}


def test_a_new_value_has_clauses_of_its_own():
    clauses = [Reads(FIRST, lambda letter: [Holds(TIDY, not letter.lease, "")]), Stays(KEPT, (), "")]
    assert verdicts(clauses, after(n1=Letter("done", 5))) == {"tidy": False, "kept": True}


@pytest.mark.parametrize(
    ("letter", "held"), [(Letter("claimed", 5), True), (Letter("new", 5), True), (None, False)]
)
def test_cut_short_a_part_has_its_old_value_or_one_that_a_must_allows(letter, held):
    clauses = judging.cut_short(CRASH, recover(), BEFORE)
    assert all(each.held for each in judging.judge(clauses, BEFORE, after(n1=letter))) == held


def test_the_forecast_is_what_the_musts_allow():
    assert list(judging.successors(recover(), BEFORE)) == [
        after(n1=Letter("new")),
        after(n1=Letter("new", 5)),
    ]
    assert list(judging.successors([*recover(), Holds(MOVES, False, "")], BEFORE)) == []
    assert list(judging.successors([Becomes(MOVES, FIRST, [None])], BEFORE)) == [after(n1=None)]


def test_patterns_inside_a_value():
    assert judging.fits(Letter("new", 5), Letter(ANY, Span(4, 5)))
    assert not judging.fits(Letter("new", 6), Letter(ANY, Span(4, 5)))
    assert not judging.fits(Letter("new"), Letter(ANY, Span(4, 5)))
    assert judging.fits({"a": 2}, {"a": Like("even", lambda n: n % 2 == 0), "b": ANY})
    assert not judging.fits({"a": 2, "c": 1}, {"a": 2})


def test_whether_a_deadline_has_passed_may_be_unknown():
    assert [Span(10, 12).has_reached(Span(at, at)) for at in (10, 11, 12, 13)] == [True, None, None, False]
