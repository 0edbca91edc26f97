"""What the files alone show, whoever wrote them and whenever nobody is writing."""

from busspec.agentbus.records import Record
from busspec.agentbus.task import completion, record, release, review
from busspec.agentbus.task.state import State
from busspec.model import Clauses, Holds


def invariants(state: State) -> Clauses:
    """The clauses on each file that `state.misfits` lists. Each says in its own words what was observed."""
    for file, problem in state.misfits.items():
        folder, _, name = file.partition("/")
        if folder == record.FOLDER:
            yield from record.shapes({file: problem})
            if not problem:
                yield from _work(state.tasks[name.removesuffix(".json")])
        else:
            yield Holds(release.OPENS, not problem, f"{file} fits task/approval", problem)
            if not problem:
                yield from _approval(state, name.removesuffix(release.SUFFIX))


def _work(task: Record) -> Clauses:
    status = task["status"]
    if status in ("REVIEWING", "APPROVED"):
        commit = task.get("implementationCommit")
        yield Holds(completion.COMMIT, commit, "a commit", f"the Task is {status} with no commit")
    if status == "APPROVED":
        yield Holds(
            review.NEEDS_COMPLETION, task["evidence"], "evidence", "the Task is APPROVED with no evidence"
        )


def _approval(state: State, task_id: str) -> Clauses:
    """It may be a Task Graph's, or that of a Task whose record cannot be read."""
    task, commit = state.tasks.get(task_id), state.approvals[task_id]["commit"]
    if task is None:
        exists = any(
            f"{task_id}.json" in state.files.get(each, {}) for each in (record.FOLDER, record.GRAPH_FOLDER)
        )
        yield Holds(release.REVIEWED, exists, "its Task", f"there is no Task {task_id}")
        return
    is_approved = task["status"] == "APPROVED"
    yield Holds(release.REVIEWED, is_approved, "an APPROVED Task", f"{task_id} is {task['status']}")
    if is_approved:
        is_reviewed = commit.startswith((task.get("implementationCommit") or "none").lower())
        yield Holds(
            release.ONE_COMMIT, is_reviewed, "the reviewed commit", f"{commit} is not the reviewed commit"
        )
