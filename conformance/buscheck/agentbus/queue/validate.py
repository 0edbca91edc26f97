"""`buscheck validate` on an `.agent-bus` directory: its registry, messages, leases, records and links."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus.workspace import bus_directory
from buscheck.engine.profile import Finding, Inspection, Validator
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, layout, message, recovery, registry, sending, states
from busspec.agentbus.queue.layout import PROCESSING, QUARANTINE
from busspec.refusal import Refused
from busspec.rules import Rule

BOM = b"\xef\xbb\xbf"


def _head(path: Path, limit: int) -> bytes | None:
    """The start of a plain file."""
    facts = path.lstat()
    if not stat.S_ISREG(facts.st_mode) or facts.st_nlink > 1:
        return None
    with path.open("rb") as file:
        return file.read(min(limit, facts.st_size))


class _Bus:
    def __init__(self, inspection: Inspection) -> None:
        self._directory = bus_directory(inspection.path) or inspection.path
        self._tally = inspection.tally
        self._agents: list[str] | None = None
        self._first_with_id: dict[str, Path] = {}

    def findings(self) -> Iterator[Finding]:
        yield from self._config()
        for name in ("", "inbox", "quarantine", "state", "dedupe", "locks", "tmp"):
            yield from _linked(self._directory / name)
        folders = {entry.name for top in ("inbox", "quarantine", "state") for entry in self._entries(top)}
        for agent in sorted(filter(registry.is_documented_id, folders)):
            yield from _linked(self._directory / "inbox" / agent)
            for folder in layout.agent_directories(agent):
                yield from _linked(self._directory / folder)
            for stage in layout.STAGES:
                yield from self._stage(agent, stage)
            for path in self._entries(layout.state_folder(agent), ".json"):
                yield from self._state(agent, path)
        for path in self._entries("dedupe", ".json"):
            yield from self._dedupe(path)
        for path in self._entries("locks"):
            yield Finding(str(path), None, None, "a lock is held, or was left by a process that died")

    def _entries(self, folder: str, suffix: str = "") -> list[Path]:
        directory = self._directory / folder
        through_link = any(
            (self._directory / each).is_symlink() for each in (Path(folder), *Path(folder).parents[:-1])
        )
        if through_link or not directory.is_dir():
            return []
        return [directory / name for name in sorted(os.listdir(directory)) if name.endswith(suffix)]

    def _config(self) -> Iterator[Finding]:
        path = self._directory / layout.CONFIG
        if not os.path.lexists(path):
            yield Finding(str(path), None, layout.CREATED, "there is no registry")
            return
        data = _head(path, records.MAX_BYTES + 1)
        yield from _form(path, data, registry.READ)
        try:
            self._agents = None if data is None else registry.agent_ids(registry.parse(data))
        except Refused as refusal:
            yield Finding(str(path), None, registry.READ, str(refusal))
        self._tally("record", 1)

    def _record(self, path: Path, schema: str | None, rule: Rule) -> Iterator[Finding]:
        data = _head(path, records.MAX_BYTES + 1)
        self._tally("record", 1)
        yield from _form(path, data, rule)
        try:
            problem = data is not None and schema and schemas.problem(schema, records.parse(data))
        except ValueError as error:
            problem = str(error)
        if problem:
            yield Finding(str(path), None, rule, problem)

    def _stage(self, agent: str, stage: str) -> Iterator[Finding]:
        paths = self._entries(layout.folder(agent, stage))
        names = {path.name for path in paths}
        suffix, schema, rule = {
            PROCESSING: (claiming.LEASE_SUFFIX, "queue/lease", claiming.LEASED),
            QUARANTINE: (claiming.ERROR_SUFFIX, "queue/quarantine", claiming.EXPLAINED),
        }.get(stage, (claiming.LEASE_SUFFIX, None, None))
        for path in paths:
            if layout.is_message(path.name):
                self._tally("message", 1)
                if stage != QUARANTINE:
                    yield from self._message(agent, stage, path)
                if rule and path.name + suffix in names:
                    yield from self._record(path.with_name(path.name + suffix), schema, rule)
                elif rule:  # a crash can leave this, and the protocol provides for it
                    yield Finding(str(path), None, rule, f"it has no {suffix} beside it", "should")
            elif path.name.endswith(claiming.LEASE_SUFFIX) and path.name.removesuffix(suffix) not in names:
                yield Finding(str(path), None, recovery.UNLEASES, "this lease has no message")

    def _message(self, agent: str, stage: str, path: Path) -> Iterator[Finding]:
        data = _head(path, message.MAX_HEADER_BYTES)
        if data is None:
            yield from _form(path, data, message.READ)
            return
        if data.startswith(BOM):
            yield Finding(
                str(path), 1, message.READ, "some implementations quarantine a byte order mark", "should"
            )
        if self._agents is not None and agent not in self._agents:
            yield Finding(str(path), None, registry.KNOWN, f"its recipient, {agent}, is not registered")
            return
        parsed = message.parse(data)
        # An agent may have been removed by hand since its message was dealt with.
        anyone = self._agents is None or stage == layout.PROCESSED
        senders = [parsed.get("from")] if parsed and anyone else self._agents or []
        if fault := message.fault(parsed, agent, senders):
            yield Finding(str(path), 1, message.HEADER, fault)
        if instants.stamped(path.name) is None:
            yield Finding(str(path), None, sending.NAME, "its name does not start with a stamp", "should")
        if parsed and not fault:
            yield from self._identity(path, parsed)

    def _identity(self, path: Path, parsed: message.Parsed) -> Iterator[Finding]:
        key = parsed.get("dedupe_key")
        if (first := self._first_with_id.setdefault(parsed.get("id"), path)) != path:
            rule, what = (sending.ONCE, "dedupe key") if key else (message.UNIQUE_ID, "id")
            yield Finding(str(path), 1, rule, f"it has the same {what} as {first}")
        draft = message.Draft(parsed.get("from"), parsed.get("to"), "", "", "", key)
        if message.is_token(key) and key not in ("", "null") and parsed.get("id") != sending.key_hash(draft):
            yield Finding(
                str(path), 1, sending.RECORD, "its id is not the hash of its sender, recipient and key"
            )

    def _state(self, agent: str, path: Path) -> Iterator[Finding]:
        found = list(self._record(path, "queue/state", states.APPENDED))
        yield from found
        if not found and not states.is_valid(records.read(_head(path, records.MAX_BYTES)), agent):
            yield Finding(
                str(path), None, states.APPENDED, f"its agent is not {agent}, or its time is not a date"
            )

    def _dedupe(self, path: Path) -> Iterator[Finding]:
        found = list(self._record(path, "queue/dedupe", sending.RECORD))
        yield from found
        record = records.read(_head(path, records.MAX_BYTES)) or {}
        if not found and record.get("message_id", path.stem) != path.stem:
            yield Finding(str(path), None, sending.RECORD, "its message_id is not its own name")


def _form(path: Path, data: bytes | None, rule: Rule) -> Iterator[Finding]:
    if data is None:
        yield Finding(
            str(path), None, layout.PLAIN, "it is a link, has a second name, or is not a regular file"
        )
    elif data.startswith(BOM):
        yield Finding(
            str(path), 1, rule, "it starts with a byte order mark, which stops other implementations"
        )


def _linked(directory: Path) -> Iterator[Finding]:
    if directory.is_symlink():
        yield Finding(str(directory), None, layout.CONTAINED, "this directory is a symbolic link")


VALIDATOR = Validator(
    lambda path: bus_directory(path) is not None, lambda inspection: _Bus(inspection).findings()
)
