"""Steps that put records in the bus, as another implementation, a reboot or an accident would leave them."""

import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from buscheck.agentbus.session import opening
from buscheck.agentbus.session.world import BROKEN, ORDINARY, World, state_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.session import lifecycle, record
from busspec.text import shown


def _template(world: World, session_id: str | None = None) -> Record:
    session_id, command = session_id or f"session_{world.serial():032x}", world.command("ann")
    made = record.new(session_id, "ann", command, command, ["ann"], str(world.project), 1_790_000_000_000)
    return made | {"endpoint": str(world.trial.root / record.socket_name(made["cwd"], session_id))}


def _plant(world: World, session_id: str, data: bytes) -> None:
    (world.project / ".agent-bus" / record.DIRECTORY).mkdir(exist_ok=True)
    world.record_file(session_id).write_bytes(data)


def ask_unknown(world: World, step: Step) -> None:
    verb = step.get("verb", "status")
    if step.get("escape"):
        session_id = "../session_elsewhere"
        _plant(world, session_id, records.pretty(_template(world, session_id) | {"state": record.EXITED}))
        world.trial.say(f"Put a record outside `sessions/`, and {verb} the Session {shown(session_id)}.")
    else:
        session_id = "session_" + "e" * 32
        world.trial.say(f"Name a Session that has no record to `{verb}`.")
    reply = world.call(verb, session_id, input="hello" if verb == "write" else None)
    world.expect_refusal(
        record.KNOWN, reply, "SESSION_STATE_CONFLICT" if step.get("escape") else "SESSION_NOT_FOUND"
    )


def plant_record(world: World, step: Step) -> None:
    """`value` is an ended Session's record if `valid`, and else a malformed one. `text` stands for its bytes."""
    trial, stored = world.trial, _template(world)
    session_id = stored["id"]
    value = step.get("value")
    if isinstance(value, dict):
        value = value | {
            key: stored[key] for key in ("id", "cwd", "endpoint") if isinstance(value.get(key), str)
        }
    data = step["text"].encode() if "text" in step else records.pretty(value)
    trial.say(f"Put in the record {shown(step.get('text', step.get('value')), 160)}, and ask for its status.")
    _plant(world, session_id, data)
    if step.get("valid") and isinstance(value, dict):
        reply = world.call("status", session_id)
        expected = {key: value.get(key) for key in ("state", "agent", "exitCode")}
        observed = {key: reply["session"].get(key) for key in expected} if reply.ok else str(reply)
        trial.equal(record.READ, "a Session with", expected, observed)
        return
    reply = trial.call("session.status", {"session": session_id})  # whatever it repeats of the record
    world.expect_refusal(record.DAMAGED, reply, "SESSION_STATE_CONFLICT")
    setup = world.setups["ann"]
    if step.get("then_open") and setup.program not in (*BROKEN, *ORDINARY) and not setup.args:
        trial.say("Open a Session for ann:")
        reply = opening.request(world, "ann")
        if trial.check(record.ISOLATED, reply.ok, "a Session", reply.__str__):
            opening.judge(world, "ann", None, reply)
    world.record_file(session_id).unlink(missing_ok=True)


def lose_host(world: World, step: Step) -> None:
    """As after a reboot: the record says `running`, its socket is gone, and its pids are someone else's."""
    trial, verb = world.trial, step.get("verb", "status")
    bystander = subprocess.Popen(
        [sys.executable, "-IS", "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True
    )
    trial.cleanup.enter_context(bystander)
    trial.cleanup.callback(bystander.kill)
    stored: Record = _template(world) | {
        "state": record.RUNNING,
        "pid": bystander.pid,
        "hostPid": bystander.pid,
    }
    session_id, data = stored["id"], records.pretty(stored)
    trial.say("Put in a `running` record that has no socket, and whose pids are now an unrelated process's.")
    _plant(world, session_id, data)
    world.planted.add(session_id)
    if verb == "none":
        return
    trial.say(f"Call `{verb}` on it.")
    reply = world.call(verb, session_id, timeout_ms=100 if verb == "close" else None)
    trial.check(
        lifecycle.LOST, not reply.ok or reply["session"]["state"] in record.ENDED, "`failed`", state_of(reply)
    )
    if verb == "inspect":
        now = records.read(world.record_bytes(session_id)) or {}
        changed = {key: now.get(key) for key in ("state", "pid", *stored) if now.get(key) != stored[key]}
        trial.equal(lifecycle.READ_ONLY, "changes to the record:", {}, changed)
    if verb == "close":
        with suppress(subprocess.TimeoutExpired):
            bystander.wait(0.1)
        observed = f"it was ended by signal {-(bystander.returncode or 0)}"
        trial.check(
            lifecycle.OWN_PROCESS, bystander.returncode is None, "the unrelated process runs on", observed
        )


def name_foreign_endpoint(world: World, step: Step) -> None:
    """A live record's `endpoint` is the suite's `socket`, by another name, or a `file` by the right one."""
    trial, stored = world.trial, _template(world) | {"state": record.RUNNING}
    session_id, is_socket = stored["id"], step.get("kind", "socket") == "socket"
    path = trial.root / f"{world.serial()}.sock" if is_socket else Path(stored["endpoint"])
    called = _listen(world, path) if is_socket else threading.Event()
    if not is_socket:
        path.touch()
    what = "another program's socket" if is_socket else "a plain file"
    trial.say(f"Put in a `running` record whose endpoint is {what}, ask for its status, and close it.")
    _plant(world, session_id, records.pretty(stored | {"endpoint": str(path)}))
    world.call("status", session_id)
    world.call("close", session_id, timeout_ms=100)
    observed = "the target connected to it" if called.is_set() else "it is gone"
    trial.check(record.FOREIGN, path.exists() and not called.is_set(), "it is left alone", observed)
    world.record_file(session_id).unlink(missing_ok=True)


def _listen(world: World, path: Path) -> threading.Event:
    """Hang up on every caller, so that none waits for an answer. The event says that there was one."""
    listener, called, over = socket.socket(socket.AF_UNIX), threading.Event(), threading.Event()
    world.trial.cleanup.enter_context(listener)
    try:
        listener.bind(str(path))
    except OSError:  # the path is too long for a socket
        raise NotApplicable from None
    listener.listen()

    def serve() -> None:
        while not over.is_set():
            if select.select([listener], [], [], 0.02)[0]:
                called.set()
                listener.accept()[0].close()

    server = threading.Thread(target=serve, daemon=True)
    server.start()
    world.trial.cleanup.callback(server.join)
    world.trial.cleanup.callback(over.set)
    return called


def link_record(world: World, step: Step) -> None:
    """An ended Session's record lies outside the bus, behind a link to the `file` or to its `directory`."""
    trial, stored = world.trial, _template(world)
    stored |= {"state": record.EXITED, "exitCode": 0}
    path, outside = world.record_file(stored["id"]), trial.root / f"outside {world.serial()}"
    whole = step.get("kind") == "directory"
    if whole and (world.here() or world.planted):
        raise NotApplicable
    trial.say(f"Make {'`sessions/`' if whole else 'a record'} a link out of the bus, and ask for the status.")
    _plant(world, stored["id"], records.pretty(stored))
    link = path.parent if whole else path
    link.rename(outside)
    link.symlink_to(outside)
    reply = world.call("status", stored["id"])
    trial.check(record.LINKED, not reply.ok, "a refusal", reply.__str__)
    if link.is_symlink():
        link.unlink()
