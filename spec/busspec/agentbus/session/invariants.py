"""What holds between requests: of the processes, and of a record that is found on disk with no history."""

from collections.abc import Iterator

from busspec.agentbus.redaction import redact_arguments
from busspec.agentbus.session import hosts, lifecycle, record
from busspec.agentbus.session.state import Sessions, Stored, no_strays
from busspec.agentbus.sources import session_runtime
from busspec.model import Clauses, Holds
from busspec.rules import must

NO_RETRY = must(
    "session.state.no-retry",
    "No Session request but `open` starts a process, so an ended Session is never retried.",
    session_runtime("Lifecycle"),
)


def invariants(state: Sessions) -> Clauses:
    if state.lost or any(not each.live for each in state.sessions.values()):
        yield no_strays(NO_RETRY)
    yield from hosts.spares_strangers(state)


FAILED_WITH_ZERO = "it is `failed`, though its process exited with 0"


def of_record(stored: Stored, session_id: str) -> Clauses:
    yield (whole := record.well_formed(stored, session_id))
    if not whole.held:
        return
    found = stored.record
    # An `exited` record with another code or a signal is no contradiction: it may have been closed.
    if not found.get("error"):
        yield Holds(lifecycle.ZERO, not _failed_with_zero(stored), "`exited`", FAILED_WITH_ZERO)
    private = not found.keys() & {"env", "environment"}
    yield Holds(record.PRIVATE, private, "no environment", "it holds an environment")
    redacted = redact_arguments(args := found.get("args", [])) == args
    yield Holds(
        record.ARGUMENTS_REDACTED, redacted, "no credential", "its arguments seem to hold a credential"
    )


def oddities(stored: Stored) -> Iterator[str]:
    """What is worth a note, and breaks no rule."""
    if not stored.flaw and stored.record.get("error") and _failed_with_zero(stored):
        yield FAILED_WITH_ZERO


def _failed_with_zero(stored: Stored) -> bool:
    found = stored.record
    return found["state"] == record.FAILED and found.get("exitCode") == 0 and not found.get("signal")
