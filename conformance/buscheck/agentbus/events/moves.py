"""Generated operations, and generated damage between them."""

from hypothesis import strategies as st

from buscheck.agentbus.events.model import BIG_DATA, TASK, TEXTS
from buscheck.agentbus.events.watch import BLOCKS, DAMAGE
from buscheck.engine.generate import Moves
from buscheck.engine.outcome import Step


def _step(
    op: str, optional: dict[str, st.SearchStrategy[object]] | None = None, **fields: st.SearchStrategy[object]
) -> st.SearchStrategy[Step]:
    return st.fixed_dictionaries({"op": st.just(op), **fields}, optional=optional or {})


_TEXT = st.sampled_from(list(TEXTS))
_TYPE = st.sampled_from(["NOTE", "NOTE_2"])
_TASK = st.sampled_from([TASK, f"{TASK}0"])

# No letters but these, so that nothing reads as a secret's label.
_WORD = st.text('xyz 09"\\\n\x00\u2028é€😀', max_size=12)
_LEAF = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | _WORD
_DATA = st.dictionaries(
    _WORD,
    _LEAF | st.lists(_LEAF | st.dictionaries(_WORD, _LEAF, max_size=3), max_size=3),
    min_size=1,
    max_size=4,
)

_FILTERS: dict[str, st.SearchStrategy[object]] = {
    "taskId": _TASK,
    "types": st.lists(_TYPE | st.just("BUS_MESSAGE_SENT"), min_size=1, max_size=2, unique=True),
    "after": st.integers(0, 15),
    "limit": st.integers(1, 5),
}

MOVES: Moves = [
    (4, _step("send", text=_TEXT)),
    (3, _step("claim")),
    (3, _step("complete")),
    (2, _step("create")),
    (2, _step("stop", text=_TEXT)),
    (2, _step("resume")),
    (1, _step("status")),
    (3, _step("damage", how=st.sampled_from(list(DAMAGE)))),
    (1, _step("damage", how=st.sampled_from([how for how in BLOCKS if how != "lock"]))),
    (2, _step("unblock")),
    (1, _step("forge")),
    (3, _step("append", {"task": _TASK}, type=_TYPE, data=_DATA)),
    (
        1,
        _step("append", type=_TYPE, text=_TEXT)
        | _step("append", type=_TYPE, big=st.sampled_from(list(BIG_DATA))),
    ),
    (3, _step("read", _FILTERS)),
]
