"""The aggregate crosses the same reviewer boundary as a single Task's commit.

Integration tells the reviewer of it with an `IMPLEMENTATION_DONE`, and the decision is sent to each implementer.
`REVIEW_APPROVED` is final. `CHANGES_REQUESTED` leaves the graph REVIEWING until a subtask is reopened for rework.
"""

from functools import partial
from typing import NamedTuple

from busspec.agentbus.graph import integration, record, sections
from busspec.agentbus.graph.lifecycle import APPROVED, REVIEWING, SUCCEEDED
from busspec.agentbus.graph.state import Commit, Graph, State, Stored
from busspec.agentbus.records import Record
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds, Like, Reads
from busspec.rules import must, should
from busspec.text import shown

NEEDS_AGGREGATE = must(
    "graph.review.needs-aggregate",
    "A graph is not approved without an aggregate of its verified commits.",
    sections.INTEGRATION,
)
CURRENT = must(
    "graph.review.current",
    "An aggregate that is older than a subtask's rework is not approved.",
    sections.INTEGRATION,
    follows=("graph.review.needs-aggregate",),
)
SOURCES = must(
    "graph.review.sources",
    "An aggregate is not approved once a subtask's verified commit has left that subtask's branch.",
    sections.INTEGRATION,
)
ONLY_REVIEW = must(
    "graph.review.only",
    "Nothing but the reviewer's `REVIEW_APPROVED` makes a graph APPROVED.",
    sections.INTEGRATION,
)
APPROVES = must(
    "graph.review.approves",
    "`REVIEW_APPROVED` of an aggregate makes the graph APPROVED, and names the aggregate's commit.",
    sections.INTEGRATION,
)
RETURNS = must(
    "graph.review.returns",
    "`CHANGES_REQUESTED` of an aggregate is recorded, with its feedback.",
    sections.INTEGRATION,
)
NEEDS_FEEDBACK = should(
    "graph.review.needs-feedback", "A request for changes to an aggregate is refused without feedback."
)
HISTORY = should(
    "graph.review.history", "Each decision about a graph is added to `reviewHistory`, after the earlier ones."
)
UNTOUCHED = must(
    "graph.review.untouched",
    "No decision is recorded about an aggregate whose worktree has been edited or moved to another commit.",
    sections.INTEGRATION,
)
ANNOUNCED = should(
    "graph.review.announced",
    "A decision about a graph is sent on the bus, as a single Task's is.",
    "the documents send an aggregate through a Task's review, and name no message for that",
)
FINAL = should("graph.review.final", "No operation leads a graph out of APPROVED.")


APPROVE, REQUEST_CHANGES = "REVIEW_APPROVED", "CHANGES_REQUESTED"


class Review(NamedTuple):
    """Give the reviewer's decision, `REVIEW_APPROVED` or `CHANGES_REQUESTED`, whether or not there is an aggregate."""

    decision: str
    feedback: str = ""


def review(state: State, ask: Review, reply: Reply) -> Clauses:
    aggregate = state.past.aggregate
    if state.graph.state == APPROVED:
        return
    if aggregate is None:
        if ask.decision == APPROVE:
            yield Reads(("graph",), lambda graph: _approves_only_the_whole(state._replace(graph=graph)))
    elif state.past.tampered:
        yield Becomes(UNTOUCHED, ("graph", "state"), [_UNAPPROVED], "no approval of a changed aggregate")
        judged, part = state.graph.review.commit.named, ("graph", "review", "commit", "named")
        yield Becomes(UNTOUCHED, part, [judged, None], "no decision about a changed aggregate")
    elif awaits_decision(state):
        yield from _decides(aggregate.commit, ask, reply)
        if reply.ok:
            yield from _is_made_known(state, ask.decision)
    elif reply.ok and ask.decision == APPROVE and state.graph.state == REVIEWING:  # it took a second decision
        yield from _decides(aggregate.commit, ask, reply)


_UNAPPROVED = Like("a graph that is not APPROVED", lambda state: state != APPROVED)


def with_a_stale_source(name: str) -> Clauses:
    """Of `REVIEW_APPROVED`, when the branch of this subtask has been moved back since the aggregate was made."""
    yield Becomes(SOURCES, ("graph", "state"), [_UNAPPROVED], f"no approval, as {name} has lost its commit")


def awaits_decision(state: State) -> bool:
    """A second decision about the same aggregate may be taken or refused."""
    graph, aggregate = state.graph, state.past.aggregate
    is_new = aggregate is not None and graph.review.commit.named != aggregate.commit.named
    return is_new and graph.state == REVIEWING and not state.past.tampered


def _approves_only_the_whole(state: State) -> Clauses:
    """An implementation may integrate by itself, so this looks at what was approved and not at what was asked."""
    graph, commit = state.graph, state.graph.review.commit
    whole = commit.hash is not None and all(
        integration.reported(state, name) <= commit.holds for name in state.verified
    )
    if not state.past.has_integrated:
        expected = "no approval without an aggregate of the verified commits"
        yield Holds(NEEDS_AGGREGATE, graph.state != APPROVED or whole, expected, "APPROVED")
    current = graph.state != APPROVED or (whole and set(graph.states.values()) == {SUCCEEDED})
    yield Holds(CURRENT, current, "no approval but of every subtask's present commit", "APPROVED")


def _decides(aggregate: Commit, ask: Review, reply: Reply) -> Clauses:
    if ask.decision == APPROVE:
        expected = f"the graph APPROVED, for the aggregate {aggregate.named}"
        yield Holds(APPROVES, reply.ok, expected)
        yield Becomes(APPROVES, ("graph", "state"), [APPROVED], expected)
        yield Becomes(APPROVES, ("graph", "review", "commit", "named"), [aggregate.named], expected)
    elif ask.decision == REQUEST_CHANGES and not ask.feedback:
        yield Holds(NEEDS_FEEDBACK, not reply.ok, "a refusal, as there is no feedback")
    elif ask.decision == REQUEST_CHANGES:
        expected = f"the feedback {shown(ask.feedback)}"
        yield Holds(RETURNS, reply.ok, expected)
        yield Becomes(RETURNS, ("graph", "review", "feedback"), [ask.feedback], expected)


def _is_made_known(state: State, decision: str) -> Clauses:
    def decisions(stored: Record) -> list[str]:
        return [each["decision"] for each in stored.get("reviewHistory", [])]

    def is_added(earlier: Record, stored: Stored) -> Clauses:
        if stored.record and not stored.problem:
            due, kept = [*decisions(earlier), decision][-record.MAX_HISTORY :], decisions(stored.record)
            yield Holds(HISTORY, kept == due, f"the decisions {due}", f"the decisions {kept}")

    def is_sent(types: frozenset[str]) -> Clauses:
        yield Holds(ANNOUNCED, decision in types, f"a {decision} message", f"only {sorted(types)}")

    yield Reads(("mail",), is_sent)
    if (earlier := state.sound_record) and "reviewHistory" in earlier:
        yield Reads(("stored",), partial(is_added, earlier))


def only_review_approves(state: State, ask: object) -> Clauses:
    """Of any operation."""
    if state.graph.state == APPROVED:
        yield Becomes(FINAL, ("graph", "state"), [APPROVED], "the graph still APPROVED")
    elif not (isinstance(ask, Review) and ask.decision == APPROVE):
        yield Becomes(ONLY_REVIEW, ("graph", "state"), [_UNAPPROVED], _UNAPPROVED.words)


def shows_its_approval(graph: Graph) -> Clauses:
    """Where nobody saw a graph being approved, its record has to vouch for that."""
    if graph.state != APPROVED:
        return
    if graph.review.decision != APPROVE:
        yield Holds(ONLY_REVIEW, False, "a review that approves it", "an APPROVED graph with none")
    elif not graph.record["integration"]:
        yield Holds(NEEDS_AGGREGATE, False, "an integration", "an APPROVED graph with none")
    else:
        current = graph.review.commit == graph.aggregate.commit and set(graph.states.values()) == {SUCCEEDED}
        yield Holds(CURRENT, current, "approval of the aggregate of every subtask", "that of something else")
