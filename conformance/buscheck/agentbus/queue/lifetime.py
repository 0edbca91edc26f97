"""Judging a bus's beginning and end: `init`, a restart, and `clean`."""

import subprocess

from buscheck.agentbus import workspace
from buscheck.agentbus.queue import agents, probes
from buscheck.agentbus.queue.history import History
from buscheck.agentbus.queue.scene import Effect, Scene
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus.queue import layout, registry
from busspec.harness import Reply
from busspec.text import shown


def create(scene: Scene) -> None:
    """`init` where there is no bus. If that fails, the suite makes one, so that the other rules are still judged."""
    scene.history, scene.config = History(), registry.DEFAULT
    wanted = [each for agent in scene.agents for each in layout.agent_directories(agent)]
    try:
        effect = scene.perform("init", {})
        config = effect.after.config or {"agents": []}
        entries = [{key: each[key] for key in ("id", "adapter")} for each in config["agents"]]
        default = (entries, config.get("workflow")) == (
            registry.DEFAULT["agents"],
            registry.DEFAULT["workflow"],
        )
        missing = [each for each in wanted if each not in effect.after.tree.directories]
        scene.check(
            layout.CREATED,
            effect.reply.ok and default and not missing,
            "after init in a new repository, the default registry and the directories of its agents",
            lambda: (
                f"{effect.reply}\nthe registry {shown(config, 400)}\nmissing: {', '.join(missing) or 'nothing'}"
            ),
        )
    finally:
        if scene.faults or not scene.effects:
            for directory in (*wanted, *layout.SHARED_DIRECTORIES):
                scene.path(directory).mkdir(parents=True, exist_ok=True)
            scene.look()
            scene.config = registry.DEFAULT
            scene.put_right()


def init(scene: Scene, step: Step) -> None:
    scene.say("init")
    effect = scene.perform("init", {})
    scene.check(
        layout.IDEMPOTENT, effect.reply.ok and not effect.changed(), "success, and no file changed", effect
    )
    try:
        workspace.git(scene.repository, "check-ignore", f"{layout.BUS}/{layout.CONFIG}")
        ignored = True
    except subprocess.CalledProcessError:
        ignored = False
    scene.check(layout.EXCLUDED, ignored, "git ignores .agent-bus/", "it does not")


def lose_directory(scene: Scene, step: Step) -> None:
    """Git, zip and rsync filters all drop empty directories."""
    probe, directory = probes.prepare(scene, step["then"]), step["directory"]
    if directory not in scene.view.tree.directories or any(scene.path(directory).iterdir()):
        raise NotApplicable
    scene.say(f"delete the empty directory {directory}, then {probe.words}")
    scene.path(directory).rmdir()
    scene.look()
    try:
        effect = scene.perform(probe.verb, probe.fields, hostile=True)
        effect.explained.update(effect.changed())
        scene.check(layout.REPAIRED, effect.reply.ok, "success", effect)
    finally:
        scene.path(directory).mkdir(exist_ok=True)
        scene.look()


def restart(scene: Scene, step: Step) -> None:
    scene.say("kill the target, start it again, and ask for status")
    before, started = scene.view, scene.now()
    scene.trial.restart()
    if scene.offset_ms:
        scene.trial.call("clock", {"offset_ms": scene.offset_ms})
    damaged = any(before.current_state(agent).passed_over for agent in scene.agents)
    effect = scene.perform("status", {}, hostile=damaged)
    if before.messages or any(map(before.state_records, scene.agents)):
        kept = Effect(Reply({"ok": True}), before, effect.after, started, effect.ended)
        held = all(effect.after.files.get(path) == file for path, file in before.files.items())
        if scene.check(layout.SURVIVES, held, "every file as it was", kept) and not damaged:
            agents.judge_counts(scene, effect, layout.SURVIVES)


def clean(scene: Scene, step: Step) -> None:
    confirmation, damaged = step["confirm"], step.get("damaged", False)
    scene.say(f"{'damage config.json, then ' if damaged else ''}clean, confirming with {shown(confirmation)}")
    if confirmation != layout.CONFIRMATION:
        scene.refuses(
            layout.CLEAN_CONFIRMED, scene.perform("clean", {"confirm": confirmation}), "usage", "bad-value"
        )
        return
    if damaged:
        scene.put(layout.CONFIG, b"{")
    (scene.repository / f"{layout.BUS}.txt").write_text("the user's own file\n")
    around = _around_the_bus(scene)
    effect = scene.perform("clean", {"confirm": confirmation}, hostile=damaged)
    scene.effects.clear()
    gone = effect.reply.ok and not scene.bus.exists()
    rule = layout.CLEAN_DAMAGED if damaged else layout.CLEAN_REMOVES
    if scene.check(rule, gone, "success, and no .agent-bus", effect):
        lost = sorted(around.keys() - _around_the_bus(scene).keys())
        scene.check(layout.CLEAN_REMOVES, not lost, "every other file kept", lambda: f"{lost[0]} is gone")
        create(scene)


def _around_the_bus(scene: Scene) -> dict[str, workspace.File]:
    return workspace.snapshot(scene.trial.root, (f"{scene.repository.name}/{layout.BUS}",)).files
