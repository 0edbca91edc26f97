"""The reference with other choices that the documents allow."""

from busref.agentbus.task import choices, completing, dispatching, storage
from busref.agentbus.task.tasks import Tasks
from busref.harness import CAPABILITIES
from busspec.agentbus.task import workflow
from tests.task.tampering import allowed, around, result


@allowed
def plain():
    """No capability but the one that keeps the test quick, its own wording, and a stricter reading."""
    CAPABILITIES[:] = ["dispatch-wait"]

    def terse(order, task):
        return order._replace(body=f"{task['spec']}\n{task.get('reviewFeedback') or ''}")

    around(choices, "order", lambda original, task: terse(original(task), task))

    def newest(original, task, mail):
        found = original(task, mail)
        return ([each for each in found if each.sender == task["implementer"]] or found)[:1]

    around(choices, "concerning", newest)
    for status, events in workflow.TRANSITIONS.items():
        if status not in workflow.ENDED:
            events.pop("resume", None)
        else:
            events.pop("stop")


@allowed
def strict():
    """A bad completion or any end of the agent puts the Task in ERROR, and only `status` takes a completion."""
    settle = completing.settle

    def refresh(store, config, task_id):
        with storage.locked(store, task_id) as task:
            return settle(store, config, task)

    completing.refresh = refresh
    completing.settle = lambda store, config, task: choices.Verdict(task, None, [])
    result(
        dispatching,
        "_wait",
        lambda found: found | {"state": "failed"} if found["state"] == "exited" else found,
    )

    def watch(original, tasks, task_id):
        answer = original(tasks, task_id)
        bad = any(each["reason"] in ("no-commit", "unknown-commit") for each in answer["ignoredCompletions"])
        ended = answer["session"] and answer["session"]["state"] in ("exited", "failed")
        return (
            tasks.error(task_id)
            if answer["task"]["status"] in workflow.RUNNING and (bad or ended)
            else answer
        )

    around(Tasks, "status", watch)
