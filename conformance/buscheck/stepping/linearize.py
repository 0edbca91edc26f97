"""Whether operations that overlapped could have happened one at a time, each between its start and its end.

This is Wing and Gong's search, with Lowe's memory of the positions that have been tried.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

State = TypeVar("State")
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
    """What would have had to come next. Nothing, if every event had a place and the end was wrong."""


def check(
    initial: State,
    successors: Callable[[State, Action], Iterable[State]],
    events: Sequence[Event[Action]],
    is_the_end: Callable[[State], bool] = lambda _: True,
    identity: Callable[[State], Hashable] = lambda state: state,
    limit: int = MAX_POSITIONS,
) -> Verdict[Action]:
    """`successors` gives the states that an action may lead to, and none where it cannot happen."""
    everything = frozenset(range(len(events)))
    pending: list[tuple[frozenset[int], State, list[Action]]] = [(everything, initial, [])]
    tried = {(everything, identity(initial))}
    best, fewest_left = Verdict[Action](False, [], []), len(events) + 1
    while pending:
        left, state, order = pending.pop()
        if not left and is_the_end(state):
            return Verdict(True, order, [])
        if len(tried) > limit:
            return best._replace(legal=None)
        first_end = min((events[index].end for index in left), default=0)
        ready = [index for index in sorted(left, reverse=True) if events[index].start <= first_end]
        if len(left) < fewest_left:
            best, fewest_left = Verdict(False, order, [events[index].action for index in ready]), len(left)
        for index in ready:
            event, rest = events[index], left - {index}
            outcomes = [(after, [*order, event.action]) for after in successors(state, event.action)]
            for after, longer in outcomes if event.certain else [(state, order), *outcomes]:
                if (position := (rest, identity(after))) not in tried:
                    tried.add(position)
                    pending.append((rest, after, longer))
    return best
