"""Building the aggregate, and recording its review."""

from busref.agentbus import git
from busref.agentbus.events import journal
from busref.agentbus.graph import merging
from busref.agentbus.graph.choices import changes, integration, review
from busref.agentbus.graph.storage import Held
from busref.agentbus.graph.worktrees import Worktree
from busref.agentbus.queue import sending
from busref.agentbus.task.reviewing import announce
from busspec.agentbus import envelope
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.queue import message, registry
from busspec.agentbus.records import Record


def integrate(held: Held, config: Record) -> bool:
    """Whether there was nothing to do."""
    store, graph = held.store, held.graph
    sources = integration.sources(graph)
    registry.require(config, graph["parentTask"]["planner"], graph["parentTask"]["reviewer"])
    _require_on_their_branches(held, sources)
    worktree = Worktree(store, graph["id"], record.AGGREGATE)
    if (graph["integration"] or {}).get("state") == lifecycle.RUNNING:
        worktree.set_aside()
    if worktree.exists():
        worktree.require_clean()
    commit = integration.current_commit(graph)
    unchanged = commit is not None and commit == worktree.tip() and worktree.exists()
    if not unchanged:
        _build(held, sources, worktree)
    sending.send(store, message.tidy(review.request(held.graph, review.aggregate(held.graph))))
    return unchanged


def _require_on_their_branches(held: Held, sources: list[Record]) -> None:
    for source in sources:
        if not git.is_ancestor(held.store.root, source["commit"], source["ref"]):
            raise changes.conflict(
                held.graph,
                f"the verified commit {source['commit']} is no longer on {source['branch']}; put it back",
                subtaskId=source["subtaskId"],
            )


def _build(held: Held, sources: list[Record], worktree: Worktree) -> None:
    store, graph, tip = held.store, held.graph, worktree.tip()
    made = graph["integration"] or {}
    # A subtask's history only grows, so the last aggregate is a sound start, and keeps what was resolved in it.
    start = git.commit(store.root, str(made.get("worktreeHead"))) or str(graph.get("baseCommit"))
    if tip and made.get("conflict") and git.is_ancestor(store.root, start, tip):
        start = tip
    merged = merging.merge_all(store.root, start, [(each["subtaskId"], each["commit"]) for each in sources])
    if tip and not git.is_ancestor(store.root, tip, merged.tip):
        raise worktree.conflict(f"{worktree.branch} holds commits that no subtask made; reset it to {start}")
    held.save(integration.begin(graph, worktree.path, sources, merged.heads, merged.tip, store.now()))
    worktree.advance(merged.tip)
    if merged.conflict is None:
        held.save(
            integration.update(held.graph, store.now(), state=lifecycle.SUCCEEDED, aggregateCommit=merged.tip)
        )
        return
    name, commit, files = merged.conflict
    conflict = integration.conflict_record(name, commit, merged.tip, files, store.now())
    failure = integration.conflict_failure(graph, conflict)
    error = {"reason": record.reason(str(failure)), "lastError": envelope.error(failure)}
    held.save(integration.update(held.graph, store.now(), state=lifecycle.FAILED, conflict=conflict, **error))
    raise failure


def decide(held: Held, config: Record, decision: str, feedback: str, evidence: Record | None) -> bool:
    """Whether the decision is new. A repeated one is announced again, in case the first was cut short."""
    store, graph = held.store, held.graph
    decided = review.decided(graph, decision, feedback, evidence, store.now())
    notices = review.notices(decided)
    registry.require(config, notices[0].sender, *(notice.recipient for notice in notices))
    if decided is not graph:
        commit, worktree = review.aggregate(graph), Worktree(store, graph["id"], record.AGGREGATE)
        if not worktree.exists() or worktree.tip() != commit:
            raise changes.conflict(graph, f"{worktree.path} is gone, or not at {commit}; integrate again")
        worktree.require_clean()
        _require_on_their_branches(held, integration.sources(graph))
        held.save(decided)
        facts = {key: decided["review"][key] for key in ("decision", "feedback", "integrationCommit")}
        actor = {"agentId": notices[0].sender, "role": "reviewer"}
        journal.append(store, decision, {"graph": True, **facts}, taskId=graph["id"], **actor)
    for notice in notices:
        announce(store, notice)
    return decided is not graph
