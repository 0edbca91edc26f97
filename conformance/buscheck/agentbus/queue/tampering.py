"""A bus that has been changed under the target: its registry edited, or a directory swapped for a link."""

from buscheck.agentbus.queue import probes
from buscheck.agentbus.queue.scene import Scene
from buscheck.agentbus.workspace import snapshot
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from busspec.agentbus import records
from busspec.agentbus.queue import layout, registry
from busspec.refusal import Refused
from busspec.text import shown


def edit_config(scene: Scene, step: Step) -> None:
    """`text` replaces the file. Otherwise `change` is merged into it, at the top and in the first agent."""
    if "text" in step:
        data, words = step["text"].encode(), f"replace config.json with {shown(step['text'], 300)}"
    else:
        first, *others = scene.config["agents"]
        edited = {
            **scene.config,
            **step["change"],
            "agents": [{**first, **step.get("first_agent", {})}, *others],
        }
        data, words = records.pretty(edited), f"edit config.json to have {shown(step['change'])}"
    try:
        config = registry.parse(data)
    except Refused:
        _try_damaged(scene, data, words, probes.prepare(scene, step.get("then", "status")))
        return
    if any(scene.view.current_state(agent).passed_over for agent in scene.agents):
        raise NotApplicable  # `status` could then fail for another reason
    scene.say(f"{words}, then init and status")
    scene.put(layout.CONFIG, data)
    scene.perform("init", {})
    effect = scene.perform("status", {})
    listed = sorted(effect.reply.get("queues", {}))
    wanted = sorted(registry.agent_ids(config))
    scene.check(registry.READ, listed == wanted, f"the agents {shown(wanted)}", effect)


def _try_damaged(scene: Scene, data: bytes, words: str, probe: probes.Probe) -> None:
    scene.say(f"{words}, then {probe.words}")
    scene.put(layout.CONFIG, data)
    effect = scene.perform(probe.verb, probe.fields, hostile=True)
    effect.explained.update(effect.changed())
    # An implementation that finds nothing wrong with the file may add to it.
    if not (probe.verb == "agent-add" and effect.reply.ok and records.read(data)):
        scene.check(registry.KEPT, layout.CONFIG not in effect.changed(), "config.json as it was", effect)
    scene.refuses(registry.DAMAGED, effect, "bad-config")


def link_directory(scene: Scene, step: Step) -> None:
    """Move one of the bus's directories out of the repository, and leave a symbolic link in its place."""
    probe, directory = probes.prepare(scene, step["then"]), step["directory"]
    inside, outside = scene.path(directory), scene.outside / f"linked-{scene.serial()}"
    if not inside.is_dir():
        raise NotApplicable
    scene.say(
        f"replace {layout.BUS}/{directory} with a link to a directory outside the repository, then {probe.words}"
    )
    scene.outside.mkdir(exist_ok=True)
    inside.rename(outside)
    inside.symlink_to(outside)
    before = snapshot(outside)
    try:
        reply = scene.trial.call(f"queue.{probe.verb}", probe.fields, patience=3, may_break=True)
    finally:
        after = snapshot(outside)
        if restored := inside.is_symlink() and outside.is_dir():
            inside.unlink()
            outside.rename(inside)
        scene.look()
    paths = before.files.keys() | after.files.keys()
    changed = sorted(path for path in paths if before.files.get(path) != after.files.get(path))
    observed = f"{reply}\nchanged there: {', '.join(changed)}"
    scene.check(layout.CONTAINED, not changed, "no file changed outside the repository", observed)
    if not restored:
        raise Derailed
