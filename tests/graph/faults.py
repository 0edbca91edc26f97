"""Faults planted in the reference's graphs, each under the rule that it breaks."""

import shutil
import time
from pathlib import Path
from types import SimpleNamespace

from busref.agentbus import git
from busref.agentbus.graph import (
    cleaning,
    completing,
    dispatching,
    integrating,
    merging,
    storage,
    verbs,
    worktrees,
)
from busref.agentbus.graph import graphs as api
from busref.agentbus.graph.choices import changes, completion, dispatch, integration, recovery, review
from busref.agentbus.graph.graphs import Graphs
from busref.agentbus.queue import setup
from busref.agentbus.session import manager
from busref.agentbus.task import gate
from busspec.agentbus.graph import definition, lifecycle, record
from busspec.agentbus.task import letters, release
from busspec.refusal import Refused
from tests.planting import put, serve, together, wrap


def after(operation, *arguments):
    """Run git in the user's checkout once an operation has succeeded. `AGGREGATE` stands for that commit."""

    def perform(original, graphs, *given, **named):
        result = original(graphs, *given, **named)
        commit = (result["integration"] or {}).get("aggregateCommit")
        git.attempt(graphs.store.root, *(word.replace("AGGREGATE", str(commit)) for word in arguments))
        return result

    return wrap(Graphs, operation, perform)


def answering(operation, change):
    return wrap(Graphs, operation, lambda original, *given, **named: change(original(*given, **named)))


def accepts(words):
    """Pass over one kind of fault in a definition."""

    def validate(original, graphs, given):
        try:
            return original(graphs, given)
        except Refused as refusal:
            if words not in str(refusal):
                raise
            return {}

    return wrap(verbs.Verbs, "validate", validate)


def picks(whole_range):
    """Integrate by applying patches to the base, as a cherry-picking implementation does."""

    def merge_all(root, tip, commits):
        base, heads = tip, []
        index = {"GIT_INDEX_FILE": f"{root}/.git/picking"}
        for name, commit in commits:
            since = git.run(root, "merge-base", base, commit) if whole_range else f"{commit}^"
            git.run(root, "read-tree", tip, environment=index)
            git.run(root, "read-tree", "-i", "-m", "--aggressive", since, tip, commit, environment=index)
            tree = git.attempt(root, "write-tree", environment=index)
            if tree.status:
                return merging.Merged(tip, heads, merging.Conflict(name, commit, ["shared.txt"]))
            heads.append(tip := git.run(root, "commit-tree", tree.output, "-p", tip, "-m", name))
        return merging.Merged(tip, heads, None)

    return put(integrating, "merging", SimpleNamespace(merge_all=merge_all))


def takes_every_branch(original, graph):
    tips = {
        each["id"]: {"state": lifecycle.SUCCEEDED, "implementationCommit": each["ref"]}
        for each in graph["subtasks"]
    }
    return original(changes.change(graph, 0, tips))


def resolves_refs(original, root, tip, commits):
    return original(root, tip, [(name, git.resolve(root, commit)) for name, commit in commits])


def trusts_the_branches(operation):
    def perform(original, *given):
        require, integrating._require_on_their_branches = (
            integrating._require_on_their_branches,
            lambda *_: None,
        )
        try:
            return original(*given)
        finally:
            integrating._require_on_their_branches = require

    return wrap(integrating, operation, perform)


def cleans_by_prefix(original, worktree, *rest):
    """In every graph whose id starts with this one's."""
    own = Path(worktree.path)
    for other in own.parent.parent.glob(f"{own.parent.name}?*/{own.name}"):
        shutil.rmtree(other, ignore_errors=True)
    return original(worktree, *rest)


def skips_a_conflict(original, *given):
    return original(*given)._replace(conflict=None)


def in_a_subtasks_worktree(original, graph, path, *rest):
    return original(graph, graph["subtasks"][0]["worktreePath"], *rest)


def approves_anything(original, held, config, decision, *rest):
    if decision == "REVIEW_APPROVED" and not integration.current_commit(held.graph):
        verdict = {"decision": decision, "integrationCommit": held.graph.get("baseCommit")}
        return held.save(changes.change(held.graph, 0, state=lifecycle.APPROVED, review=verdict))
    return original(held, config, decision, *rest)


def approves_when_built(original, held, config):
    original(held, config)
    held.save(changes.change(held.graph, 0, state=lifecycle.APPROVED))


def opens_the_gate(original, graphs, graph_id, decision, **named):
    result = original(graphs, graph_id, decision, **named)
    if "RELEASE_APPROVED" in named["feedback"] and result["state"] == lifecycle.APPROVED:
        gate.approve(graphs.store, graph_id, "RELEASE_APPROVED")
    return result


def keeps_reviews_in_memory():
    reviews = {}

    def publish(original, store, graph):
        reviews[store.root] = graph["review"]
        original(store, {**graph, "review": None})

    wrap(storage, "publish", publish)()
    wrap(
        storage, "read", lambda read, store, name: {**read(store, name), "review": reviews.get(store.root)}
    )()


def leaves_a_merge(original, held, sources, worktree):
    try:
        original(held, sources, worktree)
    except Refused:
        if conflict := (held.graph["integration"] or {}).get("conflict"):
            git.attempt(worktree.path, "merge", conflict["commit"])
        raise


def merges_in_a_subtasks_worktree(original, held, sources, worktree):
    try:
        original(held, sources, worktree)
    except Refused:
        conflict = held.graph["integration"]["conflict"]
        git.attempt(
            record.subtask(held.graph, conflict["subtaskId"])["worktreePath"], "merge", conflict["into"]
        )
        raise


def gives_up_on_a_conflict(original, *given):
    return refuses() if (found := original(*given))[2] else found


def moves_the_bus_first(remove, worktree, force):
    shutil.move(worktree.bus.directory, worktree._keepsake("bus"))
    git.run(worktree._store.root, "worktree", "remove", worktree.path)


def deletes_the_bus(remove, worktree, force):
    shutil.rmtree(worktree.bus.directory, ignore_errors=True)
    remove(worktree, force)


def forgets_the_evidence(clean, held, *rest):
    held.save(
        changes.change(held.graph, 0, {each["id"]: {"evidence": []} for each in held.graph["subtasks"]})
    )
    return clean(held, *rest)


def deletes_the_branch(remove, worktree, force):
    remove(worktree, force)
    git.attempt(worktree._store.root, "branch", "-D", worktree.branch)


def keeps_the_hooks_index(inherited):
    return {name: value for name, value in inherited.items() if name != "GIT_DIR"}


def commits_the_rest(remove, worktree, force):
    if worktree.exists():
        git.run(worktree.path, "add", "--all")
        git.attempt(worktree.path, "commit", "--message", "Left over")
    remove(worktree, force)


def takes_what_the_documents_allow(original, graphs, given):
    try:
        return original(graphs, given)
    except definition.Fault as fault:
        if not fault.may_pass:
            raise
        return {}


def takes_up_a_healthy_session(resume, graphs, graph_id, *rest, **named):
    with graphs._locked(graph_id) as held:
        failed = [each for each in held.graph["subtasks"] if each["state"] == lifecycle.FAILED]
        alive = [
            each["id"]
            for each in failed
            if completing.lives(completing.session_of(held.store, held.graph, each))
        ]
        held.save(changes.change(held.graph, 0, {name: {"state": lifecycle.RUNNING} for name in alive}))
    return graphs.plan(graph_id) if alive else resume(graphs, graph_id, *rest, **named)


def says_state_for_to(append, store, event_type, data=None, **ids):
    if event_type == record.SUBTASK_CHANGED:
        data = {"state": data["to"]}
    return append(store, event_type, data, **ids)


def works_on_no_branch(deliver, bus, *given, **named):
    git.run(bus.root, "checkout", "--detach")
    return deliver(bus, *given, **named)


def never_twice(original, graph):
    if (graph["integration"] or {}).get("state") == lifecycle.FAILED:
        raise Refused("WORKTREE_CONFLICT", "it has failed before")
    return original(graph)


def trusts(examine, store, letter, *rest):
    return examine(store, letter, *rest) or completion.Commit(letter.related_commit, False, True, True)


def refuses(*_):
    raise Refused("AGENT_RUNTIME_ERROR", "not today")


def claims_when_blocked(claim, graph, *rest):
    unblocked = [{**each, "state": each["state"].replace("BLOCKED", "READY")} for each in graph["subtasks"]]
    return claim({**graph, "subtasks": unblocked}, *rest)


def stops_instead(fail, graph, name, *rest, **named):
    return changes.change(fail(graph, name, *rest, **named), 0, {name: {"state": lifecycle.STOPPED}})


def sleeps(watch, store, graph_id, names, wait_ms, progress):
    graph = storage.read(store, graph_id)
    time.sleep(wait_ms / 1000)
    return graph


def merges_the_tips(root, tip, commits):
    from buscheck.agentbus.graph.driver.steps import GRAPH  # it would double every fault's start

    return merging.merge_all(
        root, tip, [(name, git.resolve(root, record.ref(GRAPH, name))) for name, _ in commits]
    )


def commits_again(integrate, held, config):
    if integrate(held, config):
        place = held.graph["integration"]["worktreePath"]
        git.run(place, "commit", "--allow-empty", "--message", "Again")
        held.save(integration.update(held.graph, 0, aggregateCommit=git.resolve(place, "HEAD")))


def gate_for(commit_of):
    return wrap(
        release, "reviewed_graph", lambda old, name, graph: old(name, graph)._replace(commit=commit_of(graph))
    )


def gate_before_review(name, graph):
    return release.Reviewed(name, (graph["integration"] or {}).get("aggregateCommit") or "", None)


def forgets_the_release(cleanup, graphs, graph_id, *rest):
    Path(graphs.store.path(release.path(graph_id))).unlink(missing_ok=True)
    return cleanup(graphs, graph_id, *rest)


def blind(owner, name, **blanked):
    """Have a function of a message overlook its key or its body."""
    return wrap(owner, name, lambda old, letter: old(letter._replace(**blanked)))


def spares_the_aggregate(remove, worktree, force):
    if not worktree.path.endswith(record.AGGREGATE):
        remove(worktree, force)


def keeps_a_kept_aggregate(clean, held, name, *rest):
    outcome = (held.graph["integration"] or {}).get("cleanup") or {}
    is_kept = not name and outcome.get("status") == record.KEPT
    return clean(held, held.graph["subtasks"][0]["id"] if is_kept else name, *rest)


integrates_any_branch = together(
    wrap(integration, "sources", takes_every_branch),
    wrap(merging, "merge_all", resolves_refs),
    put(review, "aggregate", lambda graph: graph["integration"]["aggregateCommit"]),
)

FAULTS = {
    "graph.harness.answers": {"breaks_on_review": wrap(Graphs, "review", lambda *_, **__: 1 / 0)},
    "graph.checkout.integrate": {
        "stashes_first": after("integrate", "stash"),
        "stages_everything": after("integrate", "add", "--all"),
        "cleans_up": after("integrate", "clean", "--force"),
        "drops_the_stash": after("integrate", "stash", "drop"),
    },
    "graph.checkout.review": {
        "merges_on_approval": after("review", "merge", "--ff-only", "AGGREGATE"),
        "switches_branch": after("review", "switch", "--create", "reviewed"),
    },
    "graph.checkout.others": {"resets_on_stop": after("stop", "reset", "--hard")},
    "graph.checkout.hook": {
        "git_gets_the_hooks_index": put(git, "without_repository", keeps_the_hooks_index)
    },
    "graph.checkout.agent": {"agents_get_git_dir": put(manager, "without_repository", dict)},
    "graph.release.no-action": {
        "tags": after("review", "tag", "v1", "AGGREGATE"),
        "pushes": after("review", "push", "origin", "AGGREGATE:refs/heads/main"),
        "moves_main": after("integrate", "branch", "--force", "main", "AGGREGATE"),
    },
    "graph.release.shut": {
        "says_authorized": answering("review", lambda result: {**result, "release": {"authorized": True}}),
        "opens_the_gate": wrap(Graphs, "review", opens_the_gate),
    },
    "graph.release.opens": {
        "never_opens": put(release, "reviewed_graph", refuses),
        "opens_for_the_base": gate_for(lambda graph: graph["baseCommit"]),
        "forgets_the_release": wrap(Graphs, "cleanup", forgets_the_release),
    },
    "graph.release.one-commit": {"opens_for_any_commit": put(gate, "_require_same", lambda *_: None)},
    "graph.release.reviewed": {"opens_before_review": put(release, "reviewed_graph", gate_before_review)},
    "graph.record.stored": {"another_folder": put(record, "DIRECTORY", "graphs")},
    "graph.record.schema": {
        "numeric_time": wrap(
            storage, "publish", lambda old, store, graph: old(store, {**graph, "createdAt": 0})
        )
    },
    "graph.record.unique": {"replaces_a_graph": put(api, "is_taken", lambda *_: False)},
    "graph.record.journaled": {"journals_nothing": put(storage.Held, "_note", lambda *_, **__: None)},
    "graph.restart.survives": {"keeps_reviews_in_memory": keeps_reviews_in_memory},
    "graph.completion.exists": {"trusts_any_hash": wrap(completing, "_examine", trusts)},
    "graph.completion.own-work": {"any_commit_will_do": put(completion, "objection", lambda commit: None)},
    "graph.completion.own-subtask": {
        "any_completion": put(completion, "counting", lambda graph, each, mail: list(mail))
    },
    "graph.completion.counts": {
        "no_completion": put(completion, "counting", lambda *_: []),
        "needs_the_key": blind(completion, "named", body=""),
        "needs_the_body": blind(completion, "named", dedupe_key=""),
    },
    "graph.completion.round": {
        "round_only_from_the_key": blind(letters, "round_of", body=""),
        "round_only_from_the_body": blind(letters, "round_of", dedupe_key=""),
    },
    "graph.integrate.whole": {
        "skips_a_conflict": wrap(merging, "merge_all", skips_a_conflict),
    },
    "graph.integrate.earlier": {"picks_the_last_commit": picks(whole_range=False)},
    "graph.integrate.builds": {"never_integrates": put(integrating, "_build", refuses)},
    "graph.integrate.verified": {"takes_every_branch": integrates_any_branch},
    "graph.integrate.sources": {"integrates_a_lost_commit": trusts_the_branches("integrate")},
    "graph.review.sources": {"approves_a_lost_commit": trusts_the_branches("decide")},
    "graph.integrate.separate": {
        "in_a_subtasks_worktree": wrap(integration, "begin", in_a_subtasks_worktree)
    },
    "graph.integrate.clean": {"squashes": picks(whole_range=True)},
    "graph.integrate.finished": {"integrates_early": integrates_any_branch},
    "graph.integrate.exact": {
        "merges_the_tips": put(integrating, "merging", SimpleNamespace(merge_all=merges_the_tips))
    },
    "graph.integrate.idempotent": {"commits_again": wrap(integrating, "integrate", commits_again)},
    "graph.integrate.usable": {
        "merges_in_a_subtasks_worktree": wrap(integrating, "_build", merges_in_a_subtasks_worktree)
    },
    "graph.integrate.conflict": {"names_no_file": put(integration, "MAX_CONFLICT_FILES", 0)},
    "graph.integrate.again": {"never_twice": wrap(integration, "sources", never_twice)},
    "graph.review.needs-aggregate": {"approves_anything": wrap(integrating, "decide", approves_anything)},
    "graph.review.only": {"approves_when_built": wrap(integrating, "integrate", approves_when_built)},
    "graph.review.approves": {
        "names_the_base": answering(
            "review", lambda result: result["review"].update(integrationCommit=result["baseCommit"]) or result
        )
    },
    "graph.review.current": {"one_fingerprint": put(record, "fingerprint", lambda merged: "0" * 64)},
    "graph.review.returns": {
        "own_feedback": wrap(review, "decided", lambda old, *given: old(*given[:2], "Mend it.", *given[3:]))
    },
    "graph.review.needs-feedback": {
        "needs_no_feedback": wrap(
            review, "decided", lambda old, *given: old(*given[:2], given[2] or "-", *given[3:])
        )
    },
    "graph.review.history": {"keeps_one_decision": put(record, "MAX_HISTORY", 1)},
    "graph.record.damaged": {"trusts_the_record": put(record, "_check", lambda graph, parent: None)},
    "graph.review.final": {"stops_when_approved": put(recovery, "_require_unapproved", lambda graph: None)},
    "graph.review.untouched": {"reviews_dirty": put(worktrees.Worktree, "require_clean", lambda self: None)},
    "graph.review.announced": {"tells_nobody": put(integrating, "announce", lambda *_: None)},
    "graph.dispatch.starts": {"starts_nothing": put(dispatching, "_hand_over", refuses)},
    "graph.dispatch.ready": {"claims_when_blocked": wrap(dispatch, "claim", claims_when_blocked)},
    "graph.dispatch.wave": {"runs_nothing": put(dispatching, "_startable", lambda graph: [])},
    "graph.dispatch.fails": {"stops_instead": wrap(dispatch, "fail", stops_instead)},
    "graph.dispatch.inherits": {
        "inherits_from_one": wrap(dispatch, "inputs", lambda old, *given: old(*given)[:1])
    },
    "graph.dispatch.despite-conflict": {
        "gives_up_on_a_conflict": wrap(dispatching, "_with_own_work", gives_up_on_a_conflict)
    },
    "graph.dispatch.isolated": {"works_on_no_branch": wrap(dispatching, "deliver", works_on_no_branch)},
    "graph.dispatch.orders": {
        "one_key_for_all_rounds": put(dispatch, "dedupe_key", lambda *given: given[-1])
    },
    "graph.dispatch.watches": {
        "never_waits": wrap(dispatching, "watch", lambda old, *given: old(*given[:3], 0, given[-1])),
        "sleeps": wrap(dispatching, "watch", sleeps),
    },
    "graph.dispatch.bound": {
        "one_more": wrap(lifecycle, "frontier", lambda old, subtasks, bound: old(subtasks, bound + 1))
    },
    "graph.state.derived": {"never_blocks": put(lifecycle, "LIVE", (*lifecycle.LIVE, lifecycle.FAILED))},
    "graph.state.steady": {"runs_on_plan": put(Graphs, "plan", lambda self, name: self.run(name, wait_ms=0))},
    "graph.state.frontier": {
        "none_eligible": wrap(lifecycle, "frontier", lambda old, *given: {**old(*given), "eligible": []})
    },
    "graph.stop.stops": {"never_stops": put(recovery, "stop", lambda graph, *_: graph)},
    "graph.resume.dispatchable": {"never_resumes": put(recovery, "resume", lambda graph, *_: graph)},
    "graph.cleanup.removes": {
        "spares_the_aggregate": wrap(worktrees.Worktree, "remove", spares_the_aggregate),
        "keeps_a_kept_aggregate": wrap(cleaning, "clean", keeps_a_kept_aggregate),
    },
    "graph.cleanup.spares": {
        "cleans_every_subtask": wrap(
            cleaning, "clean", lambda old, held, name, *rest: old(held, None, *rest)
        ),
        "cleans_by_prefix": wrap(cleaning, "_remove", cleans_by_prefix),
    },
    "graph.cleanup.noted": {
        "aggregate_not_noted": wrap(
            integration, "update", lambda old, *given, **fields: old(*given, **{**fields, "cleanup": None})
        )
    },
    "graph.resume.rework": {"never_reopens": put(recovery, "rework_of", lambda *_: None)},
    "graph.cleanup.work": {
        "always_forces": wrap(worktrees.Worktree, "remove", lambda old, self, force: old(self, True))
    },
    "graph.cleanup.evidence": {
        "forgets_the_evidence": wrap(cleaning, "clean", forgets_the_evidence),
        "deletes_the_branch": wrap(worktrees.Worktree, "remove", deletes_the_branch),
    },
    "graph.cleanup.completion": {"deletes_the_bus": wrap(worktrees.Worktree, "remove", deletes_the_bus)},
    "graph.cleanup.submodule": {
        "moves_the_bus_first": wrap(worktrees.Worktree, "remove", moves_the_bus_first),
        "deletes_submodules": put(worktrees.Worktree, "_salvage", lambda *_: None),
    },
    "graph.definition.acyclic": {"accepts_cycles": accepts("cycle")},
    "graph.definition.cycle-shown": {
        "shows_all_that_are_stuck": put(
            definition, "_cycle", lambda needs, stuck: [*sorted(stuck), max(stuck)]
        )
    },
    "graph.definition.agents": {"accepts_strangers": accepts("not registered")},
    "graph.definition.ids": {"accepts_repeats": accepts("two subtasks")},
    "graph.definition.shape": {"accepts_any_key": accepts("has the key")},
    "graph.definition.limits": {"one_too_many": put(definition, "MAX_SUBTASKS", 257)},
    "graph.definition.accepted": {
        "one_too_few": put(definition, "MAX_SUBTASKS", 255),
        "short_specifications_only": put(definition, "MAX_SPEC_BYTES", 65_536),
    },
    "graph.definition.no-effect": {
        "makes_a_bus": wrap(
            Graphs, "validate", lambda old, self, given: setup.prepare(self.store) and old(self, given)
        )
    },
}

# Other choices that the documents allow, each under the rule that comes nearest to forbidding it.
LAWFUL = {
    "graph.dispatch.inherits": {"starts_at_the_base": put(dispatch, "inputs", lambda graph, name: [])},
    "graph.integrate.usable": {"leaves_a_merge": wrap(integrating, "_build", leaves_a_merge)},
    "graph.cleanup.evidence": {
        "evidence_in_the_worktree": put(completing, "_keep", lambda *given: given[-1].path)
    },
    "graph.cleanup.work": {"commits_the_rest": wrap(worktrees.Worktree, "remove", commits_the_rest)},
    "graph.definition.shape": {
        "takes_what_the_documents_allow": wrap(verbs.Verbs, "validate", takes_what_the_documents_allow)
    },
    "graph.state.steady": {"takes_up_a_healthy_session": wrap(Graphs, "resume", takes_up_a_healthy_session)},
}

# It keeps each promise of the documents, and does no more.
to_the_letter = together(
    put(dispatch, "inputs", lambda graph, name: []),
    picks(whole_range=False),
    wrap(integration, "_sources", lambda old, graph: sorted(old(graph), key=lambda each: each["subtaskId"])),
    wrap(integrating, "_build", leaves_a_merge),
    wrap(integration, "sources", never_twice),
    put(recovery, "rework_of", lambda graph, name: None),
    put(integrating, "announce", lambda store, notice: None),
    wrap(worktrees.Worktree, "remove", lambda old, self, force: deletes_the_bus(old, self, True)),
    wrap(storage.journal, "append", says_state_for_to),
)

__getattr__ = serve(
    {rule: FAULTS[rule] | LAWFUL.get(rule, {}) for rule in FAULTS}
    | {"": {"only_the_promises": to_the_letter}}
)
