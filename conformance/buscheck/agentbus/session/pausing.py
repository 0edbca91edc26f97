"""A Host that stands still for a while, as on a machine that is swapping."""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from buscheck.agentbus.session import ending, writing
from buscheck.agentbus.session.world import Session, World, state_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.errors import NoVerdict
from busspec.agentbus.session import lifecycle, record
from busspec.rules import Rule

LONGEST_SECONDS = 60
LONGEST_BACKLOG = 5000
ABANDON_SECONDS = 0.5


def own_host(world: World, session: Session, *rules: Rule) -> psutil.Process | None:
    """The Session's Host, if it is the suite's to signal. If not, these rules are skipped."""
    host = session.run.host
    if host is None or not world.trial.connection.target.started(host):
        world.trial.skip("the agent's parent is no Host that the suite can tell is the target's", *rules)
        return None
    return host


def pause_host(world: World, step: Step) -> None:
    """The Host wakes after `ms`, or once `verb` is answered. So a target may wait for it, or refuse."""
    trial, session, verb = world.trial, world.pick(step, live=True), step.get("verb", "status")
    seconds, crowded = min(step.get("ms", 100) / 1000, LONGEST_SECONDS), step.get("crowded", False)
    _, agent, program = session.scope
    if verb == "open" and world.setups[agent].program != program:
        raise NotApplicable
    if not (host := own_host(world, session, lifecycle.PAUSED)):
        return
    backlog = ", fill its socket's backlog" if crowded else ""
    trial.say(f"Pause the Host of {session} for up to {seconds:g} s{backlog}, and call `{verb}`:")
    op, fields = ("open", {"agent": agent}) if verb == "open" else ("status", {"session": session.id})
    with _paused(world, host, seconds):
        if crowded:
            _fill_backlog(world, session, host)
        reply = trial.call(f"session.{op}", fields, patience=seconds, blame=lifecycle.PAUSED)
    trial.say(f"{state_of(reply)}. Then it runs again.")
    held = not reply.ok or (reply["session"]["id"] == session.id and reply["session"]["state"] in record.LIVE)
    if not trial.check(lifecycle.PAUSED, held, f"{session}, live, or a refusal", reply.__str__):
        raise Derailed
    _check_goes_on(world, session, lifecycle.PAUSED)
    trial.equal(lifecycle.PAUSED, "programs started:", [], [run.name for run in world.strays()])


def abandon_request(world: World, step: Step) -> None:
    """The pause makes sure that the caller is dead by the time that the Host answers."""
    trial, session = world.trial, world.pick(step, live=True)
    if not (host := own_host(world, session, lifecycle.ABANDONED)):
        return
    trial.say(f"Pause the Host of {session}, call `status` from a second process, and kill that caller.")
    caller = trial.another_link()
    with _paused(world, host, LONGEST_SECONDS):
        with suppress(NoVerdict):
            caller.call("session.status", {"session": session.id}, ABANDON_SECONDS)
            trial.skip("the target answers without waiting for its Host", lifecycle.ABANDONED)
            raise Derailed
        caller.kill()
    _check_goes_on(world, session, lifecycle.ABANDONED)


def _check_goes_on(world: World, session: Session, rule: Rule) -> None:
    world.wait(lambda: world.call("status", session).ok)  # the Host has its backlog to get through
    if not ending.check_healthy(world, session, rule):
        raise Derailed
    writing.newly_heard(world, session, rule)


@contextmanager
def _paused(world: World, host: psutil.Process, seconds: float) -> Iterator[None]:
    def wake() -> None:
        with suppress(psutil.Error):
            host.resume()

    alarm = threading.Timer(seconds, wake)
    try:
        with suppress(psutil.Error):
            host.suspend()
            world.wait(lambda: host.status() == psutil.STATUS_STOPPED)
        alarm.start()
        yield
    finally:
        alarm.cancel()
        wake()


def sockets_of(pid: int) -> set[Path]:
    """The socket files that a process, or a thread's process, has bound."""
    with suppress(psutil.Error):
        paths = {Path(str(each.laddr)) for each in psutil.Process(pid).net_connections("unix")}
        return {path for path in paths if path.is_absolute()}
    return set()


def _fill_backlog(world: World, session: Session, host: psutil.Process) -> None:
    """As callers that gave up would: on Linux, a connection keeps its place after it is closed."""
    path = ending.socket_of(world, session)
    with suppress(OSError):
        # The record is the target's word, so connect only if the Host itself holds that socket.
        if sys.platform == "linux" and path in sockets_of(host.pid):
            for _ in range(LONGEST_BACKLOG):
                with socket.socket(socket.AF_UNIX) as caller:
                    caller.setblocking(False)
                    caller.connect(str(path))
