"""Output: the end of what the process has printed, with its echoed input.

It is decoded and redacted as it arrives, and only then kept or cut. A *cursor* is a number that a read hands
out, to say where the next should start. What it counts is the implementation's choice; here it is bytes.
"""

from typing import NamedTuple

from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW, SESSION_RUNTIME
from busspec.rules import must, should

KEPT_BYTES = 65_536
DEFAULT_LINES, MAX_LINES = 100, 200
INSPECT_BYTES, MAX_BYTES = 16_384, 32_768


class Kept(NamedTuple):
    """`data` is whole characters of UTF-8, and `start` is how many bytes were dropped before it."""

    start: int = 0
    data: bytes = b""


def add(kept: Kept, redacted: str) -> Kept:
    data = kept.data + redacted.encode()
    cut = _boundary(data, max(len(data) - KEPT_BYTES, 0), +1)
    return Kept(kept.start + cut, data[cut:])


SHOWN = must(
    "session.read.shown",
    "`read` and `inspect` show what the process has just printed, in order, and no other Session's output.",
    SESSION_RUNTIME,
)
CURSOR = must(
    "session.read.cursor",
    "A read from a cursor shows no line that the read which gave that cursor had shown.",
    SESSION_RUNTIME,
)
BOUNDED = must(
    "session.read.bounded", "No reply holds more output than its `maxBytes` and `maxLines` allow.", OVERVIEW
)
TRUNCATION = must(
    "session.read.truncation", "A read that passes over any output says `truncated`.", SESSION_RUNTIME
)
COMPLETE = should("session.read.complete", "A read that leaves nothing out does not say `truncated`.")
AFTER_EXIT = should("session.read.after-exit", "A process's last output can be read after it has ended.")


def read(kept: Kept, cursor: int | None, max_lines: int, max_bytes: int) -> Record:
    """With a cursor, the first output after it; without, the last output.

    `truncated` says that anything was left out. `skippedBytes` is the part of it that lies before `output`:
    the rest is there for a read from `nextCursor`.
    """
    check_bounds(cursor, max_lines, max_bytes)
    max_lines, max_bytes, data = min(max_lines, MAX_LINES), min(max_bytes, MAX_BYTES), kept.data
    if cursor is None:
        end = len(data)
        lines = _lines(data[_boundary(data, max(end - max_bytes, 0), +1) :])
        begin = end - sum(map(len, lines[-max_lines:]))
    else:
        begin = _boundary(data, min(max(cursor - kept.start, 0), len(data)), +1)
        lines = _lines(data[begin : _boundary(data, min(begin + max_bytes, len(data)), -1)])
        end = begin + sum(map(len, lines[:max_lines]))
    skipped = max(kept.start + begin - (cursor or 0), 0)
    return {
        "output": data[begin:end].decode(),
        "cursor": cursor,
        "nextCursor": kept.start + end,
        "truncated": skipped > 0 or end < len(data),
        "skippedBytes": skipped,
        "bufferedBytes": len(data),
    }


def check_bounds(cursor: int | None, max_lines: int, max_bytes: int) -> None:
    if (cursor or 0) < 0 or max_lines < 1 or max_bytes < 1:
        raise Failure("SESSION_RUNTIME_ERROR", "a cursor is 0 or more, and a read's limits are 1 or more")


def _boundary(data: bytes, offset: int, step: int) -> int:
    while 0 < offset < len(data) and data[offset] & 0xC0 == 0x80:
        offset += step
    return offset


def _lines(data: bytes) -> list[bytes]:
    *ended, rest = data.split(b"\n")
    return [line + b"\n" for line in ended] + ([rest] if rest else [])


# The documents do not say what a credential looks like. The *must* rules use the three plainest forms.

REDACTED = must(
    "session.redact.output",
    "The value in `password=X`, `token=X` or `Authorization: Bearer X` is never shown.",
    OVERVIEW,
)
REDACTED_CUT = must(
    "session.redact.cut", "A credential stays hidden when a read's limits cut its label off.", SESSION_RUNTIME
)
REDACTED_SPLIT = must(
    "session.redact.split",
    "A credential stays hidden when it is printed after a read has taken its label.",
    SESSION_RUNTIME,
)
REDACTED_FORMS = should(
    "session.redact.forms", "A credential is hidden in JSON, after a flag, in a URL and after a colour code."
)
