"""The queue's verbs as a race reads them, and the search for a legal order."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buscheck.stepping.linearize import Event, check
from busspec.agentbus import instants
from busspec.agentbus.queue import message, reading
from busspec.agentbus.queue.claiming import Wait
from busspec.agentbus.queue.racing import Action, Inbox, Operation
from busspec.agentbus.queue.recovery import Recover
from busspec.agentbus.queue.sending import Send
from busspec.agentbus.queue.state import Claim, Message, Past
from busspec.harness import Reply
from busspec.model import Span

AGENT = "antigravity"
SENDS = {1: Send(dedupe_key="key"), 2: Send(), 3: Send(dedupe_key="key", body="Again.")}


def past(number):
    data = message.render(SENDS[number].draft, f"id-{number}", number)
    return Past(Message(AGENT, "new", f"{instants.stamp(number)}.md", data), SENDS[number].draft)


EMPTY = reading.NO_BUS
INBOX = Inbox(AGENT, EMPTY, EMPTY._replace(pasts={number: past(number) for number in SENDS}), Span(0, 100))


def action(ask, number, answer=None, **fields):
    return Action(Operation(ask, Reply({"ok": True, "message": answer}), 0, 0, number), number, **fields)


def claim(number, seconds, **fields):
    return action(Wait(AGENT, seconds), number, **fields)


ONE, TWO, AGAIN = action(SENDS[1], 1), action(SENDS[2], 2, 2), action(SENDS[3], 3, 1)
BRIEFLY, FOR_LONG = claim(1, 0.001), claim(1, 3600)
COMPLETE, RECOVER = action(Claim("", 1), 1), action(Recover(), 1)


def stages_after(*actions):
    states = [INBOX.start]
    for each in actions:
        states = [after for state in states for after in INBOX.after(state, each)]
    return {tuple(each.stage for each in state.messages.values()) for state in states}


@pytest.mark.parametrize(
    ("actions", "stages"),
    [
        ([ONE, FOR_LONG, COMPLETE, COMPLETE], ["processed"]),
        ([ONE, BRIEFLY, RECOVER, FOR_LONG], ["processing"]),
        ([ONE, AGAIN], ["new"]),
        ([ONE, TWO, claim(2, 3600, newcomers=frozenset({1}))], ["new", "processing"]),
        ([ONE, TWO, claim(2, 3600)], None),
        ([ONE, action(SENDS[3], 3, 3)], None),
        ([ONE, FOR_LONG, FOR_LONG], None),
        ([ONE, FOR_LONG, RECOVER], None),
        ([ONE, BRIEFLY, RECOVER, COMPLETE], None),
        ([ONE, BRIEFLY, COMPLETE, RECOVER], None),
        ([FOR_LONG], None),
    ],
)
def test_the_inbox_allows(actions, stages):
    assert stages_after(*actions) == ({tuple(stages)} if stages else set())


def search(events, **options):
    return check(INBOX.start, INBOX.after, events, identity=INBOX.identity, **options)


def test_only_overlapping_operations_may_change_places():
    assert search([Event(FOR_LONG, 1, 3), Event(ONE, 2, 4)]).legal
    assert search([Event(FOR_LONG, 1, 2), Event(ONE, 3, 4)]) == (False, [], [FOR_LONG])


def test_an_order_has_to_end_where_the_messages_are():
    assert search([Event(ONE, 1, 2)], is_the_end=INBOX.is_the_end) == (False, [ONE], [])


def test_a_long_search_is_given_up_and_blames_nobody():
    events = [Event(number, 0, 1) for number in range(12)]
    assert check(0, lambda total, number: [total + number], events, lambda _: False, limit=100).legal is None


@given(
    st.lists(
        st.builds(
            lambda action, start, length, certain: Event(action, start, start + length, certain),
            st.sampled_from([ONE, AGAIN, TWO, BRIEFLY, FOR_LONG, RECOVER, COMPLETE]),
            *(st.integers(0, 4), st.integers(0, 3), st.booleans()),
        ),
        max_size=5,
        unique_by=lambda event: event.action.message if event.action in (ONE, TWO, AGAIN) else object(),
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
        not any(later.end < each.start for index, each in enumerate(order) for later in order[index:])
        and stages_after(*(each.action for each in order))
        for order in orders
    )
    assert search(events).legal is expected
