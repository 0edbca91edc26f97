"""Plain requests that have real work to do, for steps that test the surroundings and not the request."""

from typing import NamedTuple

from buscheck.agentbus.queue import send, wait
from buscheck.agentbus.queue.scene import Scene
from buscheck.agentbus.queue.view import agent_of
from buscheck.engine.trial import NotApplicable
from buscheck.targets.replies import Json
from busspec.agentbus.queue import claiming, layout, locks, message, recovery, sending

AGENT = "antigravity"


class Probe(NamedTuple):
    words: str
    verb: str
    fields: Json
    lock: str | None = None
    """The lock that guards its work."""


def prepare(scene: Scene, name: str) -> Probe:
    scene.registered(AGENT)
    claims = [path for path in scene.view.staged(layout.PROCESSING) if agent_of(path) == AGENT]
    leases = [recovery.expiry(scene.view.lease(path)) for path in claims]
    if any(map(scene.history.strain, scene.view.messages.values())):
        raise NotApplicable  # a failure could then have another cause
    scene.outlast([expires for expires in leases if expires])
    match name:
        case "send":
            return Probe(f"send to {AGENT}", "send", send.PLAIN)
        case "keyed send":
            key = f"fresh-{scene.serial()}"
            hashed = sending.key_hash(message.Draft(*send.PLAIN.values())._replace(dedupe_key=key))
            return Probe(
                f"send with the key {key}",
                "send",
                {**send.PLAIN, "dedupe_key": key},
                locks.dedupe_lock(hashed),
            )
        case "wait" if _has_plain_mail(scene):
            fields = {"agent": AGENT, "timeout_seconds": 3, "poll_seconds": 0.05}
            return Probe(f"wait as {AGENT}", "wait", fields, locks.queue_lock(AGENT))
        case "complete" if claims and (leases[0] or 0) > scene.now() + 60_000:
            return Probe("complete the claim", "complete", {"path": str(scene.path(claims[0]))})
        case "recover" if any(expires and expires < scene.now() - 1 for expires in leases):
            fields = {"agent": AGENT, "stale_after_seconds": 0.001}
            return Probe(
                f"recover for {AGENT}, stale after 0.001 s", "recover", fields, locks.queue_lock(AGENT)
            )
        case "state":
            return Probe(f"set the state of {AGENT}", "state", {"agent": AGENT, "state": "IDLE"})
        case "agent-add":
            agent = f"extra-{scene.serial()}"
            fields = {"agent": agent, "adapter": "generic-cli", "command": agent}
            return Probe(f"agent-add {agent}", "agent-add", fields, locks.CONFIG)
        case "init" | "status":
            return Probe(name, name, {})
        case "clean":
            return Probe("clean", "clean", {"confirm": layout.CONFIRMATION})
    raise NotApplicable


def _has_plain_mail(scene: Scene) -> bool:
    waiting = wait.waiting_for(scene, AGENT)
    plain = all(each.rule in (claiming.MOVES, message.READ) for each in waiting)
    return bool(waiting) and plain and wait.failure_seen_by(scene, AGENT) is False
