"""Killing a Session's Host, and two opens at once."""

from contextlib import suppress

import psutil

from buscheck.agentbus import scopes
from buscheck.agentbus.session import opening
from buscheck.agentbus.session.world import World, state_of
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check
from buscheck.engine.trial import Derailed
from buscheck.stepping import faults, gate, race
from buscheck.stepping.actor import Request
from busspec.agentbus.session import lifecycle, record

RULES = [lifecycle.HOST_KILLED, lifecycle.NO_ORPHAN, lifecycle.ONE_IN_RACE]

OPEN = Request("open a Session for ann", "session.open", {"agent": "ann"}, patience=10)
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
        self._race(step) if step["op"] == "race" else self._kill_host(step)
        raise Derailed

    def _kill_host(self, step: Step) -> None:
        trial, world = self.trial, self._world
        session = world.pick(step, live=True)
        host = session.run.host
        if host is None or not trial.connection.target.started(host):
            trial.skip("the agent's parent is no Host that the suite can tell is the target's", *RULES[:2])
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

    def _race(self, step: Step) -> None:
        replies = self.run_pair(step, OPEN, OPEN)
        sessions = {reply["session"]["id"] for reply in replies if reply.ok}
        # Every agent has to have started, or the end of the trial would miss it.
        self._world.wait(lambda: len(self._world.agents.runs()) >= len(sessions))
        if sessions:
            self.trial.equal(lifecycle.ONE_IN_RACE, "Sessions opened:", 1, len(sessions))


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
        RULES[:2],
        _kill_hosts,
        lambda connection: None if connection.target.owned else gate.NOT_OURS,
    ),
    faults.check("session.race.open", SteppedSessions, [lifecycle.ONE_IN_RACE], _race),
]
