"""A message is never lost, and one that has been completed stays so.

A claim may follow a claim, since a recovery need leave no event. And an event may come late: a message can be
claimed before its sender has told of it.
"""

import re
from collections.abc import Iterator

from busspec.agentbus import instants
from busspec.agentbus.audit.facts import Filed, Remark, Step, Stored, Told, of_event
from busspec.agentbus.events import hooks
from busspec.agentbus.queue import bystanders, message, sending
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING, QUARANTINE
from busspec.agentbus.records import Record
from busspec.agentbus.task import record as task_record

STAGE_AFTER = {
    hooks.SENT: NEW,
    hooks.RECOVERED: NEW,
    hooks.PROCESSING: PROCESSING,
    hooks.PROCESSED: PROCESSED,
    hooks.QUARANTINED: QUARANTINE,
}
SETTLED = (PROCESSED, QUARANTINE)
"""Whoever prunes these loses no work."""

_RUNTIME_KEY = re.compile(f"task:({task_record.ID}):round:[0-9]+:(implement|review:.*)")


def filed(path: str, stage: str, header: message.Parsed) -> Filed:
    key = _RUNTIME_KEY.fullmatch(header.get("dedupe_key"))
    about = (header.get("type"), key[1], header.get("related_commit")) if key else ()
    return Filed(path, stage, header.get("created_at"), *about)


def ids_in_name(name: str) -> list[str]:
    """A usual name has the first twelve digits of its message's id."""
    return re.findall("(?<=-)[0-9a-f]{12}", name)


def follow(past: Told | None, event: Record, line: int) -> Step:
    stage = STAGE_AFTER[event["type"]]
    if past and past.state == PROCESSED and stage != PROCESSED and event["type"] != hooks.SENT:
        words = f"the message {event['messageId']} moves to {stage}/, though line {past.line} completed it"
        return past, of_event(line, bystanders.KEPT, words, is_doubtful=True)
    return Told(
        line, stage, None, event["timestamp"][:64] if stage == PROCESSED else past and past.detail
    ), None


def ending(bus: Stored, message_id: str, told: Told) -> Remark | None:
    if found := bus.messages.get(message_id):
        if told.state == PROCESSED and found.stage not in SETTLED and not _is_sent_again(found, told):
            words = f"it is in {found.stage}/, though line {told.line} of the journal completed it"
            return Remark(found.path, None, hooks.TRUTHFUL, words)
    elif _is_missing(bus, message_id):
        words = f"the message {message_id} reached {told.state}/, and is now in no inbox or quarantine"
        return of_event(told.line, bystanders.KEPT, words, is_doubtful=is_settled(told))
    return None


def is_settled(told: Told) -> bool:
    return told.state in SETTLED or told.detail is not None


def _is_sent_again(found: Filed, completed: Told) -> bool:
    """Once a keyed message has been pruned, its key makes another with the same id."""
    return (instants.read(found.created_at) or 0) > (instants.read(completed.detail) or instants.LAST)


def cited(bus: Stored) -> Iterator[tuple[str, Remark]]:
    """The missing messages that records vouch for, by id. They show a loss even with no journal."""
    citations = [(hashed, sending.record_path(hashed)) for hashed in bus.keys]
    for task_id, task in bus.tasks.items():
        taken = [each.get("id") for each in task["evidence"] if each.get("path")] if task else []
        citations += [(each, task_record.path(task_id)) for each in taken if isinstance(each, str)]
    for message_id, path in citations:
        if _is_missing(bus, message_id):
            words = f"its message {message_id} is in no inbox or quarantine"
            yield message_id, Remark(path, None, bystanders.KEPT, words, is_doubtful=True)


def _is_missing(bus: Stored, message_id: str) -> bool:
    may_be_there = message_id[:12] in bus.unreadable or "inbox" in bus.hidden or "quarantine" in bus.hidden
    return message_id not in bus.messages and not may_be_there
