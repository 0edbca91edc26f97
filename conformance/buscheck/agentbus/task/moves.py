"""The steps that generated trials are drawn from."""

from collections.abc import Sequence

from hypothesis import strategies as st

from buscheck.engine.generate import Moves
from buscheck.engine.outcome import Step
from busspec.agentbus.task import record

# One id starts the other, and most steps fall on the first.
TASKS = st.sampled_from(["task-a1", "task-a1", "task-a1", "task-a10"])


def _step(op: str, **choices: Sequence[object]) -> st.SearchStrategy[Step]:
    """Each field is drawn from its list. None leaves it out."""
    drawn = {"op": st.just(op), "task": TASKS} | {
        name: st.sampled_from(each) for name, each in choices.items()
    }
    return st.fixed_dictionaries(drawn).map(lambda step: {k: v for k, v in step.items() if v is not None})


def _then(first: st.SearchStrategy[Step], *ops: str) -> st.SearchStrategy[list[Step]]:
    return first.map(lambda step: [step, *({"op": op, "task": step["task"]} for op in ops)])


_GOOD = _step("send", stage=["new", "new", "processing", "processed"], secret=[False, False, True])
_SPOILT = st.one_of(
    _step("send", commit=["none", "invented", "tree"]),
    _step("send", earlier_round=[True]),
    _step("send", type=["QUESTION", "ANSWER"]),
    _step("send", **{"from": ["codex", "other"]}),
)
_DECISIONS = ["CHANGES_REQUESTED"] * 3 + ["REVIEW_APPROVED"] * 2 + ["RELEASE_APPROVED"]
_AGENTS = ["completes", "completes", "idles", "idles", "fails", "exits"]

# Single steps seldom get a Task through a whole round and into the next.
_ROUND = _then(_step("dispatch", agent=["completes"]), "status").map(
    lambda steps: [*steps, {"op": "review", "task": steps[0]["task"], "decision": "CHANGES_REQUESTED"}]
)

STARTS: Moves = [
    (1, _step("create", task=["task-a1"], spec=[True, True, False], implementer=[None, None, None, "other"])),
    (1, _step("plant", task=["task-a1"], status=list(record.STATUSES), round=[1, 2, 9])),
]

MOVES: Moves = [
    (1, _step("create", task=["task-a10"])),
    (1, _step("plant", task=["task-a10"], status=["WAITING_IMPLEMENTER", "REVIEWING"], own_reviewer=[False])),
    (6, _step("dispatch", agent=_AGENTS, spec=[False, False, True], hurry=[False, True])),
    (4, _ROUND),
    (3, _then(_GOOD, "status")),
    (3, _then(_SPOILT, "status")),
    (2, _GOOD | _SPOILT),
    (2, _step("status")),
    (5, _step("review", decision=_DECISIONS, feedback=[True, True, True, False])),
    (2, _then(_step("stop"), "resume")),
    (1, _step("stop") | _step("error")),
    (2, _step("resume")),
    (2, _step("inspect")),
    (1, _step("agent-exits", code=[0, 3])),
    (1, _then(_step("claim"), "inspect")),
    (1, _step("commit") | _step("recover", force=[False, False, True])),
    (
        2,
        _step("plead")
        | _step("check")
        | _step("approve", confirm=["RELEASE_APPROVED", "RELEASE_APPROVED ", "yes"]),
    ),
    (1, _step("restart")),
]
