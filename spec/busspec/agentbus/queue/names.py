"""Any move may give a message another name, and sometimes it has to.

`rename` replaces whatever has the new name, and a peer may save a message under a name that a later stage holds.
A name can also outgrow the file system, through a long type or a mark that each recovery adds.
"""

from busspec.agentbus.queue.message import Draft
from busspec.agentbus.queue.state import Bus, Message, message_part
from busspec.agentbus.sources import protocol
from busspec.model import Becomes, Clauses
from busspec.rules import Rule, implied, must, should

NO_OVERWRITE = should(
    "queue.claim.same-name",
    "A message never replaces another of the same name in a later stage.",
)


def namesake(bus: Bus, agent: str, stage: str, name: str) -> int | None:
    return next((number for number, each in bus.inside(stage, agent).items() if each.name == name), None)


def arrival(bus: Bus, moving: Message, stage: str) -> Clauses:
    """A message goes to this stage."""
    if (earlier := namesake(bus, moving.agent, stage, moving.name)) is not None:
        expected = f"message {earlier} kept, though it has the same name"
        yield Becomes(NO_OVERWRITE, message_part(earlier), [bus.messages[earlier]], expected)


DELIVERABLE = must(
    "queue.send.deliverable",
    "A message that was accepted can be claimed, however long its type.",
    implied(protocol("Message lifecycle"), "every message that is sent goes on to be claimed"),
)
REPEATABLE = must(
    "queue.recover.repeatable",
    "A message can be claimed and recovered any number of times.",
    implied(protocol("Recovery and cleanup"), "a recovered message waits like any other"),
)
STRANDING = frozenset((DELIVERABLE, REPEATABLE))
"""Once one of these is broken, a message is stuck for good."""

MAX_NAME_BYTES = 200
"""File systems stop at 255, and a name has to leave room for `.lease.json` and for a recovery's mark."""


def fits(file_name: str) -> bool:
    return len(file_name.encode(errors="surrogateescape")) <= MAX_NAME_BYTES


def has_long_type(draft: Draft) -> bool:
    return len(draft.type) > 64


def at_risk(bus: Bus, number: int) -> Rule | None:
    """If a message's name may have grown long, the rule that is broken when a request fails on it."""
    past = bus.pasts[number]
    if past.draft and has_long_type(past.draft):
        return DELIVERABLE
    return REPEATABLE if past.recoveries >= 5 else None
