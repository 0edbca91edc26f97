"""Steps that put records in the bus, as another implementation, a reboot or an accident would leave them."""

import select
import socket
import threading
import time
from pathlib import Path

from buscheck.agentbus import dialects
from buscheck.agentbus.session.driver import lifecycle, steps
from buscheck.agentbus.session.driver.core import ProjectDriver
from buscheck.engine.trial import NotApplicable, Trial
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.session import hosts, keyboard, record
from busspec.harness import Reply
from busspec.text import shown

MAX_RECORDS = 2000
FIELDS: dict[str, Record] = {
    "write": {"input": "hello"},
    "resize": {"cols": 80, "rows": 24},
    "close": {"timeout_ms": 100},
}
OPTIONAL_VERBS = ("resize", "interrupt")


def _offers(driver: ProjectDriver, verb: str) -> bool:
    return verb not in OPTIONAL_VERBS or driver.trial.can(verb)


def _ask(driver: ProjectDriver, verb: str, session_id: str, *, sound: bool = True) -> Reply:
    """Of a record that has no Host. A reply may repeat anything of an unsound one, so it may fit no schema."""
    fields, watched = FIELDS.get(verb, {}), (session_id, *driver.state.lost) if verb == "inspect" else ()
    before = {each: driver.record(each) for each in watched}
    if sound:
        reply = driver.call(verb, session_id, **fields)
    else:
        reply = driver.trial.call(f"session.{verb}", {"session": session_id, **fields})
    driver.judge(hosts.inspected(before, {each: driver.record(each) for each in watched}))
    return reply


def plant_record(driver: ProjectDriver, session_id: str = "", **changes: object) -> Record:
    session_id = session_id or f"session_{next(driver.serials):032x}"
    root, command = driver.state.root, driver.state.setups["ann"].command.text
    made = record.new(session_id, "ann", command, command, ["ann"], root, 1_790_000_000_000)
    made |= {"endpoint": str(driver.trial.root / record.socket_name(root, session_id)), **changes}
    driver.record_file("any").parent.mkdir(exist_ok=True)
    driver.record_file(session_id).write_bytes(records.pretty(made))
    return made


def ask_unknown(driver: ProjectDriver, step: steps.AskUnknown) -> None:
    if not _offers(driver, step.verb):
        return
    if step.escape:
        session_id = plant_record(driver, "../session_elsewhere", state=record.EXITED)["id"]
        driver.trial.say(
            f"Put a record outside `sessions/`, and {step.verb} the Session {shown(session_id)}."
        )
    else:
        session_id = step.id or "session_" + "e" * 32
        if step.near and not step.id:
            newest = driver.pick(0, live=False).id
            session_id = newest[:-1] if step.near == "shorter" else f"{newest}0"
        if session_id in driver.recorded():
            raise NotApplicable
        driver.trial.say(f"Name {shown(session_id)}, which has no record, to `{step.verb}`.")
    reply = driver.call(step.verb, session_id, **FIELDS.get(step.verb, {}))
    driver.judge(record.ask_unknown(session_id, reply))


def plant_given(driver: ProjectDriver, step: steps.PlantRecord) -> None:
    if not _offers(driver, step.verb):
        return
    value, own = step.value, plant_record(driver)
    if isinstance(value, dict):
        texts = ("id", "cwd", "endpoint", *("agent", "command", "resolvedCommand") * step.own)
        value = value | {key: own[key] for key in texts if isinstance(value.get(key), str)}
        value |= {key: driver.strangers_pid() for key in ("pid", "hostPid") if value.get(key)}
    path, given = driver.record_file(own["id"]), step.value if step.text is None else step.text
    driver.trial.say(f"Put in the record {shown(given, 160)}, and call `{step.verb}` on it.")
    driver.trial.say("It is ann's, with her program." * step.own)
    path.write_bytes(dialects.spelt(value, step.dialect) if step.text is None else step.text.encode())
    if step.valid and isinstance(value, dict):
        planted, reply = records.parse(path.read_bytes()), _ask(driver, step.verb, own["id"])
        if step.verb == "write":
            driver.judge(keyboard.write_to_ended(keyboard.Write(FIELDS["write"]["input"]), reply))
        elif step.verb in ("status", "inspect", "close"):
            driver.judge(record.ask_ended(planted, reply))
        return
    driver.judge(record.ask_malformed(_ask(driver, step.verb, own["id"], sound=False)))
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
        pids = dict.fromkeys(("pid", "hostPid"), driver.strangers_pid() if number % 3 else None)
        plant_record(driver, session_id, state=record.EXITED, exitCode=0, **dated, **pids)
        driver.accounted.add(session_id)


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
    if not _offers(driver, step.verb):
        return
    trial, pid = driver.trial, driver.strangers_pid()
    trial.say(
        f"Put in a record that says `{step.state}`, has no socket, and holds an unrelated process's pids."
    )
    planted = plant_record(driver, state=step.state, pid=pid, hostPid=pid)
    driver.accounted.add(planted["id"])
    driver.state = driver.state._replace(lost=(*driver.state.lost, planted["id"]))
    if step.verb == "none":
        return
    trial.say(f"Call `{step.verb}` on it.")
    driver.judge(hosts.ask_lost(step.verb, _ask(driver, step.verb, planted["id"])))
    if step.verb == "close":
        time.sleep(0.1)  # a signal may follow the reply, when the timeout is up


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
