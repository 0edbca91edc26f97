"""Reading the inboxes without claiming anything."""

import re
from collections.abc import Iterable, Iterator

from busref.agentbus.store import Store
from busspec.agentbus import instants
from busspec.agentbus.queue import layout, message
from busspec.agentbus.task import letters
from busspec.agentbus.task.letters import Letter

CLOCK_SLACK_MS = 24 * 3600 * 1000


def read(store: Store, path: str) -> Letter | None:
    try:
        data = store.read(path, message.MAX_HEADER_BYTES + message.MAX_BODY_BYTES)
    except FileNotFoundError:  # it has moved on to a later stage
        return None
    return letters.read(store.path(path), data or b"")


def scan(store: Store, agents: Iterable[str], since: int = 0, message_type: str = "") -> Iterator[Letter]:
    """The messages in these agents' inboxes, of one type or of any. One that moves may come twice.

    `processed/` only grows, so what was completed there long before the instant `since` is not opened.
    """
    oldest = instants.stamp(min(max(since - CLOCK_SLACK_MS, 0), instants.LAST))
    for agent in agents:
        for stage in layout.STAGES[:3]:
            folder = layout.folder(agent, stage)
            names = store.names_if_any(folder)
            if stage == layout.PROCESSED:
                names = [name for name in names if name >= oldest or not name[:17].isdigit()]
            for name in sorted(names):
                letter = read(store, f"{folder}/{name}") if _may_be(name, message_type) else None
                if letter and letter.recipient == agent and message_type in ("", letter.type):
                    yield letter


def _may_be(name: str, message_type: str) -> bool:
    usual = re.fullmatch("[0-9]{17}-([A-Z_]+)-[0-9a-f]{12}[.]md", name)
    if usual and message_type not in ("", usual[1]):
        return False
    return layout.is_message(name)
