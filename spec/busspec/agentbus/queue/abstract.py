"""One inbox, with the files left out: its state, and the actions that change it.

Operations may overlap, but each has to seem to act at one instant between its request and its answer. So for
any run there is an order of its actions in which `step` allows every one. Inboxes are independent.

A `recover` is one action for each message. A `wait` that times out and a refusal are no action at all, since a
lock can use up a timeout, and neither is `status`. A message is any value that tells it from the others.
"""

from typing import NamedTuple

from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING
from busspec.agentbus.sources import OVERVIEW
from busspec.rules import must, should

LINEARIZABLE = must(
    "queue.race.linearizable",
    "Overlapping operations give the answers, and leave the messages, that some order of them would.",
    OVERVIEW,
)
UNDISTURBED = should("queue.race.undisturbed", "No operation breaks because another runs at the same time.")


class Entry(NamedTuple):
    message: int
    stamp: str
    key: str = ""
    stage: str = NEW
    lease_ends: bool = False
    """Whether it is claimed with a lease that may have ended."""


Inbox = frozenset[Entry]


class Send(NamedTuple):
    entry: Entry
    answer: int | None
    """The message that the answer named, if that is known."""


class Claim(NamedTuple):
    message: int
    lease_ends: bool
    newcomers: frozenset[int] = frozenset()
    """Messages that arrived while it ran. Senders take no lock, so it may not have seen them."""


class Complete(NamedTuple):
    message: int


class Recover(NamedTuple):
    message: int


class Look(NamedTuple):
    """The files, read when nothing is running."""

    stages: frozenset[tuple[int, str]]


Action = Send | Claim | Complete | Recover | Look


def step(inbox: Inbox, action: Action) -> Inbox | None:
    """The inbox after an action, or None if the action cannot happen now."""
    if isinstance(action, Look):
        return inbox if action.stages == {(each.message, each.stage) for each in inbox} else None
    if isinstance(action, Send):
        new = action.entry
        kept = next((each for each in inbox if new.key and each.key == new.key), new)
        return inbox | {kept} if action.answer in (None, kept.message) else None
    entry = next((each for each in inbox if each.message == action.message), None)
    if entry is None:
        return None
    match action:
        case Claim() if entry.stage == NEW and not _older_than(entry, inbox) - action.newcomers:
            moved = entry._replace(stage=PROCESSING, lease_ends=action.lease_ends)
        case Complete() if entry.stage in (PROCESSING, PROCESSED):
            moved = entry._replace(stage=PROCESSED, lease_ends=False)
        case Recover() if entry.stage == PROCESSING and entry.lease_ends:
            moved = entry._replace(stage=NEW, lease_ends=False)
        case _:
            return None
    return inbox - {entry} | {moved}


def _older_than(entry: Entry, inbox: Inbox) -> set[int]:
    return {each.message for each in inbox if each.stage == NEW and each.stamp < entry.stamp}
