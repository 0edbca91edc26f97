"""`send` publishes a message in the recipient's `new/`, and answers with its path.

An agent may send to itself, and no agent's state stops a send.
"""

import re
from typing import NamedTuple

from busspec.agentbus import instants, records
from busspec.agentbus.queue import layout, message, names, registry
from busspec.agentbus.queue.message import Draft, ReadYaml
from busspec.agentbus.queue.state import FILES, Bus, Files, Key, Message, key_of, message_part
from busspec.agentbus.records import Record
from busspec.agentbus.sources import overview, protocol
from busspec.harness import Reply
from busspec.model import ANY, Becomes, Clauses, Holds, Like, Reads, Span, Stays
from busspec.rules import Rule, implied, must, shared, should

PUBLISHED = must(
    "queue.send.publishes",
    "A send adds exactly one message to the recipient's `new/`, and answers with its path.",
    protocol("Message lifecycle"),
)
UNIQUE_ID = must(
    "queue.message.id",
    "No two messages are given the same id.",
    implied(protocol("Message format"), "an id is a hash or a UUID"),
)

# Names. The order of an inbox is the order of its names, so every writer has to start them the same way.
# What follows the stamp is the writer's choice.

NAME = must(
    "queue.message.name",
    "A message's name starts with the 17-digit UTC stamp of its sending, and ends in `.md`.",
    shared("each takes the order of an inbox from the names in it"),
)


def name(stamp: str, message_type: str, message_id: str) -> str:
    """`stamp` is `instants.next_stamp` over `new/` and `processing/`. With no key, the id is random hex."""
    return f"{stamp}-{message_type[:64]}-{message_id[:12]}.md"


SLACK_MS = 1000
"""An implementation may keep time in whole seconds, or step a stamp past another's."""


def is_fresh(stamp: int | None, bus: Bus, now: Span) -> bool:
    """A stamp is the time now, or else just past one that the bus holds already."""
    if stamp is None or stamp < now.first - SLACK_MS:
        return False
    others = (instants.stamped(path.rpartition("/")[2]) or 0 for path in bus.files)
    return stamp <= now.last + SLACK_MS or any(stamp <= other + SLACK_MS for other in others)


# Dedupe keys. A sender that does not know whether its send took effect sends again with the same key.
# Holding the key's lock: if the recipient has the message in any stage, publish its record if that is
# missing and answer with where the message is now. Otherwise publish the message, and then its record.
#
# The message is the one whose `id` is the key's hash. Search for it even if there is no record, because a
# sender can be killed between the two steps. Hold the recipient's queue lock too, and search in the order of
# `layout.STAGES`, or a message that moves meanwhile can be missed.

ONCE = must(
    "queue.dedupe.once",
    "Sending again with a dedupe key adds no message, wherever the first is and whichever program sent it.",
    overview("Protocol and recovery"),
)
SCOPE = must(
    "queue.dedupe.scope",
    "A dedupe key suppresses only sends with the same sender, the same recipient and the very same key.",
    shared("both have to agree on which sends are the same"),
)
RECORD = must(
    "queue.dedupe.record",
    "A keyed message has the key's hash as its id, and `dedupe/HASH.json` names the message.",
    shared("each finds the other's keyed messages by these two"),
)
REBUILT = should(
    "queue.dedupe.rebuilt",
    "While a keyed message exists, its key still works after its dedupe record is lost or damaged.",
    follows=("queue.dedupe.once",),
)


def key_hash(draft: Draft) -> str:
    import hashlib  # loading OpenSSL would slow every command that has no key

    return hashlib.sha256(f"{draft.sender}\0{draft.recipient}\0{draft.dedupe_key}".encode()).hexdigest()


def record_path(hashed: str) -> str:
    return f"dedupe/{hashed}.json"


def record(hashed: str, file_name: str, now: int) -> Record:
    return {"message_id": hashed, "message_name": file_name, "created_at": instants.iso(now)}


def recorded_name(dedupe: Record | None) -> str | None:
    """The name that a record gives. It is only a hint, because recovery renames a message."""
    file_name = (dedupe or {}).get("message_name")
    usable = isinstance(file_name, str) and re.fullmatch("[^/\0]+[.]md", file_name)
    return file_name if usable else None


def once(rule: Rule, bus: Bus, key: Key) -> Holds:
    """Once a send with this key has succeeded."""
    drafts = {each.path: bus.pasts[number].draft for number, each in bus.messages.items()}
    found = [path for path, draft in drafts.items() if draft and key_of(draft) == key]
    return Holds(rule, len(found) == 1, f"one message with the key {key[2]}", "\n".join(found) or "none")


# The verb.


class Send(NamedTuple):
    """Send a message."""

    from_: str = "codex"
    to: str = "antigravity"
    type: str = "IMPLEMENT"
    subject: str = "Hello"
    body: str = "Do it."
    dedupe_key: str = ""
    related_commit: str = ""

    @property
    def draft(self) -> Draft:
        return Draft(*self)


def is_ordinary(draft: Draft) -> bool:
    """The documents show only such values, so an implementation may decline any other."""
    return bool(
        draft.type in message.TYPES
        and draft.subject.isprintable()
        and 0 < len(draft.subject.strip()) <= 200
        and draft.body.strip()
        and "\0" not in draft.body
        and re.fullmatch("([A-Za-z0-9]+([._:-][A-Za-z0-9]+)*)?", draft.dedupe_key)
        and re.fullmatch("([0-9a-f]{7,64})?", draft.related_commit)
    )


def may_break(bus: Bus, ask: Send) -> bool:
    return not is_ordinary(ask.draft) or _lost_its_record(bus, ask.draft)


def _lost_its_record(bus: Bus, draft: Draft) -> bool:
    return bool(draft.dedupe_key) and record_path(key_hash(draft)) in bus.damaged


def _shows_its_id(earlier: Message) -> bool:
    """Even in quarantine. But a file with no header that can be read is no longer known to be the key's."""
    return not earlier.link and message.parse(earlier.data) is not None


def send(bus: Bus, ask: Send, reply: Reply, now: Span, read_yaml: ReadYaml) -> Clauses:
    draft, new = ask.draft, message_part(bus.next_number)
    earlier = bus.keys.get(key_of(draft))
    declined = not reply.ok and not is_ordinary(draft)
    if not {ask.from_, ask.to} <= set(bus.agents):
        if is_ordinary(draft):
            yield from registry.unknown_agent(bus, reply)
    elif earlier is not None and earlier in bus.messages and _shows_its_id(bus.messages[earlier]):
        rule, stage = REBUILT if _lost_its_record(bus, draft) else ONCE, bus.messages[earlier].stage
        expected = f"success and no new message, since message {earlier} has this key and is in {stage}/"
        if not declined:
            yield Becomes(rule, new, [None], expected) if reply.ok else Holds(rule, False, expected)
    elif declined:
        if message.has_line_break(draft):
            yield Stays(message.ONE_LINE, ("messages",), "nothing published")
        if names.has_long_type(draft):
            yield Stays(names.DELIVERABLE, ("messages",), "nothing published")
    elif earlier is None and message.is_token(ask.dedupe_key):
        yield from _publication(bus, draft, reply, now, read_yaml)
    else:  # the key's message is gone or unreadable, or the key may have been rewritten into one that is in use
        yield Reads(new, lambda sent: _publication(bus, draft, reply, now, read_yaml) if sent else ())


def _publication(bus: Bus, draft: Draft, reply: Reply, now: Span, read_yaml: ReadYaml) -> Clauses:
    new, waiting = message_part(bus.next_number), Message(draft.recipient, layout.NEW, ANY, ANY, ANY, ANY)
    expected = f"one new message in {layout.folder(draft.recipient, layout.NEW)}/, and its path"

    def in_detail(sent: Message) -> Clauses:
        stamp = instants.stamped(sent.name)
        alone = message_part(bus.next_number + 1)
        yield Reads(
            alone, lambda more: [Holds(PUBLISHED, not more and reply.get("path") == sent.path, expected)]
        )
        wanted = f"a name that starts with about {instants.stamp(now.first)}"
        yield Holds(NAME, is_fresh(stamp, bus, now), wanted, sent.name)
        times = [now.widened(SLACK_MS), *([Span(stamp, stamp)] if stamp else [])]
        yield from message.written(draft, sent.data, times, read_yaml)
        if not message.has_line_break(draft) and (parsed := message.parse(sent.data)):
            yield from _identity(bus, draft, sent, parsed)

    if reply.ok and draft.dedupe_key and bus.keys and key_of(draft) not in bus.keys:
        unused = "a new message, since none has this sender, recipient and key"
        yield Becomes(SCOPE, new, [waiting, Like("one anywhere else", bool)], unused)
    yield Becomes(PUBLISHED, new, [waiting], expected)
    yield Reads(new, in_detail)


def _identity(bus: Bus, draft: Draft, sent: Message, parsed: message.Parsed) -> Clauses:
    def recorded(files: Files) -> Clauses:
        hashed = key_hash(draft)
        named = recorded_name(records.read(files.get(record_path(hashed))))
        yield Holds(
            RECORD,
            (parsed.get("id"), named) == (hashed, sent.name),
            f"the id {hashed}, and a record of that name with the message_name {sent.name}",
            f"the id {parsed.get('id')}, and {f'the message_name {named}' if named else 'no such record'}",
        )

    if draft.dedupe_key and message.is_token(draft.dedupe_key):
        yield Reads(FILES, recorded)
    elif bus.messages and parsed.get("id"):
        line = f"\nid: {parsed.fields['id']}\n".encode()
        twins = [each.path for each in bus.messages.values() if line in each.data]
        yield Holds(UNIQUE_ID, not twins, "an id of its own", lambda: f"the id of {twins[0]}")
