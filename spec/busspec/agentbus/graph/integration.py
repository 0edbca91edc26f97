"""Integration builds the *aggregate*: the base, with every subtask's verified commit brought into it.

An implementation may merge, rebase, pick or squash: the rules look only at what the aggregate holds.

A conflict is `WORKTREE_CONFLICT`, and the record names a subtask and the files. The aggregate's worktree may be left in
the middle of it, for the user to look at. There are two ways on, and after either `integrate` is simply run again:
rework that subtask, or merge its commit by hand in the aggregate's worktree.
"""

from collections.abc import Sequence
from typing import NamedTuple

from busspec.agentbus.graph import sections
from busspec.agentbus.graph.lifecycle import REVIEWING, SUCCEEDED
from busspec.agentbus.graph.state import SHARED_FILE, Commit, Graph, Marks, State, may_conflict
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Holds, Like, Reads
from busspec.rules import Rule, must, should

WHOLE = must(
    "graph.integrate.whole",
    "An aggregate holds the changes of the commit that each subtask reported.",
    sections.INTEGRATION,
)
EARLIER = should(
    "graph.integrate.earlier",
    "An aggregate also holds the changes of each subtask's commits before the one that it reported.",
    "the documents speak of one commit for each subtask, and are silent on those before it",
    follows=("graph.integrate.whole",),
)
ONLY_VERIFIED = must(
    "graph.integrate.verified",
    "An aggregate holds no work of a subtask that has had no commit verified.",
    sections.INTEGRATION,
    follows=("graph.integrate.finished",),
)
SOURCES = must(
    "graph.integrate.sources",
    "Integration is refused once a subtask's verified commit has left that subtask's branch.",
    sections.INTEGRATION,
)
SEPARATE = must(
    "graph.integrate.separate",
    "The aggregate has a worktree of its own: not the user's checkout, and no subtask's.",
    sections.INTEGRATION,
)
FINISHED = must(
    "graph.integrate.finished",
    "Integration is refused until every subtask has succeeded.",
    sections.INTEGRATION,
)
BUILDS = must(
    "graph.integrate.builds",
    "A graph whose subtasks have all succeeded, and have only added files of their own, is integrated.",
    sections.INTEGRATION,
)
CLEAN = should(
    "graph.integrate.clean",
    "Work that does not conflict integrates, even when one subtask builds on another or repeats its change.",
    "the documents do not say what counts as a conflict",
    follows=("graph.integrate.builds",),
)
EXACT = must(
    "graph.integrate.exact",
    "An aggregate holds nothing but the base and the work up to each verified commit.",
    sections.INTEGRATION,
)
CONFLICT = should(
    "graph.integrate.conflict",
    "The record of an integration that met a conflict names a subtask and the files.",
    "the documents promise facts about a conflict, and do not say which",
)
USABLE = must(
    "graph.integrate.usable",
    "A conflict in integration leaves no subtask's worktree in the middle of a merge or a pick.",
    sections.INTEGRATION,
)
AGAIN = should(
    "graph.integrate.again",
    "A graph can be integrated again after rework or cleanup, unless its aggregate is still in the middle of"
    " a conflict.",
    follows=("graph.integrate.builds", "graph.integrate.clean"),
)
IDEMPOTENT = should("graph.integrate.idempotent", "Integrating the same commits again changes nothing.")

AFTER_CRASH = should(
    "graph.crash.integrate", "An integration that is killed at any point can be run again, and succeeds."
)
IN_RACE = should("graph.race.integrate", "Two integrations at the same time leave one whole aggregate.")


class Integrate(NamedTuple):
    """Integrate the subtasks' commits, whether or not all have succeeded."""


def integrate(state: State, ask: Integrate, reply: Reply) -> Clauses:
    """It may notice completions first, so it is judged by the subtasks as it leaves them."""

    def outcome(graph: Graph) -> Clauses:
        now = state._replace(graph=graph)
        if unfinished := [name for name in graph.subtasks if name not in graph.those(SUCCEEDED)]:
            yield Holds(FINISHED, not reply.ok, f"a refusal, for {', '.join(unfinished)}", "an aggregate")
        yield from _only_verified(now, graph.aggregate.commit.holds if reply.ok else frozenset())
        if is_due(state.graph, now):
            yield from _merges_or_conflicts(now, reply)
        if reply.ok:
            yield from _whole(now, graph.aggregate.commit)
            yield from _nothing_more(now)

    yield Reads(("graph",), outcome)


def with_a_stale_source(name: str, reply: Reply) -> Clauses:
    """Of a graph's first integration, when the branch of this subtask has been moved back since it succeeded."""
    yield Holds(SOURCES, not reply.ok, f"a refusal, as {name} has lost its commit", "an aggregate")


def is_due(before: Graph, state: State) -> bool:
    """Whether nothing but a conflict can stand in the way of an aggregate."""
    return before.state == REVIEWING and _is_known(state)


def _is_known(state: State) -> bool:
    return len(state.verified) == len(state.graph.subtasks) and not state.past.tampered


def _only_verified(state: State, held: Marks) -> Clauses:
    """Only a subtask that has committed something, and is not verified, puts the rule to the test."""
    # A verified subtask may have merged another's earlier work itself.
    unvouched = held.difference(*state.verified.values())
    for name, agent in state.agents.items():
        # To have believed a false report breaks a rule of `completion`, and not this one too.
        believed = agent.has_reported and state.graph.subtasks[name].state == SUCCEEDED
        if agent.wrote and not agent.honest and not believed:
            found = ", ".join(sorted(unvouched & agent.wrote))
            yield Holds(ONLY_VERIFIED, not found, f"no work of {name}", f"an aggregate with {found}")


def _merges_or_conflicts(state: State, reply: Reply) -> Clauses:
    theirs = {agent.directory for agent in state.agents.values()}
    if not may_conflict(state.verified.values()):
        if not state.past.tried_integrating:
            is_plain = all(agent.only_adds for agent in state.agents.values())
            yield Holds(BUILDS if is_plain else CLEAN, reply.ok, "an aggregate")
        elif theirs.issuperset(state.midway):
            yield Holds(AGAIN, reply.ok, "an aggregate")
    elif not reply.ok:
        told = f"the conflict {state.graph.aggregate.conflict}"
        yield Holds(CONFLICT, in_conflict(state.graph), f"a subtask, and {SHARED_FILE}", told)
        spared = Like(
            "no subtask's worktree in the middle of anything", theirs.difference(state.midway).isdisjoint
        )
        yield Becomes(USABLE, ("midway",), [spared], spared.words)


def in_conflict(graph: Graph) -> str | None:
    """The subtask that a conflict is put down to, if it names one and the right file."""
    conflict = graph.aggregate.conflict
    name = conflict.get("subtaskId")
    return name if name in graph.subtasks and SHARED_FILE in (conflict.get("files") or []) else None


def reported(state: State, name: str) -> Marks:
    """What the commit that a verified subtask succeeded with adds to the commit before it."""
    return state.agents[name].honest[str(state.graph.subtasks[name].commit.named)]


def _whole(state: State, aggregate: Commit) -> Clauses:
    for name, marks in state.verified.items():
        last = reported(state, name)
        for rule, due, words in (
            (WHOLE, last, "the reported commit"),
            (EARLIER, (marks & state.agents[name].wrote) - last, "the earlier commits"),
        ):
            if due:
                lost = ", ".join(sorted(due - aggregate.holds))
                yield Holds(rule, not lost, f"the work in {words} of {name}", f"an aggregate without {lost}")


def _nothing_more(state: State) -> Clauses:
    (commit, worktree, _), earlier = state.graph.aggregate, state.past.aggregate
    taken = [state.root, *(agent.directory for agent in state.agents.values())]
    yield Holds(SEPARATE, worktree not in taken, "a worktree of its own", f"the aggregate in {worktree}")
    if _is_known(state):
        extra = ", ".join(sorted(commit.holds.difference(*state.verified.values())))
        yield Holds(EXACT, not extra, "only verified work", f"an aggregate with {extra}")
    if earlier and not state.past.tampered:
        due = earlier.commit.named
        yield Holds(IDEMPOTENT, commit.named == due, f"the aggregate {due}", f"the aggregate {commit.named}")


# Crashes and races, in a graph whose subtasks have all succeeded and do not conflict.

AFTER_A_KILL = (("integrate",), ("recover", "cleanup", "integrate"))
"""What a user may have to run. The second try is made if the first fails, and any of these requests may break."""


def after_a_kill(state: State, aggregate: Commit) -> Clauses:
    """`aggregate` is what the last try answered with."""
    yield from _leaves_one(AFTER_CRASH, state, aggregate)


def after_a_race(state: State, answers: Sequence[Commit], aggregate: Commit) -> Clauses:
    """Either may be refused, or both. `answers` are those of the others, and `aggregate` is what `status` gives."""
    if answers:
        agreed = all(each.named == answers[0].named for each in answers)
        yield Holds(IN_RACE, agreed, "one aggregate reported", "two")
        yield IF_ALL_HELD
        yield from _leaves_one(IN_RACE, state, aggregate)


def _leaves_one(rule: Rule, state: State, aggregate: Commit) -> Clauses:
    yield Holds(rule, aggregate.hash, "an aggregate")
    yield IF_ALL_HELD
    yield from _whole(state, aggregate)
