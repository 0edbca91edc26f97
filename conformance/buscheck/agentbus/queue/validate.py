"""`buscheck validate` on an `.agent-bus` directory: its registry, messages, leases, records and links."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.engine.profile import Finding, Inspection
from busspec.agentbus import records
from busspec.agentbus.queue import claiming, invariants, layout, message, quarantine, reading, registry
from busspec.agentbus.queue.state import Bus, Link, Past

SHORT_HEAD = 4096


def _findings(top: Path, inspection: Inspection) -> Iterator[Finding]:
    bus = _observe(top)
    inspection.tally("message", len(bus.messages))
    inspection.tally("record", sum(path.endswith(".json") for path in bus.files))
    for flaw in invariants.flaws(bus, schemas.problem):
        yield Finding(str(top / flaw.path), flaw.line, flaw.rule, flaw.words, flaw.level)
    for lock in _names(top, "locks"):
        yield Finding(
            str(top / "locks" / lock), None, None, "a lock is held, or was left by a process that died"
        )


def _observe(top: Path) -> Bus:
    """A real bus can be large and hold anything, so this reads only the start of what the protocol names."""
    listed = {name for folder in ("inbox", "quarantine", "state") for name in _names(top, folder)}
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
        for name in _names(top, each)
        if name.endswith(ends)
    ]
    paths += [layout.CONFIG] * os.path.lexists(top / layout.CONFIG)
    heads = {path: _head(top / path) for path in paths}
    links: dict[str, Link] = {path: "hard" for path, data in heads.items() if data is None}
    links |= {path: "symbolic" for path in (*links, *folders) if (top / path).is_symlink()}
    files = {path: heads.get(path) or b"" for path in (*paths, *links)}
    return reading.read(reading.NO_BUS, files, links, set(), lambda found: (None, Past(found)))


def _names(top: Path, folder: str) -> list[str]:
    through_link = any((top / each).is_symlink() for each in (Path(folder), *Path(folder).parents[:-1]))
    return sorted(os.listdir(top / folder)) if not through_link and (top / folder).is_dir() else []


def _head(path: Path) -> bytes | None:
    """The start of a plain file: all of a record that is not too large, and a message's header."""
    facts, is_message = path.lstat(), layout.is_message(path.name)
    if not stat.S_ISREG(facts.st_mode) or facts.st_nlink > 1:
        return None
    with path.open("rb") as file:
        data = file.read(
            min(message.MAX_HEADER_BYTES if is_message else records.MAX_BYTES + 1, facts.st_size)
        )
    return (
        data[:SHORT_HEAD] if is_message and data[SHORT_HEAD:] and message.parse(data[:SHORT_HEAD]) else data
    )


VALIDATOR = workspace.validator(_findings)
