"""A bus whose messages are known by the numbers in their bodies, the states that it starts in, and requests to it."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from buscheck.agentbus import leftovers, scopes
from buscheck.agentbus.queue.crashes import steps
from buscheck.agentbus.queue.driver import mail, peer
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.engine.trial import NotApplicable
from buscheck.stepping.actor import Request
from buscheck.stepping.race import Racing
from busspec.agentbus.queue import (
    claiming,
    invariants,
    layout,
    lifetime,
    locks,
    message,
    recovery,
    registry,
    sending,
    states,
)
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING
from busspec.agentbus.queue.state import Bus, Claim, Message, Past
from busspec.harness import Reply
from busspec.model import Clause, Span

LONG_LEASE_SECONDS = 7200
STALE_AFTER_SECONDS = 600
"""Short enough for what the suite has aged, and too long for what a paused process is in the middle of."""

PLANTED = {
    "waiting": (NEW, "waits"),
    "unreadable": (NEW, "waits, with no header"),
    "claimed": (PROCESSING, "is claimed"),
    "expired": (PROCESSING, "is claimed, and its lease has ended"),
    "done": (PROCESSED, "is completed"),
}


class Asked(NamedTuple):
    request: Request
    ask: object = None
    """In the spec's terms. For `complete`, the claim."""
    message: int = 0
    """For `send`, the number that is kept for its message."""


def _body(number: int) -> str:
    return f"Note {number}.\n\nEnd of note {number}."


class RequestDriver(BusDriver, Racing):
    def start(self) -> None:
        super().start()
        self.scope, self.began = scopes.bus(self.repository), self.now()
        self.sent: dict[int, sending.Send] = {}
        self.seen: dict[str, int] = {}
        """Every path at which a message has been seen."""

    # Looking.

    def observe(self) -> None:
        super().observe()
        self.seen |= {each.path: number for number, each in self.state.messages.items()}

    def identify(self, found: Message) -> tuple[int | None, Past]:
        parsed = message.parse(found.data)
        for number, ask in self.sent.items():
            if parsed and parsed.body.strip() == ask.body:
                return number, Past(found, ask.draft)
        return super().identify(found)

    def stand_still(self) -> None:
        self.observe()
        self.trial.judge(invariants.invariants(self.state))

    def number_at(self, answered: str) -> int | None:
        return self.seen.get(os.path.relpath(os.path.realpath(self.repository / answered), self.directory))

    def numbered(self, reply: Reply) -> Reply:
        """The reply in the spec's terms. The message that it names may have moved on since."""
        path = reply.get("path") if reply.ok else None
        return Reply({**reply.fields, "message": self.number_at(path) if path else None})

    # Starting states, as a peer would have left them an hour ago.

    def plant_new_bus(self, step: steps.NewBus) -> None:
        if self.state.directories:
            raise NotApplicable
        self.trial.say("there is a bus, with the default agents")
        self.plant_bus()
        self.observe()

    def plant_message(self, step: steps.Message) -> None:
        is_taken = step.is_ == "unreadable" or ("codex", step.agent, step.key) in self.state.keys
        if not self.state.directories or (step.key and is_taken):
            raise NotApplicable
        number, (stage, words) = self.state.next_number, PLANTED[step.is_]
        keyed = f", with the key {step.key}{'' if step.recorded else ' and no dedupe record'}," * bool(
            step.key
        )
        self.trial.say(f"message {number} for {step.agent}{keyed} {words}")
        age, text = leftovers.LONG_AGO_SECONDS - number, _body(number) if step.is_ == "unreadable" else None
        save = peer.Save(step.agent, age_seconds=age, dedupe_key=step.key, text=text)
        path, then = peer.plant_message(self, save, stage, _body(number)), self.now() - age * 1000
        if stage == PROCESSING:
            lease_ms = 1000 if step.is_ == "expired" else LONG_LEASE_SECONDS * 1000
            peer.plant_lease(self, path, then, lease_ms)
        if step.key:
            record = self.path(sending.record_path(_key_hash(step.agent, step.key)))
            leftovers.age(record) if step.recorded else record.unlink()
        self.observe()

    def plant_lock(self, step: steps.Lock) -> None:
        dedupe = locks.dedupe_lock(_key_hash(step.agent, step.key))
        name = {"queue": locks.queue_lock(step.agent), "dedupe": dedupe, "config": locks.CONFIG}[step.lock]
        if not self.state.directories or name in self.state.locks:
            raise NotApplicable
        unnamed = "" if step.owned else ", before owner.json"
        self.trial.say(f"a process died an hour ago with the {step.lock} lock{unnamed}")
        leftovers.plant_lock(self.directory, name, owned=step.owned)
        self.observe()

    # Requests.

    def asking(self, step: steps.Ask, claims: Sequence[str] = (), timeout: float = 0) -> Asked | None:
        """`complete` takes the last of `claims`, or else a claim that was planted. None if there is none."""

        def asked(words: str, fields: dict[str, object], ask: object = None, number: int = 0) -> Asked:
            return Asked(Request(words, f"queue.{step.verb}", fields, locks.TIMEOUT_MS / 1000), ask, number)

        match step.verb:
            case "send":
                number = self.state.next_number
                self.state = self.state._replace(next_number=number + 1)
                self.sent[number] = sending.Send(
                    to=step.agent, type="QUESTION", body=_body(number), dedupe_key=step.key
                )
                words = f"send message {number} to {step.agent}" + f" with the key {step.key}" * bool(
                    step.key
                )
                return asked(words, {**mail.send_fields(self.sent[number])}, self.sent[number], number)
            case "wait":
                wait = claiming.Wait(step.agent, 0.001 if step.brief else LONG_LEASE_SECONDS)
                words = f"wait as {step.agent}" + ", with a lease of 0.001 s" * step.brief
                return asked(
                    words, {**wait._asdict(), "timeout_seconds": timeout, "poll_seconds": 0.01}, wait
                )
            case "complete":
                firsts = (past.first for past in self.state.pasts.values() if past.by_peer)
                planted = [
                    str(self.path(m.path)) for m in firsts if (m.agent, m.stage) == (step.agent, PROCESSING)
                ]
                if not (paths := [*planted[:1], *claims]):
                    return None
                claim = Claim(self.relative(paths[-1]), self.number_at(paths[-1]) or 0)
                words = f"complete message {claim.message or os.path.basename(claim.path)}"
                return asked(words, {"path": str(self.repository / paths[-1])}, claim)
            case "recover":
                seconds = 0.001 if step.brief else STALE_AFTER_SECONDS
                words = f"recover, stale after {seconds} s"
                return asked(words, {"stale_after_seconds": seconds}, recovery.Recover(None, seconds))
            case "state":
                fields: dict[str, object] = {"agent": step.agent, "state": "WAITING"}
                return asked(
                    f"set the state of {step.agent} to WAITING", fields, states.State("WAITING", step.agent)
                )
            case "agent-add":
                add = registry.AgentAdd(step.agent, step.agent)
                return asked(f"agent-add {step.agent}", {"agent": step.agent, **add.settings}, add)
            case "clean":
                return asked("clean", {"confirm": layout.CONFIRMATION}, lifetime.Clean(layout.CONFIRMATION))
        return asked(step.verb, {})

    def clauses(self, asked: Asked, bus: Bus, reply: Reply) -> Iterable[Clause]:
        """The spec's verb for a request that was made at some time since the trial began."""
        numbered = bus._replace(next_number=asked.message or bus.next_number)
        return mail.clauses(numbered, asked.ask, reply, Span(self.began, self.now()))


def _key_hash(agent: str, key: str) -> str:
    return sending.key_hash(sending.Send(to=agent, dedupe_key=key).draft)
