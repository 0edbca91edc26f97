"""Harnesses at the far end of a byte stream, which the suite neither starts nor stops.

Such a link is untidy. A reply is a JSON object that ends a line and has `ok` and the request's id. Everything
else (a boot banner, a log, a prompt, the echo of the request) is kept for error messages and passed over. With
the `checksum` capability, a request is sent again until an intact reply comes.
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

RESENDS = 30
"""Of one request, for damage that was seen."""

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
    may_be_noisy = True

    def __init__(self, stream: Stream, target: "Remote") -> None:
        super().__init__()
        self._stream = stream
        self._target = target
        self._partial = bytearray()
        self._quiet_since = 0.0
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
        line = harness.sealed(json.dumps(request, separators=(",", ":")).encode()) + b"\n"
        # A board that is still booting misses a greeting. The line feed ends any half line that it has heard.
        greeting = request["op"] == "hello"
        may_repeat = greeting or not self.may_be_noisy
        self._stream.write(b"\n" * greeting + line, timeout)
        self._quiet_since = time.monotonic()
        deadline, pause, resends = self._quiet_since + timeout, 0.5, 0
        while True:
            late = time.monotonic() > deadline  # taken first, so that a stall of ours gets one more read
            self._receive()
            news = self._sift(request)
            if isinstance(news, dict):
                return news
            if news == harness.DAMAGED and may_repeat:
                if (resends := resends + 1) > RESENDS:
                    raise self.trouble(f"and the suite cannot hear each other: {RESENDS} tries were damaged")
                deadline = time.monotonic() + timeout
            elif late:
                raise TimeoutError
            elif news != harness.STARTED and not (
                may_repeat and time.monotonic() > self._quiet_since + pause
            ):
                continue
            else:
                pause *= 1.5
            self._stream.write(b"\n" + line, timeout)
            self._quiet_since = time.monotonic()

    def _sift(self, request: Json) -> Json | str | None:
        """The reply, if it has come. Otherwise any event that calls for the request again."""
        event = None
        while self._lines:
            heard = self._lines.popleft()
            value, text = _object_in(heard)
            is_reply, is_intact = "ok" in value and value.get("id") == request["id"], harness.intact(text)
            if request["op"] == "hello" and is_reply:
                # One damaged byte cannot hide both.
                self.may_be_noisy = not (b'"checksum"' in text or b'"sum"' in text)
            if is_reply and (is_intact or self.may_be_noisy):
                self.last_output = heard.decode(errors="replace")
                value.pop("sum", None)
                return value
            is_ours = (
                value.get("op") == request["op"] or value.get("id") == 1
            )  # an echo, or a repeated greeting
            if not is_ours:
                self._noise.append(clipped(heard.decode(errors="replace")))
            if value.get("event") == harness.STARTED:
                if request["op"] not in ("hello", "open"):  # these two assume nothing, and are safe to repeat
                    raise self.trouble("reset before it replied", died=True)
                event = harness.STARTED
            elif value.get("event") == harness.DAMAGED or (
                not is_intact and not self.may_be_noisy and b'"ok"' in heard
            ):
                event = harness.DAMAGED
        return event

    def _receive(self) -> None:
        data = self._stream.read()
        if (
            data and not _LINE_END.search(data) and self._partial.startswith(b'{"id"')
        ):  # a long reply is coming
            self._quiet_since = time.monotonic()
        *ended, rest = _LINE_END.split(data)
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


def _object_in(line: bytes) -> tuple[Json, bytes]:
    """The JSON object that ends this line, after any prompt or unfinished log line, and its text. Or nothing."""
    end = line.rfind(b"}") + 1
    for start in islice(_OBJECT_START.finditer(line), 8):
        with suppress(ValueError):
            return parse_json(text := line[start.start() : end]), text
    return {}, b""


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
