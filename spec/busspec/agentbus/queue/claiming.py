"""`wait` claims one message for an agent, and `complete` says that the work is done.

Holding the agent's queue lock, take the first name in `new/`. If the message has a `fault`, quarantine it
and take the next. Otherwise publish its lease and rename it into `processing/`. That rename is the claim.
If there is no message, look again until the timeout, and once more then.

A claim does well to avoid the names in `processed/` too, so that completing it replaces nothing.
"""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.queue import layout, message, names, quarantine, registry, sending, states
from busspec.agentbus.queue.durations import DEFAULT_LEASE_SECONDS as DEFAULT_LEASE_SECONDS
from busspec.agentbus.queue.durations import DEFAULT_POLL_SECONDS as DEFAULT_POLL_SECONDS
from busspec.agentbus.queue.durations import DEFAULT_TIMEOUT_SECONDS as DEFAULT_TIMEOUT_SECONDS
from busspec.agentbus.queue.durations import milliseconds as milliseconds
from busspec.agentbus.queue.layout import NEW, PROCESSING
from busspec.agentbus.queue.quarantine import LINK_RULES, Standing
from busspec.agentbus.queue.state import Bus, Lease, Message, message_part
from busspec.agentbus.records import Record
from busspec.agentbus.sources import protocol
from busspec.harness import Reply
from busspec.model import ANY, IF_ALL_HELD, Becomes, Clauses, Holds, Span, Stays
from busspec.rules import implied, must, shared, should

MOVES = must(
    "queue.claim.moves",
    "A claim moves one waiting message, unchanged, to the agent's `processing/`, and answers with its path.",
    protocol("Message lifecycle"),
)
EMPTY = must(
    "queue.claim.empty",
    "With no message waiting, `wait` times out and claims nothing.",
    implied(protocol("Message lifecycle"), "only a waiting message can be claimed"),
)
OLDEST = must(
    "queue.claim.oldest", "A claim takes the oldest waiting message.", protocol("Message lifecycle")
)
AS_SENT = should(
    "queue.claim.as-sent",
    "Messages are claimed in the order of their sending, even if a clock stood still or went back.",
    protocol("Message lifecycle") + ", which says the oldest, but not by which clock",
    follows=("queue.claim.oldest",),
)


def in_order(listed: Iterable[str]) -> list[str]:
    """The messages among these names, oldest first."""
    return sorted(filter(layout.is_message, listed))


# Leases. A lease cannot be renewed, and its end does nothing until someone runs `recover`.

LEASE_SUFFIX = ".lease.json"

LEASED = must(
    "queue.claim.lease",
    "A claimed message has a lease beside it, whose `expires_at` is the time of the claim plus the lease.",
    shared("each tells by that field whether to recover the other's claims"),
)
LEASE_RANGE = should(
    "queue.claim.endless-lease",
    "A lease too long to write down is shortened, or refused before anything is claimed.",
)


def lease(now: int, lease_ms: int, pid: int, host: str, token: str) -> Record:
    """Only `expires_at` is ever read back. The rest helps a person to see who claimed the message."""
    return {
        "claimed_at": instants.iso(now),
        "expires_at": instants.iso(min(now + lease_ms, instants.LAST)),
        "pid": pid,
        "host": host,
        "claim_token": token,
    }


def expiry(lease: Record | None) -> int | None:
    return instants.read((lease or {}).get("expires_at"))


# The verb.


class Wait(NamedTuple):
    """Claim an agent's oldest message, if one is waiting."""

    agent: str = "antigravity"
    lease_seconds: float = 3600

    @property
    def is_endless(self) -> bool:
        """A lease of over a year may be shortened or refused."""
        return self.lease_seconds > 365 * 86_400


Inbox = Mapping[int, Standing]

ORDINARY = (MOVES, message.READ)
"""The standings of the messages that every implementation has to deliver, and in order."""


def inbox(bus: Bus, agent: str) -> Inbox:
    """The standing of each file that waits for an agent, in the order of their names."""

    def standing(number: int, waiting: Message) -> Standing:
        if waiting.data.startswith(b"---\r\n"):
            return Standing(True, message.CRLF)
        is_usual = instants.stamped(waiting.name) and _has_room(waiting)
        from_a_peer = message.READ if is_usual else message.ANY_NAME
        return Standing(
            True, names.at_risk(bus, number) or (from_a_peer if bus.pasts[number].by_peer else MOVES)
        )

    return {n: quarantine.objection(bus, m) or standing(n, m) for n, m in bus.inside(NEW, agent).items()}


def _has_room(waiting: Message) -> bool:
    """Whether a file system would take the name of its lease."""
    return len((waiting.name + LEASE_SUFFIX).encode(errors="surrogateescape")) <= 255


def wait(bus: Bus, ask: Wait, reply: Reply, now: Span, newcomers: Set[int] = frozenset()) -> Clauses:
    """`newcomers` arrived while it ran. Senders take no lock, so it may not have seen them."""
    if ask.agent not in bus.agents:
        yield from registry.unknown_agent(bus, reply)
        return
    ended = states.ends_wait(bus, ask.agent)
    yield from states.watching(bus, ask.agent, reply)
    if ended:
        return
    waiting, taken = inbox(bus, ask.agent), reply.get("message")
    if taken in waiting:
        yield from _claim(bus, ask, taken, waiting, now)
        yield from _order(
            bus, taken, {n: each for n, each in waiting.items() if n == taken or n not in newcomers}
        )
    saw_all = reply.ok and not reply.get("path") and not _has_clash(bus, waiting)
    for number, standing in waiting.items():
        yield from quarantine.sorting(bus, number, standing, taken, saw_all=saw_all)
    if ask.is_endless and not reply.ok:
        yield Stays(LEASE_RANGE, ("messages",), "a claim with a lease, or a refusal with no claim")
    elif taken not in waiting and (reply.ok or ended is False):
        yield IF_ALL_HELD
        yield from _no_claim(bus, reply, waiting)


def _claim(bus: Bus, ask: Wait, taken: int, waiting: Inbox, now: Span) -> Clauses:
    claimed, (fit, rule) = bus.messages[taken], waiting[taken]
    yield Becomes(MOVES, message_part(taken), [claimed.moved(PROCESSING)], _A_CLAIM)
    yield from names.arrival(bus, claimed, PROCESSING)
    if ask.is_endless:
        later = Span(now.last + 1, 2 * instants.LAST)
        yield Becomes(
            LEASE_RANGE, message_part(taken, "lease"), [Lease(later, ANY)], "a lease that can be read"
        )
    else:
        yield leased(taken, now, ask.lease_seconds)
    if fit and rule:  # these promise a delivery, and here it is; `_no_claim` has the other side
        if rule != MOVES:
            yield Holds(rule, True, "a claim")
        if _ahead_of(taken, waiting):
            yield Holds(quarantine.GOES_ON, True, "a claim")


def leased(number: int, claimed: Span, lease_seconds: float) -> Becomes:
    """A `wait` that was kept waiting, for mail or for a lock, cannot have `claimed` before that ended."""
    ends = claimed.plus(round(lease_seconds * 1000))
    expected = f"a lease with expires_at about {instants.iso(ends.first)}"
    return Becomes(
        LEASED, message_part(number, "lease"), [Lease(ends.widened(sending.SLACK_MS), ANY)], expected
    )


_A_CLAIM = "one waiting message moved, unchanged, to the agent's processing/, and its path"


def _order(bus: Bus, taken: int, waiting: Inbox) -> Clauses:
    """The documents do not say where a recovered message stands, or one with a name of some other form."""

    def times(number: int) -> tuple[int, int]:
        parsed = message.parse(bus.messages[number].data)
        created = parsed and instants.read(parsed.get("created_at"))
        return instants.stamped(bus.messages[number].name) or 0, created or 0

    queued = [n for n, each in waiting.items() if each.rule in ORDINARY and not bus.pasts[n].recoveries]
    if taken not in queued or len(queued) == 1:
        return
    took, own = f"a claim of message {taken}", times(taken)
    # A message is surely older only if its name and its header both say so.
    older = [number for number in queued if all(map(int.__lt__, times(number), own))]
    yield Holds(OLDEST, not older, lambda: f"a claim of message {older[0]}", took)
    if not older and not bus.pasts[taken].by_peer:
        yield Holds(AS_SENT, taken == min(queued), f"a claim of message {min(queued)}", took)


def _no_claim(bus: Bus, reply: Reply, waiting: Inbox) -> Clauses:
    owed = next((number for number, each in waiting.items() if each.fit), None)
    if not waiting:
        timed_out = reply.ok and not reply.get("path")
        yield Stays(EMPTY, ("messages",), "a timeout") if timed_out else Holds(EMPTY, False, "a timeout")
    elif reply.get("path"):
        yield Holds(MOVES, False, _A_CLAIM)
    elif not reply.ok and any(each.rule in LINK_RULES for each in waiting.values()):
        return  # refusing the inbox is one way not to deliver a link
    elif owed is not None and (rule := waiting[owed].rule):
        if _has_clash(bus, waiting):
            rule = names.NO_OVERWRITE
        elif rule in ORDINARY and (ahead := _ahead_of(owed, waiting)):
            rule = quarantine.INVALID if Standing(False, quarantine.INVALID) in ahead else quarantine.GOES_ON
        again = bus.pasts[owed].recoveries
        yield Holds(
            rule, False, f"a claim of message {owed}" + (f", recovered {again} times" if again > 1 else "")
        )


def _ahead_of(number: int, waiting: Inbox) -> list[Standing]:
    """The unfit files that sort before this one."""
    return [each for each in list(waiting.values())[: list(waiting).index(number)] if not each.fit]


def _has_clash(bus: Bus, waiting: Inbox) -> bool:
    later = {each.name for each in bus.messages.values() if each.stage != NEW}
    return any(bus.messages[number].name in later for number in waiting)


def may_break(bus: Bus, ask: Wait) -> bool:
    if ask.agent not in bus.agents:
        return False
    waiting = inbox(bus, ask.agent)
    is_odd = any(each.rule not in (*ORDINARY, quarantine.UNPARSABLE) for each in waiting.values())
    is_odd |= not all(_has_room(bus.messages[number]) for number in waiting)
    return is_odd or ask.is_endless or _has_clash(bus, waiting) or states.ends_wait(bus, ask.agent) is None


def may_be_unfinished(before: Bus, ask: Wait, reply: Reply, after: Bus) -> bool:
    """A timeout of zero may end before the work does. The verb then speaks of a second, longer `wait`."""
    if not reply.ok or reply.get("path"):
        return False
    owed = (n for n, each in inbox(before, ask.agent).items() if each.rule not in (None, *LINK_RULES))
    return bool(states.ends_wait(before, ask.agent)) or any(
        before.messages[n].path in after.files for n in owed
    )
