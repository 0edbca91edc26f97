"""Steps that make a plain request while a peer's lock is in its way."""

import os
import shutil
import socket
import threading
from contextlib import nullcontext
from typing import Literal, NamedTuple

from buscheck.agentbus import dialects, holders, leftovers
from buscheck.agentbus.queue.driver import mail, peer
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.agentbus.queue.driver.surroundings import AGENT, Then, bounded, plain_request
from buscheck.engine.trial import NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import records
from busspec.agentbus.queue import claiming, layout, locks, registry, sending
from busspec.agentbus.queue.locks import Owner
from busspec.agentbus.queue.state import Bus, lasting

Holder = Literal["alive", "stopped", "dead", "zombie", "replaced", "remote", "skewed", "blank", "torn"]

OWNERS: dict[Holder, tuple[Owner, str]] = {
    "alive": (Owner.ALIVE, "a running process"),
    "stopped": (Owner.ALIVE, "a process that is stopped"),
    "dead": (Owner.DEAD, "a process that has ended"),
    "zombie": (Owner.ZOMBIE, "a process that has ended, and is not reaped,"),
    "replaced": (Owner.REPLACED, "a process that has ended, and whose pid a new one has,"),
    "remote": (Owner.UNKNOWN, "a process on another machine"),
    "skewed": (
        Owner.UNKNOWN,
        "a process on a machine whose clock is far out, with a pid that is in use here",
    ),
    "blank": (Owner.UNKNOWN, "a process that has not written owner.json yet"),
    "torn": (Owner.UNKNOWN, "a process that has not finished owner.json"),
}
CHILDREN: dict[Holder, holders.State] = {
    "stopped": "stopped",
    "dead": "reaped",
    "remote": "reaped",
    "zombie": "zombie",
    "replaced": "running",
}
"""The holders whose pid is that of a new process, and the state of that process."""


class Contend(NamedTuple):
    """Make a request while its lock, or an `unrelated` one, is held; if it has to wait, look and then release it."""

    owner: Holder
    then: Then
    age_seconds: int = 0
    """Negative for a lock that is dated ahead."""
    unrelated: bool = False


def contend(driver: BusDriver, step: Contend) -> None:
    plain, (owner, who) = plain_request(driver, step.then), OWNERS[step.owner]
    lock = locks.Lock(
        "queue-someone-else" if step.unrelated else plain.lock or "", owner, step.age_seconds * 1000
    )
    respected = locks.is_respected(lock, recovering=plain.op == "recover")
    if respected is None and plain.op == "recover":  # so ask it only for claims that are older than the lock
        plain = plain._replace(
            words=f"recover for {AGENT}", fields={**plain.fields, "stale_after_seconds": 60}
        )
        respected = locks.is_respected(lock)
    if not lock.name or respected is None or not _can_be_planted(driver, lock, step.owner):
        raise NotApplicable
    held = f"has held the lock {lock.name} for {step.age_seconds} s"
    ahead = f"holds the lock {lock.name}, which is dated {-step.age_seconds} s ahead"
    driver.trial.say(f"{who} {ahead if lock.age_ms < 0 else held}; {plain.words}")
    with holders.child(CHILDREN[step.owner]) if step.owner in CHILDREN else nullcontext() as child:
        pid = _plant_lock(driver, lock, step.owner, child)
        planted, seen = driver.now(), list[tuple[Bus, int]]()
        if not respected:
            bus, reply, now = driver.request(plain.op, plain.fields, may_break=True)
            driver.judge(locks.taking_over(bus, lock, reply, now.last - planted), is_all=False)
            return

        def hold_then_release(answered: threading.Event) -> None:
            answered.wait(driver.reaction_seconds)
            seen.append((driver.glance(), driver.now() - planted))
            shutil.rmtree(driver.path(f"locks/{lock.name}"), ignore_errors=True)

        bus, _, _ = driver.request(plain.op, plain.fields, meanwhile=hold_then_release)
        during, held_ms = seen[0]
        if owner is not Owner.ALIVE or holders.lives(pid):  # one of the suite's ancestors may have ended
            driver.hold(locks.respecting(bus, lock, held_ms, guards_the_work=not step.unrelated), during)
    driver.judge((), is_all=False)


def _can_be_planted(driver: BusDriver, lock: locks.Lock, holder: Holder) -> bool:
    """A new process cannot have taken an old lock, and has replaced the owner only of one from before it started."""
    if holder == "replaced":
        return lock.age_ms - max(driver.offset_ms, 0) > locks.STALE_MS
    return holder != "stopped" or lock.age_ms <= 0


def _plant_lock(driver: BusDriver, lock: locks.Lock, holder: Holder, pid: int | None = None) -> int:
    age_ms = lock.age_ms
    if holder == "alive":
        pid, age_ms = holders.elder(age_ms)
    # The system dates a process by the real clock, wherever the target's has been set.
    now = driver.now() - (min(driver.offset_ms, 0) if lock.owner is Owner.ALIVE else 0)
    directory, since, pid = driver.path(f"locks/{lock.name}"), now - age_ms, pid or os.getpid()
    directory.mkdir(parents=True)
    host = "another-machine" if holder in ("remote", "skewed") else socket.gethostname()
    skew = (holder == "skewed") * (3_600_000 if age_ms > locks.STALE_MS else -3_600_000)
    owner = dialects.spelt(
        records.parse(leftovers.owner_file(pid, host, since + skew)), driver.dialect, on_one_line=True
    )
    if holder != "blank":
        driver.plant_file(locks.owner_path(lock.name), b"" if holder == "torn" else owner, since)
    os.utime(directory, ns=(since * 10**6, since * 10**6))
    driver.observe()
    return pid


BRIEF_WAIT_SECONDS = 0.2


class Outlast(NamedTuple):
    """Hold an inbox's lock past the timeout of a `wait` that has a message, and then for up to `seconds` more."""

    seconds: float = 0


def outlast(driver: BusDriver, step: Outlast) -> None:
    plain = plain_request(driver, "wait")
    lock, timeout = locks.Lock(plain.lock or "", Owner.ALIVE, 0), BRIEF_WAIT_SECONDS
    more = bounded(step.seconds)
    until = f"{more:g} s after" if more else "after"
    driver.trial.say(f"{plain.words} for {timeout:g} s;")
    driver.trial.say(f"a running process holds the lock {lock.name} until {until} that timeout")
    _plant_lock(driver, lock, "alive")
    held = timeout + 2 * driver.reaction_seconds + more

    def hold_then_release(answered: threading.Event) -> None:
        answered.wait(held)
        shutil.rmtree(driver.path(f"locks/{lock.name}"), ignore_errors=True)

    fields = {**plain.fields, "timeout_seconds": timeout}
    _, reply, _ = driver.request("wait", fields, meanwhile=hold_then_release, held_up=held)
    driver.judge(locks.wait_behind_a_lock(reply), is_all=False)


class Overtake(NamedTuple):
    """While a request waits for its lock, the holder does the `same` work, or other work of that kind."""

    then: Literal["keyed send", "wait", "recover", "agent-add"]
    same: bool = True
    after_seconds: float = 0
    """How long the holder takes first."""


def overtake(driver: BusDriver, step: Overtake) -> None:
    """The request has to act on the bus as the holder leaves it, and not on what it read before."""
    plain = plain_request(driver, step.then)
    if step.then == "wait" and len(driver.state.inside(layout.NEW, AGENT)) < 2:
        raise NotApplicable
    lock, released = locks.Lock(plain.lock or "", Owner.ALIVE, 0), list[Bus]()
    delay, held_until = bounded(step.after_seconds), list[int]()
    driver.trial.say(f"a running process holds the lock {lock.name}; {plain.words};")
    _plant_lock(driver, lock, "alive")

    def work_then_release(answered: threading.Event) -> None:
        is_waiting = not answered.wait(driver.reaction_seconds + delay)
        held_until.append(driver.now())
        if is_waiting and lasting(driver.glance().files) == lasting(driver.state.files):
            when = f"after {delay:g} s" if delay else "meanwhile"
            driver.trial.say(f"{when} the holder {_work_of_a_holder(driver, plain.ask, step.same)}")
            released.append(driver.glance())
            driver.state = released[0]
        shutil.rmtree(driver.path(f"locks/{lock.name}"), ignore_errors=True)

    driver.sending = plain.ask.draft if step.then == "keyed send" else None
    _, reply, now = driver.request(plain.op, plain.fields, meanwhile=work_then_release, held_up=delay)
    # One that did not wait has a rule of its own, and one that gave up waiting has broken none.
    if released and reply.ok and (step.then != "wait" or reply["path"]):
        driver.before = released[0]
        if step.then == "wait":  # a lease runs from the claim, which the lock has put off
            now = now._replace(first=min(held_until[0], now.last))
        driver.judge(mail.clauses(released[0], plain.ask, reply, now))


def _work_of_a_holder(driver: BusDriver, ask: object, same: bool) -> str:
    bus = driver.state
    if isinstance(ask, sending.Send):
        peer.plant_message(driver, peer.Save(dedupe_key=ask.dedupe_key + "0" * (not same)))
        return f"sends with {'that' if same else 'another'} key"
    if isinstance(ask, registry.AgentAdd):
        peer.plant_agent(driver, bus.registry, agent := ask.agent + "0" * (not same))
        return f"registers {agent}"
    claims = bus.inside(layout.NEW if isinstance(ask, claiming.Wait) else layout.PROCESSING, AGENT)
    number, message = next(iter(claims.items()))
    path = message._replace(stage=layout.PROCESSING).path
    driver.path(message.path).rename(driver.path(path))
    peer.plant_lease(driver, path, driver.now(), 3_600_000)
    return f"claims message {number} for an hour"


STEPS = performed_by(contend, outlast, overtake)
