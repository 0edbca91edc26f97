"""Operations may overlap, but each has to seem to act at one instant between its request and its answer.

So for any run there is an order of its *actions* that the verbs allow. Inboxes are independent, and a file that
is not fit to be delivered plays no part.

A `recover` is one action for each message. An operation that failed may or may not have acted. A `complete` that is
refused needs an instant at which it could be. A `wait` that times out is no action at all, since a lock can use up a
timeout, and neither is `status`.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from busspec import harness, judging
from busspec.agentbus.queue import claiming, completing, recovery, registry, sending
from busspec.agentbus.queue.claiming import Wait
from busspec.agentbus.queue.layout import PROCESSING
from busspec.agentbus.queue.recovery import Recover
from busspec.agentbus.queue.sending import Send
from busspec.agentbus.queue.state import Bus, Claim, key_of
from busspec.agentbus.sources import overview
from busspec.harness import Reply
from busspec.model import Clauses, Holds, Span
from busspec.rules import implied, must, should

LINEARIZABLE = must(
    "queue.race.linearizable",
    "Overlapping queue operations give the answers, and leave the messages, that some order of them would.",
    implied(
        overview("Protocol and recovery"), "publishing and claiming are atomic, and completing is idempotent"
    ),
    follows=("queue.lock.exclusive", "queue.claim.exclusive", "queue.dedupe.race"),
)
UNDISTURBED = should(
    "queue.race.undisturbed",
    "No operation breaks because another runs at the same time.",
    follows=("queue.lock.exclusive", "queue.claim.exclusive", "queue.race.linearizable"),
)
EXCLUSIVE = must(
    "queue.claim.exclusive",
    "No two claims get the same message, unless it is recovered in between.",
    overview("Protocol and recovery"),
    follows=("queue.lock.exclusive",),
)
ONCE_IN_RACE = must(
    "queue.dedupe.race",
    "Sends with one dedupe key leave exactly one message, whatever runs at the same time.",
    overview("Protocol and recovery"),
    follows=("queue.lock.exclusive", "queue.dedupe.once"),
)

NO_CLAIM = "not-a-claim"


class Operation(NamedTuple):
    """A request that has answered. Its reply's `recovered` has the numbers of the messages that it names."""

    ask: object
    """For `complete`, the claim."""
    reply: Reply
    start: float
    end: float
    message: int = 0
    """For `send`, the number that its message has if it is published."""


def undisturbed(words: str, reply: Reply) -> Clauses:
    yield Holds(UNDISTURBED, reply.error != harness.BROKEN, f"an answer to `{words}`", reply.__str__)


def registrations(bus: Bus, operations: Sequence[Operation]) -> Clauses:
    """`bus` is as the operations left it, here and in `once_only`."""
    added = Counter(
        each.ask.agent for each in operations if isinstance(each.ask, registry.AgentAdd) and each.reply.ok
    )
    listed = bus.agents if bus.config else []
    for agent, times in added.items():
        observed = f"the registry lists {', '.join(listed)}" if times == 1 else f"it was added {times} times"
        yield Holds(
            registry.LASTS, agent in listed and times == 1, f"{agent} in the registry, added once", observed
        )


def once_only(bus: Bus, operations: Sequence[Operation]) -> Clauses:
    """Two ways of having no legal order that are common enough to have rules of their own."""
    sent = (each.ask for each in operations if isinstance(each.ask, Send) and each.reply.ok)
    for key in dict.fromkeys(key_of(ask.draft) for ask in sent if ask.dedupe_key):
        yield sending.once(ONCE_IN_RACE, bus, key)
    claims = Counter(each.reply.get("message") for each in operations if isinstance(each.ask, Wait))
    recoveries = sum(isinstance(each.ask, Recover) for each in operations)
    for number, times in claims.items():
        if number is not None:
            yield Holds(
                EXCLUSIVE, times <= 1 + recoveries, f"one claim of message {number}", f"{times} claims"
            )


class Action(NamedTuple):
    """What one operation does to one message."""

    operation: Operation
    message: int
    certain: bool = True
    newcomers: frozenset[int] = frozenset()

    def __str__(self) -> str:
        ask, named = self.operation.ask, self.operation.reply.get("message")
        if isinstance(ask, Send):
            return f"send {self.message}" + (
                "" if named in (None, self.message) else f", answered with {named}"
            )
        verb = "claim" if isinstance(ask, Wait) else "recover" if isinstance(ask, Recover) else "complete"
        refused = ", refused" * (self.operation.reply.error == NO_CLAIM)
        return f"{verb} {self.message or 'a message that was never there'}{refused}"


class Inbox:
    """One agent's part in a run, which took the bus from `first` to `last` at some time in `now`."""

    def __init__(self, agent: str, first: Bus, last: Bus, now: Span) -> None:
        self._agent, self._last, self._now = agent, last, now
        unfit = {number for number, each in claiming.inbox(first, agent).items() if not each.fit}
        real = {n: past.first for n, past in last.pasts.items() if past.draft and not past.copy_of}
        self._mine = [number for number, each in real.items() if each.agent == agent and number not in unfit]
        self.start = first._replace(
            messages={n: first.messages[n] for n in self._mine if n in first.messages}
        )
        self.end = {number: last.messages[number].stage for number in self._mine if number in last.messages}
        """The stage that each message has to end in."""

    def actions(self, operations: Sequence[Operation]) -> Iterator[Action]:
        for each in operations:
            ask, reply = each.ask, each.reply
            if isinstance(ask, Send) and ask.to == self._agent:
                yield Action(each, each.message, reply.ok)
            elif isinstance(ask, Wait) and ask.agent == self._agent and (not reply.ok or reply["path"]):
                beside = frozenset(o.message for o in operations if o.start < each.end and each.start < o.end)
                for number in [reply.get("message") or 0] if reply.ok else self._mine:
                    yield Action(each, number, reply.ok, beside)
            elif isinstance(ask, Claim) and ask.message in self._mine:
                yield Action(each, ask.message, reply.ok or reply.error == NO_CLAIM)
            elif isinstance(ask, Recover):  # it need not say what it recovered
                for number in self._mine:
                    named = number in reply.get("recovered", ())
                    if named or self._last.pasts[number].recoveries:
                        yield Action(each, number, named)

    def after(self, bus: Bus, action: Action) -> Iterator[Bus]:
        """Each state that the verbs let this action lead to, and none if it cannot happen now."""
        number, ask = action.message, action.operation.ask
        if isinstance(ask, Send):
            kept = bus.keys.get(key_of(ask.draft), number)
            if kept not in self._mine or action.operation.reply.get("message") not in (None, kept):
                return
        elif number not in bus.messages:
            return
        elif isinstance(ask, Claim) and action.operation.reply.error == NO_CLAIM:
            allowed = judging.successors(self._clauses(bus, action), bus)
            yield from [bus] if bus.pasts[number].recoveries or bus in allowed else []
            return
        for after in judging.successors(self._clauses(bus, action), bus):
            if after.messages.get(number) != bus.messages.get(number):
                yield self._settled(after, number, recovered=isinstance(ask, Recover))
            elif not isinstance(ask, Recover):
                yield bus

    def _clauses(self, bus: Bus, action: Action) -> Clauses:
        number, ask, now = action.message, action.operation.ask, self._now
        reply = Reply({"ok": True, "message": number, "path": "its path", "recovered": []})
        if isinstance(ask, Send):
            return sending.send(bus._replace(next_number=number), ask, reply, now, lambda _: None)
        if isinstance(ask, Wait):  # one that broke may have written no lease
            leased = ask if action.operation.reply.ok else ask._replace(lease_seconds=0)
            return claiming.wait(bus, leased, reply, now, action.newcomers)
        message = bus.messages[number]
        if isinstance(ask, Recover):
            return recovery.recover(bus._replace(messages={number: message}), ask, reply, now)
        # No *must* tells a message's claims apart, so it may as well be the latest.
        latest = Claim("", number, None if message.stage == PROCESSING else message.stage)
        is_refused = action.operation.reply.error == NO_CLAIM
        return completing.complete(bus, latest, action.operation.reply if is_refused else reply, now)

    def _settled(self, bus: Bus, number: int, *, recovered: bool) -> Bus:
        """A verb leaves names and bytes open. They are filled in as they were seen."""
        moved, past = bus.messages[number], self._last.pasts[number]
        message = past.first._replace(
            stage=moved.stage, lease=moved.lease if moved.stage == PROCESSING else None
        )
        past = past._replace(
            recoveries=int(recovered or (number in bus.pasts and bus.pasts[number].recoveries > 0))
        )
        return bus._replace(messages={**bus.messages, number: message}, pasts={**bus.pasts, number: past})

    @staticmethod
    def identity(bus: Bus) -> Hashable:
        """Two states with the same identity allow the same actions."""
        return frozenset(
            (number, each, bus.pasts[number].recoveries) for number, each in bus.messages.items()
        )

    def is_the_end(self, bus: Bus) -> bool:
        return self.end == {number: each.stage for number, each in bus.messages.items()}

    def ordered(self, legal: bool, longest: Sequence[Action], stuck: Sequence[Action]) -> Clauses:
        """The result of a search for an order: the one that got furthest, and what would have had to come next."""
        places = ", ".join(f"message {number} in {stage}/" for number, stage in self.end.items())
        obstacle = (
            f"go on with {' or '.join(map(str, stuck))}" if stuck else f"end with {places or 'no message'}"
        )
        yield Holds(
            LINEARIZABLE,
            legal,
            f"an order of the operations on {self._agent}'s inbox that the model allows",
            f"the longest is [{'; '.join(map(str, longest))}], and it cannot {obstacle}",
        )
