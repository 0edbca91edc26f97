"""Steps that ask about a Session's state, or end it."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from buscheck.agentbus.session import reading, writing
from buscheck.agentbus.session.world import Session, World, state_of
from buscheck.engine.outcome import Step
from buscheck.targets.replies import Json
from busspec.agentbus import records
from busspec.agentbus.session import lifecycle, record
from busspec.harness import Reply
from busspec.rules import Rule

IGNORING = {"ignore": "Ctrl-C", "resist": "SIGINT, SIGHUP and SIGTERM"}
GRACE_MS = 300


def status(world: World, step: Step) -> None:
    session = world.pick(step)
    world.trial.say(f"Ask for the status of {session}.")
    if session.live:
        check_healthy(world, session)
    elif session.ending:
        reply = world.call("status", session)
        world.trial.equal(record.READ, "the facts", session.ending, _facts(reply))


def check_healthy(world: World, session: Session, rule: Rule = lifecycle.HEALTHY) -> bool:
    reply = world.call("status", session)
    live = reply.ok and reply["session"]["state"] in record.LIVE and session.run.alive
    observed = state_of(reply) + ("" if session.run.alive else "; the process has ended")
    if not world.trial.check(rule, live, f"{session} is live", observed):
        world.give_up(session)
        return False
    if reply["session"]["state"] != record.STARTING:
        pids = [session.run.pid]
        with suppress(psutil.Error):  # a target may run the agent under a wrapper
            pids += [each.pid for each in session.run.process.parents()] if session.run.process else []
        pid = reply["session"].get("pid")
        world.trial.check(lifecycle.HEALTHY, pid in pids, f"the pid {session.run.pid}", f"the pid {pid}")
    return True


def restart(world: World, step: Step) -> None:
    world.trial.say("Kill the target and start it again.")
    world.trial.restart()
    check_survival(world)


def check_survival(world: World) -> None:
    for session in world.here():
        if session.live and check_healthy(world, session, lifecycle.DETACHED):
            writing.newly_heard(world, session, lifecycle.DETACHED)


def end(world: World, step: Step) -> None:
    """The process prints a last line and ends: with `code`, or by SIGKILL if there is none."""
    session, code = world.pick(step, live=True), step.get("code")
    how = "dies of SIGKILL" if code is None else f"exits with {code}"
    world.trial.say(f"The process of {session} prints a line and {how}.")
    action = {"do": "die"} if code is None else {"do": "exit", "code": code}
    world.agents.order(session.run, reading.printing(session, 1), action)
    session.live = False
    reply = world.settled(session)
    session.ending = facts = _facts(reply)
    if code is None:
        rule, held, expected = lifecycle.KILLED, facts.get("state") == record.FAILED, "`failed`"
    elif code == 0:
        rule, held, expected = lifecycle.ZERO, facts.get("state") == record.EXITED, "`exited`"
    else:
        rule, expected = lifecycle.NON_ZERO, f"`failed`, exitCode {code}"
        held = facts == {"state": record.FAILED, "exitCode": code}
    world.trial.check(rule, held, expected, state_of(reply))
    reading.check_last_words(world, session)


def close(world: World, step: Step) -> None:
    """`answer` is the process's exit code on Ctrl-C, or "ignore" for that alone, or "resist"."""
    trial, session = world.trial, world.pick(step)
    graceful, answer = step.get("graceful", True), step.get("answer", 0)
    if not session.live:
        trial.say(f"Close {session}, which has ended.")
        reply = world.call("close", session, timeout_ms=100)
        if session.ending:
            trial.equal(lifecycle.FINAL, "the facts", session.ending, _facts(reply))
        return
    resists, endpoint = answer in IGNORING, socket_of(world, session)
    manner = f"ignores {IGNORING[answer]}" if resists else f"exits with {answer} on Ctrl-C"
    trial.say(f"Close {session}{'' if graceful else ' with no grace'}. Its process {manner}.")
    obliging = {"do": "on_interrupt", "actions": [] if resists else [{"do": "exit", "code": answer}]}
    world.agents.order(session.run, {"do": "resist"} if answer == "resist" else obliging)
    interrupts, clean = len(session.run.events("interrupt")), graceful and not resists
    timeout_ms = max(round(world.patience * 1000), 100) if clean else 100
    if graceful and answer == "ignore":
        timeout_ms = GRACE_MS
    asked = time.monotonic()
    reply = world.call(
        "close", session, world.patience, graceful=None if graceful else False, timeout_ms=timeout_ms
    )
    ended = world.wait(lambda: not session.run.alive)
    # Load can only lengthen this.
    lasted_ms = round((time.monotonic() - asked) * 1000)
    if graceful and answer == "ignore":
        observed = f"it had ended within {lasted_ms} ms"
        trial.check(lifecycle.PATIENT, lasted_ms >= 0.9 * GRACE_MS, f"{GRACE_MS} ms to end", observed)
    if not trial.check(
        lifecycle.ENDS, ended, "the process ends", f"it still runs; close gave {state_of(reply)}"
    ):
        world.give_up(session)
        return
    session.live = False
    reply = world.settled(session)
    session.ending = _facts(reply)
    if clean:
        world.agents.runs()
        interrupted = len(session.run.events("interrupt")) > interrupts
        if trial.check(lifecycle.GRACEFUL, interrupted, "Ctrl-C", "it was ended without one"):
            trial.check(
                lifecycle.CLOSED, session.ending.get("state") == record.EXITED, "`exited`", state_of(reply)
            )
    if endpoint:
        trial.check(
            lifecycle.REMOVES, world.wait(lambda: not os.path.lexists(endpoint)), "no socket", "it stays"
        )


def socket_of(world: World, session: Session) -> Path | None:
    endpoint = (records.read(world.record_bytes(session.id)) or {}).get("endpoint")
    with suppress(OSError):
        if isinstance(endpoint, str) and Path(endpoint).is_socket():
            return Path(endpoint)
    world.trial.skip(
        "the target's records name no socket file as `endpoint`",
        record.OWNER_ONLY,
        record.SOCKET_NAME,
        lifecycle.REMOVES,
    )
    return None


def _facts(reply: Reply) -> Json:
    if not reply.ok:
        return {"refused": reply.error}
    return {key: reply["session"].get(key) for key in ("state", "exitCode")}
