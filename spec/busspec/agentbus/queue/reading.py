"""From the files to the state. Whoever watches a bus calls `read` after each change."""

from collections.abc import Callable, Mapping, Set
from functools import lru_cache

from busspec.agentbus import records
from busspec.agentbus.queue import claiming, layout, registry, states
from busspec.agentbus.queue.layout import NEW, PROCESSING
from busspec.agentbus.queue.state import Bus, Claim, Files, Lease, Link, Message, Past
from busspec.agentbus.records import Record
from busspec.model import Span

NO_BUS = Bus(registry.DEFAULT)

Identify = Callable[[Message], tuple[int | None, Past]]
"""For bytes that have not been seen before: their number, if one has been kept for them, and their past."""


def read(
    before: Bus, files: Files, links: Mapping[str, Link], directories: Set[str], identify: Identify
) -> Bus:
    config = None if layout.CONFIG in links else _config(files.get(layout.CONFIG))
    strangers = {path: files[path] for path in before.strangers if path in files}
    recorded = {
        path: data for path, data in files.items() if path.startswith("state/") and path not in strangers
    }
    bus = before._replace(
        registry=config or before.registry,
        config=config,
        states=recorded,
        strangers=strangers,
        locks={path[6:] for path in directories if path.rpartition("/")[0] == "locks"},
        files=files,
        links=links,
        directories=directories,
        set_last={**before.set_last, **_set_since(before, recorded)},
    )
    found = []
    for path in sorted(files):
        if place := layout.place_of(path):
            lease = files.get(path + claiming.LEASE_SUFFIX)
            found.append(
                Message(*place, files[path], None if lease is None else _lease(lease), links.get(path))
            )
    if found == list(before.messages.values()):
        return bus
    return _with_claims(before, _numbered(bus, found, identify))


_config = lru_cache(8)(registry.read)


@lru_cache(256)
def _lease(data: bytes) -> Lease:
    ends = claiming.expiry(records.read(data))
    return Lease(None if ends is None else Span(ends, ends), data)


def _set_since(before: Bus, recorded: Files) -> dict[str, tuple[str, Record]]:
    added = {}
    for path in sorted(recorded.keys() - before.states.keys()):
        agent, record = path.split("/")[1], records.read(recorded[path])
        if path.endswith(".json") and record and states.is_valid(record, agent):
            added[agent] = (path, record)
    return added


def _numbered(bus: Bus, found: list[Message], identify: Identify) -> Bus:
    """Of two files with the same bytes, the one that has not moved keeps its number."""
    pasts, next_number = dict(bus.pasts), bus.next_number
    original = {past.first.data: past.copy_of or number for number, past in pasts.items()}
    were = {(each.path, each.data): number for number, each in bus.messages.items()}
    numbers = {each.path: were[key] for each in found if (key := (each.path, each.data)) in were}
    taken = set(numbers.values())
    vacant = {each.data: number for number, each in bus.messages.items() if number not in taken}
    for each in (each for each in found if each.path not in numbers):
        known = vacant.pop(each.data, None) or original.get(each.data)
        number, past = (known, pasts[known]) if known else identify(each)
        if number is None or number in taken:
            number, past, next_number = next_number, past._replace(copy_of=number), next_number + 1
        numbers[each.path], pasts[number] = number, past
        original.setdefault(each.data, number)
        taken.add(number)
    return bus._replace(
        messages={numbers[each.path]: each for each in found}, pasts=pasts, next_number=next_number
    )


def _with_claims(before: Bus, bus: Bus) -> Bus:
    claims, pasts = [], dict(bus.pasts)
    for claim in before.claims:
        now = bus.messages.get(claim.message)
        if claim.went_to is None and not (now and now.path == claim.path):
            claim = claim._replace(went_to=now.stage if now else "nowhere")
            past = pasts[claim.message]
            pasts[claim.message] = past._replace(recoveries=past.recoveries + (claim.went_to == NEW))
        claims.append(claim)
    held = {claim.message for claim in claims if claim.went_to is None}
    claims += [
        Claim(each.path, number) for number, each in bus.inside(PROCESSING).items() if number not in held
    ]
    return bus._replace(claims=tuple(claims), pasts=pasts)
