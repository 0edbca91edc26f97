"""What every profile's state machine is made of. A machine chooses steps from the observed state, and judges nothing.

Two hosts run machines: `search`, for `buscheck run`, and `buscheck.state_machine`, for a user's own tests.
"""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from buscheck.engine import typed_steps
from buscheck.engine.trial import Driver, Trial

State = TypeVar("State")
T = TypeVar("T")


class Machine(RuleBasedStateMachine, Generic[State]):
    driver: ClassVar[type[Driver[Any]]]

    length: ClassVar[int] = 40
    """The moves of one trial."""

    examples: ClassVar[int] = 50
    """The trials that a user's test plays, unless its settings say otherwise."""

    trial: Trial
    """The host provides it."""

    drawn: Counter[Hashable] | None = None
    """How often `in_turn` has given each value, if the host keeps count."""

    @property
    def state(self) -> State:
        """The model's state, as observed after the last step."""
        state: State = self.trial.driver.state
        return state

    def perform(self, step: str | typed_steps.Record, /, **fields: object) -> None:
        """Take one step, given as a typed record or as an op with its fields, and have the spec judge it."""
        named = {name.removesuffix("_"): value for name, value in fields.items()}
        given = {"op": step, **named} if isinstance(step, str) else typed_steps.as_json(step)
        self.trial.apply(json.loads(json.dumps(given)))  # exactly what a replay file would hold

    def take(self, *steps: typed_steps.Record | None) -> None:
        """Perform these in turn, passing over None."""
        for step in steps:
            if step is not None:
                self.perform(step)

    def wander(
        self, data: st.DataObject, options: Callable[[State], Iterable[typed_steps.Record]], steps: int
    ) -> None:
        """Take so many steps, each the one of the `options` whose situation has been tried least.

        A part that comes round to a phase again is in new situations, so this also leads to the second and third time.
        """
        for _ in range(steps):
            offered, trial = list(options(self.state)), self.trial
            tries = [trial.situations.tried[trial.driver.situation(each)] for each in offered]
            rarest = [each for each, count in zip(offered, tries, strict=True) if count == min(tries)]
            self.perform(data.draw(st.sampled_from(rarest)))


class Move(NamedTuple):
    act: Callable[..., None]
    share: int
    when: Callable[[Any], object] | None
    values: dict[str, Any]

    def applies(self, machine: Machine[Any]) -> bool:
        return self.when is None or bool(self.when(machine.state))

    def as_rule(self, act: Callable[..., None], may_run: Callable[[Any], bool]) -> Callable[..., None]:
        declare: Callable[[Callable[..., None]], Callable[..., None]] = rule(**self.values)
        return precondition(may_run)(declare(act))


def move(
    share: int = 1, when: Callable[[Any], object] | None = None, **values: st.SearchStrategy[Any]
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A Hypothesis rule that draws these `values`, and runs only `when` the state is fit for it.

    `share` is its weight in a search. `when` must not read a clock, and some move has to apply in any state.
    """

    def declare(act: Callable[..., None]) -> Callable[..., None]:
        declared = Move(act, share, when, values)
        method = declared.as_rule(act, declared.applies)
        vars(method)["move"] = declared
        return method

    return declare


def in_turn(*values: T) -> st.SearchStrategy[T]:
    """One of these, the plainest first. A search draws none again until it has drawn them all."""
    return in_turn_of(lambda _: values)


def in_turn_of(options: Callable[[Any], Iterable[T]]) -> st.SearchStrategy[T]:
    """The same, of the values that a function finds in the state. A value that it lists twice has two turns."""

    @st.composite
    def least_drawn(draw: st.DrawFn) -> T:
        machine = draw(st.runner())
        values = list(options(machine.state))
        if machine.drawn is None:
            return draw(st.sampled_from(values))
        keys = [(options, repr(each)) for each in values]
        listed = Counter(keys)
        rounds = [machine.drawn[key] // listed[key] for key in keys]
        index = draw(st.sampled_from([index for index, each in enumerate(rounds) if each == min(rounds)]))
        machine.drawn[keys[index]] += 1
        return values[index]

    return least_drawn()
