"""`buscheck validate`, for the journal of a bus."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.engine.profile import Finding, Inspection
from busspec.agentbus import records
from busspec.agentbus.events import journal, record, sanitizing
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.agentbus.redaction import redact
from busspec.rules import Rule


def _journal(path: Path) -> Path | None:
    if path.absolute().as_posix().endswith(f"/{layout.BUS}/{journal.JOURNAL}"):
        return path
    bus = workspace.bus_directory(path)
    return bus and bus / journal.JOURNAL


def recognises(path: Path) -> bool:
    return _journal(path) is not None


def findings(inspection: Inspection) -> Iterator[Finding]:
    path = _journal(inspection.path) or inspection.path
    if path.is_symlink() or path.parent.is_symlink() or (path.exists() and not path.is_file()):
        yield Finding(str(path), None, None, "this is a link, or not a regular file, so it takes no events")
    elif path.exists():
        with open(path, "rb") as file:
            audit, number = _Audit(), 0
            for number, line in enumerate(_lines(file), 1):
                for rule, message in audit.faults(line):
                    # What is a credential is a matter of judgement, and the files cannot show it.
                    yield Finding(
                        str(path), number, rule, message, "should" if rule is sanitizing.TEXT else None
                    )
            inspection.tally("event", number)


def _lines(file: BinaryIO) -> Iterator[bytes | None]:
    """None stands for a line that is too long, which is never held in memory."""
    while line := file.readline(record.MAX_LINE_BYTES):
        if line.endswith(b"\n") or len(line) < record.MAX_LINE_BYTES:
            yield line
            continue
        while line and not line.endswith(b"\n"):
            line = file.readline(record.MAX_LINE_BYTES)
        yield None


class _Audit:
    def __init__(self) -> None:
        self._last: int | None = None
        self._ids: set[str] = set()

    def faults(self, line: bytes | None) -> Iterator[tuple[Rule | None, str]]:
        if line is None:
            yield record.BOUNDED, f"the line is over {record.MAX_LINE_BYTES:,} bytes"
        elif line.strip():
            try:
                event = records.parse(line)
            except ValueError as error:
                yield None, f"readers skip this line, which a crash may have torn: {error}"
                return
            if problem := schemas.problem("events/event", event):
                yield record.SCHEMA, problem
            if not problem or record.read(line.removesuffix(b"\n")):
                yield from self._of_event(event)

    def _of_event(self, event: Record) -> Iterator[tuple[Rule, str]]:
        last, self._last = self._last, event["sequence"]
        if last is not None and event["sequence"] != last + 1:
            rule = journal.NO_GAP if event["sequence"] > last else journal.SEQUENCE
            yield rule, f"the sequence {event['sequence']} follows {last}"
        if event["eventId"] in self._ids:
            yield record.UNIQUE_ID, f"an earlier event has the id {event['eventId']}"
        self._ids.add(event["eventId"])
        if _leaks(event["data"]):
            yield sanitizing.TEXT, "its data holds what looks like a labelled credential"


def _leaks(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_leaks, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and sanitizing.HIDDEN not in value and redact(value) != value
