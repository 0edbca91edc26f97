"""The `task` profile's part of `buscheck validate`: the records in `tasks/`, and release approvals."""

from collections.abc import Iterator
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.engine.profile import Finding, Inspection, Validator
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.task import completion, record, release, review

APPROVAL = ".approval.json"


def _findings(inspection: Inspection) -> Iterator[Finding]:
    bus = workspace.bus_directory(inspection.path)
    assert bus is not None
    tasks: dict[str, Record | None] = {}
    for path in sorted((bus / record.FOLDER).glob("*.json")):
        inspection.tally("Task", 1)
        task, problem = _read(path, "task/record")
        if task and task["id"] != path.stem:
            problem, task = f"its id is {task['id']}, which is not its name", None
        tasks[path.stem] = task
        if task:
            yield from _history(str(path), task)
        else:
            yield Finding(str(path), None, record.SHAPE, problem)
    for path in sorted((bus / "releases").glob(f"*{APPROVAL}")):
        inspection.tally("release approval", 1)
        yield from _approval(bus, path, tasks)


def _read(path: Path, schema: str) -> tuple[Record | None, str]:
    if path.is_symlink() or not path.is_file():
        return None, "it is a link, or not a regular file"
    try:
        with open(path, "rb") as file:
            value = records.parse(file.read(records.MAX_BYTES + 1))
    except ValueError as error:
        return None, str(error)
    problem = schemas.problem(schema, value)
    return (None, problem) if problem else (value, "")


def _history(file: str, task: Record) -> Iterator[Finding]:
    status = task["status"]
    if status in ("REVIEWING", "APPROVED") and not task.get("implementationCommit"):
        yield Finding(file, None, completion.COMMIT, f"the Task is {status} with no commit")
    if status == "APPROVED" and not task["evidence"]:
        yield Finding(file, None, review.NEEDS_COMPLETION, "the Task is APPROVED with no evidence", "should")


def _approval(bus: Path, path: Path, tasks: dict[str, Record | None]) -> Iterator[Finding]:
    task_id = path.name.removesuffix(APPROVAL)
    approval, problem = _read(path, "task/approval")
    task = tasks.get(task_id)
    if approval is None:
        yield Finding(str(path), None, release.OPENS, problem)
    elif task is None:
        if task_id not in tasks and not (bus / record.GRAPH_FOLDER / f"{task_id}.json").exists():
            yield Finding(str(path), None, release.REVIEWED, f"there is no Task {task_id}")
    elif task["status"] != "APPROVED":
        yield Finding(str(path), None, release.REVIEWED, f"{task_id} is {task['status']}")
    elif not approval["commit"].startswith((task.get("implementationCommit") or "none").lower()):
        yield Finding(str(path), None, release.ONE_COMMIT, f"{approval['commit']} is not the reviewed commit")


VALIDATOR = Validator(lambda path: workspace.bus_directory(path) is not None, _findings)
