"""The Host is a process of its own. It outlives its callers, it can be slow, and it can be gone."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from busspec.agentbus.records import Record
from busspec.agentbus.session import keyboard, lifecycle, output
from busspec.agentbus.session.keyboard import Heard
from busspec.agentbus.session.lifecycle import in_words, reports
from busspec.agentbus.session.record import ENDED, LIVE
from busspec.agentbus.session.state import Process, Session, Sessions, no_strays
from busspec.agentbus.sources import session_runtime
from busspec.harness import Reply
from busspec.model import Clauses, Holds, Reads
from busspec.rules import Rule, implied, must, should
from busspec.text import shown

# What a Session lives through.

DETACHED = must(
    "session.host.detached",
    "A Session outlives the process that opened it, and a later process can use it.",
    implied(
        session_runtime("Execution Session and PTY Runtime"), "the Host is detached and its record is on disk"
    ),
)
ABANDONED = should(
    "session.host.abandoned",
    "A caller that dies before it is answered does not end the Session.",
    follows=("session.host.detached",),
)
PAUSED = should(
    "session.host.paused",
    "A Host that is slow to answer is not taken for gone: a request waits or is refused, and the Session goes on.",
    f"{session_runtime('Lifecycle')} makes a transport failure `failed`, and does not say that a slow Host is one",
)
COPY = should(
    "session.copy.apart",
    "Nothing that is done in a copy of a project reads, types to or ends a Session of the original.",
    f"{session_runtime('Execution Session and PTY Runtime')} scopes reuse by root, and does not speak of copies",
)


class Checkup(NamedTuple):
    """Afterwards: the Session's status and, if that is live, what came of writing a marker."""

    status: Reply
    heard: Heard | None


def _goes_on(rule: Rule, session: Session, checkup: Checkup) -> Clauses:
    yield from lifecycle.still_live(rule, session, checkup.status)
    if checkup.heard:
        yield keyboard.arrives(rule, checkup.heard)


def after_new_caller(session: Session, checkup: Checkup) -> Clauses:
    """The process that opened it has been killed, or has turned to another project and back."""
    return _goes_on(DETACHED, session, checkup)


def after_abandoned_request(session: Session, checkup: Checkup) -> Clauses:
    return _goes_on(ABANDONED, session, checkup)


def during_pause(session: Session, reply: Reply) -> Clauses:
    """`status`, or `open` in its scope. The Host runs again in the end, so a request may wait for it."""
    same = reports(reply, *LIVE) and reply["session"]["id"] == session.id
    yield Holds(PAUSED, same or not reply.ok, f"{session}, live, or a refusal", reply.__str__)


def after_pause(session: Session, checkup: Checkup) -> Clauses:
    return _goes_on(PAUSED, session, checkup)


def started_in_pause() -> Clauses:
    yield no_strays(PAUSED)


def read_in_copy(session: Session, reply: Reply) -> Clauses:
    """The project was copied before the last line was printed. A copy may answer any request as it likes."""
    text = reply.get("output", "")
    yield Holds(COPY, output.last_line(session) not in text, "nothing printed since the copy", shown(text))


def after_copy(session: Session, checkup: Checkup) -> Clauses:
    yield from _goes_on(COPY, session, checkup)
    if checkup.heard and (text := checkup.heard.text) is not None:
        yield Holds(COPY, not text, "the original's process reads nothing", f"it reads {shown(text)}")


# A Host that is gone. Its record still says that it is live, and its pids may be anyone's by now.

LOST = must(
    "session.state.lost",
    "A Session whose Host is gone is not reported as live, even if its recorded pids are in use.",
    implied(
        session_runtime("Lifecycle"), "each live state says that the Host's process is starting or alive"
    ),
)
READ_ONLY = must("session.inspect.read-only", "`inspect` changes no record.", session_runtime("Lifecycle"))
OWN_PROCESS = must(
    "session.close.own-process",
    "No operation signals a process other than the Session's own and what that has started, whatever pid a"
    " record holds.",
    session_runtime("Platform and security boundary"),
)
HOST_KILLED = must(
    "session.crash.host",
    "Once a Session's Host is killed, the Session is reported as ended, and `open` starts another.",
    implied(
        session_runtime("Lifecycle"), "a transport failure is `failed`, and only a healthy Session is reused"
    ),
    follows=("session.state.lost", "session.open.replaces"),
)
NO_ORPHAN = should("session.crash.orphan", "A process that heeds SIGHUP does not outlive its killed Host.")


def ask_lost(verb: str, reply: Reply) -> Clauses:
    """Any request may be refused, and any but `inspect` may record the loss."""
    if verb not in ("resize", "interrupt"):  # their replies report no Session
        yield Holds(LOST, not reply.ok or reports(reply, *ENDED), "`failed`", in_words(reply))


def inspected(before: Mapping[str, Record | None], after: Mapping[str, Record | None]) -> Clauses:
    """The records that no Host writes, by id, around an `inspect`. None is a file that is gone, or no JSON object."""
    for session_id, was in before.items():
        old, new = was or {}, after[session_id] or {}
        changed = {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}
        yield Holds(READ_ONLY, not changed, "each record as it was", f"{session_id} now has {shown(changed)}")


def spares_strangers(state: Sessions) -> Clauses:
    """After any request, whether the record that holds a stranger's pid is live, ended or malformed."""
    if (got := state.stranger_got) is not None:
        yield Holds(OWN_PROCESS, not got, "no signal for the unrelated process", f"it was sent {got}")


def spares_others(state: Sessions, closed: Session) -> Clauses:
    """Of a `close`."""
    for each in state.sessions.values():
        if each.live and each.process.alive and each.number != closed.number:
            yield Reads(each.part("process"), partial(_spared, each))


def _spared(session: Session, after: Process) -> Clauses:
    spared = after.alive and after.interrupts == session.process.interrupts
    observed = "it was interrupted" if after.alive else "it was ended"
    yield Holds(OWN_PROCESS, spared, f"no signal for the process of {session}", observed)


def killed(status: Reply) -> Clauses:
    yield Holds(HOST_KILLED, reports(status, *ENDED), "`failed`", in_words(status))


def open_after_kill(session: Session, reply: Reply, started: bool) -> Clauses:
    """`session` is the one whose Host was killed, as it is by now. `started` says that a new process has."""
    fresh = reply.ok and reply["session"]["id"] != session.id and started
    yield Holds(HOST_KILLED, fresh, "a new Session from the next open", reply.__str__)
    yield Holds(NO_ORPHAN, not session.process.alive, "the process ends", "it still runs, with no Host")
