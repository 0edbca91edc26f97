"""`wait` moves a file that it cannot deliver to `quarantine/AGENT/`, and takes the next.

The documents promise this for a message that cannot be parsed, and do not say how strict parsing is, so only a
missing header is a *must*. Publishing the error record before the rename means that a kill cannot leave a
message without one. An entry that is not a plain file is best quarantined unread, as `NOT_PLAIN`.
"""

import re
from typing import NamedTuple

from busspec.agentbus import instants, records
from busspec.agentbus.queue import layout, message, names
from busspec.agentbus.queue.layout import QUARANTINE
from busspec.agentbus.queue.state import FILES, Bus, Files, Message, message_part
from busspec.agentbus.records import Record
from busspec.agentbus.sources import mcp, protocol
from busspec.model import Becomes, Clauses, Holds, Reads
from busspec.rules import Rule, implied, must, should
from busspec.text import shown

ERROR_SUFFIX = ".error.json"
NOT_PLAIN = "not a plain file"

UNPARSABLE = must(
    "queue.quarantine.unparsable",
    "A file in `new/` with no header is moved, unchanged, to `quarantine/AGENT/`, and is never delivered.",
    protocol("Message lifecycle"),
)
INVALID = should(
    "queue.quarantine.invalid",
    "A message with a missing field, a wrong agent or an unreadable date is quarantined.",
    protocol("Message lifecycle") + ", which does not say how strict parsing is",
    follows=("queue.quarantine.unparsable", "queue.quarantine.goes-on"),
)
EXPLAINED = must(
    "queue.quarantine.explained",
    "A quarantined message has a JSON object beside it, named with `.error.json` added.",
    protocol("Message lifecycle"),
)
ENCODING = should(
    "queue.quarantine.encoding",
    "If a message that was saved as UTF-16 is quarantined, its error record speaks of `UTF` or of an `encoding`.",
    protocol("Message lifecycle") + ", which asks for diagnostics, but not for any words in them",
)
GOES_ON = must(
    "queue.quarantine.goes-on",
    "A bad message does not keep `wait` from the good one behind it.",
    implied(protocol("Message lifecycle"), "a bad message is set aside so that the rest can be claimed"),
)
NO_SYMLINK = must(
    "queue.link.symbolic",
    "A symbolic link in `new/` is never delivered.",
    implied(mcp("Fallback and security"), "it promises protection from symbolic links"),
)
NO_HARD_LINK = should("queue.link.hard", "A file in `new/` that has a second name is never delivered.")

LINK_RULES = (NO_SYMLINK, NO_HARD_LINK)


UTF_16_OPENINGS = (b"\xff\xfe-\0-\0-\0", b"\xfe\xff\0-\0-\0-")
"""Windows PowerShell's `>` writes the first. Its user sees a header, and is misled by the news that there is none."""


def error_record(reason: str, now: int) -> Record:
    return {"reason": reason, "quarantined_at": instants.iso(now)}


class Standing(NamedTuple):
    """Whether a waiting file is fit to be delivered, and the rule that says so. With no rule, either will do."""

    fit: bool
    rule: Rule | None


def objection(bus: Bus, waiting: Message) -> Standing | None:
    """What there is against delivering it, if anything."""
    data = waiting.data
    if waiting.link:
        return Standing(False, NO_SYMLINK if waiting.link == "symbolic" else NO_HARD_LINK)
    is_irregular = data.count(b"---") > 1 and not re.match(rb"---\r?\n(?:(?!---).*\n)*---\r?\n", data)
    if is_irregular or data.startswith(UTF_16_OPENINGS):
        return Standing(False, None)  # a forgiving reader could find a header in it
    parsed = message.parse(data)
    if message.fault(parsed, waiting.agent, bus.agents):
        return Standing(False, INVALID if parsed else UNPARSABLE)
    return None


def sorting(bus: Bus, number: int, standing: Standing, taken: int | None, *, saw_all: bool) -> Clauses:
    """What a `wait` may do with one waiting file besides claiming it. `saw_all` if it ran out of files."""
    waiting, part, (fit, rule) = bus.messages[number], message_part(number), standing
    aside, folder = waiting.moved(QUARANTINE), layout.folder(waiting.agent, QUARANTINE)

    def on_disk(files: Files) -> Clauses:
        has_left = files.get(waiting.path) != waiting.data
        if not fit and rule and rule not in LINK_RULES and (has_left or saw_all):
            yield Becomes(rule, part, [aside], f"message {number} in {folder}/, unchanged")
        for path in (path for path in files if files[path] == waiting.data) if has_left else ():
            if path.startswith(f"{folder}/"):
                if fit and rule:
                    yield Holds(rule, False, f"message {number} delivered, since it is well-formed")
                yield from names.arrival(bus, waiting, QUARANTINE)
                yield from _explanation(waiting, path + ERROR_SUFFIX, files)

    if rule and rule in LINK_RULES:
        yield Reads(part, lambda _: ())  # it may be left, set aside or deleted
        yield Holds(rule, taken != number, f"message {number} not delivered")
    elif not fit and taken != number:
        yield Becomes(None, part, [waiting, aside])
    yield Reads(FILES, on_disk)


def _explanation(waiting: Message, path: str, files: Files) -> Clauses:
    error = records.read(files.get(path))
    yield Holds(EXPLAINED, error is not None, f"a JSON object in {path}")
    if error is not None and waiting.data.startswith(UTF_16_OPENINGS):
        names_it = re.search("utf|encod", str(error), re.IGNORECASE)
        yield Holds(ENCODING, names_it, "a reason that says that the file is not UTF-8", shown(error))
