"""A `wait` that finds nothing looks again until its timeout, and once more then."""

from typing import Literal

from busspec.agentbus.queue import bystanders, claiming, layout, registry, states
from busspec.agentbus.queue.layout import PROCESSING, QUARANTINE
from busspec.agentbus.queue.state import Bus, message_part
from busspec.agentbus.sources import protocol
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Like, Span, Stays
from busspec.rules import implied, must, should

WAKES = must(
    "queue.wait.wakes",
    "A blocked `wait` claims a message that arrives while it waits.",
    implied(protocol("Message lifecycle"), "`wait` polls until its timeout"),
)
LAST_LOOK = should(
    "queue.wait.last-look",
    "`wait` does not time out on a message that arrived before its deadline, however slowly it polls.",
    follows=("queue.wait.wakes",),
)
INNOCENT = should(
    "queue.quarantine.innocent",
    "A good message is not quarantined because the registry is damaged.",
)

Event = Literal["message", "late message", "error", "damage", "new sender"]
"""A message arrives; one arrives after the last poll; the watched implementer records ERROR; the registry is damaged
and then a message arrives, after which the `wait` may break; or an agent is registered and sends a message.

The documents do not say whether a `wait` notices that the roles have changed since it began.
"""

DAMAGE = b"{"

AT_ONCE_MS = 8000
"""A `wait` that polls many times a second, and sits out this long after an ERROR, was not ended by it."""


def blocked_wait(bus: Bus, event: Event, reply: Reply, spare_ms: float, since: Span | None = None) -> Clauses:
    """The inbox was empty, and the event came `spare_ms` before the timeout. With little to spare, it may be missed.

    `since` runs from the event to the answer. The `wait` asked for the default lease.
    """
    in_time = spare_ms > (200 if event == "late message" else 1000)
    claimed = reply.get("message") == bus.next_number
    if event == "damage":
        yield Becomes(registry.KEPT, ("files", layout.CONFIG), [DAMAGE], "config.json as its editor left it")
    elif event != "new sender":
        yield Stays(registry.KEPT, ("config",), "config.json as it was")
    if bus.messages:
        yield Stays(
            bystanders.KEPT, ("messages",), "the other messages and leases as they were", may_grow=True
        )
    if event == "damage":
        spared = Like("the message delivered, or left waiting", lambda stage: stage != QUARANTINE)
        yield Becomes(INNOCENT, message_part(bus.next_number, "stage"), [spared], spared.words)
    elif event == "error":
        if in_time or not reply.ok:
            sat_out = since is not None and since.last - since.first >= spare_ms > AT_ONCE_MS
            yield Holds(
                states.ERROR_ENDS_WAIT,
                reply.refused_with("agent-failed") and not sat_out,
                "a refusal with agent-failed, before the timeout",
                f"{reply}, only at the timeout" if sat_out else None,
            )
    elif in_time or claimed:
        yield Holds(LAST_LOOK if event == "late message" else WAKES, claimed, "a claim")
        if claimed:
            yield Becomes(claiming.MOVES, message_part(bus.next_number, "stage"), [PROCESSING], "a claim")
        if claimed and since:
            yield claiming.leased(bus.next_number, since, claiming.DEFAULT_LEASE_SECONDS)
        elif claimed:
            leased = Like("a lease that can be read", lambda lease: lease and lease.ends)
            yield Becomes(claiming.LEASED, message_part(bus.next_number, "lease"), [leased], leased.words)
