"""`busref messages`: looking at messages, with no lock and no claim."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from busref.agentbus.queue import setup
from busref.agentbus.store import Store
from busref.streams import printable
from busspec.agentbus.queue import layout, message, registry
from busspec.agentbus.records import Record
from busspec.refusal import Refused

UNFINISHED = (layout.NEW, layout.PROCESSING, layout.QUARANTINE)
FIELDS = ("id", "from", "to", "type", "created_at", "related_commit", "dedupe_key")
SHOWN_ID = 12
MAX_FILE_BYTES = message.MAX_HEADER_BYTES + message.MAX_BODY_BYTES + 1
USUAL_HEADER_BYTES = 4096


def listed(store: Store, agent: str, stages: Sequence[str]) -> Iterator[Record]:
    """Each agent's messages by stage, oldest first. One that moves meanwhile may be missed, or seen twice."""
    for stage in stages:
        if stage not in layout.STAGES:
            raise Refused("bad-value", f"{stage!r} is not a stage; use one of {', '.join(layout.STAGES)}")
    config = setup.read_config(store) if store.exists(layout.CONFIG) else registry.DEFAULT
    agents = [agent] if agent else registry.agent_ids(config)
    registry.require(config, *agents)
    for each in agents:
        for stage in filter(stages.__contains__, layout.STAGES):
            yield from _in_folder(store, each, stage)


def _in_folder(store: Store, agent: str, stage: str) -> Iterator[Record]:
    folder = layout.folder(agent, stage)
    path = store.path(folder)
    if os.path.realpath(path) != path:
        raise Refused("unsafe-path", f"{path} is reached through a symbolic link")
    for name in sorted(filter(layout.is_message, store.names_if_any(folder))):
        with suppress(FileNotFoundError):
            place = {"agent": agent, "stage": stage, "path": store.path(f"{folder}/{name}")}
            yield place | _header(store, f"{folder}/{name}")


def _header(store: Store, path: str) -> Record:
    """No fields at all, for a file that is no message."""
    for limit in (USUAL_HEADER_BYTES, message.MAX_HEADER_BYTES):
        if parsed := message.parse(store.read(path, limit) or b""):
            subject = message.readings(parsed.fields.get("subject", ""))[0]
            return {field: parsed.get(field) for field in FIELDS} | {"subject": subject}
    return {}


def one(store: Store, agent: str, stages: Sequence[str], wanted: str) -> Record:
    """The message whose id starts like this, or whose file has this name or path, with its whole `text`."""
    found = [
        each
        for each in listed(store, agent, stages)
        if wanted and (each.get("id", "").startswith(wanted) or _name(each["path"]) == _name(wanted))
    ]
    if len(found) != 1:
        several = f"{len(found)} messages match {wanted!r}; give more of the id, or the file's name"
        raise Refused("bad-value", several if found else f"there is no message {wanted!r}")
    [only] = found
    data = store.read(only["path"].removeprefix(f"{store.directory}/"), MAX_FILE_BYTES + 1)
    if data is None:
        raise Refused("unsafe-path", f"{only['path']} is a link, or not a regular file")
    if len(data) > MAX_FILE_BYTES:
        raise Refused("too-large", f"{only['path']} is over {MAX_FILE_BYTES >> 20} MiB")
    parsed = message.parse(data)
    text = data.decode("utf-8-sig", errors="backslashreplace")
    return only | {"body": parsed.body.removesuffix("\n") if parsed else None, "text": text}


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def table(messages: Sequence[Record]) -> str:
    def cells(each: Record) -> list[str]:
        place = [each["agent"], each["stage"]]
        if "id" not in each:
            return [*place, "-", "-", "-", "-", f"{_name(each['path'])} has no header"]
        facts = [each["id"][:SHOWN_ID], each["created_at"][:24], each["from"][:64], each["type"][:32]]
        return [*place, *(fact or "-" for fact in facts), each["subject"]]

    rows = [["INBOX", "STAGE", "ID", "SENT", "FROM", "TYPE", "SUBJECT"]]
    rows += [list(map(printable, cells(each))) for each in messages]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    lines = ("  ".join([*map(str.ljust, row, widths), row[-1]]).rstrip() for row in rows)
    return "".join(f"{line}\n" for line in lines) if messages else "no messages\n"


def page(found: Record) -> str:
    lines = found["text"].replace("\r\n", "\n").removesuffix("\n").split("\n")
    return "".join("\t".join(map(printable, line.split("\t"))) + "\n" for line in lines)


def as_json(found: Record) -> str:
    return json.dumps({key: found[key] for key in found if key != "text"}, separators=(",", ":")) + "\n"
