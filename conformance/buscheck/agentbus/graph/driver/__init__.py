"""The driver of one graph in one repository. It takes the graph from each reply, and reads the rest itself."""

import os
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import Run
from buscheck.agentbus.graph.driver import agents, defining, operating, steps, surroundings, watching
from buscheck.agentbus.graph.driver.repository import Repository, contents
from buscheck.agentbus.graph.driver.steps import GRAPH, OTHER_GRAPH
from buscheck.engine import typed_steps
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Driver, NotApplicable
from busspec.agentbus import records
from busspec.agentbus.events.journal import JOURNAL
from busspec.agentbus.events.record import sound_events
from busspec.agentbus.graph import integration, lifecycle, operations, past, record
from busspec.agentbus.graph.state import Bystander, Found, Graph, State, Stored, graph_of, states_in
from busspec.harness import Reply
from busspec.model import Clause
from busspec.rules import Rule

_WITHOUT_A_GRAPH = (steps.Validate, steps.Create, steps.Damage)


class GraphDriver(Driver[State]):
    name = "graph"

    @classmethod
    def obstacle(cls) -> str | None:
        """Merging with no worktree, as the reference does, came with this version."""
        return workspace.lacking_git(2, 38)

    def start(self) -> None:
        """A step opens the repository that it needs, and the first such step makes it."""
        self.state = State()
        self.defined = steps.Create()
        self.runs: dict[str, Run] = {}
        """The process of each subtask's agent."""
        self.bystander: Run | None = None
        """That of the other graph's agent."""
        self.taken_ids: set[str] = set()
        """Those of the graphs in `bare`."""

    @cached_property
    def repository(self) -> Repository:
        made = Repository(self.trial.root, self.trial.connection.timeout)
        self.trial.cleanup.callback(made.agents.end_all)
        self.state = self.state._replace(root=str(made.root), checkout=made.checkout())
        return made

    @cached_property
    def bare(self) -> str:
        """A repository for definitions. It starts with no bus, and no agent writes in it."""
        return str(workspace.new_repository(self.trial.root / "bare"))

    def apply(self, step: Step) -> None:
        parsed = typed_steps.parse(step, self.steps)
        if not self.state.graph.state and not isinstance(parsed, _WITHOUT_A_GRAPH):
            raise NotApplicable
        super().apply(step)

    def phases(self) -> Mapping[Hashable, str]:
        graph = self.state.graph
        states = "+".join(sorted(set(graph.states.values())))
        return {
            "graph": f"{graph.state} with {states}" + " and an aggregate" * bool(self.state.past.aggregate)
        }

    def touches(self, step: typed_steps.Record) -> tuple[str, Hashable] | None:
        manner = getattr(step, "decision", "") or getattr(step, "report", "")
        return f"{typed_steps.as_json(step)['op']} {manner}".strip(), "graph"

    def pick(self, which: steps.Which, *usual: str) -> str:
        graph = self.state.graph
        among = graph.those(*usual) if isinstance(which, int) else [which] * (which in graph.subtasks)
        if not among:
            raise NotApplicable
        return among[which % len(among) if isinstance(which, int) else 0]

    # Acting.

    def open(self, **where: str) -> None:
        if self.trial.opening != where:
            self.trial.open(**where)

    def call(self, op: str, blame: Rule | None = None, **fields: object) -> Reply:
        self.open(root=str(self.repository.root), home=str(self.repository.home))
        named = fields if op == "graph.create" else {"task": GRAPH, **fields}
        # A target may wait for a while before it signals an agent, and again before it kills it.
        return self.trial.call(op, named, patience=10 * len(self.state.agents), blame=blame)

    def request(self, ask: Any) -> Reply:
        """Perform an operation, look at what it left, and have the spec judge that."""
        trial, verb = self.trial, type(ask).__name__.lower()
        fields = {name: value for name, value in ask._asdict().items() if value not in (None, "")}
        trial.say(" ".join(filter(None, [verb, fields.get("subtask"), fields.get("decision")])))
        before = self.observe_agents()
        reply = self.call(f"graph.{verb}", **fields)
        trial.say("" if reply.ok else f"(refused with {reply.error})")
        self.observe_around()
        self.judge(operations.around_the_graph(before, ask, reply), before, reply)
        current = reply if reply.ok else self.call("graph.status")
        self.observe(current)
        self.judge(operations.in_the_graph(before, ask), before, current)
        if not self.state.graph.state:
            raise Derailed
        if not self.state.graph.record.get("frontier"):
            trial.skip("the target's replies have no frontier", lifecycle.FRONTIER)
        self.judge(operations.invariants(self.state), before, reply)
        if owes := operations.VERBS.get(type(ask)):
            self.judge(owes(before, ask, reply), before, reply)
        self.state = past.after_operation(before, ask, reply, self.state)
        return reply

    def gate_passes(self, **fields: str) -> bool:
        return self.call("task.release-check", None, **fields).ok

    # Looking.

    def observe_agents(self) -> State:
        """What may have changed with no request."""
        state, repository = self.state, self.repository
        for name, run in self.runs.items():
            alive = run.alive and os.path.isdir(run.cwd)
            state = state.with_agent(name, state.agents[name]._replace(is_alive=alive))
        named = [state.past.aggregate and state.past.aggregate.worktree, state.past.restored]
        # A tracked file is still there when its edit has gone.
        if (edited := state.past.tampered) and contents(Path(edited)) == f"{operating.TAMPERED}\n".encode():
            named.append(edited)
        named += [path for each in state.agents.values() for path in (each.directory, *each.uncommitted)]
        paths: dict[str, Found] = {
            path: "worktree" if repository.is_worktree(path) else "other"
            for path in named
            if path and os.path.exists(path)
        }
        for path in (path for each in state.agents.values() for path in each.uncommitted):
            if contents(Path(path)) != (text := agents.uncommitted(path)):
                paths.pop(path, None)
                if repository.has_saved(text.strip()):
                    paths[path] = "saved"
        self.state = self.state._replace(agents=state.agents, paths=paths, bystander=self._other_graph())
        return self.state

    def _other_graph(self) -> Bystander | None:
        if not (run := self.bystander):
            return None
        states = {}
        with suppress(KeyError, TypeError):  # its record has gone, or has no subtasks
            states = states_in(records.read(contents(self.repository.bus / record.path(OTHER_GRAPH))) or {})
        return Bystander(states, run.cwd, run.alive and self.repository.is_worktree(run.cwd))

    def observe_checkout(self) -> None:
        checkout, published = self.repository.checkout(), tuple(self.repository.released())
        self.state = self.state._replace(checkout=checkout, published=published)

    def observe_around(self) -> None:
        """All that is the user's."""
        self.observe_checkout()
        if "release" in self.trial.connection.hello.capabilities:
            self.state = self.state._replace(gate=self.gate_passes())

    def observe(self, reply: Reply) -> None:
        repository = self.repository
        stored = records.read(repository.files(record.DIRECTORY).get(f"{GRAPH}.json"))
        self.state = self.state._replace(
            graph=self.graph_in(reply),
            stored=Stored(stored, schemas.problem("graph/record", stored) if stored else None),
            journal=self._journal(),
            mail=frozenset(each.parsed.get("type") for each in repository.mail().values()),
            midway=repository.unfinished_operations(),
        )
        self.observe_agents()

    def graph_in(self, reply: Reply) -> Graph:
        needs, bound = self.defined.needs, self.defined.bound
        if not reply.ok or states_in(reply["graph"]).keys() != needs.keys():
            return Graph()
        return graph_of(reply["graph"], needs, bound, self.repository.look_up, self.repository.locate)

    def _journal(self) -> dict[str, tuple[object, ...]] | None:
        if "events" not in self.trial.connection.hello.profiles:
            self.trial.skip("the target lacks the `events` profile", record.JOURNALED)
            return None
        events = sound_events(contents(self.repository.bus / JOURNAL) or b"")
        return {name: record.journal_of(events, GRAPH, name) for name in self.state.agents}

    # Telling.

    def judge(self, clauses: Iterable[Clause], before: State, reply: Reply | None = None) -> list[Rule]:
        return self.trial.judge(
            clauses, before, self.state, lambda: "; ".join(_told(before, self.state, reply))
        )

    steps = defining.STEPS | agents.STEPS | watching.STEPS | operating.STEPS | surroundings.STEPS
    steps |= dict.fromkeys((operations.Status, operations.Plan, integration.Integrate), request)


def _told(before: State, after: State, reply: Reply | None) -> Iterable[str]:
    if reply:
        yield "ok" if reply.ok else str(reply)
    was, now = before.checkout, after.checkout
    if changed := sorted(part for part in {*was, *now} if was.get(part) != now.get(part)):
        yield f"a change to {', '.join(changed)}"
    yield from after.published
    yield from (f"an unfinished merge or pick in {path}" for path in after.midway)
    yield from (f"{path} is gone" for path in before.paths if path not in after.paths)
    if (other := after.bystander) and other != before.bystander:
        yield f"{OTHER_GRAPH} has {dict(other.states)}" + ", and has lost its agent" * (not other.is_at_work)
    yield from (
        f"the agent of {name} has ended"
        for name, agent in before.agents.items()
        if agent.is_alive > after.agents[name].is_alive
    )
    yield from ["the gate is open"] * bool(after.gate)
    graph = after.graph
    listed = ", ".join(f"{name} {state}" for name, state in graph.states.items())
    yield f"the graph is {graph.state}, with {listed}" if graph.state else "no such graph"
    if graph.aggregate.commit.named:
        yield f"its aggregate is {graph.aggregate.commit.named}"
    if graph.review.decision:
        yield f"its review is {graph.review.decision} of {graph.review.commit.named}: {graph.review.feedback}"
