from typing import Literal, NamedTuple

import pytest

from buscheck.engine import typed_steps
from buscheck.errors import BadStep


class AgentAdd(NamedTuple):
    agent: str
    from_: str = "codex"
    args: list[str] | None = None


class Strike(NamedTuple):
    op: Literal["kill", "tear"]
    at: int = -1


KINDS = (AgentAdd, Strike)


@pytest.mark.parametrize(
    ("record", "step"),
    [
        (AgentAdd("a"), {"op": "agent-add", "agent": "a"}),
        (AgentAdd("\ud800", "b", ["c"]), {"op": "agent-add", "agent": "\ud800", "from": "b", "args": ["c"]}),
        (Strike("tear", 2), {"op": "tear", "at": 2}),
    ],
)
def test_a_step_is_stored_without_its_defaults(record, step):
    assert typed_steps.as_json(record) == step
    parsed = typed_steps.parse(step, KINDS)
    assert (type(parsed), parsed) == (type(record), record)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"op": "agent-ad"}, 'there is no step "agent-ad"; choose from agent-add, kill, tear'),
        ({"op": "agent-add"}, "'agent' is a required property"),
        ({"op": "agent-add", "agent": "a", "form": "b"}, "'form' was unexpected"),
        ({"op": "kill", "at": "2"}, r"at \$.at: '2' is not of type 'integer'"),
    ],
)
def test_a_wrong_step_is_refused_with_its_cause(step, cause):
    with pytest.raises(BadStep, match=cause):
        typed_steps.parse(step, KINDS)


def test_shrinking_puts_one_field_at_a_time_back_to_its_default():
    step = {"op": "agent-add", "agent": "a", "from": "b", "args": []}
    assert list(typed_steps.plainer(step, KINDS)) == [
        {"op": "agent-add", "agent": "a", "args": []},
        {"op": "agent-add", "agent": "a", "from": "b"},
    ]
