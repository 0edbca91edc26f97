"""A process can be killed between any two of its system calls, and any of them can fail.

An operation that was never answered, or that answered with an error, may or may not have happened. Its caller
does it again, and someone runs `recover`. Only a keyed send is once-only: repeating any other may add a second
message, and a claim that was cut short is delivered again once it is recovered.
"""

from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING, QUARANTINE
from busspec.agentbus.sources import OVERVIEW
from busspec.rules import must, should

MOVES = {
    "wait": {(NEW, PROCESSING), (NEW, QUARANTINE)},
    "complete": {(PROCESSING, PROCESSED)},
    "recover": {(PROCESSING, NEW)},
}


def may_leave(verb: str, before: str, after: str) -> bool:
    """Whether an operation that is cut short can have taken a message from one stage to the other."""
    return before == after or (before, after) in MOVES.get(verb, ())


HARMLESS = must(
    "queue.crash.harmless",
    "An operation that is cut short loses no message, state or agent, and makes no move but its own.",
    OVERVIEW,
)
RESUMES = must(
    "queue.crash.resumes",
    "Once a crash's locks are stale, the operation can be repeated and each message claimed and completed.",
    OVERVIEW,
)
SIDECARS = should(
    "queue.crash.sidecars",
    "After that, no lease is left over, and no quarantined or keyed message lacks its record.",
)

# A full disk, or an I/O error. An operation may carry on past a failure that does not matter to it.

HONEST = must(
    "queue.error.honest",
    "An operation that meets a failing disk either does its work or says that it failed.",
    OVERVIEW,
)
EXPLAINED = should("queue.error.explained", "An operation that a failing disk stops answers, and says why.")

# Losing power. The documents promise only that the bus survives a restart of the terminal. To survive this
# too, sync a file before renaming it into place, and sync the directory that it went to before answering.

FILE_SYNCED = should(
    "queue.sync.file", "A file is synced before it is published, so a power cut leaves no part of one."
)
DIRECTORY_SYNCED = should(
    "queue.sync.directory", "Directories are synced, so a power cut undoes no operation that has answered."
)
