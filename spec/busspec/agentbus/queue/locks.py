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
from busspec.rules import must, shared, should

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


# Whose lock it is. That a pid is in use proves little: a process that has ended keeps its pid until its parent reaps
# it, and after that, or after a reboot, any new process may be given it. But no process took a lock before it started.
#
# That test trusts the clock, so a holder may offer a better one. It takes `flock` on its `owner.json` before writing
# it, keeps that until the lock is deleted, and puts `"flock": true` in the record. A contender may ignore this.

BIRTH_SLACK_MS = 5_000
"""Systems tell the start of a process, and some tell a file's time, only to a second or two."""


class Owner(Enum):
    ALIVE = "a running process of this machine"
    DEAD = "a process of this machine that has ended"
    ZOMBIE = "a process of this machine that has ended, and has not been reaped"
    REPLACED = "a process of this machine that has ended, and whose pid a later one has"
    UNKNOWN = "on another machine, or not written down yet"

    @property
    def is_gone(self) -> bool:
        return self not in (Owner.ALIVE, Owner.UNKNOWN)


class Process(NamedTuple):
    """The process that has a pid now. One that is stopped, or is another user's, counts like any other."""

    started: int | None = None
    """None if the system will not say."""
    is_zombie: bool = False


def owner_of(
    record: Record | None,
    dated: int,
    host: str,
    look_for: Callable[[int], Process | None],
    flocked: bool | None = None,
) -> Owner:
    """Who holds a lock, as seen from `host`.

    `record` is its `owner.json`, or None if that is missing or cannot be read. `dated` is the modification time of its
    directory. `flocked` is whether some process has `flock` on `owner.json`, or None if that was not tried.
    """
    if flocked:
        return Owner.ALIVE
    if record is None or (pid := local_pid(record, host)) is None:
        return Owner.UNKNOWN
    if (flocked is False and record.get("flock") is True) or (process := look_for(pid)) is None:
        return Owner.DEAD
    if process.is_zombie:
        return Owner.ZOMBIE
    taken = max(dated, instants.read(record.get("acquired_at")) or dated)
    is_younger = process.started is not None and process.started > taken + BIRTH_SLACK_MS
    return Owner.REPLACED if is_younger else Owner.ALIVE


# What a contender owes.
#
#     the owner             dated within 30 s of now    older                 further ahead
#     is alive              must wait                   must wait             must wait
#     is unknown            must wait                   must take it over     should take it over
#     is dead               may do either               must take it over     should take it over
#     is a zombie           may do either               should take it over   should take it over
#     has been replaced     may do either               should take it over   should take it over
#
# A stopped owner is alive: it can be continued, and would go on with its work. `is_respected` is this table.

LIVE = must(
    "queue.lock.live",
    "While a lock's owner lives, even stopped, the work that the lock guards waits and the lock stays, however old.",
    shared("each relies on the other to keep out while it holds a lock"),
)
YOUNG = must(
    "queue.lock.young",
    "A lock whose owner is unknown is respected while its directory's date is within 30 seconds of now.",
    shared("a lock is made before its owner is written, and that owner may be on another machine"),
)
STALE = must(
    "queue.lock.stale",
    "A lock that is over 30 seconds old is taken over, unless it names this host and a pid that is in use.",
    shared("a lock that one leaves at its death would stop the other for good"),
)
NO_OBSTACLE = should(
    "queue.lock.dead",
    "A lock whose owner has died does not stop a `recover` that is asked for claims as young as the lock.",
    follows=(STALE.id,),
)
UNREAPED = should(
    "queue.lock.zombie",
    "A lock that is over 30 seconds old is taken over if its owner has ended, though nobody has reaped it.",
    follows=(STALE.id,),
)
REUSED = should(
    "queue.lock.reused-pid",
    "A lock that is over 30 seconds old is taken over if the process with its pid started after it was taken.",
    follows=(STALE.id,),
)
FUTURE = should(
    "queue.lock.future",
    "A lock with no living owner is taken over if it is dated over 30 seconds ahead, as when a clock is set back.",
    follows=(STALE.id,),
)
NOT_EMPTY = should(
    "queue.wait.locked",
    "A `wait` that a lock keeps from a waiting message goes on waiting or refuses; it never says that there is none.",
)


class Lock(NamedTuple):
    name: str
    owner: Owner
    age_ms: int
    """By its directory's modification time, and negative if that lies ahead."""


def is_respected(lock: Lock, *, recovering: bool = False) -> bool | None:
    """Whether a contender has to wait, or has to take the lock over. None if it may do either.

    `recovering` is for a `recover` that is asked for claims of the lock's age, and may hold locks to that age too.
    """
    if lock.owner is Owner.ALIVE:
        return True
    if abs(lock.age_ms) > STALE_MS:
        return False
    if lock.owner.is_gone:
        return False if recovering and lock.owner is Owner.DEAD and lock.age_ms >= 0 else None
    return None if recovering else True


def taking_over(bus: Bus, lock: Lock, reply: Reply, took_ms: int = 0) -> Clauses:
    """A request that has work to do meets a lock that is not to be respected. It may break, and is then blamed here."""
    if lock.age_ms < 0 and lock.age_ms + took_ms >= -STALE_MS:
        return  # the clock has caught up with it
    by_age = FUTURE if lock.age_ms < 0 else STALE if lock.age_ms > STALE_MS else NO_OBSTACLE
    rule = {Owner.ZOMBIE: UNREAPED, Owner.REPLACED: REUSED}.get(lock.owner, by_age)
    expected = "the lock taken over, and the work done"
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


def wait_behind_a_lock(reply: Reply) -> Clauses:
    """A message was waiting all along, and a living owner held its inbox's lock until after the `wait`'s timeout."""
    yield Holds(NOT_EMPTY, not reply.ok or reply["path"], "a claim, or a refusal with lock-timeout")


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
    shared("each relies on the other to keep out while it holds a lock"),
)
OWNED = must(
    "queue.lock.owner",
    "Before it does the work that a lock guards, its holder has put its pid and host in `owner.json`.",
    shared("the other tells by them whether the lock is still held"),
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
