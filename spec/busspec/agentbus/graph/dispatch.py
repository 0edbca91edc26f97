"""Dispatch starts one READY subtask. `run` dispatches every eligible one, once.

1. Take a slot: the subtask becomes RUNNING. The graph's first dispatch fixes its *base*, the user's `HEAD`.
2. Find its *start*: the base, either alone or merged with the commits of the subtasks that it depends on.
3. Put its worktree at the start. One that is there already keeps its commits and uncommitted work. If those commits
   conflict with a dependency's rework, it stays where it is, and its agent can resolve that.
4. Send `IMPLEMENT` on the worktree's bus, and give the same text to a Session that is rooted there.
5. Watch for a completion for a while. At the deadline the subtask just stays RUNNING.

A failure after the first step makes the subtask FAILED. Each dispatch of a subtask is a new *round*,
except that it may take up one whose dispatcher died before the fourth step was done.

The wording of the `IMPLEMENT` is free. Agents in the field look for the lines `Parent Task ID:`, `Subtask ID:`,
`Task ID:`, `Round:` and `Base Commit:`.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from busspec.agentbus.graph import sections
from busspec.agentbus.graph.lifecycle import FAILED, READY, RUNNING, STOPPED, SUCCEEDED, UNSTARTED, WAITING
from busspec.agentbus.graph.recovery import RESUMES, REWORK
from busspec.agentbus.graph.state import Graph, Marks, State, Subtask, may_conflict, state_of
from busspec.harness import Reply
from busspec.model import IF_ALL_HELD, Becomes, Clauses, Holds, Reads
from busspec.rules import must, should

STARTS = must(
    "graph.dispatch.starts", "A READY subtask is dispatched while there is a free slot.", sections.DISPATCH
)
ONLY_READY = must(
    "graph.dispatch.ready", "A subtask that is not READY is not dispatched.", sections.EXECUTION
)
BOUND = must(
    "graph.dispatch.bound",
    "No more subtasks are RUNNING than `maxConcurrency`.",
    sections.EXECUTION,
    follows=("graph.state.frontier",),
)
WAVE = must(
    "graph.dispatch.wave",
    "`run` dispatches the eligible subtasks, and no others.",
    sections.EXECUTION,
    follows=("graph.dispatch.starts", "graph.state.frontier"),
)
ISOLATED = must(
    "graph.dispatch.isolated",
    "A subtask's agent runs in its own worktree, on its own branch.",
    sections.DISPATCH,
)
INHERITS = should(
    "graph.dispatch.inherits",
    "A subtask that is given any work of the subtasks that it depends on is given all of it.",
    "the documents start each subtask at the base, and are silent on a start that has more",
)
FAILS = must(
    "graph.dispatch.fails",
    "A subtask whose agent ends with no completion becomes FAILED, at the latest when `recover` looks.",
    sections.RECOVERY,
    follows=("graph.state.steady",),
)
ORDERS = should(
    "graph.dispatch.orders",
    "Every round of a subtask puts a new `IMPLEMENT` on its worktree's bus.",
    "the documents give each subtask a message, and are silent on its bus and on later rounds",
    follows=("graph.record.unique",),
)
WATCHES = should(
    "graph.dispatch.watches",
    "A dispatch that is told to wait notices an agent that fails meanwhile.",
    "the documents bound the wait, and do not say how soon within it a failure shows",
)
DESPITE_CONFLICT = should(
    "graph.dispatch.despite-conflict",
    "A READY subtask is dispatched even if its earlier commits conflict with the rework of one that it depends on.",
    follows=("graph.dispatch.starts",),
)

DEFAULT_WAIT_MS = 10_000


class Dispatch(NamedTuple):
    subtask: str
    wait_ms: int = 0


def dispatch(state: State, ask: Dispatch, reply: Reply) -> Clauses:
    graph, name = state.graph, ask.subtask
    has_slot = state.may_dispatch and len(graph.those(RUNNING)) < graph.bound
    if graph.subtasks[name].state != READY:
        yield Reads(("graph",), partial(_is_not_started, graph.subtasks[name], name, reply))
    elif has_slot and not ask.wait_ms:  # one that waits may see its agent end: see `watches`
        yield from _starts(state, name)


def _is_not_started(was: Subtask, name: str, reply: Reply, graph: Graph) -> Clauses:
    # The dispatch may itself have noticed the completions that the subtask was waiting for.
    became_ready = was.state == WAITING and set(was.needs) <= set(graph.those(SUCCEEDED))
    # A dispatch that goes ahead and fails is a refusal too.
    started = reply.ok or (was.state in UNSTARTED and name not in graph.those(*UNSTARTED))
    yield Holds(ONLY_READY, became_ready or not started, f"a refusal, as {name} is {was.state}")


def _starts(state: State, name: str) -> Clauses:
    """It may fail instead if the work of its dependencies conflicts, or was never honestly reported."""
    needs, verified, past = state.graph.subtasks[name].needs, state.verified, state.past
    inputs = [verified[each] for each in needs if each in verified]
    if len(inputs) == len(needs) and not may_conflict(inputs):
        if may_conflict([*inputs, state.agents[name].holds]):
            rule = DESPITE_CONFLICT
        else:
            rule = REWORK if name in past.reworked else RESUMES if name in past.resumed else STARTS
        yield Becomes(rule, state_of(name), [RUNNING], f"{name} RUNNING")


class Run(NamedTuple):
    wait_ms: int = 0


def run(state: State, ask: Run, reply: Reply) -> Clauses:
    """If a running subtask may have ended, `run` may notice that first or not, and so start more or fewer."""
    graph = state.graph
    if not state.may_dispatch or any(state.agents[name].has_news for name in graph.those(RUNNING)):
        return
    listed = (graph.record.get("frontier") or {}).get("eligible")
    if not isinstance(listed, list):
        listed = graph.those(READY)[: max(0, graph.bound - len(graph.those(RUNNING)))]
    eligible = [name for name in graph.those(*UNSTARTED) if name in listed]
    for name in graph.those(*UNSTARTED):
        if name in eligible:
            yield Becomes(WAVE, state_of(name), [RUNNING, SUCCEEDED, FAILED, STOPPED], f"{name} dispatched")
        else:
            yield Becomes(WAVE, state_of(name), UNSTARTED, f"{name} not dispatched, as it is not eligible")
    yield IF_ALL_HELD
    for name in eligible:
        yield from _starts(state, name)


def within_bound(graph: Graph) -> Clauses:
    if len(running := graph.those(RUNNING)) >= graph.bound:
        yield Holds(BOUND, len(running) == graph.bound, f"at most {graph.bound} running", ", ".join(running))


# What the agent of a subtask that has been started finds.


class Start(NamedTuple):
    directory: str
    is_on_a_branch: bool
    """Whether the directory is a linked worktree of the repository, with a branch checked out."""
    holds: Marks
    orders: Mapping[tuple[str, str], str]
    """The body of each `IMPLEMENT` on the directory's bus, by its id and time."""


def placed(state: State, name: str, start: Start | None) -> Clauses:
    if start is None:
        yield Holds(STARTS, False, f"an agent for {name}", "no process of its executable")
        return
    taken = [agent.directory for each, agent in state.agents.items() if each != name]
    taken += [state.bystander.directory] if state.bystander else []
    apart = start.is_on_a_branch and start.directory not in taken
    yield Holds(
        ISOLATED, apart, f"{name} in a worktree and on a branch of its own", f"it in {start.directory}"
    )


def briefed(state: State, name: str, start: Start) -> Clauses:
    yield Holds(
        ORDERS, start.orders.keys() - state.agents[name].orders, f"a new IMPLEMENT for {name}", "none"
    )
    if inputs := [
        marks for each, marks in state.verified.items() if each in state.graph.subtasks[name].needs
    ]:
        theirs = Marks().union(*inputs) & Marks().union(*(agent.wrote for agent in state.agents.values()))
        given, lacking = theirs & start.holds - state.agents[name].holds, theirs - start.holds
        yield Holds(
            INHERITS,
            not (given and lacking),
            f"{name} to be given all the work of its dependencies, or none",
            f"a start with {', '.join(sorted(given))}, and without {', '.join(sorted(lacking))}",
        )


# Two callers at once.

IN_RACE = must(
    "graph.race.dispatch",
    "Two dispatches at the same time neither start one subtask twice nor exceed `maxConcurrency`.",
    sections.EXECUTION,
    follows=("graph.dispatch.bound", "graph.dispatch.ready"),
)


def after_a_race(graph: Graph, asks: Sequence[Dispatch], agents: int, orders: int) -> Clauses:
    """Of a new graph's first dispatches. Either may be refused, or both.

    `agents` counts the processes that are alive afterwards, and `orders` each `IMPLEMENT` on any bus.
    """
    most = min(graph.bound, len({ask.subtask for ask in asks}))
    for count, what in ((agents, "at work"), (orders, "ordered"), (len(graph.those(RUNNING)), RUNNING)):
        yield Holds(IN_RACE, count <= most, f"at most {most} {what}", f"{count} {what}")


# An agent that ends.


def agent_ends(state: State, name: str) -> Clauses:
    """Unlike a Task's, a subtask's agent fails by ending with no completion, whatever its exit code.

    An implementation may need a while to learn of it, so this speaks of the last of as many `recover`s as it takes.
    """
    if not state.agents[name].reports:
        yield Becomes(FAILS, state_of(name), [FAILED], f"{name} FAILED")


SLOW_WAITS = 3
TIMER_SLACK_MS = 100


class Wait(NamedTuple):
    """A dispatch that was told to wait, and whose agent failed. Times count from the request, and are upper bounds."""

    ask: Dispatch
    state: str
    """The subtask's, by the answer."""
    answered_ms: float
    failed_ms: float | None
    """When the failure was there to be seen. None if no agent was started."""

    @property
    def was_overlooked(self) -> bool:
        return self.state == RUNNING and self.failed_ms is not None and self.failed_ms < self.ask.wait_ms / 2


def watches(waits: Sequence[Wait]) -> Clauses:
    """Of the last of these, unless it proves nothing.

    To answer RUNNING before the wait is over is wrong at any speed. An implementation that does so afterwards may
    only have been slow, and is given `SLOW_WAITS` tries.
    """
    ask, state, answered_ms, failed_ms = waits[-1]
    early = state == RUNNING and answered_ms < ask.wait_ms - TIMER_SLACK_MS
    ended = state != RUNNING and failed_ms is not None
    if early or ended or sum(each.was_overlooked for each in waits) >= SLOW_WAITS:
        yield Holds(WATCHES, state == FAILED, f"{ask.subtask} FAILED", f"{ask.subtask} {state}")
