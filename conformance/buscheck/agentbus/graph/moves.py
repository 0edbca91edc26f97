"""Generated graphs, and generated things to do with them."""

from hypothesis import strategies as st

from buscheck.agentbus.graph import scenarios
from buscheck.agentbus.graph.model import defined
from buscheck.agentbus.graph.scenarios import APPROVE, INTEGRATE, RECOVER, REQUEST_CHANGES, RUN, on, work
from buscheck.agentbus.graph.worker import REPORTS
from buscheck.engine.generate import Moves
from buscheck.engine.outcome import Step
from busspec.agentbus.graph import definition


@st.composite
def _needs(draw: st.DrawFn, most: int) -> dict[str, list[str]]:
    """Any acyclic graph, with ids in any order."""
    names = draw(st.permutations("abcdefghijkl"[: draw(st.integers(2, most))]))
    return {name: [each for each in names[:index] if draw(st.booleans())] for index, name in enumerate(names)}


GRAPHS: Moves = [
    (1, st.fixed_dictionaries({"op": st.just("create"), "needs": _needs(4), "bound": st.integers(1, 3)}))
]

_PICK = st.integers(0, 3)
_ANY = st.sampled_from("abcd")
_EDITS = st.lists(st.sampled_from(["own", "own", "shared", "same"]), min_size=1, max_size=3)


def _worked(which: int, edits: list[str], report: str, later: bool) -> list[Step]:
    return [work(which, *edits, report=report, later=["own"] * later), RECOVER]


def _reworked(which: int) -> list[Step]:
    return [on("resume", which), on("resume"), RUN, work(0, merging=True), RECOVER, INTEGRATE]


def _each(op: str, which: st.SearchStrategy[int | str | None]) -> st.SearchStrategy[Step]:
    return which.map(lambda chosen: on(op, chosen))


LIFE: Moves = [
    (10, st.builds(_worked, _PICK, _EDITS, st.just("head"), st.booleans()).map(lambda steps: [RUN, *steps])),
    (2, st.builds(_worked, _PICK, _EDITS, st.sampled_from(list(REPORTS)), st.just(False))),
    (1, st.builds(work, _PICK)),
    (3, _each("dispatch", _PICK | _ANY)),
    (1, st.builds(on, st.just("exit"), _PICK, code=st.sampled_from([0, 1]))),
    (1, _each("scribble", _PICK)),
    (1, _each("stop", _PICK | st.none()).map(lambda step: [step, RUN, on("resume")])),
    (1, _each("stop", _PICK)),
    (3, _each("resume", _PICK | _ANY | st.none())),
    (1, _each("cleanup", _ANY | st.none())),
    (3, st.just(INTEGRATE)),
    (2, _PICK.map(lambda which: [INTEGRATE, REQUEST_CHANGES, *_reworked(which)])),
    (1, st.just(APPROVE)),
    (2, st.sampled_from(["status", "plan", "move-on"]).map(on)),
]

ENDING = [INTEGRATE, APPROVE]


@st.composite
def _definitions(draw: st.DrawFn) -> list[Step]:
    """A valid graph, and then the same with one fault, at any place in it."""
    needs = draw(_needs(12))
    first, *_, last = needs
    name = draw(st.sampled_from(list(needs)))
    faulty, rule = draw(
        st.sampled_from(
            [
                ({**needs, name: [*needs[name], "unknown"]}, definition.IDS),
                ({**needs, last: [first, *needs[last], first]}, definition.IDS),
                ({**needs, name.upper(): []}, definition.IDS),
                ({**needs, name: [*needs[name], name]}, definition.ACYCLIC),
                ({first: [last], **_rooted(needs)}, definition.ACYCLIC),
            ]
        )
    )
    valid = {"op": "validate", "graph": defined(needs, draw(st.integers(1, 32)), "antigravity"), "rule": ""}
    return [valid, *scenarios.both_ways(defined(faulty, 2, "antigravity"), rule.id)]


def _rooted(needs: dict[str, list[str]]) -> dict[str, list[str]]:
    """Make every subtask lead back to the first, so that one edge from there closes a cycle."""
    first, *rest = needs
    return {name: needs[name] or [first] for name in rest}


DEFINITIONS: Moves = [(1, _definitions())]
