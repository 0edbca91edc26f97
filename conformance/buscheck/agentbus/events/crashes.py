"""The journal under the step controller. A send is what makes the target append."""

import time
from typing import Literal, NamedTuple

from buscheck.agentbus import leftovers, scopes, workspace
from buscheck.agentbus.events.driver import question
from buscheck.agentbus.events.driver.files import JournalFiles
from buscheck.engine.explorer import Explorer
from buscheck.engine.trial import NotApplicable
from buscheck.engine.typed_steps import performed_by, script
from buscheck.stepping import faults, race
from buscheck.stepping.actor import Request, Scope
from busspec.agentbus.events import crashing, history, journal
from busspec.agentbus.events.state import State
from busspec.agentbus.queue.layout import BUS

SEND = Request("send a message", "queue.send", question(to="antigravity"), patience=10)


class Prepare(NamedTuple):
    op: Literal["send", "lock"]


class CrashDriver(race.Racing):
    name = "events.stepped"
    needs = ("queue",)

    def start(self) -> None:
        repository = workspace.new_repository(self.trial.root / "repo")
        self.scope, self.bus = Scope(repository, scopes.in_journal, scopes.is_shared), repository / BUS
        self.files = JournalFiles(self.bus, self.trial.root)
        self.trial.open(root=str(repository))

    def observe(self) -> State:
        return State(self.files.observe())

    def prepare(self, step: Prepare) -> None:
        if step.op == "send":
            self.trial.say(SEND.words)
            self.trial.call(SEND.op, SEND.fields)
        elif self.files.lock.parent.is_dir():
            self.trial.say("a process died an hour ago with the append lock")
            self.files.plant_lock(leftovers.NO_SUCH_PID, leftovers.LONG_AGO_SECONDS)
        else:
            raise NotApplicable

    def interrupt(self, step: faults.Strike) -> None:
        before = self.observe()
        actor, reply = self.strike(SEND, step.op, step.at)
        if step.op == faults.COUNT:
            return
        leftovers.an_hour_later(self.trial, self.bus, actor)
        ask = history.Operation(SEND.op, SEND.fields)
        self.trial.judge(crashing.struck_send(ask, reply))
        left = self.files.observe()
        self.then(SEND)
        self.trial.judge(crashing.send_after_crash(before, left), before, self.observe())

    def send_twice(self, step: race.Pair) -> None:
        before, began = self.observe(), time.monotonic()
        self.run_pair(step.turns, SEND, SEND)
        took_ms = (time.monotonic() - began) * 1000
        self.trial.judge(crashing.sends_at_once(before, took_ms), before, self.observe())

    steps = performed_by(prepare, interrupt, send_twice)


SENT, LOCKED = script(Prepare("send")), script(Prepare("send"), Prepare("lock"))


def _crash(explorer: Explorer) -> None:
    for before in ([], SENT, LOCKED)[: explorer.budget(2, 3, 3)]:
        faults.at_every_step(explorer, before, {})


def _race(explorer: Explorer) -> None:
    for before in (SENT, LOCKED):
        race.with_two_pauses(explorer, before, {"op": "race"}, alike=True)


_AFTER_A_CRASH = [crashing.GOES_ON, journal.APPEND_ONLY, history.NO_FAILURE]
CHECKS = [
    faults.check("events.crash.append", CrashDriver, _AFTER_A_CRASH, _crash),
    faults.check("events.race.append", CrashDriver, [crashing.IN_TURN], _race),
]
