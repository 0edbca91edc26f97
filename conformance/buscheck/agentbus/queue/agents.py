"""Judging `agent-add`, `state` and `status`."""

from buscheck.agentbus.queue.scene import Effect, Scene
from buscheck.agentbus.queue.send import is_fresh_stamp
from buscheck.agentbus.queue.view import folder_of, name_of
from buscheck.engine.outcome import Step
from busspec.agentbus import instants
from busspec.agentbus.queue import layout, registry, states
from busspec.agentbus.records import Record
from busspec.rules import Rule
from busspec.text import shown

PLAINEST_STATE = {"agent": "antigravity", "details": ""}
NAMED_KEYS = ("version", "agents", "workflow", "id", "adapter", "command", "args")


def add_agent(scene: Scene, step: Step) -> None:
    agent, config = step["agent"], scene.config
    given: Record = {
        "adapter": "generic-cli",
        **{name: step[name] for name in ("command", "args") if name in step},
    }
    scene.say(
        f"agent-add {shown(agent, 90)}" + "".join(f", {k} {shown(v)}" for k, v in list(given.items())[1:])
    )
    effect = scene.perform("agent-add", {"agent": agent, **given})
    if agent in registry.agent_ids(config):
        scene.refuses(registry.UNIQUE, effect, "duplicate-agent")
    elif not registry.is_documented_id(agent):
        scene.refuses(registry.AGENT_ID, effect, "bad-value", "usage")
    elif registry.is_portable_id(agent) and (effect.reply.ok or "command" in given):
        _judge_addition(scene, effect, config, {"id": agent, **given})
    # Anything else may be taken or refused: an id such as `9a`, or a generic agent with no command.
    effect.explained.add(layout.CONFIG)


def _judge_addition(scene: Scene, effect: Effect, config: Record, entry: Record) -> None:
    after = effect.after.config or {"agents": []}
    stored: Record = next((each for each in after["agents"] if each["id"] == entry["id"]), {})
    others = {**after, "agents": [each for each in after["agents"] if each is not stored]}
    held = (
        effect.reply.ok
        and entry.items() <= stored.items()
        and _named(others) == _named(config)
        and set(layout.agent_directories(entry["id"])) <= effect.after.tree.directories
    )
    expected = f"{shown(entry)} added to the registry, and its five directories"
    if not scene.check(registry.ADDED, held, expected, lambda: f"{effect}\nthe registry {shown(after, 400)}"):
        return
    if "command" not in entry:
        command = stored.get("command", entry["id"])
        scene.check(
            registry.NO_COMMAND,
            command == entry["id"],
            "no command, or the id",
            f"the command {shown(command)}",
        )
    if _named(config) != config:
        kept = all(others.get(key) == value for key, value in config.items())
        scene.check(registry.EXTRA_KEYS, kept, lambda: shown(config, 400), lambda: shown(others, 400))


def _named(config: Record) -> Record:
    """A registry, or one agent, with only the keys that the documents name."""
    kept = {key: value for key, value in config.items() if key in NAMED_KEYS}
    return {**kept, "agents": [_named(each) for each in kept["agents"]]} if "agents" in kept else kept


def set_state(scene: Scene, step: Step) -> None:
    agent, details = (step.get(name, plainest) for name, plainest in PLAINEST_STATE.items())
    scene.say(
        f"set the state of {agent} to {step['state']}" + (f", details {shown(details)}" if details else "")
    )
    effect = scene.perform("state", {"agent": agent, "state": step["state"], "details": details})
    if agent not in scene.agents:
        scene.refuses(registry.KNOWN, effect, "unknown-agent", "bad-value")
    elif step["state"] not in states.STATES:
        scene.refuses(states.KNOWN, effect, "bad-value", "usage")
    else:
        _judge_record(scene, effect, {"agent": agent, "state": step["state"], "details": details})


def _judge_record(scene: Scene, effect: Effect, wanted: Record) -> None:
    agent = wanted["agent"]
    folder = layout.state_folder(agent)
    added = [p for p in effect.changed() if folder_of(p) == folder and p not in effect.before.files]
    record = effect.after.record(added[0]) if len(added) == 1 else None
    held = (
        effect.reply.ok
        and record is not None
        and wanted.items() <= {"details": "", **record}.items()
        and added[0].endswith(".json")
        and is_fresh_stamp(effect, instants.stamped(name_of(added[0])))
        and is_fresh_stamp(effect, instants.read(record.get("updated_at")))
    )
    expected = f"one new record {folder}/STAMP-....json, with {shown(wanted)} and updated_at"
    if scene.check(states.APPENDED, held, expected, lambda: f"{effect}\n{shown(record, 400)}"):
        scene.history.last_state[agent] = added[0]
        if earlier := effect.before.state_records(agent):
            name = name_of(added[0])
            scene.check(states.LAST_WINS, name > earlier[-1], f"a name that sorts after {earlier[-1]}", name)


def status(scene: Scene, step: Step) -> None:
    scene.say("status")
    damaged = any(scene.view.current_state(agent).passed_over for agent in scene.agents)
    effect = scene.perform("status", {}, hostile=damaged)
    if damaged and not effect.reply.ok:
        scene.check(states.SKIPS_DAMAGE, False, "a status", effect)
    elif judge_counts(scene, effect, states.COUNTS):
        for agent in scene.agents:
            _judge_current(scene, effect, agent)


def judge_counts(scene: Scene, effect: Effect, rule: Rule) -> bool:
    counts = {
        a: {stage: len(effect.before.inside(a, stage)) for stage in layout.STAGES[:3]} for a in scene.agents
    }
    queues = effect.reply.get("queues", {})
    said = {agent: {stage: queues[agent][stage] for stage in layout.STAGES[:3]} for agent in queues}
    # An implementation need not count a file that it would never deliver.
    odd = any(not f.plain or not instants.stamped(name_of(p)) for p, f in effect.before.messages.items())
    if odd:
        return effect.reply.ok
    return scene.check(
        rule,
        said == counts,
        lambda: shown(counts, 500),
        lambda: shown(said, 500) if effect.reply.ok else str(effect),
    )


def _judge_current(scene: Scene, effect: Effect, agent: str) -> None:
    names, current = effect.before.state_records(agent), effect.before.current_state(agent)
    said = effect.reply["states"].get(agent)
    if (
        not current.passed_over
        and names
        and name_of(scene.history.last_state.get(agent, names[-1])) != names[-1]
    ):
        return  # the clock and the order of writing disagree, which `queue.state.last-wins` has judged
    if names or said:
        facts = [each and (each["state"], each.get("details") or "") for each in (current.record, said)]
        rule = states.SKIPS_DAMAGE if current.passed_over else states.CURRENT
        scene.check(
            rule, facts[0] == facts[1], f"{agent} in {shown(facts[0])}", f"{agent} in {shown(facts[1])}"
        )
