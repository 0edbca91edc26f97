"""Harnesses at the far end of a byte stream, which the suite neither starts nor stops.

Such a link is untidy. A reply is a JSON object that ends a line and has `ok` and the request's id. Everything
else (a boot banner, a log, a prompt, the echo of the request) is kept for error messages and passed over.
"""

import json
import re
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

from buscheck.errors import NoVerdict
from buscheck.targets.base import Link, Target, command_words
from buscheck.targets.process import ending
from buscheck.targets.replies import Json, parse_json
from busspec import harness
from busspec.text import clipped

POLL_SECONDS = 0.05
RESET_SECONDS = 120
COMEBACK_SECONDS = 10
"""How long a port may be missing after a reset, as a USB device is."""

_LINE_END = re.compile(rb"[\r\n]")
_OBJECT_START = re.compile(rb'\{\s*"')


class Stream(ABC):
    """Its methods raise OSError when the far end has gone."""

    @abstractmethod
    def read(self) -> bytes:
        """What has arrived, after waiting up to `POLL_SECONDS` for anything."""

    @abstractmethod
    def write(self, data: bytes, timeout: float) -> None:
        """Raises TimeoutError if the far end takes nothing in."""

    @abstractmethod
    def close(self) -> None: ...


class StreamLink(Link):
    log_name = "it also said"

    def __init__(self, stream: Stream, target: "Remote") -> None:
        super().__init__()
        self._stream = stream
        self._target = target
        self._partial = bytearray()
        self._lines: deque[bytes] = deque()
        self._noise: deque[str] = deque(maxlen=15)

    def exchange(self, request: Json, timeout: float) -> Json:
        try:
            return self._converse(request, timeout)
        except TimeoutError:
            self.last_output = self._partial[:1000].decode(errors="replace")
            silence = f"gave no reply in {timeout:g} s"
            if request["op"] == "hello":
                raise self.trouble(f"{silence}; {self._target.advice}") from None
            if not self._target.reset_words:
                raise self.trouble(f"{silence}; with --reset-command the run could go on") from None
            raise self.trouble(silence, died=True) from None
        except OSError as error:
            raise self.trouble(f"was lost before it replied: {error.strerror or error}", died=True) from None

    def _converse(self, request: Json, timeout: float) -> Json:
        line = json.dumps(request, separators=(",", ":")).encode() + b"\n"
        now = time.monotonic()
        deadline, pause = now + timeout, 0.5
        # A board that is still booting misses a greeting. The line feed ends any half line that it has heard.
        greeting = request["op"] == "hello"
        again_at = now + pause if greeting else deadline
        self._stream.write(b"\n" + line if greeting else line, timeout)
        while True:
            late = time.monotonic() > deadline  # taken first, so that a stall of ours gets one more read
            self._receive()
            while self._lines:
                heard = self._lines.popleft()
                value = _object_in(heard)
                if "ok" in value and value.get("id") == request["id"]:
                    self.last_output = heard.decode(errors="replace")
                    return value
                if value != request and value.get("id") != 1:  # a repeated greeting is answered each time
                    self._noise.append(clipped(heard.decode(errors="replace")))
                if value.get("event") == harness.STARTED:
                    if request["op"] not in ("hello", "open"):
                        raise self.trouble("reset before it replied", died=True)
                    again_at = 0  # these two assume nothing, and are safe to repeat
            if late:
                raise TimeoutError
            if again_at < time.monotonic() < deadline:
                pause *= 1.5
                again_at = time.monotonic() + pause if greeting else deadline
                self._stream.write(b"\n" + line, timeout)

    def _receive(self) -> None:
        *ended, rest = _LINE_END.split(self._stream.read())
        for piece in ended:
            if whole := bytes(self._partial + piece).strip():
                self._lines.append(whole)
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > harness.MAX_LINE_BYTES:
            raise self.trouble(f"wrote over {harness.MAX_LINE_BYTES >> 20} MiB with no line end")

    def log(self) -> str:
        return "\n".join(self._noise)

    def close(self) -> None:
        with suppress(OSError):
            self._stream.close()


def _object_in(line: bytes) -> Json:
    """The JSON object that ends this line, after any prompt or unfinished log line. Empty if there is none."""
    end = line.rfind(b"}") + 1
    for start in islice(_OBJECT_START.finditer(line), 8):
        with suppress(ValueError):
            value: Json = parse_json(line[start.start() : end])
            return value
    return {}


class Remote(Target):
    owned = False
    timeout = 5.0

    advice: str
    """What to look at if it never answers."""

    def __init__(self, value: str, options: Mapping[str, str]) -> None:
        super().__init__(value, options)
        command = options.get("reset-command")
        self.reset_words = None if command is None else command_words(command)
        self._expected_back_by = 0.0

    @abstractmethod
    def open_stream(self) -> Stream:
        """Raises OSError."""

    def connect(self, prefix: Sequence[str] = ()) -> Link:
        while True:
            try:
                return StreamLink(self.open_stream(), self)
            except OSError as error:
                if time.monotonic() < self._expected_back_by:
                    time.sleep(POLL_SECONDS)
                    continue
                problem = f"cannot reach {self.value}: {error.strerror or error}"
                if self._expected_back_by and not self.reset_words:
                    problem += "; with --reset-command the run could go on"
                raise NoVerdict(problem) from None

    def revive(self) -> None:
        if self.reset_words:
            _reset(self.reset_words)
        self._expected_back_by = time.monotonic() + COMEBACK_SECONDS


def _reset(words: list[str]) -> None:
    # The command may leave an emulator running. That is the user's to stop, and it would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            status = subprocess.call(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=RESET_SECONDS
            )
        except OSError as error:
            raise NoVerdict(f"the reset command would not start: {words[0]}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise NoVerdict(f"the reset command did not end in {RESET_SECONDS} s") from None
        if status:
            output.seek(max(0, output.seek(0, 2) - 1000))
            said = output.read().decode(errors="replace").strip()
            raise NoVerdict(f"the reset command {ending(status)}\n{said}".strip())
