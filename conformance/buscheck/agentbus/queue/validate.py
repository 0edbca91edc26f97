"""`buscheck validate` on an `.agent-bus` directory: its registry, messages, leases, records, links and locks."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import audit, holders, workspace
from buscheck.agentbus.audit.folders import head, names
from buscheck.engine.profile import Finding, Inspection
from busspec.agentbus.audit import attention
from busspec.agentbus.audit.facts import Remark
from busspec.agentbus.events import locking
from busspec.agentbus.events.layout import LOCK as APPEND_LOCK
from busspec.agentbus.queue import claiming, invariants, layout, locks, quarantine, reading, registry
from busspec.agentbus.queue.state import Bus, Link, Past


def _findings(top: Path, inspection: Inspection) -> Iterator[Finding]:
    bus = _observe(top)
    if flaws := list(invariants.flaws(bus, schemas.first_problem)):
        # In a bus that is in use, a message that moves as it is read seems to be in two places, or to lack its lease.
        bus = _observe(top)
        lasting = set(invariants.flaws(bus, schemas.first_problem))
        flaws = [flaw for flaw in flaws if flaw in lasting]
    inspection.tally("message", len(bus.messages))
    inspection.tally("record", sum(path.endswith(".json") for path in bus.files))
    for flaw in flaws:
        yield Finding(str(top / flaw.path), flaw.line, flaw.rule, flaw.words, flaw.level)
    yield from audit.findings(top, attention.expired_claims(bus, time.time_ns() // 10**6))
    yield from audit.findings(top, _locks(top))


def _locks(top: Path) -> Iterator[Remark]:
    paths = [f"{folder}/{name}" for folder in ("locks", "events") for name in names(top, folder)]
    for path in (each for each in paths if each.startswith("locks/") or each == APPEND_LOCK):
        with suppress(FileNotFoundError, NotADirectoryError):
            dated, owner = (top / path).lstat().st_mtime_ns, _owner(top, path)
            if (top / path).lstat().st_mtime_ns == dated:  # else it has changed hands
                age_ms = (time.time_ns() - dated) // 10**6
                yield from attention.of_lock(path, locks.Lock(path, owner, age_ms))


def _owner(top: Path, lock: str) -> locks.Owner:
    if lock != APPEND_LOCK:
        return holders.owner(top / lock)
    host, dated = socket.gethostname(), (top / lock).lstat().st_mtime_ns // 10**6
    return locks.owner_of(locking.owner_in(head(f"{top}/{lock}"), host), dated, host, holders.look_for)


def _observe(top: Path) -> Bus:
    """A real bus can be large and hold anything, so this reads only the start of what the protocol names."""
    listed = {name for folder in ("inbox", "quarantine", "state") for name in names(top, folder)}
    suffixes: dict[str, tuple[str, ...]] = {"dedupe": (".json",)}
    folders = ["", "inbox", "quarantine", "state", "dedupe", "locks", "tmp"]
    for agent in sorted(filter(registry.is_documented_id, listed)):
        folders += [f"inbox/{agent}", *layout.agent_directories(agent)]
        of_mail = (".md", claiming.LEASE_SUFFIX, quarantine.ERROR_SUFFIX)
        suffixes |= {layout.folder(agent, stage): of_mail for stage in layout.STAGES}
        suffixes[layout.state_folder(agent)] = (".json",)
    paths = [
        f"{each}/{name}"
        for each, ends in suffixes.items()
        for name in names(top, each)
        if name.endswith(ends)
    ]
    paths += [layout.CONFIG] * os.path.lexists(top / layout.CONFIG)
    heads = {}
    for path in paths:
        with suppress(FileNotFoundError):
            heads[path] = head(f"{top}/{path}")
    links: dict[str, Link] = {path: "hard" for path, data in heads.items() if data is None}
    links |= {path: "symbolic" for path in (*links, *folders) if (top / path).is_symlink()}
    files = {path: heads.get(path) or b"" for path in (*heads, *links)}
    return reading.read(reading.NO_BUS, files, links, set(), lambda found: (None, Past(found)))


VALIDATOR = workspace.validator(_findings)
