"""What breaks no rule, and still holds work up until someone acts. Each of these is a note."""

from collections.abc import Callable, Iterator

from busspec.agentbus import instants
from busspec.agentbus.audit.facts import Remark
from busspec.agentbus.queue import layout, locks
from busspec.agentbus.queue.state import Bus
from busspec.agentbus.records import Record
from busspec.agentbus.session import record as session_record


def expired_claims(bus: Bus, now: int) -> Iterator[Remark]:
    for each in bus.inside(layout.PROCESSING).values():
        ends = each.lease and each.lease.ends
        if ends and 0 <= ends.last <= now:
            words = (
                f"its lease ended at {instants.iso(ends.last)}: see whether the work was done, then `recover`"
            )
            yield Remark(each.path, None, None, words)


def of_lock(path: str, lock: locks.Lock) -> Iterator[Remark]:
    """Locks are held for milliseconds, so a young one with an owner that may live is only a sign of use."""
    dated = f"{abs(lock.age_ms) // 1000:,} s {'old' if lock.age_ms >= 0 else 'ahead of the clock'}"
    facts = f"it is {dated}, and its owner is {lock.owner.value}"
    if lock.owner.is_gone or locks.is_respected(lock) is False:
        yield Remark(path, None, None, f"this lock is dead: {facts}")
    elif abs(lock.age_ms) > locks.TIMEOUT_MS:
        yield Remark(path, None, None, f"this lock holds others up: {facts}")


def of_session(found: Record, root: str, lives: Callable[[int], bool]) -> Iterator[Remark]:
    """A record names no machine, so its pid is looked for only where the bus is still at its root."""
    pid = found.get("hostPid")
    is_ours = found["cwd"] == root and type(pid) is int and 0 < pid < 2**31
    if found["state"] in session_record.LIVE and is_ours and not lives(found["hostPid"]):
        words = f"it is recorded as {found['state']}, but its Host, process {pid}, is gone"
        yield Remark(session_record.path(found["id"]), None, None, words)
