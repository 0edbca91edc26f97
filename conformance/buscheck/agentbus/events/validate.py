"""`buscheck validate`, for the journal of a bus."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from buscheck.agentbus import workspace
from buscheck.agentbus.events.driver import misfit
from buscheck.engine.profile import Finding, Inspection, Validator
from busspec.agentbus.events import journal, record, sanitizing
from busspec.agentbus.queue import layout


def _journal(path: Path) -> Path | None:
    if path.absolute().as_posix().endswith(f"/{layout.BUS}/{journal.JOURNAL}"):
        return path
    bus = workspace.bus_directory(path)
    return bus and bus / journal.JOURNAL


def findings(inspection: Inspection) -> Iterator[Finding]:
    path = _journal(inspection.path) or inspection.path
    if path.is_symlink() or path.parent.is_symlink() or (path.exists() and not path.is_file()):
        yield Finding(str(path), None, None, "this is a link, or not a regular file, so it takes no events")
    elif path.exists():
        number = 0
        for number, (line, verdicts) in enumerate(journal.invariants(_lines(path)), 1):
            if line.misfit and not verdicts:
                note = f"readers skip this line, which a crash may have torn: {line.misfit}"
                yield Finding(str(path), number, None, note)
            for rule, _, _, seen in (each for each in verdicts if not each.held):
                # What is a credential is a matter of judgement, and the files cannot show it.
                level: Literal["should"] | None = "should" if rule is sanitizing.TEXT else None
                yield Finding(str(path), number, rule, seen() if callable(seen) else str(seen), level)
        inspection.tally("event", number)


def _lines(path: Path) -> Iterator[record.Line]:
    """Of a line that is too long, only enough to show that is held in memory."""
    with open(path, "rb") as file:
        while rest := (line := file.readline(record.MAX_LINE_BYTES)):
            while len(rest) == record.MAX_LINE_BYTES and not rest.endswith(b"\n"):
                rest = file.readline(record.MAX_LINE_BYTES)
            yield record.written(line.removesuffix(b"\n"), misfit)


VALIDATOR = Validator(lambda path: _journal(path) is not None, findings)
