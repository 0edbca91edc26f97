"""Finding out what has become of the subtasks that were dispatched."""

import time
from collections.abc import Iterable

from busref.agentbus import git
from busref.agentbus.graph import storage
from busref.agentbus.graph.choices import completion, dispatch
from busref.agentbus.graph.storage import Held
from busref.agentbus.graph.worktrees import Worktree
from busref.agentbus.session import manager
from busref.agentbus.store import Store
from busref.agentbus.task import delivery, mail
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.records import Record
from busspec.agentbus.session.record import LIVE
from busspec.agentbus.task import letters
from busspec.agentbus.task.completion import TYPE
from busspec.agentbus.task.letters import Letter

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.01, 0.25


def completions(store: Store, graph: Record, name: str) -> Iterable[Letter]:
    return mail.scan(Worktree(store, graph["id"], name).bus, [graph["parentTask"]["planner"]], 0, TYPE)


def session_of(store: Store, graph: Record, subtask: Record) -> Record | None:
    if not subtask.get("sessionId"):
        return None
    try:
        return manager.status(Worktree(store, graph["id"], subtask["id"]).bus, subtask["sessionId"])
    except Failure as failure:
        if failure.reason not in ("SESSION_NOT_FOUND", "SESSION_STATE_CONFLICT"):
            raise
        return None


def lives(session: Record | None) -> bool:
    return session is not None and session["state"] in LIVE


def _loss(store: Store, graph: Record, subtask: Record, session: Record | None) -> Failure | None:
    bus = Worktree(store, graph["id"], subtask["id"]).bus
    return delivery.loss(bus, session, dispatch.dedupe_key(graph, subtask, "implement"))


def await_order(store: Store, graph: Record, subtask: Record) -> None:
    """Wait until a RUNNING subtask's agent has its order, or has lost it."""
    if subtask["state"] == lifecycle.RUNNING and (session := session_of(store, graph, subtask)):
        bus, key = (
            Worktree(store, graph["id"], subtask["id"]).bus,
            dispatch.dedupe_key(graph, subtask, "implement"),
        )
        delivery.await_reading(bus, session, key, lambda: has_news(store, graph, subtask))


def has_news(store: Store, graph: Record, subtask: Record) -> bool:
    """Whether `settle` would move a subtask. This takes no lock and runs no git."""
    if subtask["state"] != lifecycle.RUNNING or dispatch.is_unfinished(subtask):
        return False
    if completion.counting(graph, subtask, completions(store, graph, subtask["id"])):
        return True
    session = session_of(store, graph, subtask)
    return not lives(session) or bool(_loss(store, graph, subtask, session))


def settle(held: Held) -> None:
    """Move on each RUNNING subtask that has sent a completion, or whose agent has ended."""
    for subtask in held.graph["subtasks"]:
        if subtask["state"] == lifecycle.RUNNING and not dispatch.is_unfinished(subtask):
            _settle_one(held, subtask)


def recover(held: Held, names: list[str]) -> None:
    """As `settle`, and also give up on a dispatch that was cut short, and take a completion that came late."""
    for name in names:
        subtask = record.subtask(held.graph, name)
        if subtask["state"] in (lifecycle.RUNNING, lifecycle.FAILED, lifecycle.STOPPED):
            _settle_one(held, subtask)


def refresh(store: Store, graph_id: str) -> Record:
    """The settled graph. The lock is taken only if there is something to change."""
    graph = storage.read(store, graph_id)
    if not any(has_news(store, graph, subtask) for subtask in graph["subtasks"]):
        return graph
    with storage.locked(store, graph_id) as held:
        settle(held)
        return held.graph


def await_news(store: Store, graph: Record, names: list[str], deadline: float) -> bool:
    """Whether one of these RUNNING subtasks came to an end before the deadline."""
    pause = FIRST_PAUSE_SECONDS
    while not any(has_news(store, graph, record.subtask(graph, name)) for name in names):
        left = deadline - time.monotonic()
        if left <= 0:
            return False
        time.sleep(min(pause, left))
        pause = min(pause * 1.1, LONGEST_PAUSE_SECONDS)
    return True


def _settle_one(held: Held, subtask: Record) -> None:
    store, graph, name = held.store, held.graph, subtask["id"]
    # The Session is asked first: an agent may send its completion and end between the two looks.
    session = session_of(store, graph, subtask)
    failures = []
    if start := dispatch.start_of(subtask):
        for letter in completion.counting(graph, subtask, completions(store, graph, name)):
            commit = _examine(store, letter, start, record.ref(graph["id"], name))
            why = completion.objection(commit)
            if commit and not why:
                kept = letter._replace(path=_keep(store, graph, name, letter))
                return held.save(completion.succeed(graph, subtask, kept, commit.hash, store.now()))
            failures.append(completion.unverified(letter, why or ""))
    if not lives(session):
        failures.append(dispatch.ended(session))
    elif loss := _loss(store, graph, subtask, session):
        failures.append(loss)
    if failures and subtask["state"] == lifecycle.RUNNING:
        held.save(dispatch.fail(graph, name, failures[0], store.now()))
    return None


def _examine(store: Store, letter: Letter, start: str, ref: str) -> completion.Commit | None:
    full = git.commit(store.root, letters.commit_of(letter) or "")
    if full is None:
        return None
    descends, on_branch = git.is_ancestor(store.root, start, full), git.is_ancestor(store.root, full, ref)
    return completion.Commit(full, full == start, descends, on_branch)


def _keep(store: Store, graph: Record, name: str, letter: Letter) -> str:
    """Copy the evidence to where neither a claim nor a cleanup moves it."""
    folder = record.evidence_folder(graph["id"], name)
    store.ensure_directories(folder)
    number = dispatch.round_of(record.subtask(graph, name))
    return store.publish(f"{folder}/round-{number}.md", letter.body.encode(errors="replace"))
