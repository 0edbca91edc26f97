"""What holds of every operation on a graph, and of a graph that stands still.

An operation answers with the graph as it leaves it; after a refusal, `status` gives that. It may notice a
completion or a dead agent on its way, so no verb predicts the whole graph: it says how each subtask may move.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from busspec.agentbus.graph import (
    checkout,
    completion,
    dispatch,
    integration,
    lifecycle,
    record,
    recovery,
    review,
    sections,
)
from busspec.agentbus.graph.lifecycle import FAILED, RUNNING, STOPPED, SUCCEEDED, UNSTARTED
from busspec.agentbus.graph.state import Graph, State, state_of
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Reads, Stays
from busspec.rules import implied, must

STEADY = must(
    "graph.state.steady",
    "A graph operation moves no subtask but those that it acts on, those that have ended, and those derived"
    " from them.",
    implied(sections.EXECUTION, "nothing changes a sibling, falls back or retries unasked"),
    follows=("graph.record.unique",),
)


class Status(NamedTuple):
    """Ask how the graph stands."""


class Plan(NamedTuple):
    """Ask what `run` would start."""


VERBS: Mapping[type, Callable[[State, Any, Reply], Clauses]] = {
    record.Create: record.create,
    dispatch.Dispatch: dispatch.dispatch,
    dispatch.Run: dispatch.run,
    completion.Recover: completion.recover,
    integration.Integrate: integration.integrate,
    review.Review: review.review,
    recovery.Stop: recovery.stop,
    recovery.Cleanup: recovery.cleanup,
    recovery.Resume: recovery.resume,
}
"""What each operation owes besides. `Status` and `Plan` owe nothing more."""

MOVES: Mapping[type, Mapping[str, Sequence[str]]] = {
    dispatch.Dispatch: dict.fromkeys(UNSTARTED, (RUNNING, FAILED)),
    dispatch.Run: dict.fromkeys(UNSTARTED, (RUNNING, FAILED)),
    completion.Recover: dict.fromkeys((FAILED, STOPPED), (SUCCEEDED,)),
    recovery.Stop: dict.fromkeys((*UNSTARTED, RUNNING), (STOPPED,)),
    recovery.Resume: dict.fromkeys((FAILED, STOPPED, SUCCEEDED), (*UNSTARTED, SUCCEEDED)),
}
"""Where each operation may take a subtask that it names, from each state."""


def around_the_graph(state: State, ask: object, reply: Reply) -> Clauses:
    """What any operation does to the user's repository, which is nothing."""
    yield from checkout.leaves_alone(ask)
    yield from checkout.leaves_the_gate(state, reply)


def in_the_graph(state: State, ask: object) -> Clauses:
    """What any operation may do to a graph that exists."""

    def outcome(graph: Graph) -> Clauses:
        yield from record.still_there(graph)
        yield IF_ALL_HELD
        for name, subtask in graph.subtasks.items():
            allowed = _next_states(state, ask, name)
            yield Becomes(STEADY, state_of(name), allowed, f"{name} {' or '.join(allowed)}")
            if state.graph.subtasks[name].state != SUCCEEDED:
                yield from completion.succeeds_honestly(state.agents[name], name, subtask)
        yield from record.journals(state, graph)
        yield from review.only_review_approves(state, ask)

    if state.graph.state:
        yield Reads(("graph",), outcome)
    if state.bystander:
        yield Stays(STEADY, ("bystander", "states"), "the other graph as it was")


def _next_states(state: State, ask: object, name: str) -> list[str]:
    was = state.graph.subtasks[name].state
    moves = MOVES.get(type(ask), {}) if getattr(ask, "subtask", None) in (None, name) else {}
    allowed = [*(UNSTARTED if was in UNSTARTED else [was]), *moves.get(was, ())]
    if was == RUNNING and state.agents[name].has_news:
        # The operation may find that it has ended, and then treat it as one that had.
        allowed += [SUCCEEDED, FAILED, *moves.get(FAILED, ())]
    if isinstance(ask, recovery.Resume) and was in moves and was != SUCCEEDED and state.agents[name].is_alive:
        allowed.append(RUNNING)  # a healthy Session may be taken up as it is
    if RUNNING in moves.get(was, ()) and state.agents[name].honest:
        allowed.append(SUCCEEDED)  # to take an earlier round's completion breaks a rule of `dispatch`
    return list(dict.fromkeys(allowed))


def invariants(state: State) -> Clauses:
    graph = state.graph
    yield from record.is_stored(state)
    if graph.state:
        yield from lifecycle.derived(
            {name: each.needs for name, each in graph.subtasks.items()}, graph.states
        )
        given = graph.record.get("frontier") or {}
        yield from _frontier(graph, (key for key in lifecycle.FRONTIER_LISTS if key in given))
        yield from dispatch.within_bound(graph)


def of_a_whole_record(graph: Graph) -> Clauses:
    """What a file that is found on a bus has to show besides. A reply may leave these fields out."""
    if graph.state:
        yield from review.shows_its_approval(graph)
        yield from _frontier(graph, lifecycle.FRONTIER_COUNTS)


def _frontier(graph: Graph, keys: Iterable[str]) -> Clauses:
    return lifecycle.lists_the_frontier(graph.record.get("frontier") or {}, keys, graph.states, graph.bound)
