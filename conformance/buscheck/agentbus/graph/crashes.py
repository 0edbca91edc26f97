"""Integration under the step controller. The calls of the git processes that it runs are steps too."""

import shutil
from typing import NamedTuple

from buscheck.agentbus import leftovers, scopes
from buscheck.agentbus.graph.driver import GraphDriver
from buscheck.agentbus.graph.driver.steps import GRAPH, Create, Recover, Run, Work
from buscheck.engine.explorer import Explorer
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import as_json, performed_by, script
from buscheck.stepping import faults, race
from buscheck.stepping.actor import Request, Scope
from buscheck.stepping.calls import Call
from busspec.agentbus.graph import checkout, integration
from busspec.agentbus.graph.lifecycle import SUCCEEDED
from busspec.agentbus.graph.state import Commit
from busspec.harness import Reply
from busspec.model import Clauses

INTEGRATE = Request("integrate", "graph.integrate", {"task": GRAPH}, patience=10)


class Kill(NamedTuple):
    at: int = -1


class KillAtEveryStep(NamedTuple):
    first: int
    stride: int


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

    steps = GraphDriver.steps | performed_by(kill, kill_at_every_step, integrate_twice)


FINISHED = script(Create({"a": [], "b": []}), Run(), Work("a"), Work("b"), Recover())


def _crash(explorer: Explorer) -> None:
    stride = explorer.budget(10, 3, 1)
    explorer.play([*FINISHED, *script(KillAtEveryStep(explorer.random.randrange(stride), stride))])


def _race(explorer: Explorer) -> None:
    def records_graph(call: Call) -> bool:
        return scopes.publishes(call) and call.changed.endswith(f"{GRAPH}.json")

    race.with_two_pauses(
        explorer,
        FINISHED,
        as_json(race.Pair()),
        first_at=explorer.budget(records_graph, scopes.publishes, scopes.is_shared),
        both_at=explorer.budget(lambda call: False, records_graph, scopes.publishes),
        alike=True,
    )


CHECKS = [
    faults.check("graph.crash.integrate", CrashDriver, [integration.AFTER_CRASH], _crash),
    faults.check("graph.race.integrate", CrashDriver, [integration.IN_RACE], _race),
]
