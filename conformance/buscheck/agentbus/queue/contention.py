"""The suite as a second process on the bus: it holds locks, and acts while a `wait` is blocked."""

import os
import shutil
import socket
import subprocess
import threading

from buscheck.agentbus.queue import peer, probes, wait
from buscheck.agentbus.queue.scene import Effect, Scene
from buscheck.agentbus.queue.view import View, stage_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus import records
from busspec.agentbus.queue import claiming, layout, locks, states

OWNERS = {
    "alive": "a running process",
    "dead": "a process that has ended",
    "remote": "a process on another machine",
    "blank": "a process that has not written owner.json yet",
    "torn": "a process that has not finished owner.json",
}
UNRELATED_LOCK = "queue-someone-else"


def _plant_lock(scene: Scene, name: str, owner: str, age_ms: int) -> None:
    lock, since = scene.path(f"locks/{name}"), scene.now() - age_ms
    lock.mkdir(parents=True)
    pid = os.getpid()
    if owner in ("dead", "remote"):
        with subprocess.Popen(["git", "--version"], stdout=subprocess.DEVNULL) as ended:
            pid = ended.pid
    host = "another-machine" if owner == "remote" else socket.gethostname()
    record = records.compact(locks.owner_record("6f1c0a52-7d3e-4b8a-9c41-2e5d8f0b7a13", pid, host, since))
    if owner != "blank":
        (lock / locks.OWNER_FILE).write_bytes(b"" if owner == "torn" else record)
    for path in (*lock.iterdir(), lock):
        os.utime(path, ns=(since * 10**6, since * 10**6))
    scene.look()


def _guarded(view: View) -> object:
    return view.messages, view.files.get(layout.CONFIG)


def contend(scene: Scene, step: Step) -> None:
    """A request meets a lock. If it has to wait, the suite looks at the bus and then releases the lock."""
    probe, owner, age_ms = (
        probes.prepare(scene, step["then"]),
        step["owner"],
        step.get("age_seconds", 0) * 1000,
    )
    name = UNRELATED_LOCK if step.get("unrelated") else probe.lock
    young = age_ms <= locks.STALE_MS
    if name is None or (owner == "dead" and young and probe.verb != "recover"):
        raise NotApplicable  # such a lock may be taken over at once, or waited out
    if probe.verb == "recover" and young and owner not in ("alive", "dead"):
        # `recover` may hold locks to the age that it is given for claims.
        probe = probe._replace(
            words=f"recover for {probes.AGENT}", fields={"agent": probes.AGENT, "stale_after_seconds": 60}
        )
    scene.say(f"{OWNERS[owner]} has held the lock {name} for {age_ms // 1000} s; {probe.words}")
    _plant_lock(scene, name, owner, age_ms)
    if owner == "alive" or (young and owner != "dead"):
        _expect_respect(scene, probe, f"locks/{name}", alive=owner == "alive", age_ms=age_ms)
        return
    effect = scene.perform(probe.verb, probe.fields, hostile=True)
    effect.explained.update(effect.changed())
    done = effect.reply.ok and _guarded(effect.before) != _guarded(effect.after)
    scene.check(
        locks.NO_OBSTACLE if young else locks.STALE, done, "the lock taken over, and the work done", effect
    )


def _expect_respect(scene: Scene, probe: probes.Probe, lock: str, *, alive: bool, age_ms: int) -> None:
    before, planted, seen = scene.view, scene.now(), []

    def hold_then_release(answered: threading.Event) -> None:
        answered.wait(scene.reaction_seconds)
        seen.append((View(scene.bus), scene.now()))
        shutil.rmtree(scene.path(lock), ignore_errors=True)

    effect = scene.perform(probe.verb, probe.fields, meanwhile=hold_then_release)
    effect.explained.update(effect.changed())
    during, looked = seen[0]
    if not alive and age_ms + looked - planted > locks.STALE_MS - 1000:
        return  # the machine was so slow that the lock grew stale
    owner_file = f"{lock}/{locks.OWNER_FILE}"
    intact = lock in during.locks and during.files.get(owner_file) == before.files.get(owner_file)
    waited = lock != f"locks/{probe.lock}" or _guarded(during) == _guarded(before)
    meanwhile = Effect(effect.reply, before, during, planted, looked)
    expected = "the lock left alone, and nothing that it guards changed until its release"
    scene.check(locks.LIVE if alive else locks.YOUNG, intact and waited, expected, meanwhile)


def interrupt(scene: Scene, step: Step) -> None:
    """Something happens while a `wait` is blocked on an empty inbox."""
    agent, event = scene.registered(step.get("agent", probes.AGENT)), step["event"]
    implementer = states.watched_implementer(scene.config, agent)
    if scene.view.inside(agent, layout.NEW) or wait.failure_seen_by(scene, agent) is not False:
        raise NotApplicable
    if event == "error" and implementer is None:
        raise NotApplicable
    delay = scene.reaction_seconds
    # A late message comes well inside the timeout, but the next poll does not.
    timeout, poll = (delay + 0.4, delay + 1.0) if event == "late message" else (delay + 2.0, 0.05)
    what = {"error": f"{implementer} records ERROR", "damage": "config.json is damaged and a message arrives"}
    scene.say(f"wait as {agent} for {timeout:.1f} s, polling every {poll:.2g} s;")
    scene.say(f"meanwhile {what.get(event, 'a message arrives')}")
    happened = []

    def act(answered: threading.Event) -> None:
        answered.wait(delay)
        if event == "damage":
            scene.write(layout.CONFIG, b"{")
        if event == "error" and implementer:
            peer.write_state(scene, implementer, "ERROR")
        else:
            peer.write_message(scene, {"to": agent})
        happened.append(scene.now())

    fields = {"agent": agent, "timeout_seconds": timeout, "poll_seconds": poll}
    effect = scene.perform("wait", fields, meanwhile=act, hostile=event == "damage")
    effect.explained.update(effect.changed())
    in_time = effect.started + timeout * 1000 - happened[0] > (200 if event == "late message" else 1000)
    claimed = scene.path_in(effect.reply) in effect.added_messages()
    if event == "damage":
        blamed = any(stage_of(path) == layout.QUARANTINE for path in effect.added_messages())
        scene.check(claiming.INNOCENT, not blamed, "the message delivered, or left waiting", effect)
    elif event == "error" and (in_time or not effect.reply.ok):
        scene.check(
            states.ERROR_ENDS_WAIT,
            effect.reply.refused_with("agent-failed"),
            "a refusal with agent-failed",
            effect,
        )
    elif event != "error" and (in_time or claimed):
        scene.check(
            claiming.LAST_LOOK if event == "late message" else claiming.WAKES, claimed, "a claim", effect
        )
