"""Steps that give the target a definition, and one that damages what it stored."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from buscheck.agentbus import workspace
from buscheck.agentbus.graph.driver import steps
from buscheck.agentbus.graph.driver.repository import contents
from buscheck.agentbus.graph.driver.steps import GRAPH, IMPLEMENTER
from buscheck.agentbus.project import AGENTS
from buscheck.engine.trial import Derailed, NotApplicable, Unanswered
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import records
from busspec.agentbus.graph import definition, record
from busspec.agentbus.graph.state import Agent
from busspec.agentbus.queue import registry
from busspec.agentbus.records import Record
from busspec.text import shown

if TYPE_CHECKING:
    from buscheck.agentbus.graph.driver import GraphDriver


def validate(driver: "GraphDriver", step: steps.Validate) -> None:
    _offer(driver, definition.Offer(step.graph, creates=False))


def _offer(driver: "GraphDriver", ask: definition.Offer) -> None:
    trial, agents = driver.trial, registry.agent_ids(registry.DEFAULT)
    verb, fault = "create" if ask.creates else "validate", definition.fault_in(ask.graph, agents)
    new_id = _id_of(ask.graph) if ask.creates else None
    if new_id in driver.taken_ids and not fault:
        raise NotApplicable
    trial.say(f"{verb} {shown(ask.graph, 600)}")
    driver.open(root=driver.bare)
    before = workspace.snapshot(Path(driver.bare))
    with suppress(Unanswered):  # one definition that breaks the target must not hide the rest
        reply = trial.call(f"graph.{verb}", {"graph": ask.graph})
        after = workspace.snapshot(Path(driver.bare))
        files = {path for path, _ in before.files.items() ^ after.files.items()}
        written = sorted(files | before.directories ^ after.directories)
        trial.judge(definition.offer(agents, ask, reply, written), observed=reply.__str__)
        if new_id and reply.ok:
            driver.taken_ids.add(new_id)
        if fault and fault.is_a_cycle and not definition.cycle_in(ask.graph, reply):
            trial.skip("the target's refusals show no cycle", definition.CYCLE_SHOWN)


def _id_of(graph: object) -> str | None:
    match graph:
        case {"parentTask": {"id": str(named)}}:
            return named
    return None


def create(driver: "GraphDriver", step: steps.Create) -> None:
    if step.graph is not None:
        _offer(driver, definition.Offer(step.graph, creates=True))
    elif definition.fault_in(steps.defined(step.needs, step.bound, IMPLEMENTER), AGENTS):
        raise NotApplicable  # a replay file's ids become file names
    elif driver.state.graph.state:
        other_bound = driver.defined.bound % definition.MAX_CONCURRENCY + 1
        driver.trial.say("with the same id,")
        driver.request(record.Create(steps.defined(driver.defined.needs, other_bound, IMPLEMENTER)))
    else:
        driver.defined = step
        driver.state = driver.state._replace(agents=dict.fromkeys(sorted(step.needs), Agent()))
        driver.request(record.Create(steps.defined(step.needs, step.bound, IMPLEMENTER)))
        driver.trial.say(f"a graph with the dependencies {shown(step.needs)}, {step.bound} at a time")


# A target that echoes one of these still gives a reply that fits the harness protocol.
DAMAGE: dict[steps.Damaged, Callable[[Record], bytes]] = {
    "cut in half": lambda graph: records.pretty(graph)[: len(records.pretty(graph)) // 2],
    "with a word for its bound": lambda graph: records.pretty(graph | {"maxConcurrency": "many"}),
    "with a number for a subtask's dependencies": lambda graph: records.pretty(
        graph | {"subtasks": [each | {"dependsOn": 7} for each in graph["subtasks"]]}
    ),
}


def damage(driver: "GraphDriver", step: steps.Damage) -> None:
    trial, is_new = driver.trial, not driver.state.graph.state
    if is_new:
        create(driver, steps.Create(bound=1))
        trial.say("and")
    if not (sound := driver.state.sound_record):
        trial.skip("the target keeps no Task Graph v1 record", record.DAMAGED)
        raise Derailed if is_new else NotApplicable
    trial.say(f"save the graph's record {step.how}; {step.then}")
    file, damaged = driver.repository.bus / record.path(GRAPH), DAMAGE[step.how](sound)
    original = file.read_bytes()
    file.write_bytes(damaged)
    with suppress(Unanswered):
        reply = driver.call(f"graph.{step.then}", record.blame_for_breaking_on_damage())
        if trial.judge(record.when_damaged(damaged, reply, contents(file)), observed=reply.__str__):
            raise Derailed
    file.write_bytes(original)
    trial.open(**trial.opening)  # it may remember the damage


STEPS = performed_by(validate, create, damage)
