"""The model of a graph's life. A trial's first step creates the graph, from `needs` and `bound`."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from buscheck.agentbus.graph import finishing, recovering, releasing, running, watching
from buscheck.agentbus.graph.worker import GRAPH, IMPLEMENTER, PLANNER, Worker
from buscheck.agentbus.graph.world import World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Model, NotApplicable
from busspec.agentbus.graph import definition, record
from busspec.agentbus.records import Record
from busspec.refusal import Refused
from busspec.text import shown


def defined(needs: Mapping[str, Sequence[str]], bound: object, implementer: str = IMPLEMENTER) -> Record:
    return {
        "schemaVersion": 1,
        "maxConcurrency": bound,
        "parentTask": {"id": GRAPH, "title": "A graph", "planner": PLANNER, "reviewer": PLANNER},
        "subtasks": [
            {"id": name, "implementer": implementer, "spec": f"Write {name}.", "dependsOn": list(needed)}
            for name, needed in needs.items()
        ],
    }


def _create(world: World, step: Step) -> None:
    given = defined(step["needs"], step["bound"])
    try:
        definition.validate(given, [PLANNER, IMPLEMENTER])  # a replay file's ids become file names
    except Refused:
        raise NotApplicable from None
    if world.graph:
        before = world.graph
        reply = world.call("create", graph=defined(world.needs, world.bound % definition.MAX_CONCURRENCY + 1))
        held = not reply.ok and world.graph.get("maxConcurrency") == before.get("maxConcurrency")
        world.trial.say("with the same id")
        world.trial.check(record.UNIQUE, held, "a refusal", "the graph replaced")
        return
    world.needs, world.bound = {name: sorted(needed) for name, needed in step["needs"].items()}, step["bound"]
    world.workers = {name: Worker(name) for name in world.needs}
    world.call("create", graph=given)
    world.trial.say(f"a graph with the dependencies {shown(world.needs)}, {world.bound} at a time")


def _look(world: World, step: Step) -> None:
    world.call(step["op"])


def _move_on(world: World, step: Step) -> None:
    world.trial.say("the user commits something else in the checkout")
    world.checkout.move_on()


STEPS: dict[str, Callable[[World, Step], None]] = {
    "create": _create,
    "status": _look,
    "plan": _look,
    "move-on": _move_on,
    "dispatch": running.do_dispatch,
    "watch": watching.do_watch,
    "run": running.do_run,
    "work": running.do_work,
    "exit": running.do_exit,
    "scribble": running.do_scribble,
    "recover": running.do_recover,
    "integrate": finishing.do_integrate,
    "review": finishing.do_review,
    "tamper": finishing.do_tamper,
    "release": releasing.do_release,
    "stop": recovering.do_stop,
    "cleanup": recovering.do_cleanup,
    "resume": recovering.do_resume,
    "restart": recovering.do_restart,
}


class GraphModel(Model):
    name = "graph"
    plain: ClassVar = {
        "work": {"edits": ["own"], "later": [], "merging": False, "naming": "both"},
        "create": {"needs": {"a": []}},
    }

    def start(self) -> None:
        self.world = World(self.trial)
        self.trial.open(root=str(self.world.project.root), home=str(self.world.project.home))

    def apply(self, step: Step) -> None:
        if step["op"] not in STEPS or not (self.world.graph or step["op"] == "create"):
            raise NotApplicable
        STEPS[step["op"]](self.world, step)
