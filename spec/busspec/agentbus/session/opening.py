"""`open`: reuse the agent's Session, or start one.

Holding the agent's `session-AGENT` lock: resolve the executable, ask the Host of each matching record whether it
is alive, and take the one that was active last. Start a Host only if there is none.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from busspec.agentbus.records import Record
from busspec.agentbus.session import adapters, executables, hosts, keyboard, lifecycle, record, refusal
from busspec.agentbus.session.keyboard import Heard
from busspec.agentbus.session.state import Session, Sessions, Setup, no_strays
from busspec.agentbus.sources import session_runtime
from busspec.harness import Reply
from busspec.model import Clauses, Holds, Reads
from busspec.rules import Rule, implied, must, should
from busspec.text import plural, shown

REGISTERED = must(
    "session.open.registered",
    "`open` refuses an agent that is not registered with `INVALID_AGENT_CONFIG`.",
    implied(
        session_runtime("Executable identity and configuration"),
        "the adapter and the executable come from the agent's entry",
    ),
)
REUSES = must(
    "session.open.reuses",
    "`open` reuses a healthy matching Session, and starts nothing.",
    session_runtime("Lifecycle"),
)
STARTS = must(
    "session.open.starts",
    "With no healthy match, `open` starts one process in the project's root, and reports a new Session.",
    session_runtime("Lifecycle"),
)
TERMINAL = should(
    "session.open.terminal",
    "A Session's process has a terminal for both its input and its output, or for neither.",
    f"{session_runtime('Platform and security boundary')}"
    " allows a terminal or pipes, and does not speak of one of each",
)
SCOPED = must(
    "session.open.scoped",
    "A Session is never reused for another project, another agent or another executable.",
    session_runtime("Execution Session and PTY Runtime"),
)
REPLACES = must(
    "session.open.replaces",
    "An ended Session is never reused: `open` starts a new one.",
    implied(session_runtime("Lifecycle"), "`open` reuses only a healthy Session"),
)


class Open(NamedTuple):
    agent: str
    prompt: str = ""


def open_session(state: Sessions, ask: Open, reply: Reply, heard: Heard | None = None) -> Clauses:
    """`heard` is what the process then read, if the reply names a Session that has one."""
    setup = state.setups.get(ask.agent)
    if setup is None:
        yield from refusal(REGISTERED, reply, "INVALID_AGENT_CONFIG")
    elif rule := _misconfigured(state, setup):
        yield Holds(rule, not reply.ok, "a refusal", reply.__str__)
        yield no_strays(rule)
    elif not setup.command.runs:
        yield from executables.cannot_run(setup.command, reply)
    else:
        if state.has_malformed_record and setup.command.kind == "plain" and not setup.is_template:
            yield Holds(record.ISOLATED, reply.ok, "a Session", reply.__str__)
            if not reply.ok:
                return
        match = state.match(ask.agent)
        yield from _reuse(match, ask, reply, heard) if match else _start(state, ask, reply, heard)


def _misconfigured(state: Sessions, setup: Setup) -> Rule | None:
    if not setup.adapter_exists:
        return adapters.KNOWN
    return None if setup.project or state.user_file_usable else executables.DAMAGED


def _reuse(match: Session, ask: Open, reply: Reply, heard: Heard | None) -> Clauses:
    reused = reply.ok and reply["session"]["id"] == match.id and reply["reused"]
    yield Holds(REUSES, reused, f"{match}, with `reused` true", reply.__str__)
    if reused and heard:
        yield from keyboard.prompted(ask.prompt, [], heard)
        yield no_strays(REUSES)


def _start(state: Sessions, ask: Open, reply: Reply, heard: Heard | None) -> Clauses:
    setup = state.setups[ask.agent]
    indirect = setup.command.kind == "indirect"
    if indirect:
        yield Holds(executables.ORDINARY, reply.ok, "a Session", reply.__str__)
    # The documents let it refuse arguments that hold `{prompt}`, as being meant for one run only.
    if reply.ok or not (indirect or setup.is_template):
        yield Holds(STARTS, reply.ok, "a new Session", reply.__str__)
    if not reply.ok:
        return

    old, hostless = state.named(reply["session"]["id"]), reply["session"]["id"] in state.lost
    if any(each.live for each in state.sessions.values()):
        yield Holds(SCOPED, not (old and old.live), "a new Session", f"{old}")
    if state.in_scope(ask.agent) or (old and not old.live):
        yield Holds(REPLACES, not old or old.live, "a new Session", f"{old}, which has ended")
    if state.lost:
        yield Holds(hosts.LOST, not hostless, "a new Session", "one that has no Host")
    if old or hostless:
        return

    yield Holds(STARTS, not reply["reused"], "`reused` false", "it is true")
    if not ask.prompt:
        yield from lifecycle.before_any_input(reply)
    yield Reads(("sessions", len(state.sessions) + 1), partial(_started, setup, ask, heard))


def _started(setup: Setup, ask: Open, heard: Heard | None, session: Session | None) -> Clauses:
    yield Holds(STARTS, session, "a process", "none was started")
    if not (session and heard):
        return
    process = session.process
    yield Holds(STARTS, process.cwd == session.root, f"the working directory {session.root}", process.cwd)
    yield Holds(TERMINAL, not process.half_on_terminal, "a terminal for both, or pipes", "one of each")
    yield from executables.started(setup, process)
    if process.program == setup.command.program:
        yield from adapters.filled_in(setup, ask.prompt, session)
        yield from keyboard.prompted(ask.prompt, process.args, heard)
        yield no_strays(STARTS)
        yield from record.written(session, setup.command)


def open_in_copy(state: Sessions, reply: Reply) -> Clauses:
    """In a copy of the project, whose records are the original's. It may refuse."""
    if reply.ok:
        foreign = reply["reused"] and state.named(reply["session"]["id"])
        yield Holds(SCOPED, not foreign, "a Session of the copy's own", reply.__str__)


# Two opens at once, and one that is cut short.

ONE_IN_RACE = should(
    "session.race.open",
    "Two opens for one agent at the same time get the same Session.",
    follows=("session.open.reuses",),
)
CUT_SHORT = should(
    "session.crash.open",
    "After an `open` that is killed or whose disk fails, every record is whole, and the next `open` leaves the"
    " agent with one process, which can be written to.",
    follows=("session.state.lost",),
)
NO_LITTER = should(
    "session.crash.socket",
    "An `open` that fails leaves no socket that no record names, for none could remove it.",
)


def raced(replies: Sequence[Reply]) -> Clauses:
    """Either may be refused."""
    if ids := {reply["session"]["id"] for reply in replies if reply.ok}:
        yield Holds(ONE_IN_RACE, len(ids) == 1, "1 Session", plural(len(ids), "Session"))


def cut_short(stored: Mapping[str, Record | None]) -> Clauses:
    """`stored` has the records by id, with None for a file that is no JSON object."""
    torn = [name for name, found in stored.items() if found is None]
    yield Holds(CUT_SHORT, not torn, "every record is whole", f"these are not: {shown(torn)}")


def litter(reply: Reply | None, stored: Mapping[str, Record | None], sockets: Collection[str]) -> Clauses:
    """`sockets` are those that it made and that are still there. One that was killed, with no reply, is excused."""
    if reply and not reply.ok:
        named = {str(found.get("endpoint")) for found in stored.values() if found}
        yield Holds(NO_LITTER, named.issuperset(sockets), "no socket without a record", "one stays")


def open_again(reply: Reply, reached: Sequence[bool]) -> Clauses:
    """`reached` says, for each of the agent's processes that runs, whether a line written to the Session got there."""
    yield Holds(CUT_SHORT, reply.ok, "a Session from the next open", reply.__str__)
    if reply.ok:
        observed = f"{len(reached)} run, and {sum(reached)} got it"
        yield Holds(CUT_SHORT, list(reached) == [True], "one process, which gets a line", observed)


def answerable(state: Sessions) -> Rule | None:
    """The rule that is broken if a request now breaks or kills the implementation. None leaves it to `ANSWERS`."""
    if any(each.paused for each in state.sessions.values()):
        return hosts.PAUSED
    return None if state.user_file_usable else executables.DAMAGED
