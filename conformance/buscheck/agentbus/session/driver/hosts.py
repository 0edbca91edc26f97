"""Steps that a Session has to live through: a new caller, a Host that stands still, and a copy of its project."""

import shutil
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from buscheck.agentbus.session.driver import steps, streams
from buscheck.agentbus.session.driver.core import ProjectDriver
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from buscheck.errors import NoVerdict
from busspec.agentbus.session import hosts, lifecycle, opening
from busspec.agentbus.session.state import Session

LONGEST_SECONDS = 60
LONGEST_BACKLOG = 5000
ABANDON_SECONDS = 0.5
NO_HOST = "the agent's parent is no Host that the suite can tell is the target's"


def new_caller(driver: ProjectDriver, step: steps.NewCaller) -> None:
    if step.op == "restart":
        driver.trial.say("Kill the target and start it again.")
        driver.trial.restart()
    else:
        other = "second project" if driver.state.root.endswith("first project") else "first project"
        driver.trial.say(f"Turn to the {other}.")
        driver.enter(driver.trial.root / other)
    for session in driver.state.live_here:
        driver.check_up(session, hosts.after_new_caller)


def own_host(driver: ProjectDriver, session: Session) -> psutil.Process | None:
    """The Session's Host, if it is the suite's to signal."""
    host = driver.runs[session.number].host
    return host if host and driver.trial.connection.target.started(host) else None


@contextmanager
def _paused(driver: ProjectDriver, session: Session, host: psutil.Process, seconds: float) -> Iterator[None]:
    def wake() -> None:
        with suppress(psutil.Error):
            host.resume()

    alarm = threading.Timer(seconds, wake)
    driver.update(session, paused=True)
    try:
        with suppress(psutil.Error):
            host.suspend()
            driver.wait(lambda: host.status() == psutil.STATUS_STOPPED)
        alarm.start()
        yield
    finally:
        alarm.cancel()
        wake()
        driver.update(session, paused=False)


def pause(driver: ProjectDriver, step: steps.Pause) -> None:
    session, seconds = driver.pick(step.pick), min(step.ms / 1000, LONGEST_SECONDS)
    if step.verb == "open" and driver.state.match(session.agent) != session:
        raise NotApplicable
    if not (host := own_host(driver, session)):
        driver.trial.skip(NO_HOST, hosts.PAUSED)
        return
    backlog = ", fill its socket's backlog" if step.crowded else ""
    driver.trial.say(f"Pause the Host of {session} for up to {seconds:g} s{backlog}, and call `{step.verb}`:")
    with _paused(driver, session, host, seconds):
        if step.crowded and (named := driver.observe_files(session).socket):
            _fill_backlog(Path(named.path), host)
        session_id, agent = (None, session.agent) if step.verb == "open" else (session.id, None)
        reply = driver.call(step.verb, session_id, seconds, agent=agent)
    driver.trial.say(f"{lifecycle.in_words(reply)}. Then it runs again.")
    if not driver.judge(hosts.during_pause(session, reply)):
        raise Derailed
    driver.wait(lambda: driver.call("status", session.id).ok)  # the Host has its backlog to get through
    if not driver.check_up(session, hosts.after_pause):
        raise Derailed
    driver.observe_strays()
    driver.judge(hosts.started_in_pause())


def sockets_of(pid: int) -> set[Path]:
    """The socket files that a process, or a thread's process, has bound."""
    with suppress(psutil.Error):
        paths = {Path(str(each.laddr)) for each in psutil.Process(pid).net_connections("unix")}
        return {path for path in paths if path.is_absolute()}
    return set()


def _fill_backlog(path: Path, host: psutil.Process) -> None:
    """As callers that gave up would: on Linux, a connection keeps its place after it is closed."""
    with suppress(OSError):
        # The record is the target's word, so connect only if the Host itself holds that socket.
        for _ in range(LONGEST_BACKLOG if sys.platform == "linux" and path in sockets_of(host.pid) else 0):
            with socket.socket(socket.AF_UNIX) as caller:
                caller.setblocking(False)
                caller.connect(str(path))


def abandon(driver: ProjectDriver, step: steps.Abandon) -> None:
    """The pause makes sure that the caller is dead by the time that the Host answers."""
    trial, session = driver.trial, driver.pick(step.pick)
    if not (host := own_host(driver, session)):
        trial.skip(NO_HOST, hosts.ABANDONED)
        return
    trial.say(f"Pause the Host of {session}, call `status` from a second process, and kill that caller.")
    caller = trial.another_link()
    with _paused(driver, session, host, LONGEST_SECONDS):
        with suppress(NoVerdict):
            caller.call("session.status", {"session": session.id}, ABANDON_SECONDS)
            trial.skip("the target answers without waiting for its Host", hosts.ABANDONED)
            raise Derailed
        caller.kill()
    driver.wait(lambda: driver.call("status", session.id).ok)
    if not driver.check_up(session, hosts.after_abandoned_request):
        raise Derailed


def use_copy(driver: ProjectDriver, step: steps.Copy) -> None:
    session, project = driver.pick(step.pick), Path(driver.state.root)
    driver.trial.say(f"Copy the project while {session} runs, and in the copy call {', '.join(step.verbs)}.")
    driver.enter(
        project
    )  # a Session that cannot outlast turning to a project at all is another rule's matter
    if not driver.check_up(session, hosts.after_new_caller):
        return
    copy = driver.trial.root / f"{project.name}, copy {next(driver.serials)}"
    with suppress(
        shutil.Error
    ):  # it names the sockets and the files that went meanwhile, and copies the rest
        shutil.copytree(project, copy, symlinks=True, ignore=_passing)
    streams.print_and_inspect(driver, session)
    driver.trial.open(root=str(copy), home=str(driver.home))
    for verb in step.verbs:
        if verb == "read":
            driver.judge(hosts.read_in_copy(driver.update(session), driver.call("read", session.id)))
        elif verb == "write":
            driver.call("write", session.id, input="This is for the copy.")
        elif verb == "close":
            driver.call("close", session.id, driver.patience, timeout_ms=100)
        else:
            reply = driver.call("open", None, agent=session.agent)
            # Were its process to start later, it would seem to have started unasked.
            driver.lost_track |= reply.ok and not reply["reused"] and not driver.wait(driver.observe_strays)
            driver.judge(opening.open_in_copy(driver.state, reply))
    driver.enter(project)
    driver.check_up(session, hosts.after_copy)


def _passing(directory: str, names: list[str]) -> list[str]:
    return names if Path(directory).name in ("locks", "tmp") else []


STEPS = performed_by(new_caller, pause, abandon, use_copy)
