"""What the model remembers. Some promises depend on how a graph came to be as it is, which no file has to say.

Each function takes the state as it was seen after something happened, and brings those parts of it up to date.
"""

import re

from busspec.agentbus.graph import dispatch, integration, record, recovery, review
from busspec.agentbus.graph.lifecycle import (
    APPROVED,
    SUCCEEDED,
    UNSTARTED,
)
from busspec.agentbus.graph.state import Past, State, may_conflict
from busspec.harness import Reply


def after_operation(before: State, ask: object, reply: Reply, seen: State) -> State:
    state = _after_moves(before, ask, seen)
    past, graph = state.past, state.graph
    if not (isinstance(ask, recovery.Cleanup) and ask.subtask):
        past = past._replace(restored=None)
    match ask:
        case integration.Integrate():
            past = _after_integrate(before, reply, state)
        case review.Review(review.REQUEST_CHANGES) if reply.ok and review.awaits_decision(before):
            past = past._replace(reworkable=frozenset(graph.subtasks))
        case recovery.Stop(name) | recovery.Cleanup(name):
            past = past._replace(aggregate=past.aggregate if name else None)
            if isinstance(ask, recovery.Stop) and not name:
                past = past._replace(is_resumed=False)
            for each, agent in state.agents.items():
                left = tuple(path for path in agent.uncommitted if state.paths.get(path) == "other")
                state = state.with_agent(each, agent._replace(uncommitted=left))
    return state._replace(past=past)


def _after_moves(before: State, ask: object, state: State) -> State:
    past = state.past
    for name, was in before.graph.states.items():
        now = state.graph.subtasks[name].state
        used = past.journaled.get(name, 0)
        if now != was and (more := record.events_up_to(now, (state.journal or {}).get(name, ())[used:])):
            past = past._replace(journaled={**past.journaled, name: used + more})
        if now == was or (was in UNSTARTED and now in UNSTARTED):
            continue
        past = past._replace(aggregate=None, reworkable=past.reworkable - {name})
        if now in UNSTARTED and isinstance(ask, recovery.Resume):
            past = past._replace(resumed=past.resumed | {name}, is_resumed=True)
            past = past._replace(reworked=past.reworked | {name}) if was == SUCCEEDED else past
        if was in UNSTARTED and isinstance(ask, dispatch.Dispatch | dispatch.Run):
            state = state.with_agent(name, state.agents[name]._replace(reports=()))
    return state._replace(past=past)


def _after_integrate(before: State, reply: Reply, state: State) -> Past:
    is_due = integration.is_due(before.graph, state)
    past = state.past._replace(tried_integrating=state.past.tried_integrating or is_due)
    if reply.ok:
        past = past._replace(tampered=past.tampered if past.tampered in state.paths else None)
        return past._replace(aggregate=state.graph.aggregate, has_integrated=True, reworkable=frozenset())
    if is_due and may_conflict(state.verified.values()):
        name = integration.in_conflict(state.graph)
        return past._replace(reworkable=frozenset([name] if name else []))
    return past


def after_start(state: State, name: str, start: dispatch.Start) -> State:
    agent = state.agents[name]
    new = [body for key, body in start.orders.items() if key not in agent.orders]
    rounds = (re.search("^Round: ([0-9]{1,9})$", body, re.MULTILINE) for body in new)
    started = agent._replace(
        is_alive=True,
        directory=start.directory,
        holds=start.holds,
        orders=agent.orders.union(start.orders),
        round=max((int(found[1]) for found in rounds if found), default=1),
    )
    return state.with_agent(name, started)


def after_release(state: State, reply: Reply) -> State:
    """Once the gate has done anything but what it should, nothing more is asked of it."""
    if state.graph.state == APPROVED:
        released = True if reply.ok and state.gate and state.graph.review.commit.hash else None
    else:
        released = None if reply.ok or state.gate else False
    return state._replace(past=state.past._replace(released=released))
