"""What this runtime does, where the spec allows several things. Nothing here has an effect."""

from enum import StrEnum
from typing import NamedTuple

from busspec.agentbus.envelope import Failure
from busspec.agentbus.records import Record
from busspec.agentbus.session.keyboard import MAX_CHARACTERS
from busspec.agentbus.session.output import KEPT_BYTES, MAX_BYTES, MAX_LINES
from busspec.agentbus.session.record import BUSY, EXITED, FAILED, IDLE, LIVE, RUNNING

# States.

QUIET_MS = 350


def live_state(typed_to: bool, quiet_ms: int) -> str:
    return IDLE if quiet_ms >= QUIET_MS else BUSY if typed_to else RUNNING


def ended(exit_code: int | None, signal: str | None, *, closing: bool) -> Record:
    """What changes in the record when the process ends, with a code or by a signal."""
    clean = closing or exit_code == 0
    how = f"was killed by {signal}" if signal else f"exited with {exit_code}"
    return {
        "pid": None,
        "state": EXITED if clean else FAILED,
        "exitCode": exit_code,
        "signal": signal,
        "error": None if clean else f"the process {how}",
    }


def failed(error: str) -> Record:
    """The same, when the process could not start or its Host is gone. A slow Host is not gone."""
    return {"pid": None, "state": FAILED, "error": error}


# Which program runs.


class Choice(NamedTuple):
    command: str | None
    source: str
    args: list[str]


def choose(project: Record, user: Record, default: str | None) -> Choice:
    """`project` and `user` are the agent's two entries. A command that fails is not chosen again."""
    args: list[str] = (user | project).get("args", [])
    for source, entry in (("project", project), ("user", user)):
        if "command" in entry:
            return Choice(entry["command"].strip(), source, args)
    return Choice(default, "adapter-default", args)


def interpreters(head: bytes) -> list[bytes]:
    """The programs that a file starting with these bytes needs: none, one, or `env` and what it runs.

    As for the kernel, only a line feed ends the first line, so a carriage return is part of a name.
    """
    if not head.startswith(b"#!"):
        return []
    words = [word for word in head[2:].partition(b"\n")[0].replace(b"\t", b" ").split(b" ") if word]
    plain_env = len(words) == 2 and words[0].endswith(b"/env") and not words[1].startswith(b"-")
    return words[: 2 if plain_env else 1]


# Reusing and closing.


def matches(record: Record, root: str, agent: str, executable: str) -> bool:
    """Arguments and Tasks are no part of a Session's scope."""
    scope = (record["cwd"], record["agent"], record.get("resolvedCommand"))
    return record["state"] in LIVE and scope == (root, agent, executable)


def closing_steps(graceful: bool, timeout_ms: int) -> list[tuple[str, int]]:
    """Each step is followed by a wait, which the end of the process cuts short."""
    wait_ms = min(max(timeout_ms, 100), 30_000)
    last_resort = [("SIGHUP", min(wait_ms, 2000)), ("SIGKILL", 5000)]
    return [("Ctrl-C", wait_ms), *last_resort] if graceful else last_resort


# Input.

COLUMNS, ROWS = 120, 30


def keystrokes(text: str, submit: bool) -> bytes:
    if not 0 < len(text) <= MAX_CHARACTERS:
        raise Failure("SESSION_WRITE_FAILED", f"input is 1 to {MAX_CHARACTERS} characters, not {len(text)}")
    # A terminal reads both halves of CR LF as Enter.
    typed = text.replace("\r\n", "\n") + ("\r" if submit and text[-1] not in "\r\n" else "")
    try:
        return typed.encode()
    except UnicodeEncodeError as error:
        raise Failure("SESSION_WRITE_FAILED", f"the input is not UTF-8 (character {error.start})") from None


def check_size(columns: int, rows: int) -> None:
    if not (0 < columns <= 1000 and 0 < rows <= 1000):
        raise Failure("SESSION_RUNTIME_ERROR", f"a terminal has 1 to 1000 columns and rows: {columns}x{rows}")


# Output. It is decoded and redacted as it arrives, and only then kept or cut. A cursor counts bytes.


class Kept(NamedTuple):
    """`data` is whole characters of UTF-8, and `start` is how many bytes were dropped before it."""

    start: int = 0
    data: bytes = b""


def add(kept: Kept, redacted: str) -> Kept:
    data = kept.data + redacted.encode()
    cut = _boundary(data, max(len(data) - KEPT_BYTES, 0), +1)
    return Kept(kept.start + cut, data[cut:])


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


# Supervision, under `launch`.


class Next(StrEnum):
    FINISH = "finish"
    FAIL = "fail"
    START = "start"
    WATCH = "watch"


def supervise(state: str | None, waiting_messages: int) -> Next:
    if state == "STOPPED":
        return Next.FINISH
    if state == "ERROR":
        return Next.FAIL
    return Next.START if waiting_messages else Next.WATCH


def pause_ms(fruitless_runs: int) -> int:
    """How long to wait before starting an agent whose last runs left its inbox just as they found it."""
    return min(250 << min(fruitless_runs, 8), 60_000) if fruitless_runs else 0
