"""Killing a Session's Host, an open that is cut short, and two opens at once."""

from contextlib import suppress
from pathlib import Path

import psutil

from buscheck.agentbus import leftovers, scopes
from buscheck.agentbus.session import opening, pausing
from buscheck.agentbus.session.world import World, state_of
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check
from buscheck.engine.trial import Derailed
from buscheck.stepping import faults, gate, race
from buscheck.stepping.actor import Request
from buscheck.stepping.calls import Call
from busspec.agentbus import records
from busspec.agentbus.queue.layout import BUS
from busspec.agentbus.session import lifecycle, record

HOST_RULES = [lifecycle.HOST_KILLED, lifecycle.NO_ORPHAN]
OPEN_RULES = [lifecycle.CUT_SHORT, lifecycle.NO_LITTER]
RULES = [*HOST_RULES, *OPEN_RULES, lifecycle.ONE_IN_RACE]

OPEN = Request("open a Session for ann", "session.open", {"agent": "ann"}, patience=10)
HOST_SOCKETS = "coordinate-agents-*.sock"
MOMENTS = ("idle", "printing")


class SteppedSessions(race.Racing):
    name = "session.stepped"

    def start(self) -> None:
        self._world = World(self.trial)
        self.scope = scopes.bus(self._world.project)

    def apply(self, step: Step) -> None:
        if step["op"] == "open":
            opening.open_session(self._world, {})
            return
        {"race": self._race, "kill-host": self._kill_host}.get(step["op"], self._cut_short)(step)
        raise Derailed

    def _kill_host(self, step: Step) -> None:
        trial, world = self.trial, self._world
        session = world.pick(step, live=True)
        if not (host := pausing.own_host(world, session, *HOST_RULES)):
            return
        trial.say(f"Kill the Host of {session} while its process is {step['while']}.")
        trial.tally("crash points")
        with suppress(psutil.Error):
            if step["while"] == "printing":
                world.agents.order(session.run, {"do": "print", "text": "line {n}\n", "times": 2000})
            host.kill()
        reply = world.settled(session)
        ended = reply.ok and reply["session"]["state"] in record.ENDED
        trial.check(lifecycle.HOST_KILLED, ended, "`failed`", state_of(reply))
        again = trial.call(OPEN.op, OPEN.fields, patience=OPEN.patience, blame=lifecycle.HOST_KILLED)
        started = again.ok and again["session"]["id"] != session.id and world.wait(world.strays)
        trial.check(lifecycle.HOST_KILLED, started, "a new Session from the next open", again.__str__)
        gone = world.wait(lambda: not session.run.alive)
        trial.check(lifecycle.NO_ORPHAN, gone, "the process ends", "it still runs, with no Host")

    def _cut_short(self, step: Step) -> None:
        trial, world, bus = self.trial, self._world, self._world.project / BUS
        held: list[set[Path]] = []

        def made() -> set[Path]:
            return {path for path in set[Path]().union(*held).difference(*held[:1]) if path.is_socket()}

        def look(call: Call | None) -> None:
            if call:
                held.append({path for path in pausing.sockets_of(call.thread) if path.match(HOST_SOCKETS)})

        @trial.cleanup.callback
        def sweep() -> None:
            """No target can remove a socket that it was killed before recording."""
            for path in made():
                path.unlink(missing_ok=True)

        trial.cleanup.callback(world.agents.end_all)
        actor, first = self.strike(OPEN, step["op"], step.get("at", -1), look)
        stored = {path.name: records.read(path.read_bytes()) for path in bus.glob("sessions/session_*.json")}
        torn = [name for name, found in stored.items() if found is None]
        trial.equal(lifecycle.CUT_SHORT, "records that are not whole:", [], torn)
        if first and not first.ok:
            named = {str(found.get("endpoint")) for found in stored.values() if found}
            tidy = world.wait(lambda: named.issuperset(map(str, made())))
            trial.check(lifecycle.NO_LITTER, tidy, "no socket without a record", "one stays")
        if leftovers.locks_in(bus):
            actor.kill()
        leftovers.age_locks(bus)
        self._open_again()

    def _open_again(self) -> None:
        trial, world, rule = self.trial, self._world, lifecycle.CUT_SHORT
        reply = trial.call(OPEN.op, OPEN.fields, patience=OPEN.patience, blame=rule)
        trial.timeline.append(["later", f"{OPEN.words} -> {state_of(reply)}"])
        if not trial.check(rule, reply.ok, "a Session from the next open", reply.__str__):
            return
        world.call("write", reply["session"]["id"], input="<marker>")

        def heard() -> list[bool]:
            return ["<marker>" in run.input for run in world.agents.runs() if run.alive]

        world.wait(lambda: heard() == [True])
        trial.equal(rule, "for each process that runs, whether it got a line:", [True], heard())

    def _race(self, step: Step) -> None:
        replies = self.run_pair(step["turns"], OPEN, OPEN)
        sessions = {reply["session"]["id"] for reply in replies if reply.ok}
        # Every agent has to have started, or the end of the trial would miss it.
        self._world.wait(lambda: len(self._world.agents.runs()) >= len(sessions))
        if sessions:
            self.trial.equal(lifecycle.ONE_IN_RACE, "Sessions opened:", 1, len(sessions))


def _cut_opens_short(explorer: Explorer) -> None:
    hows = explorer.budget(
        [faults.KILL, faults.FAIL], [faults.KILL, faults.FAIL], [*faults.KILLS, *faults.ERRORS]
    )
    where = explorer.budget(_is_in_sessions, scopes.is_shared, scopes.in_bus)
    faults.at_every_step(explorer, [], {}, hows, where)


def _is_in_sessions(call: Call) -> bool:
    return call.changed.startswith(f"{BUS}/{record.DIRECTORY}/")


def _kill_hosts(explorer: Explorer) -> None:
    for moment in MOMENTS:
        explorer.play([{"op": "open"}, {"op": "kill-host", "while": moment}])


def _race(explorer: Explorer) -> None:
    where = explorer.budget(scopes.publishes, scopes.is_shared, scopes.is_shared)
    race.with_two_pauses(explorer, [], {"op": "race"}, first_at=where, both_at=where, alike=True)


CHECKS = [
    Check(
        "session.crash.host",
        SteppedSessions,
        HOST_RULES,
        _kill_hosts,
        lambda connection: None if connection.target.owned else gate.NOT_OURS,
    ),
    faults.check("session.crash.open", SteppedSessions, OPEN_RULES, _cut_opens_short),
    faults.check("session.race.open", SteppedSessions, [lifecycle.ONE_IN_RACE], _race),
]
