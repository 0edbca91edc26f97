"""Drawing the steps of random trials.

Steps are drawn before the trial and never depend on a reply. So a seed gives the same steps for any target,
a slow or erratic target cannot upset Hypothesis, and a trial can go on past a broken rule. A step picks
things by position ("the second claim"), and the model passes over a step that does not apply.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

from buscheck.engine.outcome import Step

Move = st.SearchStrategy[Step] | st.SearchStrategy[list[Step]]
"""One step, or several that belong together."""

Moves = Sequence[tuple[int, Move]]
"""Each move with its weight."""

# After ten examples Hypothesis turns to small changes of earlier ones, which waste a slow target's time.
BATCH = 9


def trials(moves: Moves, length: int, salt: str) -> Iterator[list[Step]]:
    """An endless run of trials, each of `length` moves."""
    weighted = [move for weight, move in moves for _ in range(weight)]
    strategy = st.lists(
        st.sampled_from(weighted).flatmap(lambda move: move), min_size=length, max_size=length
    )
    for batch in count():
        drawn = _examples(strategy, f"{salt}/{batch}")
        for example in drawn[1:] or drawn:  # the first is always the simplest move, repeated
            yield [step for move in example for step in (move if isinstance(move, list) else [move])]


def _examples(strategy: st.SearchStrategy[Any], salt: str) -> list[Any]:
    drawn = []

    @seed(salt)
    @settings(
        parent=settings.get_profile("default"),
        max_examples=BATCH,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def draw(example: Any) -> None:
        drawn.append(example)

    # Hypothesis mixes in constants from whichever local modules happen to be loaded, and has no setting against
    # it. A seed would then give other steps in a worker than in a run with one job.
    with patch.object(providers, "_get_local_constants", getattr(providers, "Constants", None), create=True):
        draw()
    return drawn
