"""Integration under the step controller. The calls of the git processes that it runs are steps too."""

import shutil

from buscheck.agentbus import leftovers, scopes
from buscheck.agentbus.graph import scenarios
from buscheck.agentbus.graph.model import GraphModel
from buscheck.agentbus.graph.worker import GRAPH
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.stepping import faults, race
from buscheck.stepping.actor import Request, Scope
from buscheck.stepping.calls import Call
from busspec.agentbus.graph import integration, review
from busspec.agentbus.graph.states import SUCCEEDED
from busspec.harness import Reply
from busspec.rules import Rule

RULES = [integration.AFTER_CRASH, integration.IN_RACE]

INTEGRATE = Request("integrate", "graph.integrate", {"task": GRAPH}, patience=10)
EVERY_KILL = "kill-at-every-step"


def _is_step(call: Call) -> bool:
    # Which of git's object directories have to be made differs from run to run.
    return scopes.in_bus(call) or (call.changed.startswith(".git/") and "/objects/" not in call.changed)


class SteppedGraph(GraphModel, race.Racing):
    name = "graph.stepped"

    def start(self) -> None:
        super().start()
        self.scope = Scope(self.world.project.root, _is_step, scopes.is_shared)

    def apply(self, step: Step) -> None:
        if step["op"] not in (EVERY_KILL, faults.KILL, "race"):
            super().apply(step)
            return
        if not self.world.graph or set(self.world.states.values()) != {SUCCEEDED}:
            raise NotApplicable
        self.world.project.agents.end_all()
        {EVERY_KILL: self._kill_at_every_step, faults.KILL: self._kill, "race": self._race}[step["op"]](step)
        raise Derailed

    def _kill_at_every_step(self, step: Step) -> None:
        """Finishing the subtasks takes longer than all the rest, so each kill starts from a copy."""
        root, saved = self.scope.root, self.trial.root / "saved"
        shutil.copytree(root, saved, symlinks=True, ignore=shutil.ignore_patterns("*.sock"))
        self.strike(INTEGRATE, faults.COUNT)
        calls = self.calls
        points = list(faults.points(calls, faults.KILL, scopes.is_shared, thorough=True))
        sampled = points[step["first"] :: step["stride"]]
        for at in (at for at in points if at in sampled or scopes.publishes(calls[at - 1])):
            shutil.rmtree(root)
            shutil.copytree(saved, root, symlinks=True)
            self.trial.open(**self.trial.opening)
            self.trial.restate(kill := {"op": faults.KILL, "at": at})
            self._kill(kill)

    def _kill(self, step: Step) -> None:
        self.strike(INTEGRATE, step["op"], step.get("at", -1))
        leftovers.age_locks(self.world.project.bus)
        for lock in list(self.scope.root.glob(".git/**/*.lock")):
            lock.unlink()
        self.trial.timeline[:-12] = []
        self.trial.timeline.append(
            ["later", "the locks have grown stale, and git's own are deleted, as git asks"]
        )
        reply = self._call("integrate")
        if not reply.ok:
            for verb in ("recover", "cleanup", "integrate"):
                reply = self._call(verb)
        self._judge(integration.AFTER_CRASH, reply)

    def _race(self, step: Step) -> None:
        replies = [reply for reply in self.run_pair(step["turns"], INTEGRATE, INTEGRATE) if reply.ok]
        commits = {(reply["graph"].get("integration") or {}).get("aggregateCommit") for reply in replies}
        if replies and self.trial.equal(integration.IN_RACE, "aggregates reported:", 1, len(commits)):
            self._judge(integration.IN_RACE, self._call("status"))

    def _call(self, verb: str) -> Reply:
        reply = self.trial.call(
            f"graph.{verb}", INTEGRATE.fields, patience=INTEGRATE.patience, may_break=True
        )
        self.trial.timeline.append(["then", f"{verb} -> {'ok' if reply.ok else reply}"])
        return reply

    def _judge(self, rule: Rule, reply: Reply) -> None:
        trial, world = self.trial, self.world
        changes = ", ".join(world.checkout.changes())
        trial.check(
            review.INTEGRATION_LEAVES_CHECKOUT,
            not changes,
            "the checkout as it was",
            f"a change to {changes}",
        )
        commit = (reply["graph"].get("integration") or {}).get("aggregateCommit") if reply.ok else None
        held = world.checkout.marks(commit)
        if trial.check(rule, held is not None, "an aggregate", "none" if reply.ok else str(reply)):
            work = {mark for worker in world.workers.values() for mark in worker.marks}
            lost = ", ".join(sorted(work.difference(held or ())))
            trial.check(integration.WHOLE, not lost, "all the subtasks' work", f"an aggregate without {lost}")


FINISHED = [
    scenarios.create(a="", b=""),
    scenarios.RUN,
    scenarios.work("a"),
    scenarios.work("b"),
    scenarios.RECOVER,
]


def _crash(explorer: Explorer) -> None:
    stride = explorer.budget(10, 3, 1)
    explorer.play(
        [*FINISHED, {"op": EVERY_KILL, "first": explorer.random.randrange(stride), "stride": stride}]
    )


def _race(explorer: Explorer) -> None:
    def records_graph(call: Call) -> bool:
        return scopes.publishes(call) and call.changed.endswith(f"{GRAPH}.json")

    race.with_two_pauses(
        explorer,
        FINISHED,
        {"op": "race"},
        first_at=explorer.budget(records_graph, scopes.publishes, scopes.is_shared),
        both_at=explorer.budget(lambda call: False, records_graph, scopes.publishes),
        alike=True,
    )


CHECKS = [
    faults.check("graph.crash.integrate", SteppedGraph, [integration.AFTER_CRASH], _crash),
    faults.check("graph.race.integrate", SteppedGraph, [integration.IN_RACE], _race),
]
