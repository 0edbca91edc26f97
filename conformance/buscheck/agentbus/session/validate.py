"""`buscheck validate` for the Session records of a bus. It asks no Host, and looks for no process."""

from collections.abc import Iterator
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus.workspace import bus_directory
from buscheck.engine.profile import Finding, Inspection, Validator
from busspec.agentbus import records
from busspec.agentbus.session import invariants, record
from busspec.agentbus.session.state import Stored
from busspec.judging import judge


def _observe(path: Path) -> Stored:
    if path.is_symlink() or not path.is_file():
        return Stored({}, "it is a link, or not a regular file")
    try:
        with open(path, "rb") as file:
            found = records.parse(file.read(records.MAX_BYTES + 1))
    except ValueError as error:
        return Stored({}, str(error))
    return Stored(found, schemas.problem("session/record", found))


def _findings(inspection: Inspection) -> Iterator[Finding]:
    bus = bus_directory(inspection.path)
    if bus is None or not (folder := bus / record.DIRECTORY).is_dir():
        return
    for path in [folder] if folder.is_symlink() else sorted(folder.glob("*.json")):
        inspection.tally("Session record", path != folder)
        verdicts = judge(invariants.of_record(stored := _observe(path), path.stem))
        yield from (
            Finding(str(path), None, each.rule, str(each.observed)) for each in verdicts if not each.held
        )
        yield from (Finding(str(path), None, None, words) for words in invariants.oddities(stored))


VALIDATOR = Validator(lambda path: bus_directory(path) is not None, _findings)
