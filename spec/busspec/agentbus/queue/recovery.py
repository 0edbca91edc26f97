"""`recover` takes back the claims of agents that have gone away.

For the named agent, or else for each, and holding its queue lock: rename every stale claim back into
`new/`, and delete its lease. The message gets another name (`sending.renamed`), which shuts out its former
claimant. It will be delivered again, so delivery is *at least* once. Last, delete the abandoned locks.

A kill beside a rename can leave a lease with no message. That is not a claim, and it holds nothing up;
`recover` deletes it.
"""

from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.queue.layout import NEW, PROCESSING
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW, PROTOCOL
from busspec.model import Span
from busspec.rules import Rule, must, should

DEFAULT_STALE_AFTER_SECONDS = 14_400

EXPIRED = must(
    "queue.recover.expired",
    "A claim whose lease has ended, and that is as old as was asked, goes back to `new/` unchanged.",
    PROTOCOL,
)
PROMPT = should("queue.recover.prompt", "A claim whose lease has ended is recovered whatever its age.")
LIVE = must("queue.recover.live", "A claim whose lease has not ended stays where it is.", PROTOCOL)
UNLEASED = must(
    "queue.recover.unleased",
    "A claim with no readable lease, as a crash can leave, is recovered once it is as old as was asked.",
    OVERVIEW,
)
PATIENT = should("queue.recover.patient", "A claim with no readable lease stays until it is that old.")
SCOPE = must("queue.recover.scope", "Recovering one agent leaves the others' claims alone.", PROTOCOL)
UNLEASES = should("queue.recover.lease", "A recovered message leaves no lease behind.")
REPORTED = should("queue.recover.reported", "The answer names each recovered message, and no other.")
REPEATABLE = must(
    "queue.recover.repeatable",
    "A message can be claimed and recovered any number of times.",
    OVERVIEW,
)


class Fate(NamedTuple):
    """Where a claim has to be after `recover`, and the rule that says so. If that is a *should*, it is legal
    for the claim to be in either stage."""

    stage: str
    rule: Rule


def fate(
    lease_ends: Span | None, claimed: Span, now: Span, stale_after_ms: int, held_back: bool | None = False
) -> Fate | None:
    """What `recover` owes one claim. None leaves it free to take the claim back or to leave it.

    `lease_ends` is None if no lease can be read. A lease has ended from the very instant of its `expires_at`.

    `claimed` is a span because a claim's age may be measured from the lease's modification time, from its
    `claimed_at`, or from the message's change time, which a rename sets.

    `held_back` says that the claim is a Task's, that its work may be done, and that `recover` is not forced.
    It is None if that cannot be told. See `task.recovery`, whose own rule then asks for the claim to stay.
    """
    old = now.has_reached(claimed.plus(stale_after_ms))
    stale = old if lease_ends is None else now.has_reached(lease_ends)
    if stale is None:  # the deadline may have passed while the request ran
        return None
    if not stale:
        return Fate(PROCESSING, PATIENT if lease_ends is None else LIVE)
    if held_back is not False:
        return None
    if lease_ends is None:
        return Fate(NEW, UNLEASED)
    return Fate(NEW, EXPIRED if old else PROMPT)


class Claim(NamedTuple):
    expires_at: int | None
    """The end of its lease, if it has one that can be read."""
    since: int
    """The lease's modification time. With no lease, the message's change time, which a rename sets."""


def expiry(lease: Record | None) -> int | None:
    return instants.read((lease or {}).get("expires_at"))


def is_stale(claim: Claim, now: int, stale_after_ms: int) -> bool:
    if claim.expires_at is not None:
        return now >= claim.expires_at
    return now - claim.since >= stale_after_ms


def recovered_message(agent: str, name: str, prior_name: str) -> Record:
    return {"kind": "message", "role": agent, "agent": agent, "name": name, "prior_name": prior_name}


def recovered_lock(name: str) -> Record:
    return {"kind": "lock", "name": name}
