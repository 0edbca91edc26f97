"""`send` publishes a message in the recipient's `new/`, and answers with its path.

An agent may send to itself, and no agent's state stops a send.
"""

import re

from busspec.agentbus import instants
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW, PROTOCOL
from busspec.rules import SHARING, must, should

PUBLISHED = must(
    "queue.send.publishes",
    "A send adds exactly one message to the recipient's `new/`, and answers with its path.",
    PROTOCOL,
)

# Names. The order of an inbox is the order of its names, so every writer has to start them the same way.
# What follows the stamp is the writer's choice.

NAME = must(
    "queue.message.name",
    "A message's name starts with the 17-digit UTC stamp of its sending, and ends in `.md`.",
    PROTOCOL,
)
DELIVERABLE = must(
    "queue.send.deliverable",
    "A message that was accepted can be claimed, however long its type.",
    PROTOCOL,
)


def name(stamp: str, message_type: str, message_id: str) -> str:
    """`stamp` is `instants.next_stamp` over `new/` and `processing/`. With no key, the id is random hex."""
    return f"{stamp}-{message_type[:64]}-{message_id[:12]}.md"


MAX_NAME_BYTES = 200
"""File systems stop at 255, and a name has to leave room for `.lease.json` and for a recovery's mark."""


def fits(file_name: str) -> bool:
    return len(file_name.encode(errors="surrogateescape")) <= MAX_NAME_BYTES


def renamed(file_name: str, nonce: str) -> str:
    """Another name that sorts in the same place: `-r` and 8 random hex digits replace any earlier mark."""
    stem = re.sub(r"(-r[0-9a-f]{8})*\.md\Z", "", file_name)
    if not fits(f"{stem}-r{nonce}.md"):
        stem = stem[:30] + stem[-13:]  # the stamp and the id
    return f"{stem}-r{nonce}.md"


# Dedupe keys. A sender that does not know whether its send took effect sends again with the same key.
# Holding the key's lock: if the recipient has the message in any stage, publish its record if that is
# missing and answer with where the message is now. Otherwise publish the message, and then its record.
#
# The message is the one whose `id` is the key's hash. Search for it even if there is no record, because a
# sender can be killed between the two steps. Hold the recipient's queue lock too, and search in the order of
# `layout.STAGES`, or a message that moves meanwhile can be missed.

ONCE = must(
    "queue.dedupe.once",
    "Sending again with a key adds no message, whichever stage the first has reached and whoever sent it.",
    OVERVIEW,
)
ONCE_AFTER_CRASH = must(
    "queue.dedupe.crash",
    "A keyed send that is cut short at any point, and then repeated, leaves exactly one message.",
    OVERVIEW,
)
ONCE_IN_RACE = must(
    "queue.dedupe.race",
    "Sends with one key leave exactly one message, whatever runs at the same time.",
    OVERVIEW,
)
SCOPE = must(
    "queue.dedupe.scope",
    "A key suppresses only sends with the same sender, the same recipient and the very same key.",
    SHARING,
)
RECORD = must(
    "queue.dedupe.record",
    "A keyed message has the key's hash as its id, and `dedupe/HASH.json` names the message.",
    SHARING,
)
REBUILT = should(
    "queue.dedupe.rebuilt",
    "While the message exists, its key still works after its record is lost or damaged.",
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
