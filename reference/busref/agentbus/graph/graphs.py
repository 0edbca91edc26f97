"""The Python API for Task Graphs."""

import os
from contextlib import AbstractContextManager

from busref.agentbus import locks, repository
from busref.agentbus.events import journal, reading
from busref.agentbus.graph import cleaning, completing, dispatching, integrating, storage
from busref.agentbus.graph.choices import changes, recovery
from busref.agentbus.graph.choices.review import NOT_AUTHORIZED
from busref.agentbus.graph.dispatching import Progress
from busref.agentbus.queue import setup
from busref.agentbus.store import Clock, Store, system_clock
from busref.agentbus.task.storage import is_taken
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import definition, lifecycle, record
from busspec.agentbus.graph.dispatch import DEFAULT_WAIT_MS
from busspec.agentbus.queue import layout, registry
from busspec.agentbus.records import Record
from busspec.agentbus.session.lifecycle import DEFAULT_CLOSE_MS
from busspec.refusal import Refused

__all__ = ["Graphs"]

INSPECTED_EVENTS = 100


def _silent(graph: Record) -> None:
    pass


class Graphs:
    """The Task Graphs of the git work tree that holds `directory`. It keeps nothing in memory.

    Each method returns the fields of its JSON envelope, with the record as `graph`. It raises `Refused` when
    it declines, and `OSError` when the disk fails. Without a `subtask`, a method acts on all of them.
    """

    def __init__(self, directory: str | os.PathLike[str] = ".", clock: Clock = system_clock) -> None:
        self.store = Store(repository.locate(os.fspath(directory)), clock)

    def validate(self, given: object) -> Record:
        """Check a definition. This writes nothing, not even a bus."""
        config = setup.read_config(self.store) if self.store.exists(layout.CONFIG) else registry.DEFAULT
        valid = definition.validate(given, registry.agent_ids(config))
        return {"graph": valid, "validation": {"valid": True, "sideEffects": False}}

    def create(self, given: object) -> Record:
        graph = changes.create(self.validate(given)["graph"], self.store.now())
        setup.prepare(self.store)
        with locks.hold(self.store, graph["id"]):
            if is_taken(self.store, graph["id"]):
                raise changes.conflict(graph, f"{graph['id']} already exists")
            storage.publish(self.store, graph)
            facts = {key: graph[key] for key in ("parentTaskId", "state", "maxConcurrency")}
            facts["subtaskIds"] = recovery.select(graph, None)
            planner = {"agentId": graph["parentTask"]["planner"], "role": "planner"}
            event = journal.append(self.store, "TASK_GRAPH_CREATED", facts, taskId=graph["id"], **planner)
        return _result(graph, event=event, validation={"valid": True, "sideEffects": True})

    def status(self, graph_id: str) -> Record:
        """Settle the subtasks that have sent a completion or whose agent has ended, and show the graph."""
        self._prepare(graph_id)
        return _result(completing.refresh(self.store, graph_id))

    def inspect(self, graph_id: str) -> Record:
        """The graph as it is stored, its Sessions and its last events. This changes nothing."""
        graph = storage.read(self.store, graph_id)
        sessions = {each["id"]: completing.session_of(self.store, graph, each) for each in graph["subtasks"]}
        events = reading.recent(self.store, INSPECTED_EVENTS, taskId=graph_id)
        return _result(graph, sessions=sessions, events=events)

    def plan(self, graph_id: str) -> Record:
        """What `run` would start, going by the record. This changes nothing."""
        graph = storage.read(self.store, graph_id)
        return _result(graph, plan=changes.plan(graph))

    def dispatch(
        self, graph_id: str, subtask: str, *, spec: str = "", wait_ms: int = DEFAULT_WAIT_MS
    ) -> Record:
        """Start one subtask, and wait up to `wait_ms` for it. It refuses if the subtask fails in that time."""
        _check_wait(wait_ms)
        config = self._prepare(graph_id)
        with storage.locked(self.store, graph_id) as held:
            completing.settle(held)
            if refusal := dispatching.launch(held, config, subtask, definition.given_spec(spec)):
                raise refusal
        graph = dispatching.watch(self.store, graph_id, [subtask], wait_ms, _silent)
        ended = record.subtask(graph, subtask)
        if ended["state"] == lifecycle.FAILED:
            facts = dict(ended["lastError"])
            raise Failure(facts.pop("code"), facts.pop("message"), **facts)
        return _result(
            graph,
            subtask=ended,
            worktree={"path": ended.get("worktreePath"), "branch": ended["branch"], "ref": ended["ref"]},
            session=completing.session_of(self.store, graph, ended),
            implementationCommit=ended.get("implementationCommit"),
            evidence=ended["evidence"],
        )

    def run(
        self,
        graph_id: str,
        *,
        wait_ms: int = DEFAULT_WAIT_MS,
        until_done: bool = False,
        progress: Progress = _silent,
    ) -> Record:
        """Start the eligible subtasks and wait up to `wait_ms`, or go on until nothing more can start."""
        _check_wait(wait_ms)
        start = dispatching.run_to_the_end if until_done else dispatching.launch_eligible
        selected = start(self.store, self._prepare(graph_id), graph_id, progress)
        graph = dispatching.watch(self.store, graph_id, selected, wait_ms, progress)
        outcomes = _outcomes(graph, selected)
        counts = {
            state.lower(): sum(each["state"] == state for each in outcomes)
            for state in (lifecycle.SUCCEEDED, lifecycle.RUNNING, lifecycle.FAILED)
        }
        return _result(
            graph, selected=selected, outcomes=outcomes, summary={"selected": len(selected), **counts}
        )

    def recover(self, graph_id: str, subtask: str | None = None) -> Record:
        """Settle subtasks after an interruption, taking completions that came late. This starts nothing."""
        with self._locked(graph_id) as held:
            names = recovery.select(held.graph, subtask)
            completing.recover(held, names)
        return _result(held.graph, outcomes=_outcomes(held.graph, names), automaticRetry=False)

    def resume(self, graph_id: str, subtask: str | None = None) -> Record:
        """Make failed and stopped subtasks ready again, or reopen the named one for rework."""
        with self._locked(graph_id) as held:
            before, names = held.graph, recovery.select(held.graph, subtask)
            completing.recover(held, names)
            held.save(recovery.resume(held.graph, subtask, self.store.now()))
        outcomes = recovery.resume_outcomes(before, held.graph, names)
        return _result(held.graph, outcomes=outcomes, automaticRetry=False)

    def stop(
        self,
        graph_id: str,
        subtask: str | None = None,
        *,
        reason: str = "",
        force: bool = False,
        timeout_ms: int = DEFAULT_CLOSE_MS,
    ) -> Record:
        """Stop subtasks, and then clean them up."""
        with self._locked(graph_id) as held:
            completing.settle(held)
            held.save(recovery.stop(held.graph, subtask, reason, self.store.now()))
            cleaned = cleaning.clean(held, subtask, force, timeout_ms)
        return _result(held.graph, **cleaned)

    def cleanup(
        self,
        graph_id: str,
        subtask: str | None = None,
        *,
        force: bool = False,
        timeout_ms: int = DEFAULT_CLOSE_MS,
    ) -> Record:
        """Close Sessions and remove worktrees. Only `force` removes one that has uncommitted work."""
        with self._locked(graph_id) as held:
            completing.settle(held)
            cleaned = cleaning.clean(held, subtask, force, timeout_ms)
        return _result(held.graph, **cleaned)

    def integrate(self, graph_id: str) -> Record:
        config = self._prepare(graph_id)
        with storage.locked(self.store, graph_id) as held:
            completing.settle(held)
            idempotent = integrating.integrate(held, config)
        sources = held.graph["integration"].get("sourceRefs")
        return _result(held.graph, sources=sources, idempotent=idempotent, release=dict(NOT_AUTHORIZED))

    def review(
        self, graph_id: str, decision: str, *, feedback: str = "", evidence: Record | None = None
    ) -> Record:
        config = self._prepare(graph_id)
        with storage.locked(self.store, graph_id) as held:
            changed = integrating.decide(held, config, decision, feedback, evidence)
        return _result(held.graph, decision=decision, changed=changed, release=dict(NOT_AUTHORIZED))

    def _prepare(self, graph_id: str) -> Record:
        if not self.store.exists(record.path(graph_id)):
            storage.read(self.store, graph_id)  # refuses, before a bus is made for nothing
        return setup.prepare(self.store)

    def _locked(self, graph_id: str) -> AbstractContextManager[storage.Held]:
        self._prepare(graph_id)
        return storage.locked(self.store, graph_id)


def _check_wait(wait_ms: int) -> None:
    if not 0 <= wait_ms < 2**53:
        raise Refused("usage", "the wait is a number of milliseconds from 0 to 2^53")


def _outcomes(graph: Record, names: list[str]) -> list[Record]:
    facts = ("subtaskId", "state", "implementationCommit", "lastError")
    return [{key: record.subtask(graph, name).get(key) for key in facts} for name in names]


def _result(graph: Record, **more: object) -> Record:
    shown = (
        "state",
        "status",
        "baseCommit",
        "subtasks",
        "frontier",
        "integration",
        "review",
        "reviewHistory",
    )
    named = {
        "graphId": graph["id"],
        "parentTaskId": graph["id"],
        "graph": graph,
        "parent": graph["parentTask"],
    }
    return {**named, "task": graph["parentTask"], **{key: graph.get(key) for key in shown}, **more}
