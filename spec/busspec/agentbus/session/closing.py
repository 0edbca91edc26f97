"""`close`: interrupt the process, give it time, and then end it by any means."""

from functools import partial
from typing import Literal, NamedTuple

from busspec.agentbus.session import lifecycle
from busspec.agentbus.session.record import EXITED
from busspec.agentbus.session.state import Ending, Session
from busspec.agentbus.sources import mcp, session_runtime
from busspec.harness import Reply
from busspec.model import ANY, Becomes, Clauses, Holds, Reads
from busspec.rules import must, should

UNSAID = (
    f"{session_runtime('Platform and security boundary')} keeps signals from other processes than the Host's, and"
    " does not say what becomes of those that the agent starts; they would go on changing files"
)

ENDS = must(
    "session.close.ends",
    "`close` ends the Session's process, even one that ignores every signal it can.",
    session_runtime("Lifecycle"),
)
CHILDREN = should(
    "session.close.children",
    "`close` ends the children that the Session's process has in its process group.",
    UNSAID,
    follows=("session.close.ends",),
)
JOBS = should(
    "session.close.jobs",
    "`close` ends the jobs on the Session's terminal that have process groups of their own, as a shell's have.",
    UNSAID,
    follows=("session.close.ends", "session.close.children"),
)
GRACEFUL = must(
    "session.close.graceful",
    "Unless told otherwise, `close` interrupts the process first.",
    session_runtime("Lifecycle"),
)
PATIENT = should(
    "session.close.patient",
    "A process that carries on after Ctrl-C gets the whole of a graceful `close`'s timeout.",
    f"{mcp('Tools')} names `timeoutMs`, and does not say what it times",
    follows=("session.close.graceful",),
)
CLOSED = must(
    "session.state.closed",
    "A process that ends when `close` interrupts it leaves its Session `exited`, whatever its exit code.",
    session_runtime("Lifecycle"),
    follows=("session.close.ends",),
)
REMOVES = must("session.close.endpoint", "`close` removes the Host's socket.", session_runtime("Lifecycle"))
FINAL = should("session.close.again", "Closing an ended Session succeeds, and changes none of its facts.")

Answer = int | Literal["ignore", "resist"]
"""What a process does on Ctrl-C: exit with this code, or carry on, or carry on and ignore every signal it can."""


class Close(NamedTuple):
    graceful: bool = True
    timeout_ms: int = lifecycle.DEFAULT_CLOSE_MS


def close(session: Session, ask: Close, answer: Answer, lasted_ms: int) -> Clauses:
    """Of a live Session. The process had ended `lasted_ms` after the request, or sooner. Any reply will do."""
    if ask.graceful and answer == "ignore":
        patient = lasted_ms >= 0.9 * ask.timeout_ms  # timers are coarse
        yield Holds(PATIENT, patient, f"{ask.timeout_ms} ms to end", f"it had ended within {lasted_ms} ms")
    yield Reads(session.part(), partial(_closed, session, ask.graceful and isinstance(answer, int)))


def _closed(session: Session, obliging: bool, after: Session) -> Clauses:
    """How a Session is reported is left open, unless Ctrl-C was enough to end its process."""
    yield Holds(ENDS, not after.process.alive, "the process ends")
    if after.process.alive:
        return
    if obliging:
        interrupted = after.process.interrupts > session.process.interrupts
        yield Holds(GRACEFUL, interrupted, "Ctrl-C", "it was ended without one")
        if interrupted:
            yield Becomes(CLOSED, session.part("ending"), [Ending(EXITED, ANY)], "`exited`")
    if session.socket:
        yield Holds(REMOVES, not after.socket, "no socket", "it stays")


def leaves_no_child(has_one: bool, *, job: bool = False) -> Clauses:
    """Some time after `close` has ended a process that had a child. A daemon, which leaves the terminal, may stay."""
    yield Holds(JOBS if job else CHILDREN, not has_one, "the child ends too", "it is still running")


def close_again(session: Session, reply: Reply) -> Clauses:
    if session.ending:
        yield from lifecycle.as_it_ended(FINAL, session.ending, reply)


def close_after_kill(reply: Reply, socket_stays: bool | None) -> Clauses:
    """Of a Session whose Host was killed, and so could not remove its socket. None if it had none."""
    if reply.ok and socket_stays is not None:
        yield Holds(REMOVES, not socket_stays, "no socket", "it stays")
