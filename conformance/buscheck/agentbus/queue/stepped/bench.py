"""A bus whose messages the suite knows by number, the states that it can be put in, and requests to it."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from buscheck.agentbus import leftovers, scopes, workspace
from buscheck.agentbus.queue.view import View, agent_of, name_of, stage_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable, Trial
from buscheck.stepping.actor import Request
from buscheck.targets.replies import Json
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, layout, locks, message, registry, sending, states
from busspec.agentbus.queue.layout import BUS, NEW, PROCESSED, PROCESSING
from busspec.harness import Reply

SENDER, AGENT = AGENTS = ("codex", "antigravity")
LONG_LEASE_SECONDS, BRIEF_LEASE_SECONDS = 7200, 0.001
# Short enough for what the suite has aged, and too long for what a paused process is in the middle of.
STALE_AFTER_SECONDS = 600

GIVENS = {
    "waiting": (NEW, "waits"),
    "unreadable": (NEW, "waits, with no header"),
    "claimed": (PROCESSING, "is claimed"),
    "expired": (PROCESSING, "is claimed, and its lease has ended"),
    "done": (PROCESSED, "is completed"),
}


class Note(NamedTuple):
    agent: str
    key: str = ""
    given: str = ""
    """How the suite planted it, if it did."""


def _body(number: int) -> str:
    return f"Note {number}.\n\nEnd of note {number}."


def _hash(agent: str, key: str) -> str:
    return sending.key_hash(message.Draft(SENDER, agent, "", "", "", key))


def _agent(step: Step) -> str:
    return AGENTS[AGENTS.index(step.get("agent", AGENT))]


class Bench:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.repository = workspace.new_repository(trial.root / "repo")
        self.bus = self.repository / BUS
        self.scope = scopes.bus(self.repository)
        self.notes: dict[int, Note] = {}
        self.seen: dict[str, int] = {}
        """Every path at which a message has been seen, in the order of seeing."""
        self.view = View(self.bus)
        self.places: dict[int, list[str]] = {}
        self._numbers: dict[bytes, int] = {}
        trial.open(root=str(self.repository))

    # Reading the bus.

    def look(self) -> None:
        self.view, self.places = View(self.bus), {}
        for path, file in self.view.messages.items():
            if (number := self._number(file.data)) is not None:
                self.places.setdefault(number, []).append(path)
                self.seen[path] = number

    def _number(self, data: bytes) -> int | None:
        if data not in self._numbers and (parsed := message.parse(data)):
            for number in self.notes:
                if parsed.body.strip() == _body(number):
                    self._numbers[data] = number
        return self._numbers.get(data)

    def stages(self) -> dict[int, str]:
        return {number: stage_of(paths[0]) or "" for number, paths in self.places.items()}

    def named_by(self, reply: Reply) -> int | None:
        return self.number_at(reply["path"]) if reply.ok and reply.get("path") else None

    def number_at(self, path: str) -> int | None:
        return self.seen.get(os.path.relpath(os.path.realpath(self.repository / path), self.bus))

    def with_key(self, agent: str, key: str) -> list[str]:
        numbers = (number for number, note in self.notes.items() if note[:2] == (agent, key))
        return [path for number in numbers for path in self.places.get(number, ())]

    def has_record(self, note: Note) -> bool:
        return self.view.record(sending.record_path(_hash(note.agent, note.key))) is not None

    def agents(self) -> list[str]:
        return registry.agent_ids(config) if (config := self.view.config) else []

    def in_part(self) -> list[str]:
        """The published files that are not whole."""
        view = self.view
        torn = [path for path, file in view.messages.items() if self._number(file.data) is None]
        torn += [layout.CONFIG] if layout.CONFIG in view.files and view.config is None else []
        recorded = (path for path in view.files if path.startswith("state/") and path.endswith(".json"))
        torn += [path for path in recorded if not states.is_valid(view.record(path), agent_of(path))]
        return [f"{path} holds {len(view.files[path].data)} bytes" for path in torn]

    def judge_instant(self) -> None:
        """What has to hold whenever the target stands still."""
        self.look()
        torn = self.in_part()
        self.trial.check(layout.PUBLISHED_WHOLE, not torn, "each published file whole", "\n".join(torn))
        for number in dict.fromkeys(self.seen.values()):
            places = self.places.get(number, [])
            self.trial.check(
                layout.ONE_STAGE,
                len(places) == 1,
                f"message {number} in one place",
                " and ".join(places) or "it is nowhere",
            )

    # Steps that set the scene, by writing files as a peer would have left them.

    def give(self, step: Step) -> None:
        if step["op"] == "bus":
            self._give_bus()
        elif not self.bus.exists():
            raise NotApplicable
        else:
            {"message": self._give_message, "lock": self._give_lock}[step["op"]](step)

    def _give_bus(self) -> None:
        if self.bus.exists():
            raise NotApplicable
        self.trial.say("there is a bus, with the default agents")
        for directory in (
            *layout.SHARED_DIRECTORIES,
            *(d for a in AGENTS for d in layout.agent_directories(a)),
        ):
            (self.bus / directory).mkdir(parents=True)
        (self.bus / layout.CONFIG).write_bytes(records.pretty(registry.DEFAULT))

    def _give_message(self, step: Step) -> None:
        agent, key, given = _agent(step), step.get("key", ""), step["is"]
        if key and (given == "unreadable" or any(note[:2] == (agent, key) for note in self.notes.values())):
            raise NotApplicable
        number, (stage, words) = self._new_note(Note(agent, key, given)), GIVENS[given]
        recorded = step.get("recorded", True)
        keyed = f", with the key {key}{'' if recorded else ' and no dedupe record'}," if key else ""
        self.trial.say(f"message {number} for {agent}{keyed} {words}")
        now = time.time_ns() // 10**6
        then = now - leftovers.LONG_AGO_SECONDS * 1000 + number * 1000
        message_id = _hash(agent, key) if key else f"{number:012x}{'a' * 20}"
        draft = message.Draft(SENDER, agent, "QUESTION", "Hello", _body(number), key)
        data = draft.body.encode() if given == "unreadable" else message.render(draft, message_id, then)
        self._numbers[data] = number
        name = sending.name(instants.stamp(then), draft.type, message_id)
        files = {f"{layout.folder(agent, stage)}/{name}": data}
        if stage == PROCESSING:
            lease_ms = 1000 if given == "expired" else LONG_LEASE_SECONDS * 1000
            lease = claiming.lease(then, lease_ms, leftovers.NO_SUCH_PID, "peer", f"token-{number}")
            files[f"{layout.folder(agent, stage)}/{name}{claiming.LEASE_SUFFIX}"] = records.pretty(lease)
        if key and recorded:
            files[sending.record_path(message_id)] = records.pretty(sending.record(message_id, name, then))
        for path, content in files.items():
            (self.bus / path).write_bytes(content)
            leftovers.age(self.bus / path)

    def _give_lock(self, step: Step) -> None:
        name = {
            "queue": locks.queue_lock(_agent(step)),
            "dedupe": locks.dedupe_lock(_hash(_agent(step), step.get("key", "k"))),
            "config": locks.CONFIG,
        }[step["lock"]]
        if (self.bus / "locks" / name).exists():
            raise NotApplicable
        owned = step.get("owned", True)
        self.trial.say(
            f"a process died an hour ago with the {step['lock']} lock{'' if owned else ', before owner.json'}"
        )
        leftovers.plant_lock(self.bus, name, owned=owned)

    def _new_note(self, note: Note) -> int:
        self.notes[len(self.notes) + 1] = note
        return len(self.notes)

    # Requests.

    def request(self, asked: Step, claims: Sequence[str] = ()) -> Request | None:
        """`complete` takes the last of `claims`, or else a claim that the suite planted. None if there is none."""
        verb, fields = asked["verb"], Json()
        agent = asked["agent"] if verb == "agent-add" else _agent(asked)
        words = verb
        match verb:
            case "send":
                number = self._new_note(Note(agent, key := asked.get("key", "")))
                words = f"send message {number} to {agent}" + (f" with the key {key}" if key else "")
                fields = {"from": SENDER, "to": agent, "type": "QUESTION", "subject": "Hello"}
                fields |= {"body": _body(number)} | ({"dedupe_key": key} if key else {})
            case "wait":
                lease = BRIEF_LEASE_SECONDS if asked.get("brief") else LONG_LEASE_SECONDS
                words = f"wait as {agent}" + (f", with a lease of {lease} s" if asked.get("brief") else "")
                fields = {"agent": agent, "timeout_seconds": asked.get("timeout", 0), "lease_seconds": lease}
                fields["poll_seconds"] = 0.01
            case "complete":
                planted = [
                    str(self.bus / path)
                    for path, number in self.seen.items()
                    if self.notes[number].agent == agent
                    and self.notes[number].given in ("claimed", "expired")
                    and stage_of(path) == PROCESSING
                ]
                if not (paths := [*planted[:1], *claims]):
                    return None
                number_or_name = self.number_at(paths[-1]) or name_of(paths[-1])
                words, fields = (
                    f"complete message {number_or_name}",
                    {"path": str(self.repository / paths[-1])},
                )
            case "recover":
                seconds = asked.get("stale_after", STALE_AFTER_SECONDS)
                words, fields = f"recover, stale after {seconds} s", {"stale_after_seconds": seconds}
            case "state":
                words, fields = f"set the state of {agent} to WAITING", {"agent": agent, "state": "WAITING"}
            case "agent-add":
                words, fields = (
                    f"agent-add {agent}",
                    {"agent": agent, "adapter": "generic-cli", "command": agent},
                )
            case "clean":
                fields = {"confirm": layout.CONFIRMATION}
        return Request(words, f"queue.{verb}", fields, locks.TIMEOUT_MS / 1000)

    def number_sent(self, request: Request) -> int:
        return next(number for number in self.notes if request.fields["body"] == _body(number))
