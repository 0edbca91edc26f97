"""The standard streams of a command, which may be closed, full or broken.

What a command has done matters more than its telling of it. So one that only reads uses `show`, and fails if
nobody can be told. One that has changed the bus uses `report`, which never fails: its caller would try again.
"""

import io
import os
import sys
from contextlib import suppress

STANDARD_INPUT = "-"
"""In place of a file's name."""


def adopt() -> None:
    """Replace the process's streams with ones that write UTF-8, and that say which of them has failed."""
    # A file that is opened later must not get the number of a closed stream, and then the stream's text.
    # The stand-ins for input and output are open the wrong way, so that using them still fails.
    for descriptor, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_Input(0, closefd=False)), "utf-8")
    sys.stdout = _text(_Output(1, "w", closefd=False), line_buffering=os.isatty(1))
    sys.stderr = _text(_Remarks(2, "w", closefd=False), line_buffering=True)


def _text(raw: io.FileIO, *, line_buffering: bool) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        io.BufferedWriter(raw), "utf-8", "backslashreplace", line_buffering=line_buffering
    )


class _Input(io.FileIO):
    def readinto(self, buffer: memoryview, /) -> int:  # type: ignore[override]
        try:
            while (count := super().readinto(buffer)) is None:
                _wait_for([self], [])
        except OSError as error:
            error.filename = name_of(STANDARD_INPUT)
            raise
        return count


class _Output(io.FileIO):
    """It fails once, and then drops the rest, since Python flushes again as it exits."""

    _has_failed = False

    def write(self, data: memoryview, /) -> int:  # type: ignore[override]
        if self._has_failed:
            return len(data)
        try:
            while (written := super().write(data)) is None:
                _wait_for([], [self])
        except OSError as error:
            self._has_failed, error.filename = True, "standard output"
            raise
        return written


class _Remarks(_Output):
    """There is nowhere left to say that standard error has failed."""

    def write(self, data: memoryview, /) -> int:  # type: ignore[override]
        with suppress(OSError):
            return super().write(data)
        return len(data)


def _wait_for(reading: list[io.FileIO], writing: list[io.FileIO]) -> None:
    """Any process that shares a stream can make it non-blocking, and Node does."""
    import select

    select.select(reading, writing, [])


def read(path: str, limit: int) -> bytes:
    """At most the first `limit` bytes of a file, or of standard input."""
    if path == STANDARD_INPUT:
        return sys.stdin.buffer.read(limit)
    with open(path, "rb") as file:
        return file.read(limit)


def name_of(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def show(output: bytes) -> None:
    sys.stdout.buffer.write(output)
    sys.stdout.flush()


def report(output: bytes) -> None:
    try:
        show(output)
    except OSError as error:
        answer = output.decode(errors="replace").rstrip("\n")
        remark(f"standard output: {error.strerror}. The command itself has ended, with this answer: {answer}")


def remark(text: str) -> None:
    print(f"busref: {printable(text)}", file=sys.stderr)


def printable(line: str) -> str:
    """Other agents' text, with no power over the terminal."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def printable_json(encoded: bytes) -> bytes:
    """The same JSON. It escapes the controls of ASCII by itself, but a terminal acts on some others too."""
    if encoded.isascii():
        return encoded
    controls = (*range(0x80, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
    return encoded.decode().translate({code: f"\\u{code:04x}" for code in controls}).encode()
