"""`complete` says that the work on a claim is done.

Rename the message into `processed/`, then delete its lease. No lock is needed: if `recover` wants the same
message, only one of the two renames can succeed. If the name is gone from `processing/` and is in `processed/`,
this is a repeat.

A request names no agent, so whoever has a claim's path may complete it. What the path is worth depends on what
has become of the claim:

    it is held, and its lease has not ended    completes it
    it is held, with an ended or lost lease    completes it, or is refused
    it was completed                           gives the same answer again
    it was recovered, and the message waits    is refused
    ... and has been claimed again             should be refused: the message is the new claimant's to complete
    ... and has been completed since           gives any answer, and changes nothing
"""

from collections.abc import Iterable

from busspec.agentbus.queue import claiming, layout, names
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING
from busspec.agentbus.queue.state import FILES, Bus, Claim, Files, Message, message_part, refusal
from busspec.agentbus.sources import overview, protocol
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Reads, Span, Stays
from busspec.refusal import Refused
from busspec.rules import implied, must, should

COMPLETES = must(
    "queue.complete.moves",
    "`complete` moves a claimed message, unchanged, to `processed/`, and answers with its path.",
    protocol("Message lifecycle"),
)
UNLEASES = must(
    "queue.complete.lease", "`complete` deletes the message's lease.", protocol("Message lifecycle")
)
IDEMPOTENT = must(
    "queue.complete.idempotent",
    "Completing a claim again succeeds with the same answer, and changes nothing.",
    overview("Protocol and recovery"),
)
CLAIMED_ONLY = must(
    "queue.complete.claimed-only",
    "Completing anything but a claim is refused with `not-a-claim`.",
    implied(protocol("Message lifecycle"), "a message is claimed before it is completed"),
)
FENCED = should(
    "queue.complete.fenced",
    "Once a claim has been recovered, its old path cannot complete the next claim of that message.",
    follows=("queue.complete.claimed-only",),
)


def claim_at(path: str, config_agents: Iterable[str]) -> tuple[str, str]:
    """The agent and the name of a claim, from its path inside the bus."""
    directory, _, name = path.rpartition("/")
    for agent in config_agents:
        if directory == layout.folder(agent, layout.PROCESSING) and layout.is_message(name):
            return agent, name
    raise Refused("not-a-claim", f"{path} is not a message in a processing directory of this bus")


REFUSALS = ("not-a-claim", "unsafe-path", "usage", "bad-value")


def complete(bus: Bus, claim: Claim | None, reply: Reply, now: Span) -> Clauses:
    """`claim` is the one whose path was given, or None if that was never the path of a claim."""
    if claim is None or claim.message not in bus.messages:
        yield from refusal(CLAIMED_ONLY, bus, reply, *REFUSALS)
        return
    claimed = bus.messages[claim.message]
    if claim.went_to is None:
        yield from _held(bus, claim, reply, now)
    elif claim.went_to == PROCESSED:
        expected = f"success with the path {claimed.path}, and nothing changed"
        same = reply.get("message") == claim.message
        yield Stays(IDEMPOTENT, ("messages",), expected) if same else Holds(IDEMPOTENT, False, expected)
    elif _looks_like_a_repeat(bus, claim):
        return
    elif claimed.stage == NEW:
        yield from refusal(CLAIMED_ONLY, bus, reply, *REFUSALS)
    elif claimed.stage == PROCESSING:
        yield Becomes(None, message_part(claim.message), [claimed.moved(PROCESSED) if reply.ok else claimed])
        yield from refusal(FENCED, bus, reply, *REFUSALS)


def _held(bus: Bus, claim: Claim, reply: Reply, now: Span) -> Clauses:
    claimed, part = bus.messages[claim.message], message_part(claim.message)
    done, ends = claimed.moved(PROCESSED), claimed.lease and claimed.lease.ends
    is_live = ends and now.has_reached(ends) is False and not _looks_like_a_repeat(bus, claim)
    expected = f"the message in {layout.folder(claimed.agent, PROCESSED)}/ alone, unchanged, and its path"

    def in_detail(after: Message) -> Clauses:
        def unleased(files: Files) -> Clauses:
            left = [path for each in (claimed, after) if (path := each.path + claiming.LEASE_SUFFIX) in files]
            yield Holds(UNLEASES, not left, "the lease deleted", lambda: f"{left[0]} is still there")

        yield Holds(COMPLETES, reply.get("message") == claim.message, expected)
        yield from names.arrival(bus, claimed, PROCESSED)
        if claimed.lease:
            yield Reads(FILES, unleased)

    if reply.ok:
        yield Becomes(COMPLETES, part, [done], expected)
        yield Reads(part, in_detail)
    elif is_live:
        yield Holds(names.at_risk(bus, claim.message) or COMPLETES, False, expected)
    else:  # one that fails after the move has still harmed no other message
        yield Becomes(None, part, [claimed, done])
        yield Reads(
            FILES, lambda files: () if claimed.path in files else names.arrival(bus, claimed, PROCESSED)
        )


def _looks_like_a_repeat(bus: Bus, claim: Claim) -> bool:
    """Whether `processed/` has a message of the claim's name."""
    agent, name = bus.messages[claim.message].agent, claim.path.rpartition("/")[2]
    return names.namesake(bus, agent, PROCESSED, name) is not None


def may_break(bus: Bus, claim: Claim) -> bool:
    if claim.went_to is not None:
        return False
    lease = bus.messages[claim.message].lease
    return bool(
        not (lease and lease.ends) or _looks_like_a_repeat(bus, claim) or names.at_risk(bus, claim.message)
    )
