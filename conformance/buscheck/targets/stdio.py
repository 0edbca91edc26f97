"""Harnesses that the suite starts, and talks to over their standard input and output."""

import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence

from buscheck.errors import UsageError
from buscheck.targets.base import Link, Target, command_words
from buscheck.targets.kinds import make_target
from buscheck.targets.process import Flooded, Process, ending
from buscheck.targets.replies import Json, parse_json
from busspec import harness


class StdioLink(Link):
    def __init__(self, process: Process) -> None:
        super().__init__()
        self.process = process

    def exchange(self, request: Json, timeout: float) -> Json:
        self.process.send(json.dumps(request).encode() + b"\n")
        reply = self._next_object(timeout)
        announced = request["op"] == "hello" and reply.get("event") == harness.STARTED
        return self._next_object(timeout) if announced else reply

    def _next_object(self, timeout: float) -> Json:
        try:
            line = self.process.read_line(timeout)
        except TimeoutError:
            raise self._unanswered(f"gave no reply in {timeout:g} s; does it flush each line?") from None
        except Flooded:
            raise self._unanswered(
                f"wrote over {harness.MAX_LINE_BYTES >> 20} MiB with no line end"
            ) from None
        if line is None:
            raise self._unanswered(f"{ending(self.process.close(0.5))} before it replied", died=True)
        self.last_output = line.decode(errors="replace")
        try:
            reply = parse_json(line)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            self.process.close(0.2)  # collects what it has put on stderr
            raise self.trouble("wrote a line that is not a JSON reply; logs belong on stderr")
        return reply

    def _unanswered(self, what: str, *, died: bool = False) -> Exception:
        self.last_output = self.process.output[:1000].decode(errors="replace")
        return self.trouble(what, died=died)

    def log(self) -> str:
        return self.process.log.decode(errors="replace")

    def close(self) -> None:
        self.process.close()

    def kill(self) -> None:
        self.process.kill()


class Harness(Target):
    def __init__(self, value: str, options: Mapping[str, str]) -> None:
        super().__init__(value, options)
        self.words = self._words()

    def _words(self) -> list[str]:
        return command_words(self.value)

    def connect(self, prefix: Sequence[str] = ()) -> Link:
        return StdioLink(Process([*prefix, *self.words], self.environment()))


class Reference(Harness):
    def _words(self) -> list[str]:
        # -P keeps a `json.py` in the user's directory from shadowing the library's.
        return [sys.executable, "-P", "-m", "busref", "harness"]

    def alternative(self, capability: str) -> Target | None:
        if capability == "ring" and sys.platform == "linux":
            return make_target({"aotx-drain": shlex.join([*self.words[:-1], "drain"])})
        return None


class Python(Harness):
    """It runs in a child like any other, so that it can hang, die or be killed without harming the suite."""

    def _words(self) -> list[str]:
        if not re.fullmatch(r"[\w.]+:[\w.]+", self.value):
            raise UsageError(f"--python takes MODULE:FACTORY, not {self.value!r}")
        return [sys.executable, "-P", "-m", "buscheck.targets.serve", self.value]
