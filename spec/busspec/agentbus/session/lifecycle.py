"""A Session's life.

    starting ──> running ──> busy <──> idle        any of these ──> exited or failed

Input makes a Session `busy`, and a short quiet makes it `idle`. That says nothing about whether the agent is
working, so no *must* tells the four live states apart. The two ended states are final.
"""

from busspec.agentbus.records import Record
from busspec.agentbus.session.record import BUSY, EXITED, FAILED, IDLE, LIVE, RUNNING
from busspec.agentbus.sources import MCP, OVERVIEW, SESSION_RUNTIME
from busspec.rules import must, should

# Opening. Holding the agent's `session-AGENT` lock: resolve the executable, ask the Host of each matching
# record whether it is alive, and take the one that was active last. Start a Host only if there is none.

STARTS = must(
    "session.open.starts",
    "With no healthy match, `open` starts one process in the project's root, and reports a new Session.",
    SESSION_RUNTIME,
)
TERMINAL = should("session.open.terminal", "The process's input and output are a terminal.", SESSION_RUNTIME)
REUSES = must(
    "session.open.reuses", "`open` reuses a healthy matching Session, and starts nothing.", OVERVIEW
)
SCOPED = must(
    "session.open.scoped",
    "A Session is never reused for another project, another agent or another executable.",
    SESSION_RUNTIME,
)
REPLACES = must(
    "session.open.replaces", "An ended Session is never reused: `open` starts a new one.", SESSION_RUNTIME
)
REGISTERED = must(
    "session.open.registered",
    "`open` refuses an agent that is not registered with `INVALID_AGENT_CONFIG`.",
    SESSION_RUNTIME,
)
ONE_IN_RACE = should("session.race.open", "Two opens for one agent at the same time get the same Session.")
DETACHED = must(
    "session.host.detached",
    "A Session outlives the process that opened it, and a later one can use it.",
    SESSION_RUNTIME,
)
COPY = should(
    "session.copy.apart",
    "Nothing that is done in a copy of a project reads, types to or ends a Session of the original.",
    SESSION_RUNTIME,
)
CUT_SHORT = should(
    "session.crash.open",
    "After an `open` that is killed or whose disk fails, every record is whole, and the next `open` leaves the"
    " agent with one process, which can be written to.",
)
NO_LITTER = should(
    "session.crash.socket",
    "An `open` that fails leaves no socket that no record names, for none could remove it.",
)


def lock(agent: str) -> str:
    return f"session-{agent}"


def matches(record: Record, root: str, agent: str, executable: str) -> bool:
    """Arguments and Tasks are no part of a Session's scope."""
    scope = (record["cwd"], record["agent"], record.get("resolvedCommand"))
    return record["state"] in LIVE and scope == (root, agent, executable)


# States.

QUIET_MS = 350

HEALTHY = must(
    "session.state.healthy",
    "While its process runs, a Session is in a live state and gives that process's pid.",
    SESSION_RUNTIME,
)
WORKING = should(
    "session.state.busy",
    "A Session is `busy` at some time while it keeps getting input and printing, and never before any input.",
    SESSION_RUNTIME,
)
QUIET = should("session.state.idle", "A Session with no input or output becomes `idle`.", SESSION_RUNTIME)
ZERO = must(
    "session.state.exited", "A process that exits with 0 leaves its Session `exited`.", SESSION_RUNTIME
)
NON_ZERO = must(
    "session.state.failed",
    "A process that exits with a code other than 0 leaves its Session `failed`, with that code.",
    SESSION_RUNTIME,
)
KILLED = must(
    "session.state.killed",
    "A process that a signal kills, with no `close`, leaves its Session `failed`.",
    SESSION_RUNTIME,
)
CLOSED = must(
    "session.state.closed",
    "A process that ends when `close` interrupts it leaves its Session `exited`, whatever its exit code.",
    SESSION_RUNTIME,
)
UNSTARTED = must(
    "session.state.unstarted",
    "A program that cannot be started leaves no live Session: `open` refuses, or its Session becomes `failed`.",
    SESSION_RUNTIME,
)
LOST = must(
    "session.state.lost",
    "A Session whose Host is gone is not reported as live, even if its recorded pids are in use.",
    SESSION_RUNTIME,
)
HOST_KILLED = must(
    "session.crash.host",
    "Once a Session's Host is killed, the Session is reported as ended, and `open` starts another.",
    SESSION_RUNTIME,
)
NO_ORPHAN = should("session.crash.orphan", "A process that heeds SIGHUP does not outlive its killed Host.")
PAUSED = should(
    "session.host.paused",
    "A Host that is slow to answer is not taken for gone: a request waits or is refused, and the Session goes on.",
)
ABANDONED = should(
    "session.host.abandoned", "A caller that dies before it is answered does not end the Session."
)
NO_RETRY = must("session.state.no-retry", "Nothing but `open` starts a process.", OVERVIEW)
READ_ONLY = must("session.inspect.read-only", "`inspect` changes no record.", SESSION_RUNTIME)


def live_state(typed_to: bool, quiet_ms: int) -> str:
    return IDLE if quiet_ms >= QUIET_MS else BUSY if typed_to else RUNNING


def ended(exit_code: int | None, signal: str | None, *, closing: bool) -> Record:
    """What changes in the record when the process ends, with a code or by a signal."""
    clean = closing or exit_code == 0
    how = f"was killed by {signal}" if signal else f"exited with {exit_code}"
    return {
        "pid": None,
        "state": EXITED if clean else FAILED,
        "exitCode": exit_code,
        "signal": signal,
        "error": None if clean else f"the process {how}",
    }


def failed(error: str) -> Record:
    """The same, when the process could not start or its Host is gone. A slow Host is not gone."""
    return {"pid": None, "state": FAILED, "error": error}


# Closing. Each step is followed by a wait, which the end of the process cuts short.

ENDS = must(
    "session.close.ends",
    "`close` ends the process, even one that ignores every signal it can.",
    SESSION_RUNTIME,
)
GRACEFUL = must(
    "session.close.graceful", "Unless told otherwise, `close` interrupts the process first.", SESSION_RUNTIME
)
PATIENT = should(
    "session.close.patient",
    "A process that carries on after Ctrl-C gets the whole of a graceful `close`'s timeout.",
)
REMOVES = must("session.close.endpoint", "`close` removes the Host's socket.", SESSION_RUNTIME)
OWN_PROCESS = must(
    "session.close.own-process",
    "No operation signals a process that the Session's Host did not create, whatever pid a record holds.",
    MCP,
)
FINAL = should("session.close.again", "Closing an ended Session succeeds, and changes none of its facts.")

DEFAULT_CLOSE_MS = 2000


def closing_steps(graceful: bool, timeout_ms: int) -> list[tuple[str, int]]:
    wait_ms = min(max(timeout_ms, 100), 30_000)
    last_resort = [("SIGHUP", min(wait_ms, 2000)), ("SIGKILL", 5000)]
    return [("Ctrl-C", wait_ms), *last_resort] if graceful else last_resort
