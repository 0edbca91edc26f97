"""Performing the steps of a crash or a race. A race's files are judged after each step, and its answers at the end."""

import os
import socket
import time
from collections.abc import Sequence

from buscheck.agentbus.queue.crashes import steps
from buscheck.agentbus.queue.crashes.requests import Asked, RequestDriver
from buscheck.agentbus.queue.crashes.striking import Striking
from buscheck.engine import typed_steps
from buscheck.engine.trial import Derailed
from buscheck.engine.typed_steps import performed_by
from buscheck.stepping import linearize
from buscheck.stepping.actor import Request
from buscheck.stepping.calls import Call
from buscheck.stepping.race import Operation, Race, Script, name
from busspec.agentbus.queue import layout, locks, racing
from busspec.agentbus.queue.state import Bus
from busspec.model import Span


class SteppedDriver(RequestDriver):
    name = "queue.stepped"

    def run_strike(self, step: steps.Strike) -> None:
        self.striking = Striking(self, step)
        self.striking.run()
        raise Derailed  # the bus has been used up

    def run_race(self, step: steps.Race) -> None:
        self._asked: dict[int, Asked] = {}
        """By the identity of its request, since two requests may be equal."""
        self._holders: dict[str, int] = {}
        self._deadline = time.monotonic() + locks.STALE_MS / 1000
        first = self.state
        asks = [
            [typed_steps.parse({**each, "op": "ask"}, [steps.Ask]) for each in own] for own in step.processes
        ]
        self.race = Race(self.trial, self.scope, list(map(self._script, asks)), self._after_step)
        self.race.run([dict(each) for each in step.turns])
        if any(self.race.turns):
            self._judge_answers(first, self.race.history)
        raise Derailed

    def _script(self, left: list[steps.Ask]) -> Script:
        upcoming: dict[int, Request] = {}

        def script(done: Sequence[Operation]) -> Request | None:
            claims = [
                each.reply["path"]
                for each in done
                if each.request.op == "queue.wait" and each.reply.get("path")
            ]
            while left and len(done) not in upcoming:
                if asked := self.asking(left.pop(0), claims):
                    upcoming[len(done)], self._asked[id(asked.request)] = asked.request, asked
            return upcoming.get(len(done))

        return script

    def _after_step(self, who: int, call: Call) -> None:
        assert self.race
        if time.monotonic() > self._deadline:
            raise Derailed  # on a machine this slow, a paused process's lock may rightly be taken for stale
        before, running = self.state, self.race.running
        self.stand_still()
        for lock, holder in self._holders.items():
            if holder in running and len(running) > 1:
                clauses = locks.step_beside(before, lock, by_holder=who == holder)
                self.trial.judge(
                    clauses, before, self.state, f"{name(who)} did `{call}`, and {name(holder)} holds it"
                )
        self._holders = {
            lock: self._holders.get(lock, who)
            for lock in self.state.locks
            if lock in self._holders or lock not in before.locks
        }
        is_work = call.kind == "rename" and locks.is_guarded_work(call.changed.removeprefix(f"{layout.BUS}/"))
        # Once a lock has been taken from its holder, there is no telling whose it is.
        if is_work and locks.EXCLUSIVE.id not in self.trial.outcome.failures:
            for lock in (lock for lock, holder in self._holders.items() if holder == who):
                self.trial.judge(locks.working_under(self.state, lock, socket.gethostname(), _is_running))

    def _judge_answers(self, first: Bus, history: Sequence[Operation]) -> None:
        self.observe()
        trial, operations = self.trial, list(map(self._operation, history))
        for each in history:
            trial.judge(racing.undisturbed(each.request.words, each.reply))
        trial.judge(racing.registrations(self.state, operations))
        if trial.judge(racing.once_only(self.state, operations)):
            return  # no order could explain that, so there is no need to say it twice
        for agent in steps.AGENTS:
            inbox = racing.Inbox(agent, first, self.state, Span(self.began, self.now()))
            actions = inbox.actions(operations)
            if events := [linearize.Event(a, a.operation.start, a.operation.end, a.certain) for a in actions]:
                legal, longest, stuck = linearize.check(
                    inbox.start, inbox.after, events, inbox.is_the_end, inbox.identity
                )
                trial.tally("histories given up") if legal is None else trial.judge(
                    inbox.ordered(legal, longest, stuck)
                )

    def _operation(self, done: Operation) -> racing.Operation:
        asked, reply = self._asked[id(done.request)], self.numbered(done.reply)
        names = {each.get("name") for each in reply.get("recovered", [])}
        places = ((layout.place_of(path), number) for path, number in self.seen.items())
        reply.fields["recovered"] = {
            n for place, n in places if place and place[1] == layout.NEW and place[2] in names
        }
        return racing.Operation(asked.ask, reply, done.start, done.end, asked.message)

    steps = performed_by(
        RequestDriver.plant_new_bus,
        RequestDriver.plant_message,
        RequestDriver.plant_lock,
        run_strike,
        run_race,
    )


def _is_running(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")
