"""Steps that stop, resume and clean up, and one that restarts the target."""

import json
from pathlib import Path

from buscheck.agentbus.graph.checkout import ask
from buscheck.agentbus.graph.running import pick
from buscheck.agentbus.graph.world import World
from buscheck.engine.outcome import Step
from busspec.agentbus.graph import record, recovery
from busspec.agentbus.graph.states import (
    APPROVED,
    BLOCKED,
    DERIVED_STATES,
    FAILED,
    LIVE,
    STOPPED,
    SUCCEEDED,
)

AGGREGATE = "the aggregate"


def _named(world: World, step: Step, *usual: str) -> tuple[str | None, list[str]]:
    name = None if step.get("which") is None else pick(world, step, *usual)
    return name, [name] if name else list(world.workers)


def do_stop(world: World, step: Step) -> None:
    name, names = _named(world, step, *LIVE)
    was_approved = world.graph["state"] == APPROVED
    world.call("stop", name)
    if not was_approved:
        live = [each for each in names if world.states[each] in LIVE]
        world.trial.check(recovery.STOPS, not live, "nothing left to run", f"{', '.join(live)} still live")
    _judge_kept(world, name)


def do_cleanup(world: World, step: Step) -> None:
    name, names = _named(world, step, SUCCEEDED, FAILED, STOPPED)
    due = [world.workers[each] for each in names if world.states[each] in (SUCCEEDED, FAILED, STOPPED)]
    places = {worker.name: worker.directory for worker in due if worker.directory and not worker.scribbles}
    if world.aggregate and name is None and not world.tampered:
        places[AGGREGATE] = Path(world.aggregate["worktreePath"])
    present = {each for each, place in places.items() if world.is_worktree(place)}
    world.call("cleanup", name)
    for each, place in places.items():
        gone = world.trial.check(recovery.REMOVES, not place.exists(), f"no worktree for {each}", f"{place}")
        if gone and each in present and world.stored:
            part = (
                world.stored.get("integration") if each == AGGREGATE else record.subtask(world.stored, each)
            )
            noted = json.dumps((part or {}).get("cleanup"))
            held = f'"{recovery.CLEANED}"' in noted
            world.trial.check(recovery.NOTED, held, f"{each} recorded as CLEANED", f"the cleanup {noted}")
    _judge_kept(world, name)


def _judge_kept(world: World, cleaned: str | None) -> None:
    trial = world.trial
    if cleaned is None:
        world.aggregate = None
    for name, worker in world.workers.items():
        for path in worker.scribbles:
            trial.check(recovery.KEEPS_WORK, path.exists(), f"the uncommitted {path}", "it deleted")
        worker.scribbles = [path for path in worker.scribbles if path.exists()]
        if name in world.verified([name]):
            subtask = world.subtask(name)
            refs = ask(world.project.root, "for-each-ref", "--contains", subtask["implementationCommit"])
            trial.check(recovery.KEEPS_EVIDENCE, refs, f"a ref that keeps the commit of {name}", "none")
            paths = [
                str(each["path"])
                for each in subtask.get("evidence", [])
                if isinstance(each, dict) and "path" in each
            ]
            lost = [path for path in paths if not Path(world.project.root, path).exists()]
            trial.check(
                recovery.KEEPS_EVIDENCE, not lost, f"the evidence of {name}", f"{', '.join(lost)} deleted"
            )


def do_resume(world: World, step: Step) -> None:
    name, names = _named(world, step, FAILED, STOPPED, *[SUCCEEDED] * bool(world.reworkable))
    trial, before, reworkable = world.trial, world.states, name in world.reworkable
    was_approved = world.graph["state"] == APPROVED
    reply = world.call("resume", name)
    now = world.states
    for each in [] if was_approved else names:
        observed = f"{each} {now[each]}" if reply.ok else str(reply)
        stuck = any(now[needed] in (FAILED, STOPPED, BLOCKED) for needed in world.needs[each])
        if before[each] in (FAILED, STOPPED) and not stuck:
            trial.check(recovery.RESUMES, now[each] not in (FAILED, STOPPED), f"{each} reopened", observed)
        elif before[each] == SUCCEEDED and reworkable:
            trial.check(recovery.REWORK, now[each] in DERIVED_STATES, f"{each} reopened", observed)
        if before[each] not in DERIVED_STATES and now[each] in DERIVED_STATES:
            world.resumed.add(each)


def do_restart(world: World, step: Step) -> None:
    def lasting() -> dict[str, object]:
        """An implementation may add to these whenever it looks, and so on starting too."""
        done = [name for name, state in world.states.items() if state == SUCCEEDED]
        facts = {name: world.subtask(name).get("implementationCommit") for name in done}
        facts[AGGREGATE] = (world.graph.get("integration") or {}).get("aggregateCommit")
        facts["the review"] = (world.graph.get("review") or {}).get("decision")
        return {name: fact for name, fact in facts.items() if fact}

    before = lasting()
    world.trial.say("restart the target;")
    world.trial.restart()
    world.call("status")
    world.trial.equal(
        record.SURVIVES, "what was settled:", before, {name: lasting().get(name) for name in before}
    )
