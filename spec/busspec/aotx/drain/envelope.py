"""The envelope: what every line has, and the file that it goes in.

    {"v":1,"run":"aotx","agent":"agent-1","seq":1,"ts":"2000-01-01T00:00:00.002+00:00","type":"question",
     "body":{"text":"which file?","tick":9,"boot":"0000000000000000","lag_ms":20.000}}

A line's *id* is its writer's name and its `seq`, here `agent-1-1`.
"""

from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

from busspec.aotx.drain.sources import OPENING, bus_schema, journal_format, short_of
from busspec.aotx.records import Record
from busspec.rules import implied, must, should

__all__ = ["MAX_LINE_BYTES", "MAX_NESTING", "Content", "Instant", "day", "lag", "line", "timestamp"]

JSON = must(
    "drain.line.json",
    "Each line of a bus file is one JSON object, in UTF-8.",
    bus_schema(OPENING),
    follows=("drain.file.append-only",),
)
SHAPE = must(
    "drain.line.shape",
    "A line has the envelope's fields and the fields of its kind, each of the right type.",
    bus_schema("The envelope"),
)
NO_EXTRAS = should(
    "drain.line.no-extras",
    "A line has no field that its kind does not define.",
    short_of(bus_schema("The envelope"), "lists the fields, but does not forbid others"),
)
BYTES = should(
    "drain.line.bytes",
    "A line is spelled as aotx's examples are: the same order, escapes and decimals, and no spaces.",
    short_of(bus_schema("One line for each kind"), "shows one spelling, but does not demand it"),
    follows=("drain.line.shape", "drain.line.no-extras", "drain.message.text", "drain.ref.correction"),
)
WRITER = must(
    "drain.line.writer",
    "`agent` names the record's writer: system, feeder, restore, console, or agent-N for writer 1024 + N.",
    bus_schema("The writer identity"),
    follows=("drain.refuse.unknown-writer",),
)
ORIGIN = must(
    "drain.line.origin",
    "`tick` and `boot` are those of the record, the boot in hexadecimal.",
    bus_schema("The envelope"),
)
TIME = must(
    "drain.line.time",
    "`ts` is the time of writing, in ISO 8601 with milliseconds and the local offset.",
    bus_schema("The envelope"),
)
LAG = must(
    "drain.line.lag",
    "`lag_ms` is the time of writing less the feeder's latest clock sample, and null until there is one.",
    bus_schema("The envelope"),
)
DAILY = must(
    "drain.file.daily",
    "A line goes in `bus/<date>-aotx.jsonl`, for the date on which it is written.",
    journal_format("The derived files"),
)
LOCAL_DATE = should(
    "drain.file.local-date",
    "The date in a bus file's name is the local one, as in `ts`.",
    short_of(
        journal_format("The derived files"), "goes by the day of the drain's clock, but names no time zone"
    ),
    follows=("drain.file.daily",),
)
APPEND_ONLY = must(
    "drain.file.append-only",
    "What a bus file already holds is never changed.",
    implied(
        bus_schema("Sequence numbers"),
        "a drain appends to the day's file, and even a correction edits no line",
    ),
)
ENDED = should("drain.file.ended", "The last line of a bus file ends with a line feed, like the others.")
TORN_LINE = must(
    "drain.file.torn-line",
    "A last line that lacks its line feed is ended first, so that the next line stands alone.",
    implied(
        journal_format("The derived files"),
        "each record has one line, and one that is glued to a torn line has none",
    ),
)

MAX_LINE_BYTES = 1024 * 1024
"""The most that a reader takes. The longest line that a record can give is under 3 KiB."""
MAX_NESTING = 64


class Instant(NamedTuple):
    wall_ns: int
    """Nanoseconds since 1970 began in UTC."""
    utc_offset_s: int


class Content(NamedTuple):
    """What a record has to say."""

    type: str
    fields: str
    """The body's own members, as JSON text."""
    relations: bool = False
    """Whether a reader needs to understand corrections."""


@lru_cache(maxsize=1)
def timestamp(now: Instant) -> str:
    """Milliseconds are cut, never rounded. So are the seconds of an offset, which ISO 8601 cannot hold."""
    zone = timezone(timedelta(minutes=int(now.utc_offset_s / 60)))
    seconds, nanoseconds = divmod(now.wall_ns, 10**9)
    moment = datetime.fromtimestamp(seconds, zone).replace(microsecond=nanoseconds // 1000)
    return moment.isoformat(timespec="milliseconds")


def day(ts: str) -> str:
    """Any change of day, backwards too, is a change of file."""
    return ts[:10]


def lag(now: Instant, sample_ns: int) -> str:
    """A sample of 0 is none. The lag is negative when the feeder's clock is ahead.

    Both times become doubles before they are subtracted. Exact arithmetic, which may differ in the last
    digit, is as good.
    """
    return f"{(float(now.wall_ns) - float(sample_ns)) / 1e6:.3f}" if sample_ns else "null"


def line(agent: str, seq: int, ts: str, content: Content, record: Record, lag_ms: str) -> str:
    type, fields, relations = content
    req = ',"req":["msg-relations"]' if relations else ""
    return (
        f'{{"v":1,"run":"aotx","agent":"{agent}","seq":{seq},"ts":"{ts}"{req},"type":"{type}",'
        f'"body":{{{fields},"tick":{record.tick},"boot":"{record.boot:016x}","lag_ms":{lag_ms}}}}}\n'
    )
