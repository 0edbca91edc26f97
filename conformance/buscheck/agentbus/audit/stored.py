"""The records and the inboxes of a bus, read in the order that `busspec.agentbus.audit.facts` asks for."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from buscheck.agentbus.audit import folders
from busspec.agentbus import records
from busspec.agentbus.audit import messages
from busspec.agentbus.audit.facts import Filed, Stored
from busspec.agentbus.graph import record as graph_record
from busspec.agentbus.queue import layout, message
from busspec.agentbus.records import Record
from busspec.agentbus.session import record as session_record
from busspec.agentbus.task import record as task_record
from busspec.agentbus.task import release
from busspec.refusal import Refused

MAX_PASSES = 8


class _Shelf(NamedTuple):
    folder: str
    suffix: str
    is_id: Callable[[object], bool]
    parse: Callable[[bytes, str], Record]
    limit: int = records.MAX_BYTES


# What a record points to is read after it.
_SHELVES = (
    _Shelf(release.FOLDER, release.SUFFIX, task_record.is_id, lambda data, _: records.parse(data)),
    _Shelf(task_record.FOLDER, ".json", task_record.is_id, lambda data, name: task_record.parse(name, data)),
    _Shelf(graph_record.DIRECTORY, ".json", task_record.is_id, graph_record.parse, graph_record.MAX_BYTES),
    _Shelf(session_record.DIRECTORY, ".json", session_record.is_id, session_record.parse),
)


def observe(top: Path) -> tuple[Stored, int]:
    """The bus, and how many of its records were left out because they changed meanwhile."""
    versions, found = [], []
    for shelf in _SHELVES:
        versions.append(_versions(top, shelf))
        found.append({name: _record(top, shelf, name) for name in versions[-1]})
    keys = [name.removesuffix(".json") for name in folders.names(top, "dedupe") if name.endswith(".json")]
    bus = _mail(top)
    changed = 0
    for shelf, before, read in zip(_SHELVES, versions, found, strict=True):
        later = [name for name, version in _versions(top, shelf).items() if before.get(name) != version]
        read |= dict.fromkeys(later)
        changed += len(later)
    hidden = {shelf.folder for shelf in _SHELVES if (top / shelf.folder).is_symlink()}
    approvals, tasks, graphs, sessions = found
    return (
        Stored(tasks, graphs, sessions, approvals, keys, bus.messages, bus.unreadable, bus.hidden | hidden),
        changed,
    )


def _versions(top: Path, shelf: _Shelf) -> dict[str, tuple[int, int]]:
    versions = {}
    for name in folders.names(top, shelf.folder):
        if name.endswith(shelf.suffix) and shelf.is_id(stem := name.removesuffix(shelf.suffix)):
            with suppress(FileNotFoundError):
                facts = os.lstat(f"{top}/{shelf.folder}/{name}")
                versions[stem] = facts.st_ino, facts.st_mtime_ns
    return versions


def _record(top: Path, shelf: _Shelf, name: str) -> Record | None:
    """Each profile's own validator says what is wrong with a damaged one."""
    try:
        return shelf.parse(
            folders.head(f"{top}/{shelf.folder}/{name}{shelf.suffix}", shelf.limit) or b"", name
        )
    except (ValueError, Refused, FileNotFoundError):
        return None


def _mail(top: Path) -> Stored:
    """A pass goes the way that messages move, so it misses one only if that is recovered meanwhile."""
    agents = sorted({*folders.names(top, "inbox"), *folders.names(top, "quarantine")})
    stages = {layout.folder(agent, stage): stage for agent in agents for stage in layout.STAGES}
    filed: dict[str, Filed] = {}
    unreadable: set[str] = set()
    seen: set[str] = set()
    for earlier_passes in range(MAX_PASSES):
        known = len(seen)
        for folder, stage in stages.items():
            for name in filter(layout.is_message, folders.names(top, folder)):
                if (path := f"{folder}/{name}") in seen:
                    continue
                seen.add(path)
                with suppress(FileNotFoundError):
                    header = message.parse(folders.head(f"{top}/{path}") or b"")
                    if not header or not (message_id := header.get("id")):
                        unreadable.update(messages.ids_in_name(name))
                    elif message_id not in filed or filed[message_id].stage != layout.PROCESSED:
                        filed[message_id] = messages.filed(path, stage, header)
        if earlier_passes and len(seen) == known:
            break
    linked = [each for each in ("inbox", "quarantine", *stages) if folders.is_behind_link(top, each)]
    return Stored(messages=filed, unreadable=unreadable, hidden={each.partition("/")[0] for each in linked})
