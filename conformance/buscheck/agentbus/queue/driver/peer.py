"""Files that someone else puts in the bus: another implementation, a person with an editor, or a crash."""

import os
from collections.abc import Callable
from typing import Literal, NamedTuple

from buscheck.agentbus import dialects, leftovers, texts
from buscheck.agentbus.queue.driver.base import BusDriver
from buscheck.engine.trial import NotApplicable
from buscheck.engine.typed_steps import performed_by
from buscheck.errors import BadStep
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, layout, message, names, registry, sending, states
from busspec.agentbus.queue.message import Draft
from busspec.text import shown

# Each form spoils or varies a well-formed message, and keeps its bytes different from every other's.
FORMS: dict[str, Callable[[str], str]] = {
    "a well-formed message": lambda text: text,
    "a message with another field": lambda text: text.replace("\ntype:", "\npriority: high\ntype:"),
    "a message with its fields reordered": lambda text: text.replace("\nfrom: codex", "").replace(
        "\n---", "\nfrom: codex\n---"
    ),
    "a message with --- in its body": lambda text: f"{text}---\nto: nobody\n---\n",
    "a message with a long field": lambda text: text.replace("\ntype:", f"\nnote: {'é' * 35_000}\ntype:"),
    "a message with a long body": lambda text: text + texts.wide(70_000),
    "a message with fields like its own": lambda text: text.replace(
        "\n---", "\nreply_to: nobody\nto-do: a: b\nX-Sent-From2: ---\nempty:\n---"
    ).replace("---\n", "---\nin_reply_to: nobody\nvalid: no\n", 1),
    "a message with an odd subject": lambda text: text.replace(
        '"Saved"', '"--- a: \\"b\\" \\\\ # \u2028\u2029\x85\xa0😀\\t\\u00e9"'
    ),
    "a message with an odd body": lambda text: text.replace("---\nNote", "---\n\r\n\0---\r\nNote").rstrip(),
    "a message with CRLF line ends": lambda text: text.replace("\n", "\r\n"),
    "a message with a byte order mark": lambda text: f"\ufeff{text}",
    "a file with no header": lambda text: text.rpartition("---\n")[2],
    "a file whose header never ends": lambda text: text.replace("\n---\n", "\n"),
    "a message with no subject": lambda text: text.replace("\nsubject:", "\ntitle:"),
    "a message for another agent": lambda text: text.replace("\nto: ", "\nto: not-"),
    "a message from an unknown agent": lambda text: text.replace("\nfrom: codex", "\nfrom: nobody"),
    "a message with an unreadable date": lambda text: text.replace("created_at: ", "created_at: soon\nwas: "),
    "a file that is not text": lambda text: "\udcff\udcfe\0" + text.rpartition("---\n")[2],
}
GOOD_FORMS, BAD_FORMS = list(FORMS)[:10], list(FORMS)[10:]
WITH_AN_ID = ("a message with no subject", "a message with an unreadable date")
"""Bad forms in which a keyed message can still be known for its key's."""
IN_UTF_16 = "a message in UTF-16"
FORMS[IN_UTF_16] = lambda text: f"\ufeff{text}".encode("utf-16-le").decode(errors="surrogateescape")
LINKS: dict[str, Callable[[str, str], None]] = {"a symbolic link": os.symlink, "a hard link": os.link}

MAX_FLOOD = 2000


class Save(NamedTuple):
    """A peer saves a file in an inbox: a message in some `form`, or else this `text`."""

    to: str = "antigravity"
    form: str = "a well-formed message"
    age_seconds: float = 0
    dedupe_key: str = ""
    text: str | None = None
    name: str = ""
    namesake: bool = False
    """Whether it takes the name of a message in a later stage."""
    from_: str = "codex"
    copied: bool = False
    """Whether the file's own time is now, as after a copy, and not that of its stamp."""


def plant_message(driver: BusDriver, step: Save, stage: str = layout.NEW, body: str = "") -> str:
    serial, then = driver.serial(), driver.now() - round(step.age_seconds * 1000)
    draft = Draft(step.from_, step.to, "QUESTION", "Saved", body or f"Note {serial}.", step.dedupe_key)
    message_id = sending.key_hash(draft) if draft.dedupe_key else f"{serial:012x}{'a' * 20}"
    name = step.name or sending.name(instants.stamp(then), draft.type, message_id)
    path, text = f"{layout.folder(step.to, stage)}/{name}", message.render(draft, message_id, then).decode()
    text = FORMS.get(step.form, str)(dialects.with_dates(text, driver.dialect))
    data = text.encode(errors="surrogateescape") if step.text is None else step.text.encode()
    if path in driver.state.files or any(past.first.data == data for past in driver.state.pasts.values()):
        raise NotApplicable
    driver.planted[data] = draft
    if step.form in LINKS:
        driver.outside.mkdir(exist_ok=True)
        (secret := driver.outside / f"secret-{serial}.md").write_bytes(data)
        driver.planted[bytes(secret)] = draft  # what a symbolic link holds
        LINKS[step.form](str(secret), str(driver.path(path)))
    else:
        driver.plant_file(path, data, None if step.copied else then - driver.offset_ms)
    if draft.dedupe_key:
        driver.plant_record(sending.record_path(message_id), sending.record(message_id, name, then))
    return path


def save(driver: BusDriver, step: Save) -> None:
    bus, age = driver.state, step.age_seconds
    if step.form not in FORMS | LINKS:
        raise BadStep(f"there is no form {shown(step.form)}; the forms are: {'; '.join(FORMS | LINKS)}")
    if (driver.registered(step.from_), driver.registered(step.to), step.dedupe_key) in bus.keys:
        raise NotApplicable
    words = step.form if step.text is None else f"the file {shown(step.text, 300)}"
    words += f" with the key {shown(step.dedupe_key)} and its record" if step.dedupe_key else ""
    words += f", stamped {abs(age):g} s {'ago' if age > 0 else 'ahead'}," if age else ""
    words += f" as {step.name}" if step.name else ""
    if step.copied:
        words = f"{words.removesuffix(',')}, by copying it,"
    if step.namesake:
        later = [n for n, each in bus.messages.items() if each.agent == step.to and each.stage != layout.NEW]
        if not later:
            raise NotApplicable
        words += f" under the name of message {later[0]}"
        step = step._replace(name=bus.messages[later[0]].name)
    plant_message(driver, step)
    driver.observe()
    driver.trial.say(f"a peer saves {words} for {step.to} -> message {bus.next_number}")


class SaveAhead(NamedTuple):
    """A peer leaves another message in a `stage`, under the name of the newest message that is still to be done."""

    stage: Literal["new", "processed", "quarantine"]


def save_ahead(driver: BusDriver, step: SaveAhead) -> None:
    undone = {**driver.state.inside(layout.NEW), **driver.state.inside(layout.PROCESSING)}
    if not undone:
        raise NotApplicable
    namesake = undone[number := max(undone)]
    plant_message(driver, Save(namesake.agent, name=namesake.name), step.stage)
    driver.trial.say(f"a peer leaves another message in {step.stage}/, under the name of message {number}")
    driver.observe()


class SaveState(NamedTuple):
    """A peer saves a state record, or else this `text` under a record's name."""

    state: str = "IDLE"
    agent: str = "antigravity"
    ahead_seconds: int = 0
    text: str | None = None


def plant_state(driver: BusDriver, step: SaveState) -> None:
    earlier = states.record_names(driver.state, step.agent)
    stamp = instants.next_stamp(driver.now() + step.ahead_seconds * 1000, earlier)
    then = instants.stamped(stamp) or 0
    record = states.record(step.agent, step.state, "from a peer", "", then, 1, "another-machine")
    path = f"{layout.state_folder(step.agent)}/{states.name(stamp, '0000abcd')}"
    driver.plant_record(path, record) if step.text is None else driver.plant_file(path, step.text.encode())


def save_state(driver: BusDriver, step: SaveState) -> None:
    what = f"the state {step.state}" if step.text is None else f"the record {shown(step.text)}"
    clock = f" whose clock is {step.ahead_seconds} s ahead" if step.ahead_seconds else ""
    driver.trial.say(f"a peer{clock} saves {what} for {driver.registered(step.agent)}")
    plant_state(driver, step)
    driver.observe()


class Flood(NamedTuple):
    """A peer leaves so many messages in a stage, each with a key, or so many states or agents. Any lease has ended."""

    count_: int
    of: Literal["new", "processing", "processed", "states", "agents"] = "new"


def flood(driver: BusDriver, step: Flood) -> None:
    count, agent, bus = min(step.count_, MAX_FLOOD), driver.registered(Save().to), driver.state
    is_mail = step.of in layout.STAGES
    driver.trial.say(f"a peer leaves {count:,} {f'messages in {step.of}/' if is_mail else step.of}")
    # Neither the order of writing nor its reverse is that of the names.
    for age in sorted(range(count, 0, -1), key=lambda age: age % 2):
        then = driver.now() - (60 + age) * 1000
        if is_mail:
            save = Save(age_seconds=60 + age, dedupe_key=f"flood.{driver.serial()}", copied=True)
            path = plant_message(driver, save, step.of)
            if step.of == layout.PROCESSING:
                plant_lease(driver, path, then, 1000)
        elif step.of == "states":
            record = states.record(
                agent, states.STATES[age % 2], f"state {age}", "", then, 1, "another-machine"
            )
            name = states.name(instants.stamp(then), "0000abcd")
            driver.plant_record(f"{layout.state_folder(agent)}/{name}", record, then)
        else:
            bus = bus._replace(registry=plant_agent(driver, bus.registry, f"peer-{len(bus.agents)}"))
    driver.observe()


def plant_lease(driver: BusDriver, path: str, since: int, length_ms: int) -> None:
    lease = claiming.lease(since, length_ms, leftovers.NO_SUCH_PID, "peer", f"token-{driver.serial()}")
    driver.plant_record(path + claiming.LEASE_SUFFIX, lease, since - driver.offset_ms)


def plant_agent(driver: BusDriver, config: records.Record, agent: str) -> records.Record:
    if agent not in registry.agent_ids(config):
        config = registry.with_agent(config, registry.entry(agent, "generic-cli", "run"))
    for directory in layout.agent_directories(agent):
        driver.path(directory).mkdir(parents=True, exist_ok=True)
    driver.plant_record(layout.CONFIG, config)
    return config


class Respell(NamedTuple):
    """From now on peers write their records and dates in this dialect."""

    dialect: dialects.Dialect


def respell(driver: BusDriver, step: Respell) -> None:
    driver.trial.say(f"from now on a peer writes each record {dialects.WORDS[step.dialect]}")
    driver.dialect = step.dialect


class SaveStranger(NamedTuple):
    """Someone saves a file that the protocol does not name, at this path in the bus."""

    path: str


def save_stranger(driver: BusDriver, step: SaveStranger) -> None:
    if layout.is_message(step.path):
        raise NotApplicable
    driver.trial.say(f"someone saves {step.path}")
    driver.state = driver.state._replace(strangers={**driver.state.strangers, step.path: b""})
    _replace(driver, step.path, "not part of the protocol\n")


class EditLease(NamedTuple):
    """Make the lease of the latest claim end at another time, replace it with `text`, or else delete it."""

    text: str | None = None
    ends_in_seconds: float | None = None


def edit_lease(driver: BusDriver, step: EditLease) -> None:
    held = [claim for claim in driver.state.claims if claim.went_to is None]
    if not held or names.at_risk(driver.state, held[-1].message):
        raise NotApplicable
    text, change = step.text, "delete it" if step.text is None else f"replace it with {shown(step.text)}"
    if step.ends_in_seconds is not None:
        lease = claiming.lease(
            driver.now() - 60_000, 60_000 + round(step.ends_in_seconds * 1000), 1, "peer", "token"
        )
        text = dialects.spelt(lease, driver.dialect).decode()
        change = f"make it end in {step.ends_in_seconds:g} s"
    driver.trial.say(f"take the lease of message {held[-1].message} and {change}")
    _replace(driver, held[-1].path + claiming.LEASE_SUFFIX, text)


class DamageDedupe(NamedTuple):
    """Replace the record of the latest dedupe key with `text`, or else delete it."""

    text: str | None = None


def damage_dedupe(driver: BusDriver, step: DamageDedupe) -> None:
    if not driver.state.keys:
        raise NotApplicable
    sender, recipient, key = list(driver.state.keys)[-1]
    path = sending.record_path(sending.key_hash(Draft(sender, recipient, "", "", "", key)))
    change = "delete" if step.text is None else f"put {shown(step.text)} in"
    driver.trial.say(f"{change} the dedupe record of the key {shown(key)}")
    driver.state = driver.state._replace(damaged={*driver.state.damaged, path})
    _replace(driver, path, step.text)


def _replace(driver: BusDriver, path: str, text: str | None) -> None:
    if text is None:
        driver.path(path).unlink(missing_ok=True)
    else:
        driver.plant_file(path, text.encode())
    driver.observe()


class PassTime(NamedTuple):
    """Move the target's clock on, or if it has none to set, make the leases look as much older."""

    seconds: float


def pass_time(driver: BusDriver, step: PassTime) -> None:
    later_ms = round(step.seconds * 1000)
    if "clock" in driver.trial.connection.hello.capabilities:
        driver.trial.say(f"move the clock on by {step.seconds:g} s")
        if driver.trial.call("clock", {"offset_ms": driver.offset_ms + later_ms}).ok:
            driver.offset_ms += later_ms
    elif age_leases(driver, later_ms):
        driver.trial.say(f"move every lease back by {step.seconds:g} s")
    else:
        raise NotApplicable


class SetClock(NamedTuple):
    """Move the target's clock to this instant, if it has one to set."""

    to: str


def set_clock(driver: BusDriver, step: SetClock) -> None:
    instant = instants.read(step.to)
    if instant is None or "clock" not in driver.trial.connection.hello.capabilities:
        raise NotApplicable
    pass_time(driver, PassTime((instant - driver.now()) / 1000))
    driver.trial.say(f"to {step.to}")


def age_leases(driver: BusDriver, ms: int) -> bool:
    """Whether there was any that could be read."""
    paths = (each.path + claiming.LEASE_SUFFIX for each in driver.state.inside(layout.PROCESSING).values())
    leases = {path: lease for path in paths if (lease := records.read(driver.state.files.get(path)))}
    for path, lease in leases.items():
        times = {name: instants.read(lease.get(name)) for name in ("claimed_at", "expires_at")}
        aged = {name: instants.iso(instant - ms) for name, instant in times.items() if instant}
        driver.plant_record(path, lease | aged, os.lstat(driver.path(path)).st_mtime_ns // 10**6 - ms)
    driver.observe()
    return bool(leases)


STEPS = performed_by(
    save, save_ahead, set_clock, flood, save_state, save_stranger, edit_lease, damage_dedupe, pass_time
)
STEPS |= performed_by(respell)
