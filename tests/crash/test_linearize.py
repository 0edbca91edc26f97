"""The abstract inbox, and the search for a legal order."""

from itertools import permutations

import pytest
from busspec.agentbus.queue.abstract import Claim, Complete, Entry, Look, Recover, Send, step
from hypothesis import given
from hypothesis import strategies as st

from buscheck.stepping.linearize import Event, check

ONE, TWO = Send(Entry(1, "a", "key"), None), Send(Entry(2, "b"), 2)
BRIEFLY, FOR_LONG = Claim(1, lease_ends=True), Claim(1, lease_ends=False)


def allowed(*actions):
    inbox = frozenset()
    return all((inbox := step(inbox, action)) is not None for action in actions)


@pytest.mark.parametrize(
    ("actions", "legal"),
    [
        ([ONE, FOR_LONG, Complete(1), Complete(1), Look(frozenset({(1, "processed")}))], True),
        ([ONE, BRIEFLY, Recover(1), FOR_LONG], True),
        ([ONE, Send(Entry(3, "c", "key"), 1), Look(frozenset({(1, "new")}))], True),
        ([ONE, TWO, Claim(2, False, newcomers=frozenset({1}))], True),
        ([ONE, TWO, Claim(2, False)], False),
        ([ONE, Send(Entry(3, "c", "key"), 3)], False),
        ([ONE, FOR_LONG, FOR_LONG], False),
        ([ONE, FOR_LONG, Recover(1)], False),
        ([ONE, BRIEFLY, Recover(1), Complete(1)], False),
        ([ONE, BRIEFLY, Complete(1), Recover(1)], False),
        ([ONE, Look(frozenset())], False),
        ([FOR_LONG], False),
    ],
)
def test_the_inbox_allows(actions, legal):
    assert allowed(*actions) is legal


def test_only_overlapping_operations_may_change_places():
    assert check(frozenset(), step, [Event(FOR_LONG, 1, 3), Event(ONE, 2, 4)]).legal
    assert check(frozenset(), step, [Event(FOR_LONG, 1, 2), Event(ONE, 3, 4)]) == (False, [], [FOR_LONG])


def test_a_long_search_is_given_up_and_blames_nobody():
    events = [*(Event(Send(Entry(n, "a"), n), 0, 1) for n in range(12)), Event(Look(frozenset()), 2, 2)]
    assert check(frozenset(), step, events, limit=100).legal is None


@given(
    st.lists(
        st.builds(
            lambda action, start, length, certain: Event(action, start, start + length, certain),
            st.sampled_from([ONE, ONE, TWO, BRIEFLY, FOR_LONG, Recover(1), Complete(1)]),
            *(st.integers(0, 4), st.integers(0, 3), st.booleans()),
        ),
        max_size=5,
    )
)
def test_it_agrees_with_trying_every_order(events):
    numbers = range(len(events))
    orders = (
        [events[index] for index in order]
        for size in range(len(events) + 1)
        for order in permutations(numbers, size)
        if all(index in order or not events[index].certain for index in numbers)
    )
    expected = any(
        allowed(*(each.action for each in order))
        and not any(later.end < each.start for index, each in enumerate(order) for later in order[index:])
        for order in orders
    )
    assert check(frozenset(), step, events).legal is expected
