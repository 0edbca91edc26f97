"""Stop, cleanup, resume and rework. None of them starts an agent, and each can be repeated.

Cleanup closes a subtask's Session and removes its worktree, having moved the worktree's bus to the evidence folder.
The `path` in an entry of `evidence` need not follow that move. Branches stay. A worktree is *owned* when git has it
at its usual path on its usual branch; one that is not is never touched. `stop` may also clean up what it names.
"""

from collections.abc import Collection
from typing import NamedTuple

from busspec.agentbus import records
from busspec.agentbus.graph import record, sections
from busspec.agentbus.graph.lifecycle import (
    APPROVED,
    BLOCKED,
    FAILED,
    LIVE,
    RUNNING,
    STOPPED,
    SUBTASK_STATES,
    SUCCEEDED,
    UNSTARTED,
)
from busspec.agentbus.graph.state import Graph, State, Stored, state_of
from busspec.agentbus.queue import message
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Like, Reads, Stays
from busspec.rules import must, should

STOPS = must(
    "graph.stop.stops",
    "After `stop`, no subtask that it names is READY, WAITING or RUNNING.",
    sections.RECOVERY,
)
RESUMES = must(
    "graph.resume.dispatchable",
    "A subtask that failed or was stopped can be resumed and dispatched again.",
    sections.RECOVERY,
    follows=("graph.dispatch.starts",),
)
REWORK = should(
    "graph.resume.rework",
    "After `CHANGES_REQUESTED` or a conflict, a subtask that succeeded can be reopened and dispatched again.",
)
KEEPS_WORK = should(
    "graph.cleanup.work",
    "Unless forced, `stop` and `cleanup` lose no uncommitted work: it stays, or is saved under the bus or in"
    " a commit that a ref keeps.",
    "the documents have a worktree removed, and are silent on what was not committed in it",
)
KEEPS_EVIDENCE = must(
    "graph.cleanup.evidence",
    "After `stop` or `cleanup`, a ref still leads to the commit of each subtask that succeeded, and its"
    " `evidence` in the record is no shorter.",
    sections.RECOVERY,
)
KEEPS_COMPLETION = should(
    "graph.cleanup.completion",
    "After `stop` or `cleanup`, the message that each subtask succeeded by is still somewhere under the project's bus.",
    "the documents keep the evidence, and do not say that the message is part of it",
)
REMOVES = must(
    "graph.cleanup.removes",
    "Cleanup removes the clean worktree of each subtask that has ended, and of the aggregate.",
    sections.RECOVERY,
)
SPARES = must(
    "graph.cleanup.spares",
    "`stop` and `cleanup` leave the worktree and the working agent of each subtask that they do not name, in any"
    " graph, and `cleanup` leaves those of one that is RUNNING.",
    sections.RECOVERY,
)
NOTED = should(
    "graph.cleanup.noted",
    "Once cleanup has removed a worktree, the field `cleanup` of its subtask, or of `integration`, holds the"
    ' string `CLEANED`, as in `{"status": "CLEANED"}`.',
    "the documents have a skipped or failed cleanup recorded, and are silent on one that succeeds",
)
SUBMODULE = should(
    "graph.cleanup.submodule",
    "Cleanup either removes a worktree that has a submodule or leaves it whole, and loses no commit that was made in"
    " the submodule.",
)


class Stop(NamedTuple):
    subtask: str | None = None


def stop(state: State, ask: Stop, reply: Reply) -> Clauses:
    """Stopping one subtask leaves the others to go on. Stopping all of them stops the graph."""
    if state.graph.state != APPROVED:
        ended = [each for each in SUBTASK_STATES if each not in LIVE]
        for name in state.graph.named_by(ask.subtask):
            yield Becomes(STOPS, state_of(name), ended, f"nothing left to run of {name}")
    yield from _spares(state, state.graph.named_by(ask.subtask))
    yield from _keeps_work(state)


class Cleanup(NamedTuple):
    subtask: str | None = None


def cleanup(state: State, ask: Cleanup, reply: Reply) -> Clauses:
    graph, aggregate = state.graph, state.past.aggregate
    for name in graph.named_by(ask.subtask):
        agent = state.agents[name]
        if name in graph.those(SUCCEEDED, FAILED, STOPPED) and agent.directory and not agent.uncommitted:
            yield from _removes(state, name, agent.directory)
    clean = aggregate.worktree if aggregate and not state.past.tampered else state.past.restored
    if clean and ask.subtask is None:
        yield from _removes(state, None, clean)
    yield from _spares(state, [name for name in graph.named_by(ask.subtask) if not _is_at_work(state, name)])
    yield from _keeps_work(state)


def _is_at_work(state: State, name: str) -> bool:
    return state.graph.subtasks[name].state == RUNNING and not state.agents[name].has_news


def _spares(state: State, named: Collection[str]) -> Clauses:
    """The Session of a subtask that has ended may be closed at any time."""
    for name, agent in state.agents.items():
        if name not in named and state.paths.get(agent.directory or "") == "worktree":
            yield Stays(SPARES, ("paths", agent.directory), f"the worktree of {name} still there")
            if _is_at_work(state, name):
                yield Stays(SPARES, ("agents", name, "is_alive"), f"the agent of {name} still at work")
    if state.bystander and state.bystander.is_at_work:
        yield Stays(
            SPARES, ("bystander", "is_at_work"), "the other graph's agent still at work in its worktree"
        )


def _removes(state: State, name: str | None, worktree: str) -> Clauses:
    """The worktree of a subtask, or with no name that of the aggregate."""
    whose = name or "the aggregate"

    def is_noted(stored: Stored) -> Clauses:
        if stored.record and not stored.problem:
            holders = {each["id"]: each for each in stored.record["subtasks"]}
            note = (holders.get(name) if name else stored.record.get("integration")) or {}
            said = records.compact(note.get("cleanup")).decode().strip()  # its shape is free
            yield Holds(
                NOTED, f'"{record.CLEANED}"' in said, f"{whose} recorded as CLEANED", f"the cleanup {said}"
            )

    def is_gone(left: str | None) -> Clauses:
        yield Holds(REMOVES, left is None, f"no worktree for {whose}", worktree)
        if left is None and state.paths.get(worktree) == "worktree":
            yield Reads(("stored",), is_noted)

    yield Reads(("paths", worktree), is_gone)


def _keeps_work(state: State) -> Clauses:
    for agent in state.agents.values():
        for path in agent.uncommitted:
            yield Becomes(KEEPS_WORK, ("paths", path), ["other", "saved"], f"the uncommitted {path} kept")
    for name in state.verified:
        if entries := state.graph.subtasks[name].evidence:
            part = ("graph", "subtasks", name, "evidence")
            yield Becomes(
                KEEPS_EVIDENCE, part, [_at_least(entries)], f"the evidence of {name} still in the record"
            )


def _at_least(least: int) -> Like:
    return Like(f"{least} or more", lambda count: count >= least)


def evidence_is_kept(state: State, reachable: Collection[str], stored: Collection[bytes]) -> Clauses:
    """Once `stop` or `cleanup` has run.

    `reachable` has the hash of every commit that a ref leads to, and `stored` every file under the project's bus.
    """
    for name in state.verified:
        subtask = state.graph.subtasks[name]
        yield Holds(
            KEEPS_EVIDENCE, subtask.commit.hash in reachable, f"a ref that keeps the commit of {name}", "none"
        )
        letters = (message.parse(data) for data in stored)
        kept = any(each and each.get("related_commit") == subtask.commit.hash for each in letters)
        yield Holds(
            KEEPS_COMPLETION, kept, f"the completion of {name}, anywhere under the bus", "no such message"
        )


def with_a_submodule(files: Collection[str], left: Collection[str] | None, has_commit: bool) -> Clauses:
    """Cleanup was asked for a clean worktree, whose branch names a commit that only its submodule has.

    `files` are the worktree's and its messages, and `left` those that are there afterwards, or None if it has gone.
    `has_commit` says whether any repository or bundle in the project still has that commit.
    """
    lost = [] if left is None else sorted({*files} - {*left})
    yield Holds(
        SUBMODULE, not lost, "the worktree gone, or whole", f"it is there, without {', '.join(lost[:3])}"
    )
    yield Holds(SUBMODULE, has_commit, "the submodule's commit kept", "it is nowhere")


class Resume(NamedTuple):
    subtask: str | None = None


def resume(state: State, ask: Resume, reply: Reply) -> Clauses:
    """Hand failed and stopped subtasks back to derivation. Naming one that has succeeded asks for rework.

    One that is behind another which is still stuck may be left as it is. One whose completion has come since it
    ended may succeed instead.
    """

    def reopens(graph: Graph) -> Clauses:
        stuck = set(graph.those(FAILED, STOPPED, BLOCKED))
        for name in graph.named_by(ask.subtask):
            was = state.graph.subtasks[name]
            if was.state in (FAILED, STOPPED) and stuck.isdisjoint(was.needs):
                yield Becomes(RESUMES, state_of(name), [*UNSTARTED, RUNNING, SUCCEEDED], f"{name} reopened")
            elif was.state == SUCCEEDED and ask.subtask in state.past.reworkable:
                yield Becomes(REWORK, state_of(name), UNSTARTED, f"{name} reopened")

    if state.graph.state != APPROVED:
        yield Reads(("graph",), reopens)
