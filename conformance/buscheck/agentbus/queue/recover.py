"""Judging `recover`, and letting time pass."""

import os
from typing import NamedTuple

from buscheck.agentbus.queue import wait
from buscheck.agentbus.queue.scene import Effect, Scene
from buscheck.agentbus.queue.view import agent_of, folder_of, name_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, layout, recovery, registry
from busspec.agentbus.queue.layout import NEW, PROCESSING
from busspec.rules import Rule
from busspec.text import shown

PLAINEST: Step = {"agent": None, "stale_after_seconds": 0.001}


class Held(NamedTuple):
    path: str
    claim: recovery.Claim
    youngest: int
    """The latest of all the times that an implementation could measure the claim's age from."""


def _held(scene: Scene, path: str) -> Held:
    lease_path, lease = path + claiming.LEASE_SUFFIX, scene.view.lease(path)
    times = [os.lstat(scene.path(path)).st_ctime_ns // 10**6]
    times += [os.lstat(scene.path(lease_path)).st_mtime_ns // 10**6] if lease_path in scene.view.files else []
    claimed_at = instants.read((lease or {}).get("claimed_at")) or 0
    return Held(path, recovery.Claim(recovery.expiry(lease), times[-1]), max(*times, claimed_at) + 1)


def recover(scene: Scene, step: Step) -> None:
    agent, seconds = (
        step.get("agent"),
        {**PLAINEST, **step}["stale_after_seconds"],
    )
    scene.say(f"recover {f'for {agent}' if agent else 'for all agents'}, stale after {seconds:g} s")
    fields = {"stale_after_seconds": seconds, **({"agent": agent} if agent else {})}
    if agent and agent not in scene.agents:
        scene.refuses(registry.KNOWN, scene.perform("recover", fields), "unknown-agent", "bad-value")
        return
    claims = [_held(scene, path) for path in scene.view.staged(PROCESSING) if agent_of(path) in scene.agents]
    scene.outlast(each.youngest for each in claims)
    strains = [rule for each in claims if (rule := scene.history.strain(scene.view.files[each.path]))]
    effect = scene.perform("recover", fields, hostile=bool(strains))
    if strains and not scene.check(strains[0], effect.reply.ok, "a recovery", effect):
        return
    returned = {}
    for each in claims:
        places = effect.after.places(effect.before.files[each.path])
        if len(places) == 1 and folder_of(places[0]) == layout.folder(agent_of(each.path), NEW):
            returned[each.path] = places[0]
            effect.explained |= {each.path, places[0]}
        _judge_claim(scene, effect, each, each.path in returned, agent, round(seconds * 1000))
    _judge_aftermath(scene, effect, returned)


def _owed(held: Held, effect: Effect, stale_after_ms: int) -> tuple[Rule, bool] | None:
    """The rule for this claim and whether it goes back, unless that changed while the request ran."""
    stale = recovery.is_stale(held.claim, effect.started - 1, stale_after_ms)
    if stale != recovery.is_stale(held.claim, effect.ended + 1, stale_after_ms):
        return None
    old = effect.started - held.youngest >= stale_after_ms
    if held.claim.expires_at is not None:
        return ((recovery.EXPIRED if old else recovery.PROMPT), True) if stale else (recovery.LIVE, False)
    if not stale:
        return recovery.PATIENT, False
    return (recovery.UNLEASED, True) if old else None


def _judge_claim(
    scene: Scene, effect: Effect, held: Held, returned: bool, agent: str | None, stale_after_ms: int
) -> None:
    owed = _owed(held, effect, stale_after_ms)
    if agent and agent_of(held.path) != agent:
        owed = (recovery.SCOPE, False) if returned or (owed and owed[1]) else None
    if owed:
        rule, goes_back = owed
        message = effect.before.files[held.path]
        stayed = effect.after.places(message) == [held.path]
        expected = (
            f"{scene.history.label(message)} {'back in new/ alone' if goes_back else 'left in processing/'}"
        )
        scene.check(rule, returned if goes_back else stayed, expected, effect)


def _judge_aftermath(scene: Scene, effect: Effect, returned: dict[str, str]) -> None:
    if not effect.reply.ok or scene.faults:
        return
    if returned:
        scene.say(f"-> {', '.join(scene.history.label(effect.before.files[path]) for path in returned)}")
        leases = [path + claiming.LEASE_SUFFIX for pair in returned.items() for path in pair]
        left = [path for path in leases if path in effect.after.files]
        scene.check(recovery.UNLEASES, not left, "no lease left", lambda: f"{left[0]} is still there")
    said = sorted(each.get("name", "") for each in effect.reply["recovered"] if each["kind"] == "message")
    if returned or said:
        names = sorted(map(name_of, returned.values()))
        scene.check(recovery.REPORTED, said == names, lambda: shown(names), lambda: shown(said))


def churn(scene: Scene, step: Step) -> None:
    """An agent that keeps dying: its claim is recovered again and again."""
    agent = scene.registered(step.get("agent", wait.PLAINEST["agent"]))
    if not scene.view.inside(agent, NEW):
        raise NotApplicable
    scene.say(f"{step['times']} times over: wait as {agent}, with a lease of 0.001 s, and recover")
    scene.narrating = False
    for act in (wait.wait, recover) * step["times"]:
        act(scene, {"agent": agent, "lease_seconds": 0.001})
        if scene.faults:
            return
        scene.put_right()


def pass_time(scene: Scene, step: Step) -> None:
    """Move the target's clock on. If it has none to set, make the leases look as much older instead."""
    later_ms = round(step["seconds"] * 1000)
    if "clock" in scene.trial.connection.hello.capabilities:
        scene.say(f"move the clock on by {step['seconds']:g} s")
        if scene.trial.call("clock", {"offset_ms": scene.offset_ms + later_ms}).ok:
            scene.offset_ms += later_ms
        return
    leases = {path: lease for path in scene.view.staged(PROCESSING) if (lease := scene.view.lease(path))}
    if not leases:
        raise NotApplicable
    scene.say(f"move every lease back by {step['seconds']:g} s")
    for path, lease in leases.items():
        times = {name: instants.read(lease.get(name)) for name in ("claimed_at", "expires_at")}
        aged = {name: instants.iso(instant - later_ms) for name, instant in times.items() if instant}
        written = os.lstat(scene.path(path + claiming.LEASE_SUFFIX)).st_mtime_ns // 10**6
        scene.write(path + claiming.LEASE_SUFFIX, records.pretty(lease | aged), written - later_ms)
    scene.look()
