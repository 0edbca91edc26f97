"""Integration and dispatch under the step controller. The calls of an integration's git processes are steps too."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from buscheck.agentbus import leftovers, scopes
from buscheck.agentbus.graph.driver import GraphDriver, agents
from buscheck.agentbus.graph.driver.steps import GRAPH, Create, Recover, Run, Work
from buscheck.agentbus.graph.driver.watching import sessions_in
from buscheck.engine.explorer import Explorer
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import as_json, performed_by, script
from buscheck.stepping import faults, race
from buscheck.stepping.actor import Request, Scope
from buscheck.stepping.calls import Call
from busspec.agentbus.graph import checkout, dispatch, integration, record
from busspec.agentbus.graph.lifecycle import CREATED, READY, SUCCEEDED
from busspec.agentbus.graph.state import Commit
from busspec.agentbus.queue.layout import BUS
from busspec.agentbus.session.record import LIVE
from busspec.harness import Reply
from busspec.model import Clauses

INTEGRATE = Request("integrate", "graph.integrate", {"task": GRAPH}, patience=10)


class Kill(NamedTuple):
    at: int = -1


class KillAtEveryStep(NamedTuple):
    first: int
    stride: int


class DispatchTwice(NamedTuple):
    """Two dispatches run at once, of these subtasks and in these turns."""

    first: str
    second: str
    turns: Sequence[race.Turn] = []


def _is_outside_the_worktrees(call: Call) -> bool:
    return scopes.in_bus(call) and not call.changed.startswith(f"{BUS}/worktrees/")


def _is_step(call: Call) -> bool:
    # Which of git's object directories have to be made differs from run to run.
    return scopes.in_bus(call) or (call.changed.startswith(".git/") and "/objects/" not in call.changed)


class CrashDriver(GraphDriver, race.Racing):
    """Each of its own steps is a trial's last."""

    name = "graph.stepped"

    def kill(self, step: Kill) -> None:
        self._prepare()
        self._kill(step.at)
        raise Derailed

    def kill_at_every_step(self, step: KillAtEveryStep) -> None:
        """Finishing the subtasks takes longer than all the rest, so each kill starts from a copy."""
        self._prepare()
        root, saved = self.scope.root, self.trial.root / "saved"
        shutil.copytree(root, saved, symlinks=True, ignore=shutil.ignore_patterns("*.sock"))
        self.strike(INTEGRATE, faults.COUNT)
        calls = self.calls
        points = list(faults.points(calls, faults.KILL, scopes.is_shared, thorough=True))
        sampled = points[step.first :: step.stride]
        for at in (at for at in points if at in sampled or scopes.publishes(calls[at - 1])):
            shutil.rmtree(root)
            shutil.copytree(saved, root, symlinks=True)
            self.trial.open(**self.trial.opening)
            self.trial.restate(as_json(Kill(at)))
            self._kill(at)
        raise Derailed

    def integrate_twice(self, step: race.Pair) -> None:
        self._prepare()
        answers = [
            self._aggregate(each) for each in self.run_pair(step.turns, INTEGRATE, INTEGRATE) if each.ok
        ]
        reply = self._then("status")
        self._judge(integration.after_a_race(self.state, answers, self._aggregate(reply)), reply)
        raise Derailed

    def dispatch_twice(self, step: DispatchTwice) -> None:
        if self.state.graph.state != CREATED:
            raise NotApplicable
        asks = [dispatch.Dispatch(self.pick(name, READY)) for name in (step.first, step.second)]
        repository = self.repository
        self.open(root=str(repository.root), home=str(repository.home))
        self.scope = Scope(repository.root, _is_outside_the_worktrees, scopes.is_shared)
        requests = (
            Request(f"dispatch {ask.subtask}", "graph.dispatch", {"task": GRAPH, **ask._asdict()}, 10)
            for ask in asks
        )
        self.run_pair(step.turns, *requests)
        graph = self.graph_in(self._then("status"))
        places = {repository.root, *map(Path, repository.worktrees())}
        # An agent that a Host has recorded may not have logged its start yet.
        hosted = sum(each.get("state") in LIVE for place in places for each in sessions_in(place))
        repository.agents.wait(lambda: len(repository.agents.runs()) >= hosted)
        at_work = sum(run.alive for run in repository.agents.runs())
        orders = {key for place in places for key in agents.orders_in(place)}
        self.trial.judge(dispatch.after_a_race(graph, asks, at_work, len(orders)))
        raise Derailed

    def _prepare(self) -> None:
        if set(self.state.graph.states.values()) != {SUCCEEDED}:
            raise NotApplicable
        self.open(root=str(self.repository.root), home=str(self.repository.home))
        self.repository.agents.end_all()
        self.scope = Scope(self.repository.root, _is_step, scopes.is_shared)

    def _kill(self, at: int) -> None:
        self.strike(INTEGRATE, faults.KILL, at)
        leftovers.age_locks(self.repository.bus)
        for lock in list(self.scope.root.glob(".git/**/*.lock")):
            lock.unlink()
        self.trial.timeline[:-12] = []
        self.trial.timeline.append(
            ["later", "the locks have grown stale, and git's own are deleted, as git asks"]
        )
        for verbs in integration.AFTER_A_KILL:
            *_, reply = map(self._then, verbs)
            if reply.ok:
                break
        self._judge(integration.after_a_kill(self.state, self._aggregate(reply)), reply)

    def _then(self, verb: str) -> Reply:
        return self.then(INTEGRATE._replace(words=verb, op=f"graph.{verb}"))

    def _aggregate(self, reply: Reply) -> Commit:
        return self.graph_in(reply).aggregate.commit

    def _judge(self, clauses: Clauses, reply: Reply) -> None:
        before = self.state
        self.observe_checkout()
        self.judge(checkout.leaves_alone(integration.Integrate()), before, reply)
        self.judge(clauses, before, reply)

    steps = GraphDriver.steps | performed_by(kill, kill_at_every_step, integrate_twice, dispatch_twice)


FINISHED = script(Create({"a": [], "b": []}), Run(), Work("a"), Work("b"), Recover())


def _crash(explorer: Explorer) -> None:
    stride = explorer.budget(10, 3, 1)
    explorer.play([*FINISHED, *script(KillAtEveryStep(explorer.random.randrange(stride), stride))])


def _records_graph(call: Call) -> bool:
    return scopes.publishes(call) and call.changed.endswith(record.path(GRAPH))


def _locks_or_records(call: Call) -> bool:
    """A pause before a lock is taken shows a look that came too early."""
    return _records_graph(call) or (call.kind == "mkdir" and call.path.startswith(f"{BUS}/locks/"))


def _race_dispatches(explorer: Explorer) -> None:
    """For one slot, and then for one subtask."""
    for bound, second in ((1, "b"), (2, "a")):
        race.with_two_pauses(
            explorer,
            script(Create({"a": [], "b": []}, bound)),
            as_json(DispatchTwice("a", second)),
            first_at=explorer.budget(_locks_or_records, _locks_or_records, scopes.is_shared),
            both_at=explorer.budget(lambda call: False, lambda call: False, _records_graph),
            alike=True,
        )


def _race(explorer: Explorer) -> None:
    race.with_two_pauses(
        explorer,
        FINISHED,
        as_json(race.Pair()),
        first_at=explorer.budget(_records_graph, scopes.publishes, scopes.is_shared),
        both_at=explorer.budget(lambda call: False, _records_graph, scopes.publishes),
        alike=True,
    )


CHECKS = [
    faults.check("graph.crash.integrate", CrashDriver, [integration.AFTER_CRASH], _crash),
    faults.check("graph.race.integrate", CrashDriver, [integration.IN_RACE], _race),
    faults.check("graph.race.dispatch", CrashDriver, [dispatch.IN_RACE], _race_dispatches),
]
