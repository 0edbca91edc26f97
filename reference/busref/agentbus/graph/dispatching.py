"""Starting subtasks, and watching them."""

import os
import time
from collections.abc import Callable

from busref.agentbus import git
from busref.agentbus.graph import completing, merging, storage
from busref.agentbus.graph.choices import changes, dispatch, integration
from busref.agentbus.graph.storage import Held
from busref.agentbus.graph.worktrees import Worktree
from busref.agentbus.queue import setup
from busref.agentbus.session import executables
from busref.agentbus.store import Store
from busref.agentbus.task.dispatching import deliver
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.refusal import Refused

Progress = Callable[[Record], None]
"""Called with the graph each time that it may have changed."""

# How often a long watch reads the record again, to see what other processes did.
REREAD_SECONDS = 2


def launch(held: Held, config: Record, name: str, spec: str = "") -> Refused | None:
    """Start a subtask. A refusal to start it raises; what makes it FAILED is returned."""
    store = held.store
    head = held.graph.get("baseCommit") or git.resolve(store.root, "HEAD")
    if head is None:
        raise changes.conflict(held.graph, "the repository has no commit for the subtasks to start from")
    record.subtask(held.graph, name)  # a name is part of a path only once it is known to be a subtask's
    earlier = [letter.id for letter in completing.completions(store, held.graph, name)]
    held.save(dispatch.claim(held.graph, name, spec, head, earlier, store.now()))
    try:
        _hand_over(held, config, name)
    except Refused as refusal:
        if record.subtask(held.graph, name)["state"] == lifecycle.RUNNING:
            held.save(dispatch.fail(held.graph, name, refusal, store.now()))
        return refusal
    return None


def _hand_over(held: Held, config: Record, name: str) -> None:
    store, graph_id = held.store, held.graph["id"]
    subtask, worktree = record.subtask(held.graph, name), Worktree(store, graph_id, name)
    executable = executables.resolve(store.root, config, subtask["implementer"])
    if not subtask.get("startCommit"):
        start = _check_out(held, subtask, worktree)
        facts = {"command": executable.command, "effectiveCommand": executable.command}
        _update(held, name, startCommit=start, **facts, resolvedCommand=executable.path)
    subtask = record.subtask(held.graph, name)
    tags = {"taskId": graph_id, "subtaskId": name}
    delivered = deliver(worktree.bus, executable, dispatch.order(held.graph, subtask), graph_id, tags=tags)
    _update(held, name, sessionId=delivered.session["id"])


def _check_out(held: Held, subtask: Record, worktree: Worktree) -> str:
    """Bring the worktree to the subtask's start, give it a bus, and return the start."""
    store, graph, name = held.store, held.graph, subtask["id"]
    needed, _, conflict = merging.merge_all(store.root, graph["baseCommit"], dispatch.inputs(graph, name))
    if conflict:
        found = integration.conflict_record(
            conflict.name, conflict.commit, needed, conflict.files, store.now()
        )
        failure = integration.conflict_failure(graph, found)
        held.save(dispatch.fail(graph, name, failure, store.now(), conflict=found))
        raise failure
    tip = worktree.tip()
    if tip and not subtask.get("worktreePath") and not git.is_ancestor(store.root, tip, needed):
        raise worktree.conflict(f"the branch {worktree.branch} holds other work; rename or delete it")
    start, target, unmerged = _with_own_work(store.root, name, needed, subtask.get("earlierCommit"), tip)
    if not os.path.islink(worktree.path) and not os.path.lexists(worktree.bus.directory):
        worktree.set_aside()  # the bus comes last, so its making was cut short
    worktree.advance(target)
    asked = (subtask.get("rework") or {}).get("merge")
    merges = [
        {"merge": each.commit, "files": each.files[: integration.MAX_CONFLICT_FILES]}
        for each in unmerged
        if not (asked and git.is_ancestor(store.root, each.commit, asked))
    ]
    _update(held, name, worktreePath=worktree.path, dispatch={**subtask["dispatch"], "merges": merges})
    worktree.bus.ensure_directories("tmp")
    worktree.bus.publish_record(layout.CONFIG, setup.read_config(store))
    setup.prepare(worktree.bus)
    if path := dispatch.spec_file(subtask):
        worktree.bus.publish(path, subtask["spec"].encode(errors="replace"))
    return start


def _with_own_work(
    root: str, name: str, needed: str, earlier: str | None, tip: str | None
) -> tuple[str, str, list[merging.Conflict]]:
    """A subtask's start, the commit to check out, and what its agent has to merge itself.

    `needed` has the work of its dependencies. `earlier` is its own verified commit, which every later start descends
    from, so that the aggregate and its dependents never hold commits that it has disowned.
    """
    start, _, conflict = merging.merge_all(root, needed, [(name, earlier)] if earlier else [])
    target = start
    if tip and not conflict:
        target, _, conflict = merging.merge_all(root, tip, [(name, start)])
    if not conflict:
        return start, target, []
    # Only its agent can resolve this, so it goes on from its own work.
    start, target, unmerged = str(earlier or tip), str(tip or earlier), []
    for commit in (start, needed):
        target, _, conflict = merging.merge_all(root, target, [(name, commit)])
        unmerged += [conflict] if conflict else []
    return start, target, unmerged


def _update(held: Held, name: str, **fields: object) -> None:
    held.save(changes.change(held.graph, held.store.now(), {name: fields}))


def launch_eligible(store: Store, config: Record, graph_id: str, progress: Progress) -> list[str]:
    """Start the subtasks that are eligible now, and take up any dispatch that was cut short."""
    graph = completing.refresh(store, graph_id)
    dispatch.require_open(graph)
    launched = []
    for name in _startable(graph):
        # The lock is given up between subtasks, so that others can stop the graph or take a share.
        with storage.locked(store, graph_id) as held:
            if name in _startable(held.graph):
                launch(held, config, name)
                launched.append(name)
        progress(held.graph)
    return launched


def _startable(graph: Record) -> list[str]:
    if graph["state"] == lifecycle.STOPPED:
        return []
    unfinished = [each["id"] for each in graph["subtasks"] if dispatch.is_unfinished(each)]
    return [*unfinished, *lifecycle.frontier(graph["subtasks"], graph["maxConcurrency"])["eligible"]]


def watch(store: Store, graph_id: str, names: list[str], wait_ms: int, progress: Progress) -> Record:
    """The graph, once none of these subtasks is RUNNING or the time is up."""
    graph = storage.read(store, graph_id)
    for name in names:
        completing.await_order(store, graph, record.subtask(graph, name))
    deadline = time.monotonic() + wait_ms / 1000
    while True:
        progress(graph := completing.refresh(store, graph_id))
        running = [name for name in names if record.subtask(graph, name)["state"] == lifecycle.RUNNING]
        if not running or time.monotonic() >= deadline:
            return graph
        completing.await_news(store, graph, running, min(deadline, time.monotonic() + REREAD_SECONDS))


def run_to_the_end(store: Store, config: Record, graph_id: str, progress: Progress) -> list[str]:
    """Keep every slot busy until nothing more can start. Nothing that fails is started again."""
    launched = launch_eligible(store, config, graph_id, progress)
    while True:
        progress(graph := completing.refresh(store, graph_id))
        running = [each["id"] for each in graph["subtasks"] if each["state"] == lifecycle.RUNNING]
        if _startable(graph):
            launched += launch_eligible(store, config, graph_id, progress)
        elif running:
            completing.await_news(store, graph, running, time.monotonic() + REREAD_SECONDS)
        else:
            return launched
