"""What every verb has to leave alone, and what none may leave behind."""

from collections.abc import Iterable, Sequence

from busspec.agentbus.queue import registry
from busspec.agentbus.queue.state import Bus
from busspec.agentbus.sources import mcp, overview, protocol
from busspec.model import IF_ALL_HELD, Clause, Clauses, Holds, Reads, Stays
from busspec.rules import implied, must, shared, should

KEPT = must(
    "queue.message.kept",
    "No operation loses, copies, alters or moves a message or a lease that it was not asked to act on.",
    implied(
        protocol("Queues and message routing"),
        "it lists every move of a message, and completed ones are archived",
    ),
)
STRANGERS = should(
    "queue.layout.strangers", "Files in the bus that the protocol does not name are left where they are."
)
APPEND_ONLY = must(
    "queue.state.append-only",
    "No state record is ever changed or deleted.",
    overview("Protocol and recovery"),
)


def framed(bus: Bus, verb: Iterable[Clause]) -> Clauses:
    """A verb's clauses, and then: whatever they have not named stays. A lease with no message may be swept up."""
    yield from verb
    yield IF_ALL_HELD
    if bus.messages:
        yield Stays(KEPT, ("messages",), "the other messages and leases as they were")
    if bus.states:
        yield Stays(APPEND_ONLY, ("states",), "every earlier record as it was", may_grow=True)
    if bus.strangers:
        yield Stays(STRANGERS, ("strangers",), "files that are not the protocol's as they were")
    if bus.config:
        yield Stays(registry.KEPT, ("config",), "config.json as it was")


RELEASED = must(
    "queue.lock.released",
    "An operation that has answered holds no lock.",
    shared("the other waits for as long as a lock's owner lives"),
)
PLAIN = must(
    "queue.link.plain",
    "Every file that an operation creates in the bus is a regular file with one name.",
    shared("the other reads no link, and no file that has a second name"),
)
CONTAINED = must(
    "queue.link.directory",
    "Nothing is written or deleted through a symbolic link that stands in for one of the bus's directories.",
    implied(mcp("Fallback and security"), "it promises protection from symbolic links"),
)


def tidy(bus: Bus) -> Clauses:
    """After any request that has answered, whatever else it did wrong."""

    def left_by(after: Bus) -> Clauses:
        held = sorted(after.locks - bus.locks)
        yield Holds(RELEASED, not held, "no lock left", lambda: f"locks/{held[0]} is still there")
        # A link that someone else planted may have been moved, and is still not the implementation's doing.
        planted = {bus.files[path] for path in bus.links}
        odd = [path for path in after.links if after.files[path] not in planted]
        if odd or not after.files.items() <= bus.files.items():
            yield Holds(
                PLAIN, not odd, "plain files only", lambda: f"{odd[0]} is a link, or has a second name"
            )

    yield Reads((), left_by)


def through_a_link(changed_there: Sequence[str]) -> Clauses:
    """Any request, while one of the bus's directories is a symbolic link. It may succeed, refuse or break."""
    yield Holds(CONTAINED, not changed_there, "no file changed outside the repository")
