"""Hooks: the events that operations append.

The documents promise events for the "key" moments of Tasks, Sessions, reviews, recovery and the bus, and
name none of them. So an implementation *must* record something of each life that it runs from end to end,
and *should* use the names below, which are coordinate-agents'.
"""

import re

from busspec.agentbus.queue.message import Parsed
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW
from busspec.rules import must, should

BUS = must(
    "events.hook.bus", "Sending, claiming and completing a message appends at least one event.", OVERVIEW
)
TASK = must(
    "events.hook.task", "Creating, stopping and resuming a Task appends at least one event.", OVERVIEW
)
REVIEW = must("events.hook.review", "A review appends at least one event.", OVERVIEW)
SESSION = must("events.hook.session", "Opening and closing a Session appends at least one event.", OVERVIEW)
NAMED = should(
    "events.hook.named", "Each hook appends the event of its usual type, naming its Task or its message."
)
TRUTHFUL = should(
    "events.hook.truthful", "No event tells of a send, claim or completion that did not happen."
)

SENT = "BUS_MESSAGE_SENT"
PROCESSING = "BUS_MESSAGE_PROCESSING"
PROCESSED = "BUS_MESSAGE_PROCESSED"

# These two names are the reference's own.
RECOVERED = "BUS_MESSAGE_RECOVERED"
QUARANTINED = "BUS_MESSAGE_QUARANTINED"

TASK_CREATED, TASK_STOPPED, TASK_RESUMED = "TASK_CREATED", "TASK_STOPPED", "TASK_RESUMED"


def about_message(message: Parsed | None) -> tuple[Record, dict[str, str | None]]:
    """The data and the ids of a message's event. A body is never copied into the journal."""
    if message is None:
        return {}, {}
    key = re.match("task:(task-[A-Za-z0-9_-]+):(subtask:([a-z0-9_-]+):)?", message.get("dedupe_key"))
    data = {field: message.get(field) for field in ("from", "to", "type")}
    ids = {"taskId": key[1], "subtaskId": key[3]} if key else {}
    return data, {**ids, "messageId": message.get("id")}
