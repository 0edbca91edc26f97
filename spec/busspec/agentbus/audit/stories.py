"""Every subject's story, from one pass over the journal. Only the last word on each is remembered."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from busspec.agentbus.audit import facts, graphs, messages, sessions, tasks
from busspec.agentbus.audit.facts import Filed, Remark, Step, Stored, Told
from busspec.agentbus.events.sanitizing import HIDDEN
from busspec.agentbus.graph.record import SUBTASK_CHANGED
from busspec.agentbus.records import Record
from busspec.agentbus.task import release

MAX_STRANGERS = 50_000
"""Of the subjects that have no file, this many are remembered. To forget one is as if its events were lost."""
MAX_ID = 300
"""A writer may have cut a longer one."""


class Kind(NamedTuple):
    id_key: str
    filed: Callable[[Stored], Container[str]]
    """The subjects that the bus has a file for."""
    follow: Callable[[Told | None, Record, int], Step]
    ending: Callable[[Stored, str, Told], Remark | None]


KINDS = {
    "message": Kind("messageId", attrgetter("messages"), messages.follow, messages.ending),
    "task": Kind("taskId", attrgetter("tasks"), tasks.follow, tasks.ending),
    "release": Kind("taskId", attrgetter("approvals"), tasks.follow_release, tasks.release_ending),
    "graph": Kind("taskId", attrgetter("graphs"), graphs.follow, graphs.ending),
    "subtask": Kind("taskId", graphs.subtasks_of, graphs.follow_subtask, graphs.subtask_ending),
    "session": Kind("sessionId", attrgetter("sessions"), sessions.follow, sessions.ending),
}
KIND_OF = {
    **dict.fromkeys(messages.STAGE_AFTER, "message"),
    **dict.fromkeys(graphs.STATE_AFTER, "graph"),
    **dict.fromkeys(tasks.STATUS_AFTER, "task"),
    **dict.fromkeys(sessions.TYPES, "session"),
    SUBTASK_CHANGED: "subtask",
    release.CONFIRMATION: "release",
}
"""By an event's type. A graph's reviews have the types of a Task's, and `graph` in their data."""


class Stories:
    def __init__(self, bus: Stored | None) -> None:
        """With no bus, the journal is only held against the models."""
        self._bus, self._stored = bus, bus or Stored()
        self._filed = {name: kind.filed(self._stored) for name, kind in KINDS.items()}
        self._known: dict[tuple[str, str], Told] = {}
        self._strangers: dict[tuple[str, str], Told] = {}
        self._cited = dict(messages.cited(self._stored))
        self._mail: dict[str, list[Filed]] = {}
        for each in self._stored.messages.values():
            if each.task:
                self._mail.setdefault(each.task, []).append(each)

    def read(self, line: int, event: Record) -> list[Remark]:
        name = KIND_OF.get(event["type"])
        if name == "task" and (event["data"].get("graph") or str(event.get("taskId")) in self._stored.graphs):
            name = "graph" if event["type"] in graphs.STATE_AFTER else None
        if name is None:
            return []
        kind = KINDS[name]
        subject = owner = event.get(kind.id_key)
        if name == "subtask":
            subject = owner and event.get("subtaskId") and f"{owner}/{event['subtaskId']}"
        if type(owner) is not str or not subject or len(subject) > MAX_ID or HIDDEN in subject:
            return []
        memory = self._known if subject in self._filed[name] else self._strangers
        told, remark = kind.follow(memory.get((name, subject)), event, line)
        if told:
            memory[name, subject] = told
        remarks = [remark] if remark else []
        if len(self._strangers) > MAX_STRANGERS:
            remarks += self._forget()
        return remarks

    def _forget(self) -> Iterator[Remark]:
        """Settled messages go first. Any other story may yet go on, so what is said of it now is doubtful."""
        strangers, enough = self._strangers, MAX_STRANGERS // 2
        keys = [key for key, told in strangers.items() if key[0] == "message" and messages.is_settled(told)]
        keys = keys if len(keys) >= enough // 2 else [*islice(strangers, enough)]
        for path, line, rule, words, _ in self._endings({key: strangers.pop(key) for key in keys}):
            yield Remark(path, line, rule, words, True)

    def end(self) -> Iterator[Remark]:
        """After the last event, or with no journal at all."""
        bus, known = self._stored, self._known
        yield from self._endings(self._strangers)
        yield from self._endings(known)
        yield from self._cited.values()
        subtasks: defaultdict[str, dict[str, Told]] = defaultdict(dict)
        for (name, subject), told in known.items():
            if name == "subtask":
                graph_id, _, subtask_id = subject.partition("/")
                subtasks[graph_id][subtask_id] = told
        for task_id, task in bus.tasks.items():
            if task:
                yield from tasks.of_record(
                    bus, task, known.get(("task", task_id)), self._mail.get(task_id, ())
                )
        for graph_id, graph in bus.graphs.items():
            if graph:
                yield from graphs.of_record(bus, graph, known.get(("graph", graph_id)), subtasks[graph_id])
        yield from filter(None, (tasks.unrecorded(bus, *each) for each in self._mail.items()))

    def _endings(self, stories: dict[tuple[str, str], Told]) -> Iterator[Remark]:
        for (name, subject), told in stories.items() if self._bus else ():
            if remark := KINDS[name].ending(self._stored, subject, told):
                yield remark
                # Other files may show the same loss.
                if name == "message":
                    self._cited.pop(subject, None)
                elif name in ("task", "graph"):
                    self._mail.pop(subject, None)


def commits_of(bus: Stored) -> set[str]:
    """The hashes to ask git about."""
    named = [commit for task in bus.tasks.values() if task for commit in tasks.commits_of(task)]
    named += [commit for graph in bus.graphs.values() if graph for commit in graphs.commits_of(graph)]
    return set(filter(facts.is_hash, named))
