"""The state machine of a graph's life. Starting an agent is costly, so most moves take the graph towards review."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import initialize

from buscheck.agentbus.graph.driver import GraphDriver, steps
from buscheck.agentbus.graph.driver.defining import DAMAGE
from buscheck.agentbus.graph.scenarios import (
    APPROVE,
    CLEANUP,
    INTEGRATE,
    RECOVER,
    REQUEST_CHANGES,
    RUN,
    both_ways,
    create,
)
from buscheck.engine.machine import Machine, in_turn, in_turn_of, move
from buscheck.engine.typed_steps import Record
from busspec.agentbus.graph import review
from busspec.agentbus.graph.checkout import Release
from busspec.agentbus.graph.lifecycle import APPROVED, FAILED, READY, REVIEWING, RUNNING, STOPPED
from busspec.agentbus.graph.operations import Plan, Status
from busspec.agentbus.graph.state import State

# Each graph, and whether all its agents edit the shared file.
GRAPHS = [
    (create(a="", b=""), False),
    (create(1, a="", b=""), True),
    (create(a=""), False),
    (create(b="", a="b"), True),
    (create(3, b="", a="", c="a"), True),
    (create(c="", b="", a="bc"), False),
]


def one_of(names: Callable[[State], Sequence[str | None]]) -> st.SearchStrategy[str | None]:
    """A subtask. Once a trial is over any move may be made, and so with none to choose from."""
    return in_turn_of(lambda state: names(state) or ["a"])


def at_work(state: State) -> list[str]:
    """Those whose agent has yet to report its commit."""
    agents = {name: state.agents[name] for name in state.graph.those(RUNNING, FAILED)}
    return [name for name, agent in agents.items() if agent.is_alive and "head" not in agent.reports]


def unreported(state: State) -> list[str]:
    return [name for name in at_work(state) if not state.agents[name].reports]


def in_a_later_round(state: State) -> list[str]:
    return [name for name in unreported(state) if state.agents[name].round > 1]


def startable(state: State) -> list[str]:
    graph = state.graph
    return graph.those(READY) if state.may_dispatch and len(graph.those(RUNNING)) < graph.bound else []


def stalled(state: State) -> list[str]:
    return [name for name in state.graph.those(FAILED, STOPPED) if name not in at_work(state)]


def is_idle(state: State) -> bool:
    return not state.graph.those(RUNNING)


def needs_an_aggregate(state: State) -> bool:
    return state.graph.state == REVIEWING and not (state.past.aggregate or state.past.reworkable)


def around_the_graph(state: State) -> Iterator[Record]:
    yield from (
        RECOVER,
        INTEGRATE,
        APPROVE,
        REQUEST_CHANGES,
        Release(),
        CLEANUP,
        steps.Resume(),
        steps.Restart(),
    )


class GraphMachine(Machine[State]):
    driver = GraphDriver
    length = 16
    examples = 20

    @initialize(graph=in_turn(*GRAPHS))
    def create(self, graph: tuple[steps.Create, bool]) -> None:
        self.contested = graph[1]
        self.perform(graph[0])

    # The way to an approved aggregate.

    @move(10, startable, name=one_of(lambda state: [None, None, None, *startable(state)]))
    def start(self, name: str | None) -> None:
        self.perform(steps.Dispatch(name) if name else RUN)

    @move(
        10,
        at_work,
        name=one_of(at_work),
        edits=in_turn(["own"], ["own", "odd"], ["own", "same"], ["delete", "own", "empty"]),
        later=in_turn([], [], ["own"]),
        naming=in_turn("both", "key", "body"),
        then=in_turn(RECOVER, RECOVER, Status(), INTEGRATE, None),
    )
    def finish(self, name: str, edits: list[str], later: list[str], naming: str, then: Record) -> None:
        """An agent whose work was sent back merges that of the others first, which resolves any conflict."""
        merging = name in self.state.past.resumed
        edits = [*edits, "shared"] if self.contested else edits
        self.perform("work", which=name, edits=edits, later=later, naming=naming, merging=merging)
        self.take(then)

    @move(10, lambda state: any(state.agents[name].has_news for name in state.graph.those(RUNNING)))
    def recover(self) -> None:
        self.perform(RECOVER)

    @move(
        10,
        needs_an_aggregate,
        first=in_turn(None, APPROVE, steps.Cleanup(0), CLEANUP),
        again=in_turn(None, None, INTEGRATE),
    )
    def integrate(self, first: Record, again: Record) -> None:
        self.take(first, INTEGRATE, again)

    @move(
        10,
        review.awaits_decision,
        decision=in_turn(APPROVE, APPROVE, REQUEST_CHANGES),
        first=in_turn(None, Release(), review.Review(review.REQUEST_CHANGES)),
        then=in_turn(None, steps.Restart()),
    )
    def decide(self, first: Record, decision: Record, then: Record) -> None:
        self.take(first, decision, then)

    @move(
        10,
        lambda state: state.past.reworkable and state.graph.state == REVIEWING,
        name=one_of(lambda state: sorted(state.past.reworkable)),
    )
    def rework(self, name: str) -> None:
        self.perform(steps.Resume(name))

    @move(
        10,
        lambda state: stalled(state) or state.graph.state == STOPPED,
        name=one_of(lambda state: [None, *stalled(state)]),
    )
    def resume(self, name: str | None) -> None:
        self.perform(steps.Resume(name))

    # What goes wrong on the way.

    @move(
        2,
        lambda state: unreported(state) and not startable(state),
        name=one_of(unreported),
        report=in_turn("invented", "none"),
        then=in_turn(None, APPROVE),
    )
    def integrate_unverified_work(self, name: str, report: str, then: Record) -> None:
        self.perform("work", which=name, report=report)
        self.take(RECOVER, INTEGRATE, then)

    @move(
        2,
        unreported,
        name=one_of(unreported),
        report=in_turn("invented", "tree", "base", "stray", "stranger", "other", "other-graph"),
        namesake=in_turn("", "shorter", "longer"),
    )
    def report_falsely(self, name: str, report: str, namesake: str) -> None:
        self.perform("work", which=name, report=report, namesake=namesake)
        self.perform(RECOVER)

    @move(4, in_a_later_round, name=one_of(in_a_later_round), report=in_turn("late-key", "late-body"))
    def report_late(self, name: str, report: str) -> None:
        self.perform("work", which=name, report=report)
        self.perform(RECOVER)

    @move(1, at_work, name=one_of(at_work), code=in_turn(0, 3))
    def exit(self, name: str, code: int) -> None:
        self.perform(steps.Exit(name, code))

    @move(
        1,
        lambda state: any(agent.directory for agent in state.agents.values()),
        name=one_of(lambda state: [None, *state.agents]),
        op=in_turn("stop", "cleanup"),
        work=in_turn(None, "untracked", "staged", None, "unstaged"),
        again=in_turn(False, True, False),
    )
    def clear_up(self, name: str | None, op: str, work: Any, again: bool) -> None:
        self.take(work and steps.Scribble(name or 0, work))
        self.perform(op, which=name)
        if again:
            self.take(steps.Discard(), steps.Cleanup(name))

    @move(1, review.awaits_decision, commit=in_turn(False, True), tracked=in_turn(False, False, True))
    def tamper(self, commit: bool, tracked: bool) -> None:
        self.take(steps.Tamper(commit, tracked), APPROVE)

    @move(
        2,
        step=in_turn(
            Plan(),
            RUN,
            APPROVE,
            steps.MoveOn(),
            steps.Tidy(),
            steps.Create(),
            steps.Resume(),
            steps.Watch(),
            steps.Crowd(),
        ),
    )
    def out_of_turn(self, step: Record) -> None:
        self.perform(step)

    @move(1, name=one_of(lambda state: list(state.agents)), op=in_turn("dispatch", "resume"))
    def name_any_subtask(self, name: str, op: str) -> None:
        self.perform(op, which=name)

    @move(
        4,
        lambda state: state.graph.state == APPROVED,
        step=in_turn(Release(), CLEANUP, steps.Stop(), REQUEST_CHANGES, INTEGRATE, steps.Resume(0)),
    )
    def after_approval(self, step: Record) -> None:
        self.perform(step)

    @move(share=2, data=st.data())
    def meet_new_situations(self, data: st.DataObject) -> None:
        self.wander(data, around_the_graph, 5)

    # Definitions and damage.

    @move(1, is_idle, how=in_turn(*DAMAGE), then=in_turn("status", "stop"))
    def damage(self, how: str, then: str) -> None:
        self.perform("damage", how=how, then=then)

    @move(
        2,
        is_idle,
        names=in_turn("ab", "cab", "dbeac", "lkjihgfedcba").flatmap(st.permutations),
        bound=in_turn(1, 2, 32),
        fault=in_turn("cycle", "loop", "unknown", "twice", "case", "agent", "bound", "key"),
        data=st.data(),
    )
    def define(self, names: list[str], bound: int, fault: str, data: st.DataObject) -> None:
        """A valid graph, and then the same with one fault, at any place in it."""
        needs = {
            name: [each for each in names[:at] if data.draw(st.booleans())] for at, name in enumerate(names)
        }
        name, valid = data.draw(st.sampled_from(names)), steps.defined(needs, bound)
        ring = {later: sorted({earlier, *needs[later]}) for earlier, later in pairwise([names[-1], *names])}
        faulty = {
            "cycle": steps.defined(ring, bound),
            "loop": steps.defined(needs | {name: [*needs[name], name]}, bound),
            "unknown": steps.defined(needs | {name: [*needs[name], "unknown"]}, bound),
            "twice": steps.defined(needs | {names[-1]: [names[0], *needs[names[-1]], names[0]]}, bound),
            "case": steps.defined(needs | {name.upper(): []}, bound),
            "agent": steps.defined(needs, bound, "nobody"),
            "bound": steps.defined(needs, 33 if bound == 32 else 0),
            "key": valid
            | {
                "subtasks": [
                    each | {"needs": []} if each["id"] == name else each for each in valid["subtasks"]
                ]
            },
        }
        self.take(steps.Validate(valid), data.draw(st.sampled_from(both_ways(faulty[fault]))))
