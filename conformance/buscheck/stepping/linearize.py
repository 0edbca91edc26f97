"""Whether operations that overlapped could have happened one at a time, each between its start and its end.

This is Wing and Gong's search, with Lowe's memory of the positions that have been tried.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

State = TypeVar("State", bound=Hashable)
Action = TypeVar("Action")

MAX_POSITIONS = 200_000


class Event(NamedTuple, Generic[Action]):
    action: Action
    start: float
    end: float
    certain: bool = True
    """An operation that failed may or may not have happened."""


class Verdict(NamedTuple, Generic[Action]):
    legal: bool | None
    """None if the search was given up."""
    longest: list[Action]
    """The legal order that got furthest."""
    stuck: list[Action]
    """What would have had to come next."""


def check(
    initial: State,
    step: Callable[[State, Action], State | None],
    events: Sequence[Event[Action]],
    limit: int = MAX_POSITIONS,
) -> Verdict[Action]:
    """`step` gives the state after an action, or None where the action cannot happen."""
    everything = frozenset(range(len(events)))
    pending: list[tuple[frozenset[int], State, list[Action]]] = [(everything, initial, [])]
    tried = {(everything, initial)}
    best, fewest_left = Verdict[Action](False, [], []), len(events) + 1
    while pending:
        left, state, order = pending.pop()
        if not left:
            return Verdict(True, order, [])
        if len(tried) > limit:
            return best._replace(legal=None)
        first_end = min(events[index].end for index in left)
        ready = [index for index in sorted(left, reverse=True) if events[index].start <= first_end]
        if len(left) < fewest_left:
            best, fewest_left = Verdict(False, order, [events[index].action for index in ready]), len(left)
        for index in ready:
            event, rest = events[index], left - {index}
            outcomes = [(step(state, event.action), [*order, event.action])]
            for after, longer in outcomes if event.certain else [(state, order), *outcomes]:
                if after is not None and (rest, after) not in tried:
                    tried.add((rest, after))
                    pending.append((rest, after, longer))
    return best
