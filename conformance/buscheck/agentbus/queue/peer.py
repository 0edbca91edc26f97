"""Files that someone else puts in the bus: another implementation, a person with an editor, or a crash."""

import os
from collections.abc import Callable

from buscheck.agentbus.queue.scene import Scene
from buscheck.agentbus.queue.view import agent_of, name_of, stage_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, layout, message, sending, states
from busspec.text import shown

PLAINEST = {"to": "antigravity", "form": "a well-formed message", "age_seconds": 0}

# Each form spoils or varies a well-formed message, and keeps its bytes different from every other's.
FORMS: dict[str, Callable[[str], str]] = {
    "a well-formed message": lambda text: text,
    "a message with another field": lambda text: text.replace("\ntype:", "\npriority: high\ntype:"),
    "a message with its fields reordered": lambda text: text.replace("\nfrom: codex", "").replace(
        "\n---", "\nfrom: codex\n---"
    ),
    "a message with --- in its body": lambda text: f"{text}---\nto: nobody\n---\n",
    "a message with CRLF line ends": lambda text: text.replace("\n", "\r\n"),
    "a message with a byte order mark": lambda text: f"\ufeff{text}",
    "a file with no header": lambda text: text.rpartition("---\n")[2],
    "a file whose header never ends": lambda text: text.replace("\n---\n", "\n"),
    "a message with no subject": lambda text: text.replace("\nsubject:", "\ntitle:"),
    "a message for another agent": lambda text: text.replace("\nto: ", "\nto: not-"),
    "a message from an unknown agent": lambda text: text.replace("\nfrom: codex", "\nfrom: nobody"),
    "a message with an unreadable date": lambda text: text.replace("created_at: ", "created_at: soon\nwas: "),
}
LINKS: dict[str, Callable[[str, str], None]] = {"a symbolic link": os.symlink, "a hard link": os.link}


def write_message(scene: Scene, step: Step) -> str:
    """Safe to call beside a request. The caller has to look at the bus afterwards."""
    agent, form, age = (step.get(name, plainest) for name, plainest in PLAINEST.items())
    serial, then = scene.serial(), scene.now() - round(age * 1000)
    draft = message.Draft("codex", agent, "QUESTION", "Saved", f"Note {serial}.", step.get("dedupe_key", ""))
    message_id = sending.key_hash(draft) if draft.dedupe_key else f"{serial:012x}{'a' * 20}"
    name = step.get("name") or sending.name(instants.stamp(then), draft.type, message_id)
    path = f"{layout.folder(agent, layout.NEW)}/{name}"
    text = message.render(draft, message_id, then).decode()
    data = (step["text"] if "text" in step else FORMS.get(form, str)(text)).encode()
    if path in scene.view.files or data in scene.history.numbers:
        raise NotApplicable
    scene.history.saved_by_peer.add(data)
    if form in LINKS:
        scene.outside.mkdir(exist_ok=True)
        (scene.outside / f"secret-{serial}.md").write_bytes(data)
        LINKS[form](f"{scene.outside}/secret-{serial}.md", str(scene.path(path)))
    else:
        scene.write(path, data, then - scene.offset_ms)
    if draft.dedupe_key:
        scene.write(sending.record_path(message_id), records.pretty(sending.record(message_id, name, then)))
    return path


def save(scene: Scene, step: Step) -> None:
    agent, age = scene.registered(step.get("to", PLAINEST["to"])), step.get("age_seconds", 0)
    key = (scene.registered("codex"), agent, step.get("dedupe_key", ""))
    if key in scene.history.keys:
        raise NotApplicable
    words = f"the file {shown(step['text'], 300)}" if "text" in step else step.get("form", PLAINEST["form"])
    words += f" with the key {shown(key[2])} and its record" if key[2] else ""
    words += f", stamped {abs(age):g} s {'ago' if age > 0 else 'ahead'}," if age else ""
    words += f" as {step['name']}" if "name" in step else ""
    if step.get("namesake"):
        later = [p for p in scene.view.messages if agent_of(p) == agent and stage_of(p) != layout.NEW]
        if not later:
            raise NotApplicable
        words += f" under the name of {scene.history.label(scene.view.files[later[0]])}"
        step = {**step, "name": name_of(later[0])}
    path = write_message(scene, step)
    scene.look()
    scene.say(f"a peer saves {words} for {agent} -> {scene.history.label(scene.view.files[path])}")
    if key[2]:
        scene.history.keys[key] = scene.view.files[path]


def write_state(scene: Scene, agent: str, state: str, ahead_ms: int = 0, data: bytes | None = None) -> None:
    stamp = instants.next_stamp(scene.now() + ahead_ms, scene.view.state_records(agent))
    record = states.record(
        agent, state, "from a peer", "", instants.stamped(stamp) or 0, 1, "another-machine"
    )
    path = scene.history.last_state[agent] = f"{layout.state_folder(agent)}/{states.name(stamp, '0000abcd')}"
    scene.write(path, records.pretty(record) if data is None else data)


def save_state(scene: Scene, step: Step) -> None:
    agent, ahead = scene.registered(step.get("agent", PLAINEST["to"])), step.get("ahead_seconds", 0)
    what = f"the record {shown(step['text'])}" if "text" in step else f"the state {step['state']}"
    scene.say(f"a peer{f' whose clock is {ahead} s ahead' if ahead else ''} saves {what} for {agent}")
    write_state(
        scene, agent, step.get("state", ""), ahead * 1000, step["text"].encode() if "text" in step else None
    )
    scene.look()


def _replace(scene: Scene, path: str, text: str | None) -> None:
    if text is None:
        scene.path(path).unlink(missing_ok=True)
    else:
        scene.write(path, text.encode())
    scene.look()


def edit_lease(scene: Scene, step: Step) -> None:
    claims = [claim for claim in scene.history.claims if claim.went_to is None]
    if not claims or scene.history.strain(claims[-1].message):
        raise NotApplicable
    text = step.get("text")
    if "ends_in_seconds" in step:
        lease = claiming.lease(
            scene.now() - 60_000, 60_000 + round(step["ends_in_seconds"] * 1000), 1, "peer", "token"
        )
        text, change = records.pretty(lease).decode(), f"make it end in {step['ends_in_seconds']:g} s"
    else:
        change = "delete it" if text is None else f"replace it with {shown(text)}"
    scene.say(f"take the lease of {scene.history.label(claims[-1].message)} and {change}")
    _replace(scene, claims[-1].path + claiming.LEASE_SUFFIX, text)


def damage_dedupe_record(scene: Scene, step: Step) -> None:
    if not scene.history.keys:
        raise NotApplicable
    sender, recipient, key = list(scene.history.keys)[-1]
    path = sending.record_path(sending.key_hash(message.Draft(sender, recipient, "", "", "", key)))
    text = step.get("text")
    scene.say(
        f"{'delete' if text is None else f'put {shown(text)} in'} the dedupe record of the key {shown(key)}"
    )
    scene.history.damaged_records.add(path)
    _replace(scene, path, text)


def save_stranger(scene: Scene, step: Step) -> None:
    if layout.is_message(step["path"]):
        raise NotApplicable
    scene.say(f"someone saves {step['path']}")
    scene.history.strangers.add(step["path"])
    scene.put(step["path"], b"not part of the protocol\n")
