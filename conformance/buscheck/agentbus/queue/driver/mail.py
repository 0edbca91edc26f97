"""The requests that move a message: `send`, `wait`, `complete` and `recover`."""

import itertools
import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

import yaml

from buscheck.agentbus import texts
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.engine.trial import NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import instants, records
from busspec.agentbus.queue import (
    claiming,
    completing,
    durations,
    layout,
    lifetime,
    message,
    names,
    recovery,
    registry,
    sending,
    states,
)
from busspec.agentbus.queue.claiming import Wait
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING
from busspec.agentbus.queue.recovery import Recover
from busspec.agentbus.queue.sending import Send
from busspec.agentbus.queue.state import Bus, Claim, Message
from busspec.harness import Reply
from busspec.model import Clause, Span
from busspec.text import shown


def read_yaml(text: str) -> object:
    try:
        return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        return f"not YAML: {getattr(error, 'problem', None) or getattr(error, 'reason', error)}"


def send_fields(step: Send) -> dict[str, str]:
    optional = ("dedupe_key", "related_commit")
    return {
        name.removesuffix("_"): value
        for name, value in step._asdict().items()
        if value or name not in optional
    }


def send(driver: BusDriver, step: Send) -> None:
    unusual = (name for name in step._fields[2:] if getattr(step, name) != step._field_defaults[name])
    details = "".join(f", {name} {shown(getattr(step, name), 60)}" for name in unusual)
    driver.trial.say(f"send from {step.from_} to {step.to}{details}")
    driver.sending = step.draft
    bus, reply, now = driver.request(
        "send", send_fields(step), may_break=sending.may_break(driver.state, step)
    )
    if bus.next_number in driver.state.messages:
        driver.trial.say(f"-> message {bus.next_number}")
        record = sending.record_path(sending.key_hash(step.draft))
        driver.state = driver.state._replace(damaged=bus.damaged - {record})
    driver.judge(sending.send(bus, step, reply, now, read_yaml))


class SendLong(NamedTuple):
    """Send a body of about `size` bytes, in which a wide character lies across every round offset."""

    size: int


def send_long(driver: BusDriver, step: SendLong) -> None:
    send(driver, Send(body=texts.wide(min(step.size, message.MAX_BODY_BYTES))))


def wait(driver: BusDriver, step: Wait, *, quietly: bool = False) -> None:
    lease = (
        f", with a lease of {step.lease_seconds:g} s" if step.lease_seconds != Wait().lease_seconds else ""
    )
    if not quietly:
        driver.trial.say(f"wait as {step.agent}{lease}")
    may_break = claiming.may_break(driver.state, step)
    # The default lease is asked for by naming none.
    fields = {name: each for name, each in step._asdict().items() if each != durations.DEFAULT_LEASE_SECONDS}
    bus, reply, now = driver.request("wait", {**fields, "timeout_seconds": 0}, may_break=may_break)
    if claiming.may_be_unfinished(bus, step, reply, driver.state):
        longer = {"timeout_seconds": 1 + driver.reaction_seconds, "poll_seconds": 0.05}
        _, reply, later = driver.request("wait", {**fields, **longer}, may_break=may_break)
        driver.before, now = bus, Span(now.first, later.last)
    if reply.get("message") in bus.messages and not quietly:
        driver.trial.say(f"-> message {reply['message']}")
    driver.judge(claiming.wait(bus, step, reply, now))


class Complete(NamedTuple):
    """Complete a claim, whatever has become of it; `pick` counts back from the latest."""

    pick: int = 0


def complete(driver: BusDriver, step: Complete) -> None:
    bus = driver.state
    if not bus.claims:
        raise NotApplicable
    claim = bus.claims[-1 - step.pick % len(bus.claims)]
    data = bus.pasts[claim.message].first.data
    if (
        sum(each.data == data for each in bus.messages.values()) != 1
        or bus.files.get(claim.path, data) != data
    ):
        raise NotApplicable
    latest = [each for each in bus.claims if each.message == claim.message][-1]
    driver.trial.say(f"complete the {'' if claim is latest else 'earlier '}claim of message {claim.message}")
    fields = {"path": str(driver.path(claim.path))}
    bus, reply, now = driver.request("complete", fields, may_break=completing.may_break(bus, claim))
    driver.judge(completing.complete(bus, claim, reply, now))


class CompleteOther(NamedTuple):
    """Complete what was never a claim: a waiting or quarantined message, a lease, a missing file, or a lookalike."""

    what: Literal["waiting", "lease", "missing", "outside", "beside", "dotted", "nested", "quarantined"]


def complete_other(driver: BusDriver, step: CompleteOther) -> None:
    agent = driver.state.agents[0]
    waiting, claimed = (
        [each.path for each in driver.state.inside(stage).values()] for stage in (NEW, PROCESSING)
    )
    match step.what:
        case "waiting" if waiting:
            path = driver.path(waiting[0])
        case "lease" if claimed:
            path = driver.path(claimed[0] + claiming.LEASE_SUFFIX)
        case "quarantined" if aside := driver.state.inside(layout.QUARANTINE):
            path = driver.path(aside[min(aside)].path)
        case "missing":
            path = driver.path(f"{layout.folder(agent, PROCESSING)}/never-sent.md")
        case "dotted" if waiting:
            path = (
                driver.path(waiting[0]).parent.with_name(PROCESSING)
                / ".."
                / NEW
                / os.path.basename(waiting[0])
            )
        case "outside" | "beside" | "nested":
            inbox = {
                "outside": driver.outside / "inbox" / agent,
                "beside": driver.repository / f"{layout.BUS}-2/inbox" / agent,
                "nested": driver.path(f"tmp/{layout.BUS}/inbox/{agent}"),
            }[step.what]
            for stage in (PROCESSING, PROCESSED):
                (inbox / stage).mkdir(parents=True, exist_ok=True)
            (path := inbox / PROCESSING / "decoy.md").write_text("not a message of this bus\n")
        case _:
            raise NotApplicable
    driver.trial.say(f"complete {str(path).removeprefix(f'{driver.directory}/')}")
    bus, reply, now = driver.request("complete", {"path": str(path)})
    driver.judge(completing.complete(bus, None, reply, now))


def recover(driver: BusDriver, step: Recover, *, quietly: bool = False) -> None:
    if not quietly:
        driver.trial.say(
            f"recover for {step.agent or 'all agents'}, stale after {step.stale_after_seconds:g} s"
        )
    claimed = {number: _claimed_at(driver, each) for number, each in driver.state.inside(PROCESSING).items()}
    driver.let_pass(each.last + 1 for each in claimed.values())
    fields = {
        "stale_after_seconds": step.stale_after_seconds,
        **({"agent": step.agent} if step.agent else {}),
    }
    bus, reply, now = driver.request("recover", fields, may_break=recovery.may_break(driver.state, step))
    if (returned := [f"message {n}" for n in driver.state.inside(NEW) if n in claimed]) and not quietly:
        driver.trial.say(f"-> {', '.join(returned)}")
    driver.judge(recovery.recover(bus, step, reply, now, claimed))


def _claimed_at(driver: BusDriver, claim: Message) -> Span:
    """From the time that the lease gives, or else the message, to the latest that any of them gives."""
    path = driver.path(claim.path)
    times = [os.lstat(path).st_ctime_ns // 10**6]
    times += [os.lstat(f"{path}{claiming.LEASE_SUFFIX}").st_mtime_ns // 10**6] if claim.lease else []
    written = records.read(claim.lease and claim.lease.data) or {}
    return Span(times[-1], max(*times, instants.read(written.get("claimed_at")) or 0))


class Churn(NamedTuple):
    """Claim with the shortest of leases and recover, so many `times`, and on while the name is `growing`."""

    times: int
    agent: str = "antigravity"
    growing: bool = False


def churn(driver: BusDriver, step: Churn) -> None:
    def name_length() -> int:
        return sum(len(each.name) for each in driver.state.inside(NEW, step.agent).values())

    if not driver.state.inside(NEW, driver.registered(step.agent)):
        raise NotApplicable
    times = f"{step.times} times over" + ", and on while the name grows" * step.growing
    driver.trial.say(f"{times}: wait as {step.agent}, with a lease of 0.001 s, and recover")
    for done in itertools.count(1):
        length = name_length()
        wait(driver, Wait(step.agent, 0.001), quietly=True)
        driver.repair()
        recover(driver, Recover(step.agent), quietly=True)
        driver.repair()
        goes_on = done < step.times or (step.growing and name_length() > length)
        if driver.broken & names.STRANDING or not (name_length() and goes_on):
            return


def clauses(bus: Bus, ask: object, reply: Reply, now: Span) -> Iterable[Clause]:
    """The spec's verb for a request of any kind. For `complete`, `ask` is the claim."""
    match ask:
        case Send():
            return sending.send(bus, ask, reply, now, read_yaml)
        case Wait():
            return claiming.wait(bus, ask, reply, now)
        case Claim():
            return completing.complete(
                bus, next(each for each in bus.claims if each[:2] == ask[:2]), reply, now
            )
        case Recover():
            return recovery.recover(bus, ask, reply, now)
        case states.State():
            return states.set_state(bus, ask, reply, now)
        case registry.AgentAdd():
            return registry.agent_add(bus, ask, reply)
        case lifetime.Clean():
            return lifetime.clean(bus, ask, reply)
    return ()


STEPS = performed_by(send, send_long, wait, complete, complete_other, recover, churn)
