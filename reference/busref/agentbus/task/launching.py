"""`busref launch --id`: a dispatch whose agent runs on the caller's terminal, and not in a Session."""

from collections.abc import Callable
from functools import partial

from busref.agentbus.queue import sending
from busref.agentbus.session import executables
from busref.agentbus.session.executables import Executable
from busref.agentbus.store import Store
from busref.agentbus.task import choices, completing, dispatching, storage
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import message
from busspec.agentbus.records import Record
from busspec.agentbus.task import record, workflow

Run = Callable[[Executable, str], Record]
"""Runs the implementer once with its order, and gives the envelope's `launch`."""


def launch(store: Store, config: Record, task_id: str, agent: str | None, run: Run) -> Record:
    task, executable = _hand_over(store, config, task_id, agent)
    try:
        result = run(executable, choices.as_typed(choices.order(task).body))
    except Failure as failure:
        _conclude(store, config, task, partial(dispatching.mark_failed, store, failure=failure))
        raise
    interrupted = result["launch"]["interruptedBy"]
    # An agent that exits with 0 may have left the work to another process, so its Task goes on waiting.
    task = _conclude(store, config, task, lambda waiting: _stop(store, waiting) if interrupted else waiting)
    return result | {"task": task}


def _hand_over(store: Store, config: Record, task_id: str, agent: str | None) -> tuple[Record, Executable]:
    with storage.locked(store, task_id) as stored:
        stored = completing.settle(store, config, stored).task
        # A dispatch that was cut short may have given the order to a Session, so it is not for this to finish.
        workflow.move(stored, "dispatch")
        task = choices.admitted(stored, "", config)
        if agent not in (None, task["implementer"]):
            raise record.conflict(f"the implementer of {task_id} is {task['implementer']}, and not {agent}")
        choices.require_registered(config, task, "planner", "implementer")
        executable = executables.resolve(store.root, config, task["implementer"])
        task = dispatching.begin(store, config, stored, task, executable)
        sending.send(store, message.tidy(choices.order(task)))
        facts = {key: value for key, value in task["dispatch"].items() if key != "handingOver"}
        handed_over = workflow.move(task, "hand-over", sessionId=None, dispatch=facts)
        return storage.save(store, task, handed_over), executable


def _conclude(
    store: Store, config: Record, launched: Record, otherwise: Callable[[Record], Record]
) -> Record:
    """Take the completion. `otherwise` is for a Task that is still waiting for this run."""
    with storage.locked(store, launched["id"]) as stored:
        task = completing.settle(store, config, stored).task
        waits = task["status"] in workflow.RUNNING and task["round"] == launched["round"]
        if task["status"] == "REVIEWING":
            dispatching.set_state(store, task, "REVIEWING")
        return otherwise(task) if waits else task


def _stop(store: Store, task: Record) -> Record:
    task = storage.save(store, task, choices.stop(task, "its launch was interrupted"))
    storage.note(store, task, "TASK_STOPPED", {"reason": task["stopReason"]}, "planner")
    return task
