"""The journal under the step controller. A send is what makes the target append."""

import time
from itertools import pairwise

from buscheck.agentbus import leftovers, scopes, workspace
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from buscheck.stepping import faults, race
from buscheck.stepping.actor import Request, Scope
from busspec.agentbus.events import journal
from busspec.agentbus.events.record import sound_events
from busspec.agentbus.queue.layout import BUS
from busspec.text import shown

RULES = [journal.GOES_ON, journal.IN_TURN]

SEND = Request(
    "send a message",
    "queue.send",
    {"from": "codex", "to": "antigravity", "type": "QUESTION", "subject": "Hello", "body": "Hello."},
    patience=10,
)


class SteppedEvents(race.Racing):
    name = "events.stepped"

    def start(self) -> None:
        repository = workspace.new_repository(self.trial.root / "repo")
        self.scope = Scope(repository, scopes.in_journal, scopes.is_shared)
        self._bus = repository / BUS
        self.trial.open(root=str(repository))

    def apply(self, step: Step) -> None:
        if step["op"] == "send":
            self.trial.say(SEND.words)
            self.trial.call(SEND.op, SEND.fields)
        elif step["op"] == "lock":
            self._leave_lock()
        elif step["op"] == "race":
            self._race(step)
        else:
            self._interrupt(step)

    def _journal(self) -> bytes:
        path = self._bus / journal.JOURNAL
        return path.read_bytes() if path.is_file() else b""

    def _leave_lock(self) -> None:
        if not (self._bus / journal.DIRECTORY).is_dir():
            raise NotApplicable
        self.trial.say("a process died an hour ago with the append lock")
        (self._bus / journal.LOCK).write_text(f"{leftovers.NO_SUCH_PID}\n")
        leftovers.age_locks(self._bus)

    def _interrupt(self, step: Step) -> None:
        trial, earlier = self.trial, sound_events(self._journal())
        actor, reply = self.strike(SEND, step["op"], step.get("at", -1))
        if step["op"] == faults.COUNT:
            return
        if reply:
            trial.check(journal.NO_FAILURE, reply.ok, "the send to succeed", reply.__str__)
        if leftovers.locks_in(self._bus):
            actor.kill()
        leftovers.age_locks(self._bus)
        left = sound_events(self._journal())
        again = trial.call(SEND.op, SEND.fields, patience=SEND.patience, may_break=True)
        trial.timeline.append(["later", f"the locks have grown stale; {SEND.words} -> {again.error or 'ok'}"])
        events = sound_events(self._journal())
        if earlier:
            kept = events[: len(earlier)] == earlier
            trial.check(journal.APPEND_ONLY, kept, "the earlier events as they were", "some changed or gone")
        sequences = [event["sequence"] for event in events]
        trial.check(
            journal.GOES_ON,
            len(events) > len(left) and sequences == list(range(1, len(events) + 1)),
            f"a sound event after the {len(left)} that were left, and sequences that rise by 1",
            lambda: f"the sequences {sequences}, in a journal that ends {shown(self._journal()[-300:])}",
        )

    def _race(self, step: Step) -> None:
        before, began = self._journal(), time.monotonic()
        self.run_pair(step["turns"], SEND, SEND)
        if time.monotonic() - began > journal.PATIENCE_MS / 1000:
            return  # on a machine this slow, a paused writer's lock may rightly have been broken
        data = self._journal()
        sequences = [event["sequence"] for event in sound_events(data)]
        lines = [line for line in data.splitlines() if line.strip()]
        self.trial.check(
            journal.IN_TURN,
            data.startswith(before)
            and len(lines) == len(sequences)
            and all(a < b for a, b in pairwise(sequences)),
            "the earlier lines, then sound events with rising sequences",
            f"{len(lines)} lines, with the sequences {sequences}",
        )


SENT: Step = {"op": "send"}
STALE_LOCK: Step = {"op": "lock"}


def _crash(explorer: Explorer) -> None:
    for before in explorer.budget([[], [SENT]], *[[[], [SENT], [SENT, STALE_LOCK]]] * 2):
        faults.at_every_step(explorer, before, {})


def _race(explorer: Explorer) -> None:
    for before in ([SENT], [SENT, STALE_LOCK]):
        race.with_two_pauses(explorer, before, {"op": "race"}, alike=True)


CHECKS = [
    faults.check(
        "events.crash.append",
        SteppedEvents,
        [journal.GOES_ON, journal.APPEND_ONLY, journal.NO_FAILURE],
        _crash,
        "queue",
    ),
    faults.check("events.race.append", SteppedEvents, [journal.IN_TURN], _race, "queue"),
]
