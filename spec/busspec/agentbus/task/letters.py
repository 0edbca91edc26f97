"""A message says which Task and round it is about in its dedupe key, or else in lines of its body:

    dedupe_key: task:task-login:round:2:done          Task ID: task-login
                                                      Round: 2

Ids are compared whole: `task-a1` is not `task-a10`. The key outranks the body, and the body's first such
line outranks the later ones, which may only be quoted.
"""

import re
from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.queue import message
from busspec.agentbus.task import record


class Letter(NamedTuple):
    """A message that has been read, and where it was found."""

    path: str
    id: str
    sender: str
    recipient: str
    type: str
    created_at: int
    related_commit: str
    dedupe_key: str
    body: str


def read(path: str, data: bytes) -> Letter | None:
    parsed = message.parse(data)
    created_at = instants.read(parsed.get("created_at")) if parsed else None
    if parsed is None or created_at is None or not parsed.get("id"):
        return None
    get = parsed.get
    return Letter(
        path,
        get("id"),
        get("from"),
        get("to"),
        get("type"),
        created_at,
        get("related_commit"),
        get("dedupe_key"),
        parsed.body,
    )


def key(task_id: str, round: int, purpose: str) -> str:
    return f"task:{task_id}:round:{round}:{purpose}"


def ids_in(text: str) -> list[str]:
    return re.findall(f"(?<![A-Za-z0-9_-]){record.ID}(?![A-Za-z0-9_-])", text)


def labelled(body: str, label: str) -> str | None:
    """The first word after `LABEL:` at the start of a line. The label's case does not matter."""
    found = re.search(rf"^{label}:[ \t]*(\S+)", body, re.IGNORECASE | re.MULTILINE)
    return found[1] if found else None


def task_of(letter: Letter) -> str | None:
    """Only a key of the form above outranks the body: in `task-a1-done`, the id's end cannot be seen."""
    standard = re.match(f"task:({record.ID})(:|$)", letter.dedupe_key)
    if standard:
        return standard[1]
    return next(iter(ids_in(labelled(letter.body, "Task ID") or "") + ids_in(letter.dedupe_key)), None)


def round_of(letter: Letter) -> int | None:
    """A message need not give its round."""
    in_key = re.search(":round:([0-9]{1,9})(:|$)", letter.dedupe_key)
    found = in_key or re.match("([0-9]{1,9})(?![0-9])", labelled(letter.body, "Round") or "")
    return int(found[1]) if found else None


def commit_of(letter: Letter) -> str | None:
    in_body = re.search(r"commit[ \t]*[:=][ \t]*`?([0-9a-f]{7,64})\b", letter.body, re.IGNORECASE)
    return letter.related_commit or (in_body[1] if in_body else None)
