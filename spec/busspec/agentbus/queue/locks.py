"""A lock is the directory `locks/NAME`. Whoever creates it holds it.

To take one, `mkdir` it and then write `owner.json` inside. If it exists already, try again shortly, and
refuse with `lock-timeout` after ten seconds. To release it, delete it, if `owner.json` is still one's own.
A contender can therefore find a held lock whose `owner.json` is missing or empty.

    queue-AGENT    held to claim from, recover into, or search for a key in, that agent's inbox
    dedupe-HASH    held for a keyed send
    config         held to write the registry

A process that needs two takes them in the order `dedupe-`, `queue-`.
"""

from enum import Enum

from busspec.agentbus import instants
from busspec.agentbus.records import Record
from busspec.rules import SHARING, must, should

TIMEOUT_MS = 10_000
STALE_MS = 30_000

CONFIG = "config"
OWNER_FILE = "owner.json"


def queue_lock(agent: str) -> str:
    return f"queue-{agent}"


def dedupe_lock(hashed: str) -> str:
    return f"dedupe-{hashed}"


def owner_record(token: str, pid: int, host: str, now: int) -> Record:
    return {"owner": token, "pid": pid, "host": host, "acquired_at": instants.iso(now)}


def local_pid(owner: Record | None, host: str) -> int | None:
    """The process to look for, if the owner is one that this machine can see."""
    if owner is None or owner.get("host") != host:
        return None
    pid = owner.get("pid")
    return pid if type(pid) is int and 0 < pid < 2**31 else None


class Owner(Enum):
    ALIVE = "a running process of this machine"
    DEAD = "a process of this machine that has ended"
    UNKNOWN = "on another machine, or not written down yet"


LIVE = must(
    "queue.lock.live",
    "While a running process holds a lock, however old, the work that it guards waits and the lock stays.",
    SHARING,
)
YOUNG = must(
    "queue.lock.young",
    "A lock whose owner is unknown is respected until its directory is 30 seconds old.",
    SHARING,
)
STALE = must(
    "queue.lock.stale",
    "A lock that is over 30 seconds old, with no running owner, is taken over.",
    SHARING,
)
EXCLUSIVE = must(
    "queue.lock.exclusive",
    "No process takes a lock from another that is running, even when both have found the old one stale.",
    SHARING,
)
OWNED = must(
    "queue.lock.owner",
    "Before it does the work that a lock guards, its holder has put its pid and host in `owner.json`.",
    SHARING,
)
RELEASED = must("queue.lock.released", "An operation that has answered holds no lock.", SHARING)
NO_OBSTACLE = should(
    "queue.lock.dead",
    "A lock whose owner has died does not stop a `recover` that is asked for claims of that age.",
)


def abandoned(owner: Owner, age_ms: int, stale_ms: int = STALE_MS) -> bool:
    """Whether a contender may delete the lock. Its age is that of the directory's modification time.

    Waiting out a young lock of a dead owner is legal too. Two contenders can both find a lock abandoned, so
    each has to make sure that what it deletes is not the other's new lock. One way is to take turns at
    breaking locks, and to judge again in one's turn. After finding an owner dead, read `owner.json` once
    more: it may have released the lock before it ended, and another may hold it now.
    """
    return owner is Owner.DEAD or (owner is Owner.UNKNOWN and age_ms > stale_ms)


def stale_ms_for_recovery(stale_after_ms: int) -> int:
    """`recover` may be less patient, but still leaves a new owner time to write its name."""
    return max(1_000, min(stale_after_ms, STALE_MS))
