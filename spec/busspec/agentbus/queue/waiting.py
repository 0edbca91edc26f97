"""A `wait` that finds nothing looks again until its timeout, and once more then."""

from typing import Literal

from busspec.agentbus.queue import claiming, layout, registry, states
from busspec.agentbus.queue.layout import QUARANTINE
from busspec.agentbus.queue.state import Bus, message_part
from busspec.agentbus.sources import protocol
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Like, Stays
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


def blocked_wait(bus: Bus, event: Event, reply: Reply, spare_ms: float) -> Clauses:
    """The inbox was empty, and the event came `spare_ms` before the timeout. With little to spare, it may be missed."""
    in_time = spare_ms > (200 if event == "late message" else 1000)
    claimed = reply.get("message") == bus.next_number
    if event == "damage":
        yield Becomes(registry.KEPT, ("files", layout.CONFIG), [DAMAGE], "config.json as its editor left it")
    elif event != "new sender":
        yield Stays(registry.KEPT, ("config",), "config.json as it was")
    if event == "damage":
        spared = Like("the message delivered, or left waiting", lambda stage: stage != QUARANTINE)
        yield Becomes(INNOCENT, message_part(bus.next_number, "stage"), [spared], spared.words)
    elif event == "error":
        if in_time or not reply.ok:
            yield Holds(
                states.ERROR_ENDS_WAIT, reply.refused_with("agent-failed"), "a refusal with agent-failed"
            )
    elif in_time or claimed:
        yield Holds(LAST_LOOK if event == "late message" else WAKES, claimed, "a claim")
        if claimed:
            leased = Like("a lease that can be read", lambda lease: lease and lease.ends)
            yield Becomes(claiming.LEASED, message_part(bus.next_number, "lease"), [leased], leased.words)
