"""A Session's life.

    starting ──> running ──> busy <──> idle        any of these ──> exited or failed

Input makes a Session `busy`, and a short quiet makes it `idle`. That says nothing about whether the agent is
working, so no *must* tells the four live states apart. The two ended states are final.
"""

from collections.abc import Sequence
from typing import NamedTuple

from busspec.agentbus.session import record
from busspec.agentbus.session.record import BUSY, ENDED, EXITED, FAILED, IDLE, LIVE, STARTING
from busspec.agentbus.session.state import Ending, Session
from busspec.agentbus.sources import session_runtime
from busspec.harness import Reply
from busspec.model import ANY, Becomes, Clauses, Holds
from busspec.rules import Rule, implied, must, should

DEFAULT_CLOSE_MS = 2000
"""How long `close` gives a process, unless it is told."""


def reports(reply: Reply, *states: str) -> bool:
    return reply.ok and reply["session"]["state"] in states


def ending_in(reply: Reply) -> Ending:
    if not reply.ok:
        return Ending(f"refused with {reply.error}")
    return Ending(reply["session"]["state"], reply["session"].get("exitCode"))


def in_words(reply: Reply) -> str:
    if not reply.ok:
        return str(reply)
    session = reply["session"]
    facts = [f"{key} {session[key]}" for key in ("exitCode", "signal") if session.get(key) is not None]
    return ", ".join([f"`{session['state']}`", *facts])


# While the process runs.

HEALTHY = must(
    "session.state.healthy",
    "While its process runs, a Session is in a live state and gives that process's pid.",
    session_runtime("Lifecycle"),
)


def status(session: Session, reply: Reply) -> Clauses:
    if session.live:
        yield from still_live(HEALTHY, session, reply)
    elif session.ending:
        yield from as_it_ended(record.READ, session.ending, reply)


def still_live(rule: Rule, session: Session, reply: Reply) -> Clauses:
    """`rule` is the one that speaks of whatever the Session has just been through."""
    process = session.process
    live = reports(reply, *LIVE) and process.alive
    observed = in_words(reply) + ("" if process.alive else "; the process has ended")
    yield Holds(rule, live, f"{session} is live", observed)
    if live and not reports(reply, STARTING):
        pid = reply["session"].get("pid")  # an ancestor's will do: the agent may run under a wrapper
        yield Holds(HEALTHY, pid in process.pids, f"the pid {process.pids[0]}", f"the pid {pid}")


def as_it_ended(rule: Rule, ending: Ending, reply: Reply) -> Clauses:
    expected = f"`{ending.state}`, exitCode {ending.exit_code}, as before"
    yield Holds(rule, ending_in(reply) == ending, expected, in_words(reply))


# No instant is judged: a state only has to be reached, for as long as its cause lasts.

WORKING = should(
    "session.state.busy",
    "A Session is `busy` at some time while it keeps getting input and printing, and never before any input.",
    f"{session_runtime('Lifecycle')} defines `busy`, and does not say how long it shows",
)
QUIET = should(
    "session.state.idle",
    "A Session that has had input becomes `idle` once there is no more input or output.",
    f"{session_runtime('Lifecycle')} defines `idle`, and does not say how soon it comes",
)


def before_any_input(reply: Reply) -> Clauses:
    yield Holds(WORKING, not reports(reply, BUSY), "another state, since it has had no input", "`busy`")


def kept_busy(replies: Sequence[Reply]) -> Clauses:
    """The replies to `write` and `status`, while the process keeps getting input and printing."""
    seen = any(reports(each, BUSY) for each in replies)
    yield Holds(WORKING, seen, "`busy`, at some time", in_words(replies[-1]))


def left_quiet(reply: Reply) -> Clauses:
    yield Holds(QUIET, reports(reply, IDLE), "`idle`, in the end", in_words(reply))


# When the process ends of its own accord, or never starts.

ZERO = must(
    "session.state.exited",
    "A process that exits with 0 leaves its Session `exited`.",
    session_runtime("Lifecycle"),
)
NON_ZERO = must(
    "session.state.failed",
    "A process that exits with a code other than 0 leaves its Session `failed`, with that code.",
    session_runtime("Lifecycle"),
)
KILLED = must(
    "session.state.killed",
    "A process that a signal kills, with no `close`, leaves its Session `failed`.",
    implied(session_runtime("Lifecycle"), "only an exit with 0 or a clean close is `exited`"),
)
UNSTARTED = must(
    "session.state.unstarted",
    "A program that cannot be started leaves no live Session: `open` refuses, or its Session becomes `failed`.",
    session_runtime("Lifecycle"),
)


class End(NamedTuple):
    code: int | None
    """The process's exit code, or None if a signal kills it."""


def end(session: Session, ask: End) -> Clauses:
    ending = session.part("ending")
    if ask.code is None:
        yield Becomes(KILLED, ending, [Ending(FAILED, ANY)], "`failed`")
    elif ask.code == 0:
        yield Becomes(ZERO, ending, [Ending(EXITED, ANY)], "`exited`")
    else:
        yield Becomes(NON_ZERO, ending, [Ending(FAILED, ask.code)], f"`failed`, exitCode {ask.code}")


def never_started(opened: Reply, statuses: Sequence[Reply]) -> Clauses:
    """`statuses` are of each Session that an `open` named or recorded, for a program that cannot be started."""
    allowed = (
        (FAILED,) if opened.ok else ENDED
    )  # after a refusal, how it ended is the implementation's to say
    wrong = [in_words(each) for each in statuses if each.ok and not reports(each, *allowed)]
    yield Holds(UNSTARTED, not wrong, "no Session, or one that has failed", "; ".join(wrong))
