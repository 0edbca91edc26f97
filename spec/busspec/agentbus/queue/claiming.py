"""`wait` claims one message for an agent, and `complete` says that the work is done.

Holding the agent's queue lock, take the first name in `new/`. If the message has a `fault`, quarantine it
and take the next. Otherwise publish its lease and rename it into `processing/`. That rename is the claim.
If there is no message, look again until the timeout, and once more then.

An entry that is not a plain file is quarantined unread, as `NOT_PLAIN`. A message takes another name
(`sending.renamed`) if its own is too long (`sending.fits`) or is taken in the stage that it goes to. A claim
also avoids the names in `processed/`, so that completing it replaces nothing.
"""

import math
from collections.abc import Iterable

from busspec.agentbus import instants
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW, PROTOCOL
from busspec.refusal import Refused
from busspec.rules import must, should

DEFAULT_TIMEOUT_SECONDS = 7_200
DEFAULT_POLL_SECONDS = 5
DEFAULT_LEASE_SECONDS = 14_400

MOVES = must(
    "queue.claim.moves",
    "A claim moves one waiting message, unchanged, to the agent's `processing/`, and answers with its path.",
    PROTOCOL,
)
EMPTY = must("queue.claim.empty", "With no message waiting, `wait` times out and claims nothing.", PROTOCOL)
EXCLUSIVE = must(
    "queue.claim.exclusive",
    "No two claims get the same message, unless it is recovered in between.",
    OVERVIEW,
)
OLDEST = must("queue.claim.oldest", "A claim takes the oldest waiting message.", PROTOCOL)
AS_SENT = should(
    "queue.claim.as-sent",
    "Messages are claimed in the order of their sending, even if a clock stood still or went back.",
)
NO_OVERWRITE = should(
    "queue.claim.same-name",
    "A message never replaces another of the same name in a later stage.",
)
WAKES = must("queue.wait.wakes", "A blocked `wait` claims a message that arrives while it waits.", PROTOCOL)
LAST_LOOK = should(
    "queue.wait.last-look",
    "`wait` does not time out on a message that arrived before its deadline, however slowly it polls.",
)


def in_order(names: Iterable[str]) -> list[str]:
    """The messages among these names, oldest first."""
    return sorted(filter(layout.is_message, names))


# Leases. A lease cannot be renewed, and its end does nothing until someone runs `recover`.

LEASE_SUFFIX = ".lease.json"

LEASED = must(
    "queue.claim.lease",
    "A claimed message has a lease beside it, whose `expires_at` is the time of the claim plus the lease.",
    PROTOCOL,
)
LEASE_RANGE = should(
    "queue.claim.endless-lease",
    "A lease too long to write down is shortened, or refused before anything is claimed.",
)


def milliseconds(seconds: float, what: str) -> int:
    """A duration that a caller gave. A timeout may also be 0, which is one look."""
    if not 0 < seconds < math.inf:
        raise Refused("usage", f"{what} has to be a number above zero")
    return math.ceil(min(seconds * 1000, instants.LAST))


def lease(now: int, lease_ms: int, pid: int, host: str, token: str) -> Record:
    """Only `expires_at` is ever read back. The rest helps a person to see who claimed the message."""
    return {
        "claimed_at": instants.iso(now),
        "expires_at": instants.iso(min(now + lease_ms, instants.LAST)),
        "pid": pid,
        "host": host,
        "claim_token": token,
    }


# Quarantine. The documents promise it for a message that cannot be parsed, and do not say how strict
# parsing is, so only a missing header is a *must*. Publishing the error record before the rename means that
# a kill cannot leave a message without one.

ERROR_SUFFIX = ".error.json"
NOT_PLAIN = "not a plain file"

UNPARSABLE = must(
    "queue.quarantine.unparsable",
    "A file with no header is moved, unchanged, to `quarantine/AGENT/`, and is never delivered.",
    PROTOCOL,
)
INVALID = should(
    "queue.quarantine.invalid",
    "A message with a missing field, a wrong agent or an unreadable date is quarantined.",
)
EXPLAINED = must(
    "queue.quarantine.explained",
    "A quarantined message has a JSON object beside it, named with `.error.json` added.",
    PROTOCOL,
)
GOES_ON = must(
    "queue.quarantine.goes-on",
    "A bad message does not keep `wait` from the good one behind it.",
    PROTOCOL,
)
INNOCENT = should(
    "queue.quarantine.innocent",
    "A good message is not quarantined because the registry is damaged.",
)


def error_record(reason: str, now: int) -> Record:
    return {"reason": reason, "quarantined_at": instants.iso(now)}


# Completing. Rename the message into `processed/`, then delete its lease. No lock is needed: if `recover`
# wants the same message, only one of the two renames can succeed. A claim whose lease has ended may be
# completed or refused. If the name is gone from `processing/` and is in `processed/`, this is a repeat.

COMPLETES = must(
    "queue.complete.moves",
    "`complete` moves a claimed message, unchanged, to `processed/`, and answers with its path.",
    PROTOCOL,
)
UNLEASES = must("queue.complete.lease", "`complete` deletes the message's lease.", PROTOCOL)
IDEMPOTENT = must(
    "queue.complete.idempotent",
    "Completing a claim again succeeds with the same answer, and changes nothing.",
    OVERVIEW,
)
CLAIMED_ONLY = must(
    "queue.complete.claimed-only",
    "Completing anything but a claim is refused with `not-a-claim`.",
    PROTOCOL,
)
FENCED = should(
    "queue.complete.fenced",
    "Once a claim has been recovered, its old path cannot complete the next claim of that message.",
)


def claim_at(path: str, config_agents: Iterable[str]) -> tuple[str, str]:
    """The agent and the name of a claim, from its path inside the bus."""
    directory, _, name = path.rpartition("/")
    for agent in config_agents:
        if directory == layout.folder(agent, layout.PROCESSING) and layout.is_message(name):
            return agent, name
    raise Refused("not-a-claim", f"{path} is not a message in a processing directory of this bus")
