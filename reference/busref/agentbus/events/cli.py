"""`busref events`: print the journal, or follow it."""

import json
import sys
from itertools import count

from busref.agentbus import repository
from busref.agentbus.events import reading
from busref.agentbus.store import Store
from busref.agentbus.task.display import printable
from busref.cli import COMMANDS
from busref.flags import Flags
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


def main(words: list[str]) -> int:
    flags = Flags("events", COMMANDS["events"][1])
    for flag, key in FILTERS.items():
        flags.add_argument(f"--{flag}", dest=key, metavar="ID", help=f"only events about this {flag}")
    flags.add_argument("--type", action="append", default=[], help="only this type; may be repeated")
    flags.add_argument("--after", type=int, metavar="SEQUENCE", help="the first events after this one")
    flags.add_argument("--limit", type=int, default=DEFAULT_LIMIT, help="default: %(default)s")
    flags.add_argument("--all", dest="limit", action="store_const", const=None, help="no limit")
    flags.add_argument("--follow", action="store_true", help="go on printing new events until interrupted")
    flags.add_argument("--json", action="store_true", help="print each event as a line of JSON")
    flags.add_argument("--root", default=".", help="a directory in the repository")
    given = flags.parse_args(words[1:])
    ids = {key: getattr(given, key) for key in FILTERS.values() if getattr(given, key) is not None}
    query = Query(ids, given.type, given.after, given.limit)
    store = Store(repository.locate(given.root))
    skipped = count()
    for event in (
        reading.follow(store, query) if given.follow else reading.read(store, query, skipped.__next__)
    ):
        print(json.dumps(event, separators=(",", ":")) if given.json else _row(event), flush=given.follow)
    if damaged := next(skipped):
        print(f"busref: damaged lines skipped: {damaged}; `buscheck validate` shows them", file=sys.stderr)
    return 0


def _row(event: Record) -> str:
    about = [str(event[key]) for key in record.IDS if key in event and key != "messageId"]
    data = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in event["data"].items()]
    row = " ".join([f"{event['sequence']:>5.0f}", event["timestamp"], f"{event['type']:<23}", *about, *data])
    # Agents wrote this text, and it must not steer the terminal.
    return printable(row.rstrip())
