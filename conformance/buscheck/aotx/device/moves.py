"""Random steps, leaning towards the edges of each field."""

from hypothesis import strategies as st

from buscheck.aotx.device import scenarios, steps
from buscheck.engine.generate import Moves
from busspec.aotx.device import batch, wire

# A few writers come up again and again, so that counts grow and interleave.
_writers = st.sampled_from([1024, 1025, 0, 3, steps.LAST_SLOT]) | st.integers(0, 3) | st.integers(1024, 1279)
_odd_writers = (
    st.sampled_from(
        [steps.PAST_LAST_SLOT, *scenarios.UNUSED_WRITERS, *scenarios.SLOT_EDGES, *scenarios.WRAPPING_WRITERS]
    )
    | st.integers(4, 1023)
    | st.integers(0, 2**32 - 1)
)
_wide = st.integers(0, 2**64 - 1)
_recent = st.integers(-4, -1)
_texts = st.one_of(
    st.text(min_size=1, max_size=40).map(str.encode),
    st.builds(
        lambda start, end: steps.LETTERS[:start] + end.encode(), st.integers(150, 161), st.text(max_size=4)
    ),
    st.integers(1, wire.MAX_TEXT_BYTES).map(lambda length: steps.LETTERS[:length]),
    st.sampled_from([*scenarios.FORGERIES, *scenarios.AWKWARD_TEXTS]),
    st.binary(max_size=wire.MAX_TEXT_BYTES),
)
_scores = st.floats(0, 1, width=32).map(repr) | st.sampled_from(scenarios.SCORES)
_common = {"writer": _writers, "text": _texts, "tick": _wide, "corrects": st.sampled_from([0, 0, 0, -1, -3])}
_bytes = st.integers(0, 8) | st.integers(0, 255)

APPENDS: Moves = [
    (5, st.builds(steps.append, kind=st.sampled_from([7, 3, 5, 6]), **_common)),
    (3, st.builds(steps.finding, provenance=st.integers(1, 4), **_common)),
    (2, st.builds(steps.append, kind=st.just(2), re=_recent, score=_scores, **_common)),
    (1, st.builds(steps.append, kind=st.just(4), re=_recent | _wide, **_common)),
    (3, st.builds(steps.append, _odd_writers)),
    (2, st.builds(steps.append, _writers, kind=st.integers(1, 7), provenance=_bytes)),
    (1, st.builds(steps.append, _writers, kind=_bytes, re=_wide, corrects=_wide, score=_scores)),
    (1, st.just(steps.REBOOT)),
]

_batches = st.builds(
    steps.batch,
    st.lists(_writers | _writers | _odd_writers, min_size=1, max_size=batch.MAX_WRITERS),
    st.sampled_from([2, 3, 32, 33, 64, 256]),
    st.integers(1, 160).map(lambda length: steps.LETTERS[:length]),
    kind=st.sampled_from([7, 3, 5, 6]),
    tick=_wide,
)

BATCHES: Moves = [(3, _batches), (2, st.builds(steps.append, _writers))]
