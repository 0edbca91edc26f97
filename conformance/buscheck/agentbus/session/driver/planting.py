"""Steps that put records in the bus, as another implementation, a reboot or an accident would leave them."""

import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from buscheck.agentbus import dialects
from buscheck.agentbus.session.driver import lifecycle, steps
from buscheck.agentbus.session.driver.core import ProjectDriver
from buscheck.engine.trial import NotApplicable, Trial
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.session import hosts, record
from busspec.text import shown

MAX_RECORDS = 2000


def plant_record(driver: ProjectDriver, session_id: str = "", **changes: object) -> Record:
    session_id = session_id or f"session_{next(driver.serials):032x}"
    root, command = driver.state.root, driver.state.setups["ann"].command.text
    made = record.new(session_id, "ann", command, command, ["ann"], root, 1_790_000_000_000)
    made |= {"endpoint": str(driver.trial.root / record.socket_name(root, session_id)), **changes}
    driver.record_file("any").parent.mkdir(exist_ok=True)
    driver.record_file(session_id).write_bytes(records.pretty(made))
    return made


def ask_unknown(driver: ProjectDriver, step: steps.AskUnknown) -> None:
    if step.escape:
        session_id = plant_record(driver, "../session_elsewhere", state=record.EXITED)["id"]
        driver.trial.say(
            f"Put a record outside `sessions/`, and {step.verb} the Session {shown(session_id)}."
        )
    else:
        session_id = step.id or "session_" + "e" * 32
        driver.trial.say(f"Name {shown(session_id)}, which has no record, to `{step.verb}`.")
    reply = driver.call(step.verb, session_id, input="hello" if step.verb == "write" else None)
    driver.judge(record.ask_unknown(session_id, reply))


def plant_given(driver: ProjectDriver, step: steps.PlantRecord) -> None:
    value, own = step.value, plant_record(driver)
    if isinstance(value, dict):
        value = value | {
            key: own[key] for key in ("id", "cwd", "endpoint") if isinstance(value.get(key), str)
        }
    path, given = driver.record_file(own["id"]), step.value if step.text is None else step.text
    driver.trial.say(f"Put in the record {shown(given, 160)}, and call `{step.verb}` on it.")
    path.write_bytes(dialects.spelt(value, step.dialect) if step.text is None else step.text.encode())
    if step.valid and isinstance(value, dict):
        driver.judge(record.ask_ended(records.parse(path.read_bytes()), driver.call(step.verb, own["id"])))
        return
    # The reply may repeat anything of the record, so it is not held to the harness protocol.
    driver.judge(record.ask_malformed(driver.trial.call(f"session.{step.verb}", {"session": own["id"]})))
    if step.then_open:
        driver.accounted.add(own["id"])
        driver.state = driver.state._replace(has_malformed_record=True)
        lifecycle.open_session(driver, steps.Open())
        driver.state = driver.state._replace(has_malformed_record=False)
    path.unlink(missing_ok=True)


def plant_many(driver: ProjectDriver, step: steps.PlantMany) -> None:
    driver.trial.say(f"Put in the records of {(count := min(step.count_, MAX_RECORDS)):,} ended Sessions.")
    for number in range(count):
        session_id = f"session_{next(driver.serials) * (-1) ** number % 16**32:032x}"
        dated = dict.fromkeys(
            ("createdAt", "lastActivityAt"), f"{2001 + number % 2 * 98}-01-01T00:00:00.000Z"
        )
        driver.accounted.add(plant_record(driver, session_id, state=record.EXITED, exitCode=0, **dated)["id"])


def plant_link(driver: ProjectDriver, step: steps.PlantLink) -> None:
    whole = step.kind == "directory"
    if whole and (driver.state.here or driver.state.lost):
        raise NotApplicable
    driver.trial.say(
        f"Make {'`sessions/`' if whole else 'a record'} a link out of the bus, and ask for the status."
    )
    path = driver.record_file(plant_record(driver, state=record.EXITED, exitCode=0)["id"])
    link = path.parent if whole else path
    link.symlink_to(link.rename(driver.trial.root / f"outside {next(driver.serials)}"))
    driver.judge(record.ask_linked(driver.call("status", path.stem)))
    if link.is_symlink():
        link.unlink()


def plant_lost(driver: ProjectDriver, step: steps.PlantLost) -> None:
    trial, waiting = driver.trial, [sys.executable, "-IS", "-c", "input()"]
    bystander = trial.cleanup.enter_context(
        subprocess.Popen(waiting, stdin=subprocess.PIPE, start_new_session=True)
    )
    trial.cleanup.callback(bystander.kill)
    trial.say("Put in a `running` record that has no socket, and whose pids are now an unrelated process's.")
    planted = plant_record(driver, state=record.RUNNING, pid=bystander.pid, hostPid=bystander.pid)
    driver.accounted.add(planted["id"])
    driver.state = driver.state._replace(lost=(*driver.state.lost, planted["id"]))
    if step.verb == "none":
        return
    trial.say(f"Call `{step.verb}` on it.")
    reply = driver.call(step.verb, planted["id"], timeout_ms=100 if step.verb == "close" else None)
    with suppress(subprocess.TimeoutExpired):
        bystander.wait(0.1 if step.verb == "close" else 0)
    aftermath = hosts.Aftermath(driver.record(planted["id"]) or {}, bystander.returncode is None)
    driver.judge(hosts.ask_lost(planted, step.verb, reply, aftermath))


def plant_foreign(driver: ProjectDriver, step: steps.PlantForeign) -> None:
    """The socket has another name than the Session's, and the file has the right one."""
    if step.kind == "socket":
        what, path = "another program's socket", driver.trial.root / f"{next(driver.serials)}.sock"
        called = _listen(driver.trial, path)
        planted = plant_record(driver, state=record.RUNNING, endpoint=str(path))
    else:
        what, called, planted = "a plain file", threading.Event(), plant_record(driver, state=record.RUNNING)
        (path := Path(planted["endpoint"])).touch()
    driver.trial.say(f"Put in a `running` record whose endpoint is {what}, ask for its status, and close it.")
    driver.call("status", planted["id"])
    driver.call("close", planted["id"], timeout_ms=100)
    driver.judge(record.ask_foreign(connected=called.is_set(), removed=not path.exists()))
    driver.record_file(planted["id"]).unlink(missing_ok=True)


def _listen(trial: Trial, path: Path) -> threading.Event:
    """Hang up on every caller, so that none waits for an answer. The event says that there was one."""
    listener = trial.cleanup.enter_context(socket.socket(socket.AF_UNIX))
    called, over = threading.Event(), threading.Event()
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

    (server := threading.Thread(target=serve, daemon=True)).start()
    trial.cleanup.callback(server.join)
    trial.cleanup.callback(over.set)
    return called


STEPS = performed_by(plant_many, ask_unknown, plant_given, plant_link, plant_lost, plant_foreign)
