"""What the tests of the task profile share."""

from buscheck.agentbus.project import now
from busref.agentbus.task import choices
from busspec.agentbus import instants, records
from busspec.agentbus.queue import registry
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.task import record

A = "task-a1"
COMPLETES = [{"do": "commit"}, {"do": "send", "sender": "impl", "to": "codex"}]


def plant(project, status, task_id=A, **changes):
    """Store a Task as if it had been dispatched just now."""
    task = choices.new(task_id, "A title", "A specification.", {}, registry.DEFAULT, now())
    task |= {
        "implementer": "impl",
        "status": status,
        "dispatch": {"dispatchedAt": instants.iso(now())},
        **changes,
    }
    project.put(record.path(task_id), records.pretty(task))
    return task


def complete(project, task_id=A, body=""):
    commit = project.commit(task_id)
    project.send(
        Draft("impl", "codex", "IMPLEMENTATION_DONE", "Done", f"Task ID: {task_id}\n{body}", "", commit)
    )
    return commit


def approved(project, tasks, task_id=A):
    plant(project, "WAITING_IMPLEMENTER", task_id)
    commit = complete(project, task_id)
    tasks.review(task_id, "REVIEW_APPROVED")
    return commit


def sent(project, message_type):
    return [each.parsed for each in project.mail().values() if each.parsed.get("type") == message_type]
