"""Reading and publishing a graph's record, and telling the journal what changed."""

from collections.abc import Iterator
from contextlib import contextmanager

from busref.agentbus import locks
from busref.agentbus.events import journal
from busref.agentbus.graph.choices import changes
from busref.agentbus.store import Store
from busspec.agentbus import records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import record
from busspec.agentbus.records import Record


def read(store: Store, graph_id: str) -> Record:
    path = record.path(graph_id)
    try:
        data = store.read(path, record.MAX_BYTES + 1)
    except FileNotFoundError:
        raise Failure("TASK_NOT_FOUND", f"there is no Task Graph {graph_id}", taskId=graph_id) from None
    if data is None:
        raise Failure("TASK_STATE_CONFLICT", f"{store.path(path)} is a link, or not a regular file")
    return record.parse(data, graph_id)


def publish(store: Store, graph: Record) -> None:
    data = records.pretty(graph)
    if len(data) > record.MAX_BYTES:
        raise changes.conflict(graph, f"the record would be over {record.MAX_BYTES >> 20} MiB")
    store.ensure_directories(record.DIRECTORY)
    store.publish(record.path(graph["id"]), data)


class Held:
    """A graph whose lock is held. `graph` is always what is on the disk."""

    def __init__(self, store: Store, graph: Record) -> None:
        self.store = store
        self.graph = graph

    def save(self, after: Record) -> None:
        before = self.graph
        if after == before:
            return
        publish(self.store, after)
        self.graph = after
        for was, now in zip(before["subtasks"], after["subtasks"], strict=True):
            facts = ("reason", "round", "branch", "implementationCommit")
            self._note("TASK_GRAPH_SUBTASK_STATE_CHANGED", was, now, facts, subtaskId=now["id"])
        if after["integration"]:
            facts = ("reason", "branch", "baseCommit", "aggregateCommit")
            self._note(
                "TASK_GRAPH_INTEGRATION_STATE_CHANGED", before["integration"], after["integration"], facts
            )
        self._note("TASK_GRAPH_STATUS_CHANGED", before, after, ("reason",))

    def _note(self, event: str, was: Record | None, now: Record, facts: tuple[str, ...], **ids: str) -> None:
        change = {"from": (was or {}).get("state"), "to": now.get("state")}
        if change["from"] != change["to"]:
            data = change | {key: now[key] for key in facts if now.get(key)}
            journal.append(self.store, event, data, taskId=self.graph["id"], **ids)


@contextmanager
def locked(store: Store, graph_id: str) -> Iterator[Held]:
    if not store.exists(record.path(graph_id)):
        read(store, graph_id)  # refuses: an id names a lock only once it is known to be a graph's
    with locks.hold(store, graph_id):
        yield Held(store, read(store, graph_id))
