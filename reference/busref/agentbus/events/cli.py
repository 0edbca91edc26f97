"""`busref events`: print the journal, or follow it."""

import json
from itertools import count

from busref import arguments, streams
from busref.agentbus import places
from busref.agentbus.events import reading
from busref.arguments import Flag
from busref.cli import COMMANDS
from busspec.agentbus.events import record
from busspec.agentbus.events.reading import DEFAULT_LIMIT, Query
from busspec.agentbus.records import Record

FILTERS = {
    "task": "taskId",
    "subtask": "subtaskId",
    "session": "sessionId",
    "agent": "agentId",
    "message": "messageId",
}

FLAGS = [
    *(Flag(name, f"only events about this {name}", None) for name in FILTERS),
    Flag("type", "only this type; may be repeated", []),
    Flag("after", "the first events after this sequence", None, kind=int),
    Flag("limit", f"the most events to show (default: {DEFAULT_LIMIT})", None, kind=int),
    Flag("all", "no limit", False),
    Flag("follow", "go on printing new events until interrupted", False),
    Flag("json", "print each event as a line of JSON", False),
    places.ROOT,
]


def main(words: list[str]) -> int:
    given = arguments.parse("events", COMMANDS["events"][1], FLAGS, words[1:])
    arguments.require_utf8(FLAGS, given)
    if given.all and given.limit is not None:
        last = next(word for word in reversed(words) if word.partition("=")[0] in ("--all", "--limit"))
        given.limit = None if last == "--all" else given.limit
    ids = {key: getattr(given, name) for name, key in FILTERS.items() if getattr(given, name) is not None}
    limit = DEFAULT_LIMIT if given.limit is None and not given.all else given.limit
    query, store = Query(ids, given.type, given.after, limit), places.to_read(given.root)
    skipped = count()
    for event in (
        reading.follow(store, query) if given.follow else reading.read(store, query, skipped.__next__)
    ):
        print(json.dumps(event, separators=(",", ":")) if given.json else _row(event), flush=given.follow)
    if damaged := next(skipped):
        streams.remark(f"damaged lines skipped: {damaged}; `buscheck validate` shows them")
    return 0


def _row(event: Record) -> str:
    about = [str(event[key]) for key in record.IDS if key in event and key != "messageId"]
    data = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in event["data"].items()]
    row = " ".join([f"{event['sequence']:>5.0f}", event["timestamp"], f"{event['type']:<23}", *about, *data])
    # Agents wrote this text, and it must not steer the terminal.
    return streams.printable(row.rstrip())
