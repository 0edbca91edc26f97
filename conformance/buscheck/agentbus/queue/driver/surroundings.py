"""Steps that change what surrounds a plain request: a directory is lost, or a file arrives meanwhile."""

import threading
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from buscheck.agentbus import dialects, workspace
from buscheck.agentbus.queue.driver import mail, peer
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.queue import (
    bystanders,
    claiming,
    layout,
    lifetime,
    locks,
    names,
    recovery,
    registry,
    sending,
    states,
    waiting,
)
from busspec.agentbus.queue.state import Bus
from busspec.model import Span
from busspec.text import shown

AGENT = "antigravity"

Then = Literal[
    "send", "keyed send", "wait", "complete", "recover", "state", "agent-add", "init", "status", "clean"
]


class PlainRequest(NamedTuple):
    """One that has real work to do, and no reason of its own to fail."""

    words: str
    op: str
    fields: Mapping[str, object] = {}
    lock: str | None = None
    """The lock that guards its work."""
    ask: Any = None


def is_plain(bus: Bus) -> bool:
    return AGENT in bus.agents and not any(names.at_risk(bus, number) for number in bus.messages)


def plain_request(driver: BusDriver, then: Then) -> PlainRequest:
    if not is_plain(bus := driver.state):
        raise NotApplicable
    claims = list(bus.inside(layout.PROCESSING, AGENT).values())
    ends = [each.lease.ends.first if each.lease and each.lease.ends else 0 for each in claims]
    driver.let_pass(ends)
    rules = {each.rule for each in claiming.inbox(bus, AGENT).values()}
    match then:
        case "send":
            return PlainRequest(f"send to {AGENT}", "send", mail.send_fields(sending.Send()))
        case "keyed send":
            ask = sending.Send(dedupe_key=f"fresh-{driver.serial()}")
            lock = locks.dedupe_lock(sending.key_hash(ask.draft))
            return PlainRequest(
                f"send with the key {ask.dedupe_key}", "send", mail.send_fields(ask), lock, ask
            )
        case "wait" if rules and rules <= set(claiming.ORDINARY) and states.ends_wait(bus, AGENT) is False:
            fields = {**claiming.Wait()._asdict(), "timeout_seconds": 3, "poll_seconds": 0.05}
            return PlainRequest(f"wait as {AGENT}", "wait", fields, locks.queue_lock(AGENT), claiming.Wait())
        case "complete" if claims and ends[0] > driver.now() + 60_000:
            return PlainRequest("complete the claim", "complete", {"path": str(driver.path(claims[0].path))})
        case "recover" if any(0 < each < driver.now() - 1 for each in ends):
            recover, words = recovery.Recover(AGENT), f"recover for {AGENT}, stale after 0.001 s"
            return PlainRequest(words, "recover", recover._asdict(), locks.queue_lock(AGENT), recover)
        case "state":
            return PlainRequest(f"set the state of {AGENT}", "state", {"agent": AGENT, "state": "IDLE"})
        case "agent-add":
            agent = f"extra-{driver.serial()}"
            fields = {"agent": agent, "adapter": "generic-cli", "command": agent}
            return PlainRequest(
                f"agent-add {agent}", "agent-add", fields, locks.CONFIG, registry.AgentAdd(agent, agent)
            )
        case "init" | "status":
            return PlainRequest(then, then)
        case "clean":
            return PlainRequest("clean", "clean", {"confirm": layout.CONFIRMATION})
    raise NotApplicable


def bounded(seconds: float) -> float:
    """A step's pause, which a replay file may give as anything."""
    return min(max(seconds, 0), 2 * locks.TIMEOUT_MS / 1000)


class Interrupt(NamedTuple):
    """Make something happen while a `wait` is blocked on an empty inbox."""

    event: waiting.Event
    agent: str = AGENT
    after_seconds: float = 0
    """How long it is left blocked first. A time that was read at its start is then too old to pass for now."""
    spare_seconds: float = 2
    """How much of its timeout is then left, but for a late message."""


def interrupt(driver: BusDriver, step: Interrupt) -> None:
    bus, agent, event = driver.state, driver.registered(step.agent), step.event
    implementer = states.watched_implementer(bus.registry, agent) or ""
    if (
        bus.inside(layout.NEW, agent)
        or states.ends_wait(bus, agent) is not False
        or (event == "error" and not implementer)
    ):
        raise NotApplicable
    delay, times = driver.reaction_seconds + bounded(step.after_seconds), list[int]()
    # A late message comes well inside the timeout, but the next poll does not.
    spare, poll = (0.4, delay + 1.0) if event == "late message" else (bounded(step.spare_seconds), 0.05)
    timeout = delay + spare
    newcomer = f"newcomer-{driver.serial()}"
    what = {
        "error": f"{implementer} records ERROR",
        "damage": "config.json is damaged and a message arrives",
        "new sender": f"{newcomer} is registered and sends a message",
    }
    driver.trial.say(f"wait as {agent} for {timeout:.1f} s, polling every {poll:.2g} s;")
    when = f"after {step.after_seconds:g} s" if step.after_seconds else "meanwhile"
    driver.trial.say(f"{when} {what.get(event, 'a message arrives')}")

    def act(answered: threading.Event) -> None:
        answered.wait(delay)
        times.append(driver.now())
        if event == "damage":
            driver.plant_file(layout.CONFIG, waiting.DAMAGE)
        if event == "new sender":
            peer.plant_agent(driver, bus.registry, newcomer)
            peer.plant_message(driver, peer.Save(agent, from_=newcomer))
        elif event == "error":
            peer.plant_state(driver, peer.SaveState("ERROR", implementer))
        else:
            peer.plant_message(driver, peer.Save(agent))
        times.append(driver.now())

    fields = {"agent": agent, "timeout_seconds": timeout, "poll_seconds": poll}
    bus, reply, now = driver.request("wait", fields, meanwhile=act, may_break=event == "damage")
    spare_ms, since = now.first + timeout * 1000 - times[1], Span(min(times[0], now.last), now.last)
    driver.judge(waiting.blocked_wait(bus, event, reply, spare_ms, since), is_all=False)


class LoseDirectory(NamedTuple):
    """Delete one of the bus's directories, if it is empty, and then make a request."""

    directory: str
    then: Then


def lose_directory(driver: BusDriver, step: LoseDirectory) -> None:
    plain = plain_request(driver, step.then)
    if step.directory not in driver.state.directories or any(driver.path(step.directory).iterdir()):
        raise NotApplicable
    driver.trial.say(f"delete the empty directory {step.directory}, then {plain.words}")
    driver.path(step.directory).rmdir()
    try:
        _, reply, _ = driver.request(plain.op, plain.fields, may_break=True)
        driver.judge(lifetime.without_a_directory(reply), is_all=False)
    finally:
        driver.path(step.directory).mkdir(exist_ok=True)
        driver.observe()


class Link(NamedTuple):
    """Move one of the bus's directories out of the repository, leave a symbolic link, and then make a request."""

    directory: str
    then: Then
    bad_file: bool = False
    """Whether a file that has to be quarantined is at the head of the inbox."""


def link(driver: BusDriver, step: Link) -> None:
    plain = plain_request(driver, step.then)
    inside, outside = driver.path(step.directory), driver.outside / f"linked-{driver.serial()}"
    if not inside.is_dir():
        raise NotApplicable
    if step.bad_file:
        peer.save(driver, peer.Save(form="a file with no header", age_seconds=86_400))
    driver.trial.say(
        f"replace {layout.BUS}/{step.directory} with a link to a directory outside the repository,"
    )
    driver.trial.say(f"then {plain.words}")
    driver.outside.mkdir(exist_ok=True)
    inside.rename(outside)
    inside.symlink_to(outside)
    before = workspace.snapshot(outside).files
    try:
        reply = driver.trial.call(f"queue.{plain.op}", plain.fields, patience=3, may_break=True)
    finally:
        after = workspace.snapshot(outside).files
        if restored := inside.is_symlink() and outside.is_dir():
            inside.unlink()
            outside.rename(inside)
        driver.observe()
    changed = sorted({path for path, _ in before.items() ^ after.items()})
    driver.trial.judge(
        bystanders.through_a_link(changed), observed=f"{reply}\nchanged there: {', '.join(changed)}"
    )
    if not restored:
        raise Derailed


class EditConfig(NamedTuple):
    """Replace the registry with `text`, or merge changes into it; if that damages it, make the request `then`."""

    text: str | None = None
    change: Mapping[str, Any] = {}
    first_agent: Mapping[str, Any] = {}
    then: Then = "status"


def edit_config(driver: BusDriver, step: EditConfig) -> None:
    if step.text is None:
        first, *others = driver.state.registry["agents"]
        edited = {**driver.state.registry, **step.change, "agents": [{**first, **step.first_agent}, *others]}
        data = dialects.spelt(edited, driver.dialect)
        words = f"edit config.json to have {shown(step.change)}"
    else:
        data, words = step.text.encode(), f"replace config.json with {shown(step.text, 300)}"
    plain = None if registry.read(data) else plain_request(driver, step.then)
    if not plain and states.has_damage(driver.state):
        raise NotApplicable  # `status` could then fail for another reason
    driver.trial.say(f"{words}, then {plain.words if plain else 'init and status'}")
    driver.plant_file(layout.CONFIG, data)
    driver.observe()
    if plain:
        bus, reply, _ = driver.request(plain.op, plain.fields, may_break=True)
        driver.judge(registry.while_damaged(bus, plain.op, reply), is_all=False)
        return
    edited_bus, _, _ = driver.request("init", {})
    driver.judge(())
    _, reply, _ = driver.request("status", {})
    driver.judge(registry.status_after_edit(edited_bus, reply))


class OmitFromConfig(NamedTuple):
    """Leave a key out of the registry wherever it stands, make a request, and put the registry back."""

    key: Literal["workflow", "planner", "implementer", "reviewer", "version", "adapter"]
    then: Then = "status"


def omit_from_config(driver: BusDriver, step: OmitFromConfig) -> None:
    def without(record: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in record.items() if key != step.key}

    plain, whole = plain_request(driver, step.then), driver.state.registry
    edited = {**whole, "agents": list(map(without, whole["agents"]))}
    if "workflow" in whole:
        edited["workflow"] = without(whole["workflow"])
    if plain.op == "clean" or without(edited) == whole:
        raise NotApplicable
    driver.trial.say(f"leave `{step.key}` out of config.json, then {plain.words}")
    driver.plant_record(layout.CONFIG, without(edited))
    driver.observe()
    try:
        bus, reply, _ = driver.request(plain.op, plain.fields, may_break=True)
        driver.judge(registry.while_incomplete(bus, plain.op, reply), is_all=False)
    finally:
        driver.plant_record(layout.CONFIG, whole)
        driver.observe()


STEPS = performed_by(interrupt, lose_directory, link, edit_config, omit_from_config)
