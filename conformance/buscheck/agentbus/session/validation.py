"""`buscheck validate` for the Session records of a bus. It asks no Host, and looks for no process."""

from collections.abc import Iterator

from buscheck import schemas
from buscheck.agentbus.workspace import bus_directory
from buscheck.engine.profile import Finding, Inspection, Validator
from busspec.agentbus import records, redaction
from busspec.agentbus.records import Record
from busspec.agentbus.session import lifecycle, record
from busspec.rules import Rule


def _findings(inspection: Inspection) -> Iterator[Finding]:
    bus = bus_directory(inspection.path)
    if bus is None or not (folder := bus / record.DIRECTORY).is_dir():
        return
    if folder.is_symlink():
        yield Finding(str(folder), None, record.WRITTEN, "it is a symbolic link")
        return
    for path in sorted(folder.glob("*.json")):
        inspection.tally("Session record", 1)
        try:
            if path.is_symlink() or not path.is_file():
                raise ValueError("it is a link, or not a regular file")
            with open(path, "rb") as file:
                stored = records.parse(file.read(records.MAX_BYTES + 1))
            if problem := schemas.problem("session/record", stored):
                raise ValueError(problem)
            if stored["id"] != path.stem:
                raise ValueError(f"its id, {stored['id']}, is not its name")
        except ValueError as error:
            yield Finding(str(path), None, record.WRITTEN, str(error))
        else:
            yield from (Finding(str(path), None, *each) for each in _contradictions(stored))


def _contradictions(stored: Record) -> Iterator[tuple[Rule | None, str]]:
    # An `exited` record with another code or a signal is no contradiction: it may have been closed.
    if stored["state"] == record.FAILED and stored.get("exitCode") == 0 and not stored.get("signal"):
        rule = None if stored.get("error") else lifecycle.ZERO
        yield rule, "it is `failed`, though its process exited with 0"
    if stored.keys() & {"env", "environment"}:
        yield record.PRIVATE, "it holds an environment"
    if redaction.redact_arguments(args := stored.get("args", [])) != args:
        yield record.ARGUMENTS_REDACTED, "its arguments seem to hold a credential"


VALIDATOR = Validator(lambda path: bus_directory(path) is not None, _findings)
