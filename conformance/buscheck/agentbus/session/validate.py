"""`buscheck validate` for the Session records of a bus. It asks no Host."""

from collections.abc import Iterator
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import audit, holders, workspace
from buscheck.engine.profile import Finding, Inspection
from busspec.agentbus import records
from busspec.agentbus.audit import attention
from busspec.agentbus.session import invariants, record
from busspec.agentbus.session.state import Stored
from busspec.judging import judge


def _observe(path: Path) -> Stored:
    try:
        found = records.parse(workspace.read_record(path))
    except ValueError as error:
        return Stored({}, str(error))
    return Stored(found, schemas.first_problem("session/record", found))


def _findings(bus: Path, inspection: Inspection) -> Iterator[Finding]:
    folder = bus / record.DIRECTORY
    for path in [folder] if folder.is_symlink() and folder.is_dir() else sorted(folder.glob("*.json")):
        inspection.tally("Session record", path != folder)
        verdicts = judge(invariants.of_record(stored := _observe(path), path.stem))
        yield from (
            Finding(str(path), None, each.rule, str(each.observed)) for each in verdicts if not each.held
        )
        yield from (Finding(str(path), None, None, words) for words in invariants.oddities(stored))
        if not stored.flaw:
            root = str(bus.resolve().parent)
            yield from audit.findings(bus, attention.of_session(stored.record, root, holders.lives))


VALIDATOR = workspace.validator(_findings)
