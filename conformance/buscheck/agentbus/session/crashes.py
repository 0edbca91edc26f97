"""Killing a Session's Host, an open that is cut short, and two opens at once. Each is its trial's last step."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from buscheck.agentbus import leftovers, scopes
from buscheck.agentbus.fake_agent import is_alive
from buscheck.agentbus.session.driver import SessionDriver, steps
from buscheck.agentbus.session.driver.hosts import NO_HOST, own_host, sockets_of
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check
from buscheck.engine.trial import Derailed
from buscheck.engine.typed_steps import as_json, performed_by, script
from buscheck.stepping import faults, gate, race
from buscheck.stepping.actor import Request
from buscheck.stepping.calls import Call
from busspec.agentbus.queue.layout import BUS
from busspec.agentbus.session import closing, hosts, opening, record

HOST_RULES = [hosts.HOST_KILLED, hosts.NO_ORPHAN]
OPEN = Request("open a Session for ann", "session.open", {"agent": "ann"}, patience=10)


class KillHost(NamedTuple):
    while_: Literal["idle", "printing"]
    pick: int = 0
    then: Literal["status", "close", "open"] = "status"
    """The first request to meet the dead Host."""


class SteppedSessionDriver(SessionDriver, race.Racing):
    name = "session.stepped"

    def start(self) -> None:
        super().start()
        self.scope = scopes.bus(Path(self.state.root))

    def kill_host(self, step: KillHost) -> None:
        trial, session = self.trial, self.pick(step.pick)
        if not (host := own_host(self, session)):
            trial.skip(NO_HOST, *HOST_RULES)
            raise Derailed
        trial.say(f"Kill the Host of {session} while its process is {step.while_}.")
        trial.tally("crash points")
        if step.while_ == "printing":
            self.order(session, {"do": "print", "text": "line {n}\n", "times": 2000})
        session = self.observe_files(session)
        with suppress(psutil.Error):
            host.kill()
        self.wait(lambda: not is_alive(host))
        if step.then == "close":
            trial.say("Close it.")
            reply, socket = self.call("close", session.id, self.patience, timeout_ms=100), session.socket
            self.judge_in_the_end(
                lambda: closing.close_after_kill(reply, socket and os.path.lexists(socket.path))
            )
        if step.then != "open":
            self.judge(hosts.killed(self.settled(session)))
        again = trial.call(OPEN.op, OPEN.fields, patience=OPEN.patience, blame=hosts.HOST_KILLED)
        started = again.ok and again["session"]["id"] != session.id and self.wait(self.observe_strays)
        self.wait(lambda: not self.runs[session.number].alive)
        self.judge(hosts.killed(self.settled(session)))
        self.judge(hosts.open_after_kill(self.observe().sessions[session.number], again, started))
        raise Derailed

    def cut_open_short(self, step: faults.Strike) -> None:
        trial, bus = self.trial, Path(self.state.root, BUS)
        held: list[set[Path]] = []

        def look(call: Call | None) -> None:
            if call:
                held.append(
                    {path for path in sockets_of(call.thread) if path.match("coordinate-agents-*.sock")}
                )

        def made() -> list[Path]:
            return [path for path in set[Path]().union(*held).difference(*held[:1]) if path.is_socket()]

        @trial.cleanup.callback
        def remove_sockets() -> None:
            """No target can remove a socket that it was killed before recording."""
            for path in made():
                path.unlink(missing_ok=True)

        trial.cleanup.callback(self.agents.end_all)
        actor, first = self.strike(OPEN, step.op, step.at, look)
        stored = {each: self.record(each) for each in self.recorded()}
        self.judge(opening.cut_short(stored))
        self.judge_in_the_end(lambda: opening.litter(first, stored, [*map(str, made())]))
        leftovers.an_hour_later(trial, bus, actor)
        again = self.then(OPEN, opening.CUT_SHORT)
        if again.ok:
            self.call("write", again["session"]["id"], input="<marker>")
        self.judge_in_the_end(
            lambda: opening.open_again(
                again, ["<marker>" in run.input for run in self.agents.runs() if run.alive]
            )
        )
        raise Derailed

    def race_opens(self, step: race.Pair) -> None:
        replies = self.run_pair(step.turns, OPEN, OPEN)
        # Every agent has to have started, or the end of the trial would miss it.
        self.wait(
            lambda: len(self.agents.runs()) >= len({each["session"]["id"] for each in replies if each.ok})
        )
        self.judge(opening.raced(replies))
        raise Derailed

    steps = SessionDriver.steps | performed_by(kill_host, cut_open_short, race_opens)


def _cut_opens_short(explorer: Explorer) -> None:
    def in_sessions(call: Call) -> bool:
        return call.changed.startswith(f"{BUS}/{record.DIRECTORY}/")

    few = [faults.KILL, faults.FAIL]
    hows = explorer.budget(few, few, [*faults.KILLS, *faults.ERRORS])
    faults.at_every_step(
        explorer, [], {}, hows, explorer.budget(in_sessions, scopes.is_shared, scopes.in_bus)
    )


def _kill_hosts(explorer: Explorer) -> None:
    for last in (KillHost("idle", then="close"), KillHost("printing"), KillHost("idle", then="open")):
        explorer.play(script(steps.Open(), last))


def _race(explorer: Explorer) -> None:
    where = explorer.budget(scopes.publishes, scopes.is_shared, scopes.is_shared)
    race.with_two_pauses(explorer, [], as_json(race.Pair()), first_at=where, both_at=where, alike=True)


CHECKS = [
    Check(
        "session.crash.host",
        SteppedSessionDriver,
        HOST_RULES,
        _kill_hosts,
        lambda connection: None if connection.target.owned else gate.NOT_OURS,
    ),
    faults.check(
        "session.crash.open", SteppedSessionDriver, [opening.CUT_SHORT, opening.NO_LITTER], _cut_opens_short
    ),
    faults.check("session.race.open", SteppedSessionDriver, [opening.ONE_IN_RACE], _race),
]
