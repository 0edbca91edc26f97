"""The `task` profile's part of `buscheck validate`: the records in `tasks/`, and release approvals."""

from collections.abc import Iterator
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.engine.profile import Finding, Inspection
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.task import record, release, review
from busspec.agentbus.task.invariants import invariants
from busspec.agentbus.task.state import State
from busspec.judging import judge


def _findings(bus: Path, inspection: Inspection) -> Iterator[Finding]:
    misfits: dict[str, str] = {}

    def sound(noun: str, folder: str, suffix: str, schema: str) -> Iterator[tuple[str, Record]]:
        for path in sorted((bus / folder).glob(f"*{suffix}")):
            inspection.tally(noun, 1)
            value, misfits[f"{folder}/{path.name}"] = _read(path, schema)
            yield from [(path.name.removesuffix(suffix), value)] if value else []

    approvals = dict(sound("release approval", release.FOLDER, release.SUFFIX, "task/approval"))
    tasks = dict(sound("Task", record.FOLDER, ".json", "task/record"))  # second, as the bus may be in use
    folders = (record.FOLDER, record.GRAPH_FOLDER)  # only their names matter
    files = {each: {path.name: b"" for path in (bus / each).glob("*.json")} for each in folders}
    state = State(tasks, approvals=approvals, files=files)
    for file, problem in misfits.items():
        for each in judge(invariants(state._replace(misfits={file: problem}))):
            if not each.held:  # evidence may be kept elsewhere, so its absence proves nothing
                is_doubtful = each.rule is review.NEEDS_COMPLETION
                yield Finding(
                    str(bus / file), None, each.rule, str(each.observed), "should" if is_doubtful else None
                )


def _read(path: Path, schema: str) -> tuple[Record | None, str]:
    try:
        value = records.parse(workspace.read_record(path))
    except ValueError as error:
        return None, str(error)
    problem = schemas.first_problem(schema, value)
    if not problem and schema == "task/record" and value["id"] != path.stem:
        problem = f"its id is {value['id']}, which is not its name"
    return (None, problem) if problem else (value, "")


VALIDATOR = workspace.validator(_findings)
