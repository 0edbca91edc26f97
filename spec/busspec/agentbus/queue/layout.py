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

An agent can write in the bus, so a link could make the runtime read or write any of the user's files. A *plain*
file is a regular file with one name. Only plain files are read, and an operation that meets a symbolic link in
place of a directory refuses with `unsafe-path`.
"""

BUS = ".agent-bus"
CONFIG = "config.json"
SHARED_DIRECTORIES = ("specs", "reviews", "evidence", "releases", "dedupe", "locks", "logs", "tmp", "launch")

NEW, PROCESSING, PROCESSED, QUARANTINE = STAGES = ("new", "processing", "processed", "quarantine")

CONFIRMATION = "DELETE_AGENT_BUS"
"""What `clean` has to be given."""


def folder(agent: str, stage: str) -> str:
    return f"quarantine/{agent}" if stage == QUARANTINE else f"inbox/{agent}/{stage}"


def place_of(path: str) -> tuple[str, str, str] | None:
    """The agent, the stage and the name, if this is the path of a message."""
    match path.split("/"):
        case ["inbox", agent, stage, name] if stage in STAGES[:3] and is_message(name):
            return agent, stage, name
        case ["quarantine", agent, name] if is_message(name):
            return agent, QUARANTINE, name
    return None


def state_folder(agent: str) -> str:
    return f"state/{agent}"


def agent_directories(agent: str) -> list[str]:
    return [*(folder(agent, stage) for stage in STAGES), state_folder(agent)]


def is_message(name: str) -> bool:
    """Nothing else about a name makes it a message. People and other programs save files here too."""
    return name.endswith(".md")


# Setting up. Every operation but `clean` first creates whatever is missing of `SHARED_DIRECTORIES`, the
# default registry and each agent's directories. It also adds `EXCLUDE_LINE` to git's `info/exclude`, unless
# it is there. In a linked work tree `.git` is a file: see `git rev-parse --git-path info/exclude`.

EXCLUDE_LINE = b".agent-bus/"


def exclude_addition(existing: bytes) -> bytes:
    if EXCLUDE_LINE in existing.splitlines():
        return b""
    unfinished = existing and not existing.endswith(b"\n")
    return (b"\n" if unfinished else b"") + EXCLUDE_LINE + b"\n"
