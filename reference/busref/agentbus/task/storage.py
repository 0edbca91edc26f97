"""Reading and publishing Task records."""

from collections.abc import Iterator
from contextlib import contextmanager

from busref.agentbus import locks
from busref.agentbus.events import journal
from busref.agentbus.store import Store
from busref.agentbus.task import choices
from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.task import record


def read(store: Store, task_id: str) -> Record:
    path = record.path(task_id)
    try:
        data = store.read(path)
    except FileNotFoundError:
        hint = "; that is a Task Graph, so see `busref task graph --help`" if is_graph(store, task_id) else ""
        raise Failure("TASK_NOT_FOUND", f"there is no Task {task_id}{hint}", taskId=task_id) from None
    if data is None:
        raise record.conflict(f"{store.path(path)} is a link, or not a regular file")
    return record.parse(task_id, data)


def read_all(store: Store) -> tuple[list[Record], list[Record]]:
    """The Tasks, latest first, and what is wrong with each record that cannot be read."""
    tasks, damaged = [], []
    for name in sorted(store.names_if_any(record.FOLDER)):
        if name.endswith(".json") and record.is_id(task_id := name.removesuffix(".json")):
            try:
                tasks.append(read(store, task_id))
            except Failure as failure:
                damaged.append({"id": task_id, "message": str(failure)})
    return choices.latest_first(tasks), damaged


def default_id(store: Store) -> str:
    tasks, damaged = read_all(store)
    if damaged:  # it may be the one that is meant
        raise record.conflict(f"name a Task with --id, since {damaged[0]['message']}")
    return str(choices.default_choice(tasks)["id"])


def is_graph(store: Store, task_id: str) -> bool:
    return store.exists(record.path(task_id, record.GRAPH_FOLDER))


def is_taken(store: Store, task_id: str) -> bool:
    """Ask under the lock named `task_id`, and keep it until the new Task or graph is published."""
    return store.exists(record.path(task_id)) or is_graph(store, task_id)


@contextmanager
def locked(store: Store, task_id: str) -> Iterator[Record]:
    read(store, task_id)  # an id names a lock only once it is known to be a Task's
    with locks.hold(store, task_id):
        yield read(store, task_id)


def save(store: Store, before: Record, after: Record) -> Record:
    """Publish a change to a locked Task."""
    if after == before:
        return before
    after = after | {"updatedAt": instants.iso(store.now())}
    store.publish_record(record.path(after["id"]), after)
    if after["status"] != before["status"]:
        change = {"from": before["status"], "to": after["status"], "round": after["round"]}
        note(store, after, "TASK_STATUS_CHANGED", change)
    return after


def note(store: Store, task: Record, event_type: str, data: Record, role: str = "", **ids: str) -> None:
    actor = {"agentId": task[role], "role": role} if role else {}
    journal.append(store, event_type, data, taskId=task["id"], sessionId=task["sessionId"], **actor, **ids)
