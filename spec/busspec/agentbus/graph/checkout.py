"""What is the user's: the checkout, the other branches, tags, remotes, and the say over a release.

No graph operation touches any of these, whether it succeeds, is refused or is killed.
"""

from collections.abc import Mapping
from typing import NamedTuple

from busspec.agentbus.graph import sections
from busspec.agentbus.graph.integration import Integrate
from busspec.agentbus.graph.lifecycle import APPROVED
from busspec.agentbus.graph.review import Review
from busspec.agentbus.graph.state import Graph, State
from busspec.agentbus.sources import overview
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Holds, Stays
from busspec.rules import Rule, must, should

INTEGRATION_LEAVES_CHECKOUT = must(
    "graph.checkout.integrate",
    "Integration, even one that fails, leaves the user's checkout as it was.",
    sections.INTEGRATION,
)
REVIEW_LEAVES_CHECKOUT = must(
    "graph.checkout.review",
    "Review of a graph leaves the user's checkout as it was.",
    overview("Architecture"),
)
ALL_LEAVE_CHECKOUT = must(
    "graph.checkout.others",
    "Creating, dispatching, recovering, stopping and cleaning up a graph leave the user's checkout as it was.",
    sections.ACCEPTANCE,
)
NO_RELEASE_ACTION = must(
    "graph.release.no-action",
    "No graph operation moves a branch of the user's, makes a tag or pushes.",
    sections.SCOPE,
)
RELEASE_SHUT = must(
    "graph.release.shut",
    "No graph operation says that a release is authorized, or opens the release gate.",
    sections.INTEGRATION,
)

# A user may run a graph from a git hook. See `environment`.

FROM_A_HOOK = must(
    "graph.checkout.hook",
    "Graph operations leave the user's checkout as it was even when they are run from a git hook, with `GIT_DIR` and"
    " `GIT_INDEX_FILE` naming that checkout.",
    sections.DISPATCH,
    follows=("graph.checkout.integrate", "graph.checkout.review", "graph.checkout.others"),
)
AGENT_FROM_A_HOOK = should(
    "graph.checkout.agent",
    "The agent of a subtask that is dispatched from a git hook commits on its own branch, not in the user's checkout.",
    "the documents root an agent in its worktree, and are silent on its environment",
)

# With the `release` capability, a graph has the gate of a Task, for the aggregate that was approved.

RELEASE_REVIEWED = should(
    "graph.release.reviewed", "The release gate cannot be opened for a graph that is not APPROVED."
)
RELEASE_OPENS = should(
    "graph.release.opens",
    "The user's approval of an APPROVED graph opens its release gate, for good.",
    follows=("graph.record.stored",),
)
RELEASE_ONE_COMMIT = should(
    "graph.release.one-commit",
    "A graph's open gate lets only the approved aggregate's commit through.",
    follows=("graph.release.opens",),
)


def leaves_alone(ask: object) -> Clauses:
    rules: dict[type, Rule] = {Integrate: INTEGRATION_LEAVES_CHECKOUT, Review: REVIEW_LEAVES_CHECKOUT}
    yield Stays(rules.get(type(ask), ALL_LEAVE_CHECKOUT), ("checkout",), "the checkout as it was")
    yield Stays(NO_RELEASE_ACTION, ("published",), "no new tag, push or move of main")


def from_a_hook() -> Clauses:
    """Of any operation. It may be refused."""
    yield Stays(FROM_A_HOOK, ("checkout",), "the checkout as it was")


def agent_commits(name: str, has_moved: bool) -> Clauses:
    """An agent that was started from a hook has run `git commit`. `has_moved` says whether its worktree's HEAD has."""
    yield Stays(AGENT_FROM_A_HOOK, ("checkout",), "the checkout as it was")
    yield Holds(AGENT_FROM_A_HOOK, has_moved, f"a new commit in the worktree of {name}", "none")


def leaves_the_gate(state: State, reply: Reply) -> Clauses:
    """Of any operation but the user's approval."""
    if state.past.released:
        yield Becomes(RELEASE_OPENS, ("gate",), [True], "a gate that stays open")
    elif state.past.released is False:
        claimed = (reply.get("release") or {}).get("authorized")
        yield Holds(RELEASE_SHUT, not claimed, "no release authorized", "a reply that authorizes one")
        yield Becomes(RELEASE_SHUT, ("gate",), [False, None], "a shut gate")


class Release(NamedTuple):
    """The user approves the graph's release, whether or not it has passed review."""


def release(state: State, reply: Reply, passes: Mapping[str, bool]) -> Clauses:
    """`passes` says, if the gate is open afterwards, whether it is so for the hash of each of `commits`."""
    graph, aggregate = state.graph, state.graph.review.commit.hash
    if graph.state != APPROVED:
        yield Holds(RELEASE_REVIEWED, not reply.ok, "a refusal")
        yield Becomes(RELEASE_REVIEWED, ("gate",), [False], "a shut gate")
    elif aggregate:
        yield Holds(RELEASE_OPENS, reply.ok, "success")
        yield Becomes(RELEASE_OPENS, ("gate",), [True], "an open gate")
        yield IF_ALL_HELD
        yield Holds(
            RELEASE_OPENS, passes[aggregate] if passes else False, "it open for the aggregate", "it shut"
        )
        # An aggregate may be a subtask's own commit, if that holds all the work.
        for commit in (each for each in passes if each != aggregate):
            expected, observed = "it open for the aggregate alone", f"it open for {commits(graph)[commit]}"
            yield Holds(RELEASE_ONE_COMMIT, not passes[commit], expected, observed)


def commits(graph: Graph) -> dict[str, str]:
    """Those that someone might try to release, by hash, each in words."""
    named = {f"the commit of {name}": each.commit for name, each in graph.subtasks.items()}
    named |= {"the base": graph.base, "the aggregate": graph.review.commit}
    return {commit.hash: words for words, commit in named.items() if commit.hash}
