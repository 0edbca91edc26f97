"""Judging `send`: what was published, its bytes, and dedupe keys."""

import re
from typing import Any

import yaml

from buscheck.agentbus.queue.scene import CLOCK_SLACK_MS, Effect, Scene
from buscheck.agentbus.queue.view import View, folder_of, name_of, stage_of
from buscheck.agentbus.workspace import File
from buscheck.engine.outcome import Step
from busspec.agentbus import instants
from busspec.agentbus.queue import layout, message, registry, sending
from busspec.agentbus.queue.message import Draft, Parsed
from busspec.text import shown

PLAIN = {"from": "codex", "to": "antigravity", "type": "IMPLEMENT", "subject": "Hello", "body": "Do it."}
PLAINEST = {**PLAIN, "dedupe_key": "", "related_commit": ""}
LONG_TYPE = 64
FORGED = "forged"
"""The field that generated line breaks try to start."""

YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def send(scene: Scene, step: Step) -> None:
    given = {name: step.get(name, plainest) for name, plainest in PLAINEST.items()}
    draft = Draft(*given.values())
    unusual = (
        f", {name} {shown(given[name], 60)}" for name in list(given)[2:] if given[name] != PLAINEST[name]
    )
    scene.say(f"send from {draft.sender} to {draft.recipient}{''.join(unusual)}")
    key = (draft.sender, draft.recipient, draft.dedupe_key)
    record_damaged = (
        draft.dedupe_key and sending.record_path(sending.key_hash(draft)) in scene.history.damaged_records
    )
    fields = {name: value for name, value in given.items() if value or name in PLAIN}
    effect = scene.perform("send", fields, hostile=_may_be_refused(draft) or bool(record_damaged))

    if not {draft.sender, draft.recipient} <= set(scene.agents):
        if not _may_be_refused(draft):
            scene.refuses(registry.KNOWN, effect, "unknown-agent", "bad-value")
    elif key in scene.history.keys and (earlier := effect.before.places(scene.history.keys[key])):
        if effect.reply.ok or not _may_be_refused(draft):
            label = scene.history.label(scene.history.keys[key])
            expected = (
                f"success and no new message, since {label} has this key and is in {stage_of(earlier[0])}/"
            )
            held = effect.reply.ok and not effect.added_messages()
            scene.check(sending.REBUILT if record_damaged else sending.ONCE, held, expected, effect)
    elif not effect.reply.ok and _may_be_refused(draft):
        if _has_line_break(draft):
            scene.check(message.ONE_LINE, effect.left_messages_alone(), "nothing published", effect)
        if len(draft.type) > LONG_TYPE:
            scene.check(sending.DELIVERABLE, effect.left_messages_alone(), "nothing published", effect)
    elif effect.added_messages() or (key not in scene.history.keys and message.is_token(draft.dedupe_key)):
        # Otherwise the key's message is gone, or the key is one that an implementation may rewrite.
        _judge_publication(scene, effect, draft)
        if draft.dedupe_key and message.is_token(draft.dedupe_key) and (added := effect.added_messages()):
            scene.history.keys[key] = next(iter(added.values()))


def _has_line_break(draft: Draft) -> bool:
    return any(
        char in draft.type + draft.subject + draft.dedupe_key + draft.related_commit for char in "\r\n"
    )


def _may_be_refused(draft: Draft) -> bool:
    """The documents show only ordinary values, so an implementation may decline the rest."""
    return not (
        draft.type in message.TYPES
        and draft.subject.isprintable()
        and 0 < len(draft.subject.strip()) <= 200
        and draft.body.strip()
        and "\0" not in draft.body
        and re.fullmatch("([A-Za-z0-9]+([._:-][A-Za-z0-9]+)*)?", draft.dedupe_key)
        and re.fullmatch("([0-9a-f]{7,64})?", draft.related_commit)
    )


def _judge_publication(scene: Scene, effect: Effect, draft: Draft) -> None:
    added, path = effect.added_messages(), scene.path_in(effect.reply)
    key = (draft.sender, draft.recipient, draft.dedupe_key)
    if scene.history.keys and key not in scene.history.keys and effect.reply.ok:
        expected = "a new message, since none has this sender, recipient and key"
        if draft.dedupe_key and not scene.check(sending.SCOPE, added, expected, effect):
            return
    inbox = layout.folder(draft.recipient, layout.NEW)
    published = path is not None and list(added) == [path] and folder_of(path) == inbox
    if (
        not scene.check(sending.PUBLISHED, published, f"one new message in {inbox}/, and its path", effect)
        or not path
    ):
        return
    effect.explained |= set() if path in effect.before.messages else {path}
    file = added[path]
    scene.say(f"-> {scene.history.label(file)}")
    if len(draft.type) > LONG_TYPE:
        scene.history.long_typed.add(file.data)
    stamp = instants.stamped(name_of(path))
    scene.check(
        sending.NAME,
        is_fresh_stamp(effect, stamp),
        lambda: f"a name that starts with about {instants.stamp(effect.started)}",
        name_of(path),
    )
    parsed = _judge_bytes(scene, effect, draft, file, stamp)
    if parsed and draft.dedupe_key and message.is_token(draft.dedupe_key):
        _judge_record(scene, effect, draft, parsed, name_of(path))
    elif parsed:
        _judge_id(scene, effect.before, parsed)


def is_fresh_stamp(effect: Effect, stamp: int | None) -> bool:
    """A stamp is the time now, or else just past one that the bus holds already."""
    if stamp is None or stamp < effect.started - CLOCK_SLACK_MS:
        return False
    others = (instants.stamped(name_of(path)) or 0 for path in effect.before.files)
    return effect.is_about_now(stamp) or any(stamp <= other + CLOCK_SLACK_MS for other in others)


def _judge_bytes(scene: Scene, effect: Effect, draft: Draft, file: File, stamp: int | None) -> Parsed | None:
    parsed = message.parse(file.data)
    header = file.data.partition(b"\n---")[0].decode(errors="replace")
    bodies = [body + end for body in (draft.body, draft.body.removeprefix("\ufeff")) for end in ("\n", "")]
    if _has_line_break(draft):
        whole = (
            parsed
            and FORGED not in parsed.fields
            and parsed.body in bodies
            and not re.search("\r(?!\n|$)", header)
        )
        scene.check(
            message.ONE_LINE, whole, "a refusal, or one line for each field", lambda: shown(file.data, 400)
        )
        return None
    if parsed is None:
        scene.check(message.HEADER, False, "a header between two lines of ---", lambda: shown(file.data, 400))
        return None
    as_yaml = _load_yaml(header)
    wanted = _promised_fields(draft)
    wrong = [name for name, value in wanted.items() if value.strip() not in _readings(parsed, as_yaml, name)]
    wrong += [name for name in ("id", "type") if not parsed.get(name)]
    created = instants.read(parsed.get("created_at"))
    wrong += [] if effect.is_about_now(created) or (created and created == stamp) else ["created_at"]
    scene.check(
        message.HEADER,
        not wrong,
        lambda: (
            f"{wrong[0]}: {shown(wanted[wrong[0]]) if wrong[0] in wanted else 'a value that fits this send'}"
        ),
        lambda: f"{wrong[0]}: {parsed.fields.get(wrong[0], '(no such field)')}",
    )
    scene.check(message.BODY, parsed.body in bodies, lambda: shown(bodies[0]), lambda: shown(parsed.body))
    if not wrong:
        _judge_yaml(scene, wanted, as_yaml)
    return parsed


def _promised_fields(draft: Draft) -> dict[str, str]:
    """The fields that have to come back as given. An implementation may rewrite an odd value."""
    fields = {"from": draft.sender, "to": draft.recipient}
    fields |= {"type": draft.type} if draft.type in message.TYPES else {}
    fields |= {"subject": draft.subject} if draft.subject.isprintable() else {}
    tokens = {"dedupe_key": draft.dedupe_key, "related_commit": draft.related_commit}
    return fields | {name: value for name, value in tokens.items() if message.is_token(value)}


def _readings(parsed: Parsed, as_yaml: Any, name: str) -> list[str]:
    if name in ("from", "to", "type"):  # a peer routes by these, and reads no YAML
        return [parsed.get(name)]
    loaded = [as_yaml.get(name) or ""] if isinstance(as_yaml, dict) else []
    return [str(each).strip() for each in (*message.readings(parsed.fields.get(name, "")), *loaded)]


def _load_yaml(header: str) -> Any:
    try:
        return yaml.load(header, YAML_LOADER)
    except (yaml.YAMLError, ValueError) as error:
        return f"not YAML: {getattr(error, 'problem', None) or getattr(error, 'reason', error)}"


def _judge_yaml(scene: Scene, wanted: dict[str, str], as_yaml: Any) -> None:
    if not isinstance(as_yaml, dict):
        scene.check(message.YAML, False, "a header that PyYAML can read", str(as_yaml))
        return
    read = {name: "" if as_yaml.get(name) is None else as_yaml[name] for name in wanted}
    wrong = [name for name, value in wanted.items() if read[name] not in (value, value.strip())]
    scene.check(
        message.YAML,
        not wrong,
        lambda: f"{wrong[0]} read as {shown(wanted[wrong[0]])}",
        lambda: f"PyYAML reads {shown(read[wrong[0]])}",
    )


def _judge_id(scene: Scene, before: View, parsed: Parsed) -> None:
    if before.messages and parsed.get("id"):
        line = f"\nid: {parsed.fields['id']}\n".encode()
        twins = [path for path, file in before.messages.items() if line in file.data]
        scene.check(message.UNIQUE_ID, not twins, "an id of its own", lambda: f"the id of {twins[0]}")


def _judge_record(scene: Scene, effect: Effect, draft: Draft, parsed: Parsed, name: str) -> None:
    hashed = sending.key_hash(draft)
    path = sending.record_path(hashed)
    scene.history.damaged_records.discard(path)
    recorded = sending.recorded_name(effect.after.record(path))
    scene.check(
        sending.RECORD,
        (parsed.get("id"), recorded) == (hashed, name),
        f"the id {hashed}, and a record of that name with the message_name {name}",
        lambda: (
            f"the id {parsed.get('id')}, and {f'the message_name {recorded}' if recorded else 'no such record'}"
        ),
    )
