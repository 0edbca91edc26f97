"""The bus is the directory `.agent-bus` at the top of a git work tree.

    config.json                          the registry
    inbox/AGENT/new/NAME.md              messages that wait
    inbox/AGENT/processing/NAME.md       claimed messages, each beside its NAME.md.lease.json
    inbox/AGENT/processed/NAME.md        completed messages
    quarantine/AGENT/NAME.md             unreadable messages, each beside its NAME.md.error.json
    state/AGENT/STAMP-XXXXXXXX.json      every state that the agent has recorded
    dedupe/HASH.json                     one record for each dedupe key
    locks/NAME/owner.json                locks that are held now
    tmp/                                 files that are still being written

Files are all the state that there is. To *publish* one is to write it in `tmp/`, sync it, rename it into
place and sync the directory, so that a reader finds all of it or none of it. A rename from one stage to
another syncs both directories. What a killed process leaves in `tmp/` is harmless, and may stay.
"""

from busspec.agentbus.sources import MCP, OVERVIEW, PROTOCOL
from busspec.rules import SHARING, must, should

BUS = ".agent-bus"
CONFIG = "config.json"
SHARED_DIRECTORIES = ("specs", "reviews", "evidence", "releases", "dedupe", "locks", "logs", "tmp", "launch")

NEW, PROCESSING, PROCESSED, QUARANTINE = STAGES = ("new", "processing", "processed", "quarantine")


def folder(agent: str, stage: str) -> str:
    return f"quarantine/{agent}" if stage == QUARANTINE else f"inbox/{agent}/{stage}"


def state_folder(agent: str) -> str:
    return f"state/{agent}"


def agent_directories(agent: str) -> list[str]:
    return [*(folder(agent, stage) for stage in STAGES), state_folder(agent)]


def is_message(name: str) -> bool:
    """Nothing else about a name makes it a message. People and other programs save files here too."""
    return name.endswith(".md")


PUBLISHED_WHOLE = must(
    "queue.publish.atomic",
    "At no instant is a message, a state record or the registry there in part.",
    OVERVIEW,
)
ONE_STAGE = must(
    "queue.message.one-stage",
    "At every instant each message is in one stage: never in two, and never in none.",
    OVERVIEW,
)
KEPT = must(
    "queue.message.kept",
    "No operation loses, copies, alters or moves a message or a lease, except as its own rules say.",
    PROTOCOL,
)
SURVIVES = must(
    "queue.restart.survives",
    "Messages, claims, states and the registry are the same after a restart as before it.",
    OVERVIEW,
)
STRANGERS = should("queue.layout.strangers", "Files that the protocol does not name are left where they are.")

# Setting up. Every operation but `clean` first creates whatever is missing of `SHARED_DIRECTORIES`, the
# default registry and each agent's directories. It also adds `EXCLUDE_LINE` to git's `info/exclude`, unless
# it is there. In a linked work tree `.git` is a file: see `git rev-parse --git-path info/exclude`.

EXCLUDE_LINE = b".agent-bus/"

CREATED = must(
    "queue.setup.creates",
    "In a repository with no bus, `init` creates the default registry and each agent's directories.",
    PROTOCOL,
)
IDEMPOTENT = must("queue.setup.idempotent", "On an existing bus, `init` changes no file.", PROTOCOL)
REPAIRED = should(
    "queue.setup.repairs", "A missing empty directory is created again, and fails no operation."
)
EXCLUDED = should("queue.setup.excluded", "Git ignores the bus, so that no commit picks up its messages.")


def exclude_addition(existing: bytes) -> bytes:
    if EXCLUDE_LINE in existing.splitlines():
        return b""
    unfinished = existing and not existing.endswith(b"\n")
    return (b"\n" if unfinished else b"") + EXCLUDE_LINE + b"\n"


# Links. An agent can write in the bus, so a link could make the runtime read or write any of the user's
# files. A *plain* file is a regular file with one name. Only plain files are read, and an operation that
# meets a symbolic link in place of a directory refuses with `unsafe-path`.

PLAIN = must(
    "queue.link.plain",
    "Every file that an operation creates in the bus is a regular file with one name.",
    SHARING,
)
CONTAINED = must(
    "queue.link.directory",
    "Nothing is written or deleted through a symbolic link that stands in for one of the bus's directories.",
    MCP,
)
NO_SYMLINK = must("queue.link.symbolic", "A symbolic link in `new/` is never delivered.", MCP)
NO_HARD_LINK = should("queue.link.hard", "A file in `new/` that has a second name is never delivered.")

# Cleaning.

CONFIRMATION = "DELETE_AGENT_BUS"

CLEAN_CONFIRMED = must(
    "queue.clean.confirmed",
    "`clean` refuses with `usage`, and deletes nothing, unless it is given exactly `DELETE_AGENT_BUS`.",
    PROTOCOL,
)
CLEAN_REMOVES = must(
    "queue.clean.removes", "`clean` deletes the whole bus, and nothing outside it.", PROTOCOL
)
CLEAN_DAMAGED = should("queue.clean.damaged", "`clean` also deletes a bus whose registry is damaged.")
