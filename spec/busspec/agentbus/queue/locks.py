"""A lock is the directory `locks/NAME`. Whoever creates it holds it.

To take one, `mkdir` it and then write `owner.json` inside. If it exists already, try again shortly, and
refuse with `lock-timeout` after ten seconds. To release it, delete it, if `owner.json` is still one's own.
A contender can therefore find a held lock whose `owner.json` is missing or empty.

    queue-AGENT    held to claim from, recover into, or search for a key in, that agent's inbox
    dedupe-HASH    held for a keyed send
    config         held to write the registry

A process that needs two takes them in the order `dedupe-`, `queue-`.
"""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from busspec.agentbus import instants, records
from busspec.agentbus.queue import layout
from busspec.agentbus.queue.state import FILES, Bus, Files, lasting
from busspec.agentbus.records import Record
from busspec.harness import Reply
from busspec.model import Clauses, Holds, Reads
from busspec.rules import SHARING, must, should

TIMEOUT_MS = 10_000
STALE_MS = 30_000

CONFIG = "config"
OWNER_FILE = "owner.json"


def queue_lock(agent: str) -> str:
    return f"queue-{agent}"


def dedupe_lock(hashed: str) -> str:
    return f"dedupe-{hashed}"


def owner_path(name: str) -> str:
    return f"locks/{name}/{OWNER_FILE}"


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
NO_OBSTACLE = should(
    "queue.lock.dead",
    "A lock whose owner has died does not stop a `recover` that is asked for claims of that age.",
)


class Lock(NamedTuple):
    name: str
    owner: Owner
    age_ms: int
    """By its directory's modification time."""


def is_respected(lock: Lock, *, recovering: bool = False) -> bool | None:
    """Whether a contender has to wait, or has to take the lock over. None if it may do either.

    `recovering` is for a `recover` that is asked for claims of the lock's age, and may hold locks to that age too.
    """
    if lock.owner is Owner.ALIVE:
        return True
    if lock.age_ms > STALE_MS:
        return False
    if lock.owner is Owner.DEAD:
        return False if recovering else None
    return None if recovering else True


def taking_over(bus: Bus, lock: Lock, reply: Reply) -> Clauses:
    """A request that has work to do meets a lock that is not to be respected. It may break, and is then blamed here."""
    rule, expected = (
        STALE if lock.age_ms > STALE_MS else NO_OBSTACLE,
        "the lock taken over, and the work done",
    )
    yield Reads(
        FILES, lambda files: [Holds(rule, reply.ok and _guarded(files) != _guarded(bus.files), expected)]
    )


def respecting(bus: Bus, lock: Lock, held_ms: int, *, guards_the_work: bool) -> Clauses:
    """A request meets a lock that is then held for `held_ms` more. These are clauses on the bus at that time."""

    def meanwhile(during: Bus) -> Clauses:
        owner = owner_path(lock.name)
        intact = lock.name in during.locks and during.files.get(owner) == bus.files.get(owner)
        waited = not guards_the_work or _guarded(during.files) == _guarded(bus.files)
        expected = "the lock left alone, and nothing that it guards changed until its release"
        yield Holds(LIVE if lock.owner is Owner.ALIVE else YOUNG, intact and waited, expected)

    # On a slow machine the lock may have grown stale, by a clock that keeps whole seconds.
    if is_respected(lock._replace(age_ms=lock.age_ms + held_ms + 1000)):
        yield Reads((), meanwhile)


def _guarded(files: Files) -> Files:
    return {path: data for path, data in lasting(files).items() if not path.startswith("state/")}


def recovery_after_a_kill(reply: Reply) -> Clauses:
    """The killed process has left a lock with its name in it, and `recover` is asked for claims of any age."""
    yield Holds(NO_OBSTACLE, reply.ok, "a recovery", reply.__str__)


# Two contenders can both find a lock abandoned, so each has to make sure that what it deletes is not the other's
# new lock. One way is to take turns at breaking locks, and to judge again in one's turn. After finding an owner
# dead, read `owner.json` once more: it may have released the lock before it ended, and another may hold it now.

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


def step_beside(bus: Bus, name: str, *, by_holder: bool) -> Clauses:
    """A process takes one step, while a running process holds this lock and another has a request under way."""

    def left_alone(after: Bus) -> Clauses:
        same = name in after.locks and after.files.get(owner_path(name)) == bus.files.get(owner_path(name))
        yield Holds(EXCLUSIVE, by_holder or same, f"the lock {name} left alone while another holds it")

    yield Reads((), left_alone)


def is_guarded_work(renamed_to: str) -> bool:
    return renamed_to == layout.CONFIG or layout.place_of(renamed_to) is not None


def working_under(bus: Bus, name: str, host: str, is_running: Callable[[int], bool]) -> Clauses:
    """The holder of this lock has just done guarded work."""
    data = bus.files.get(owner_path(name))
    pid = local_pid(records.read(data), host)
    expected = "owner.json with this host's name and the pid of a running process"
    yield Holds(OWNED, pid and is_running(pid), expected, f"{owner_path(name)} holds {data!r}")
