"""What holds of the files at every instant, and what a sound bus looks like at rest."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from busspec.agentbus import instants, records
from busspec.agentbus.queue import (
    bystanders,
    claiming,
    layout,
    lifetime,
    message,
    quarantine,
    recovery,
    registry,
    sending,
    states,
)
from busspec.agentbus.queue.layout import PROCESSED, PROCESSING, QUARANTINE
from busspec.agentbus.queue.state import Bus, Message
from busspec.agentbus.records import Record
from busspec.agentbus.sources import overview, protocol
from busspec.model import Clauses, Holds
from busspec.refusal import Refused
from busspec.rules import Rule, implied, must

PUBLISHED_WHOLE = must(
    "queue.publish.atomic",
    "At no instant is a message, a state record or the registry there in part.",
    overview("Protocol and recovery"),
)
ONE_STAGE = must(
    "queue.message.one-stage",
    "At every instant each message is in one stage: never in two, and never in none.",
    implied(protocol("Message lifecycle"), "a message goes from stage to stage by atomic moves"),
)


def invariants(bus: Bus) -> Clauses:
    """Even in the middle of a request, on a bus whose records nobody has damaged."""
    yield all_whole(bus)
    places: dict[int, list[str]] = {n: [] for n, past in bus.pasts.items() if past.draft and not past.copy_of}
    for number, each in bus.messages.items():
        places.get(bus.pasts[number].copy_of or number, []).append(each.path)
    for number, paths in places.items():
        yield Holds(
            ONE_STAGE,
            len(paths) == 1,
            f"message {number} in one place",
            " and ".join(paths) or "it is nowhere",
        )


def all_whole(bus: Bus) -> Holds:
    torn = [each.path for number, each in bus.messages.items() if not bus.pasts[number].draft]
    torn += [layout.CONFIG] if layout.CONFIG in bus.files and bus.config is None else []
    torn += [path for path in bus.states if path.endswith(".json") and not _is_a_state(bus, path)]
    sizes = "\n".join(f"{path} holds {len(bus.files[path])} bytes" for path in torn)
    return Holds(PUBLISHED_WHOLE, not torn, "each published file whole", sizes)


def _is_a_state(bus: Bus, path: str) -> bool:
    return states.is_valid(records.read(bus.files[path]), path.split("/")[1])


# A bus at rest, whose past is not known. Each flaw is a sign that some writer broke a rule.

BOM = b"\xef\xbb\xbf"
SHARED = ("", "inbox", "quarantine", "state", "dedupe", "locks", "tmp")
"""The directories that no agent owns, and that a link must not stand in for."""

Misfit = Callable[[str, Record], str | None]
"""Why a record does not fit the schema of this name, if it does not."""


class Flaw(NamedTuple):
    path: str
    rule: Rule
    words: str
    line: int | None = None
    level: Literal["should"] | None = None
    """Lowers a *must* where the files alone cannot show that it is broken."""


def flaws(bus: Bus, misfit: Misfit) -> Iterator[Flaw]:
    yield from _registry(bus)
    for each in bus.messages.values():
        if each.stage != QUARANTINE:
            yield from _message(bus, each)
    yield from _identities(bus)
    yield from strays(bus, misfit)
    for path in bus.files:
        match path.split("/"):
            case [top] if top in SHARED and bus.links.get(path) == "symbolic":
                yield Flaw(path, bystanders.CONTAINED, "this directory is a symbolic link")
            case ["inbox" | "quarantine" | "state", _] | ["inbox", _, _] if bus.links.get(path) == "symbolic":
                yield Flaw(path, bystanders.CONTAINED, "this directory is a symbolic link")
            case ["state", agent, name] if name.endswith(".json"):
                found = list(_record(bus, path, states.APPENDED, "queue/state", misfit))
                other = Flaw(path, states.APPENDED, f"its agent is not {agent}, or its time is not a date")
                yield from found or ([] if _is_a_state(bus, path) else [other])
            case ["dedupe", name] if name.endswith(".json"):
                found, own = (
                    list(_record(bus, path, sending.RECORD, "queue/dedupe", misfit)),
                    name.removesuffix(".json"),
                )
                named = (records.read(bus.files[path]) or {}).get("message_id", own)
                yield from found or (
                    [] if named == own else [Flaw(path, sending.RECORD, "its message_id is not its own name")]
                )


def strays(bus: Bus, misfit: Misfit) -> Iterator[Flaw]:
    """Messages without their records, and leases without their messages."""
    for stage, suffix, rule, schema in (
        (PROCESSING, claiming.LEASE_SUFFIX, claiming.LEASED, "queue/lease"),
        (QUARANTINE, quarantine.ERROR_SUFFIX, quarantine.EXPLAINED, "queue/quarantine"),
    ):
        for each in bus.inside(stage).values():
            if each.path + suffix in bus.files:
                yield from _record(bus, each.path + suffix, rule, schema, misfit)
            else:  # a crash can leave this, and the protocol provides for it
                yield Flaw(each.path, rule, f"it has no {suffix} beside it", level="should")
    for path in bus.files:
        if path.removesuffix(claiming.LEASE_SUFFIX) not in bus.files:
            yield Flaw(path, recovery.UNLEASES, "this lease has no message")


def _registry(bus: Bus) -> Iterator[Flaw]:
    if layout.CONFIG not in bus.files:
        # An `init` or a `clean` that is cut short leaves this, and the next operation makes a new one.
        yield Flaw(layout.CONFIG, lifetime.CREATED, "there is no registry", level="should")
        return
    yield from _form(bus, layout.CONFIG, registry.READ)
    try:
        if layout.CONFIG not in bus.links:
            registry.parse(bus.files[layout.CONFIG])
    except Refused as refusal:
        yield Flaw(layout.CONFIG, registry.READ, str(refusal))


def _record(bus: Bus, path: str, rule: Rule, schema: str, misfit: Misfit) -> Iterator[Flaw]:
    yield from _form(bus, path, rule)
    try:
        problem = path not in bus.links and misfit(schema, records.parse(bus.files[path]))
    except ValueError as error:
        problem = str(error)
    if problem:
        yield Flaw(path, rule, problem)


def _form(bus: Bus, path: str, rule: Rule) -> Iterator[Flaw]:
    if path in bus.links:
        yield Flaw(path, bystanders.PLAIN, "it is a link, has a second name, or is not a regular file")
    elif bus.files[path].startswith(BOM):
        yield Flaw(path, rule, "it starts with a byte order mark, which stops other implementations", 1)


def _message(bus: Bus, each: Message) -> Iterator[Flaw]:
    if each.link:
        yield from _form(bus, each.path, message.READ)
        return
    if each.data.startswith(BOM):
        yield Flaw(each.path, message.READ, "some implementations quarantine a byte order mark", 1, "should")
    if bus.config and each.agent not in bus.agents:
        yield Flaw(each.path, registry.KNOWN, f"its recipient, {each.agent}, is not registered")
        return
    if fault := _fault(bus, each, message.parse(each.data)):
        yield Flaw(each.path, message.HEADER, fault, 1)
    if instants.stamped(each.name) is None:
        yield Flaw(each.path, sending.NAME, "its name does not start with a stamp", level="should")


def _fault(bus: Bus, each: Message, parsed: message.Parsed | None) -> str | None:
    # An agent may have been removed by hand since its message was dealt with.
    anyone = not bus.config or each.stage == PROCESSED
    agents = [parsed.get("from")] if parsed and anyone else bus.agents
    return message.fault(parsed, each.agent, agents, each.data)


def _identities(bus: Bus) -> Iterator[Flaw]:
    first_with: dict[str, str] = {}
    for each in bus.messages.values():
        counts = each.stage != QUARANTINE and not each.link and (not bus.config or each.agent in bus.agents)
        if not counts or not (parsed := message.parse(each.data)) or _fault(bus, each, parsed):
            continue
        key = parsed.get("dedupe_key")
        if (first := first_with.setdefault(parsed.get("id"), each.path)) != each.path:
            rule, what = (sending.ONCE, "dedupe key") if key else (sending.UNIQUE_ID, "id")
            yield Flaw(each.path, rule, f"it has the same {what} as {first}", 1)
        draft = message.Draft(parsed.get("from"), parsed.get("to"), "", "", "", key)
        if message.is_token(key) and key not in ("", "null") and parsed.get("id") != sending.key_hash(draft):
            # With no record of its key it may have been written by hand, for which any id will do.
            was_sent = sending.record_path(sending.key_hash(draft)) in bus.files
            words = "its id is not the hash of its sender, recipient and key"
            yield Flaw(each.path, sending.RECORD, words, 1, None if was_sent else "should")
