"""`buscheck validate`, for the history of a bus: its journal, and whether its other files agree."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.agentbus.audit import repository, stored
from buscheck.engine.profile import Finding, Inspection, Validator
from busspec.agentbus.audit import lines, stories
from busspec.agentbus.audit.facts import Remark, Stored
from busspec.agentbus.events import journal, record
from busspec.agentbus.queue import layout
from busspec.text import plural

SCHEMA = lines.Schema(partial(schemas.fits, "events/event"), partial(schemas.first_problem, "events/event"))


def recognises(path: Path) -> bool:
    """A journal is known by its place or by what it holds, and by its name only if it holds no object."""
    if workspace.bus_directory(path) or path.absolute().as_posix().endswith(
        f"/{layout.BUS}/{journal.JOURNAL}"
    ):
        return True
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(2 * record.MAX_LINE_BYTES)
    is_named = path.name == Path(journal.JOURNAL).name and not any(map(record.fields_of, start.split(b"\n")))
    return is_named or re.search(rb'"eventId"\s*:\s*"evt_', start) is not None


def findings(inspection: Inspection) -> Iterator[Finding]:
    top = workspace.bus_directory(inspection.path)
    path = top / journal.JOURNAL if top else inspection.path
    size, bus = 0, None
    if (top and (path.is_symlink() or path.parent.is_symlink())) or (path.exists() and not path.is_file()):
        yield Finding(str(path), None, None, "this is a link, or not a regular file, so it takes no events")
    elif path.exists():
        size = path.stat().st_size  # before anything else is read, since the bus may be in use
    if top:
        bus, notes = _observe(top)
        yield from (Finding(str(top), None, None, words) for words in notes)

    file, told, name = lines.Lines(SCHEMA), stories.Stories(bus), str(path)

    def placed(remarks: Iterable[Remark]) -> Iterator[Finding]:
        for where, line, rule, words, is_doubtful in remarks:
            place = name if top is None or where == journal.JOURNAL else str(top / where)
            yield Finding(place, line, rule, words, "should" if is_doubtful else None)

    for number, data in enumerate(_lines(path, size) if size else (), 1):
        event, remarks = file.read(number, data)
        if event:
            remarks += told.read(number, event)
        if remarks:
            yield from placed(remarks)
    yield from placed(told.end())
    if size or not top:
        inspection.tally("event", file.objects)


def _observe(top: Path) -> tuple[Stored, list[str]]:
    bus, changed = stored.observe(top)
    notes = [f"the bus is in use: the history of {plural(changed, 'changing record')} was not checked"] * (
        changed > 0
    )
    if hashes := stories.commits_of(bus):
        try:
            bus = bus._replace(repository=repository.around(top, bus, hashes))
        except repository.Away as reason:
            notes.append(f"{plural(len(hashes), 'commit')} went unchecked: {reason}")
    return bus, notes


def _lines(path: Path, size: int) -> Iterator[bytes]:
    """Those that start within `size`. Of one that is too long, only enough to show that is held in memory."""
    limit = record.MAX_LINE_BYTES
    with open(path, "rb") as file:
        while size > 0 and (rest := (line := file.readline(limit))):
            size -= len(line)
            while len(rest) == limit and not rest.endswith(b"\n"):
                size -= len(rest := file.readline(limit))
            yield line.removesuffix(b"\n")


VALIDATOR = Validator(recognises, findings)
