"""`--agent-bus-cli`: the harness verbs, as runs of a program with the command line of agent-bus.mjs."""

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence

from buscheck.targets import crashes
from buscheck.targets.base import Link, Target, command_words
from buscheck.targets.process import Flooded, Process, ending
from buscheck.targets.replies import Json, parse_json
from busspec import harness

# How coordinate-agents words each reason. The first that matches counts, because some quote others.
WORDING = {
    "agent-failed": r"is in ERROR state",
    "bad-config": r"Failed to load valid",
    "unsafe-path": r"^Refusing ",
    "unknown-agent": r"must be (a )?registered agent|^Unknown agent:",
    "duplicate-agent": r"already registered",
    "not-a-claim": r"this bus processing directory|^ENOENT:.*/processing/[^/]*\.md'",
    "lock-timeout": r"^Timed out acquiring lock",
    "bad-value": r"unsupported characters|^Unsupported state|^Invalid (agent ID|--args)|non-empty string",
    "usage": r"^Unknown (command|argument)|^Missing value|is required for|greater than zero|^--confirm must",
    harness.BROKEN: r"^E[A-Z]{2,}:",
}

# The command line has no way to say "look once", and it refuses a timeout of zero.
SHORTEST_WAIT = {"timeout_seconds": 0.02, "poll_seconds": 0.01}

CANNOT_RUN = (126, 127)

PRINTS_A_PATH = ("send", "wait", "complete", "state")
PRINTS_JSON = ("recover", "status")


def reason_in(complaint: str) -> str:
    if crashes.tells_of_a_crash(complaint):
        return harness.BROKEN
    if named := re.search(r"\[([a-z-]+)\]\s*\Z", complaint):
        return harness.BROKEN if named[1] == "system" else named[1]
    return next((reason for reason, words in WORDING.items() if re.search(words, complaint)), harness.REFUSED)


class CommandLine(Target):
    def __init__(self, value: str, options: Mapping[str, str]) -> None:
        super().__init__(value, options)
        self.words = command_words(value)

    def connect(self, prefix: Sequence[str] = ()) -> Link:
        return _Runs(self, prefix)


class _Runs(Link):
    def __init__(self, target: CommandLine, prefix: Sequence[str]) -> None:
        super().__init__()
        self._target = target
        self._prefix = prefix
        self._root = ""
        self._process: Process | None = None

    def exchange(self, request: Json, timeout: float) -> Json:
        fields = {name: value for name, value in request.items() if name not in ("id", "op")}
        profile, _, verb = request["op"].partition(".")
        reply: Json = {"ok": False, "error": harness.UNSUPPORTED}
        if profile == "hello":
            reply = self._hello(timeout)
        elif profile == "open":
            self._root, reply = request["root"], {"ok": True}
        elif profile == "queue":
            with tempfile.NamedTemporaryFile(prefix="buscheck-") as body_file:
                if "body" in fields:
                    body_file.write(fields.pop("body").encode())
                    body_file.flush()
                    fields["body_file"] = body_file.name
                if (flags := _flags(verb, fields)) is not None:
                    reply = self._perform(verb, flags, timeout)
        return {**reply, "id": request["id"]}

    def _hello(self, timeout: float) -> Json:
        if not self._prefix and (status := self._run([*self._target.words, "help"], timeout)):
            raise self.trouble(f"{ending(status)} when it was asked for `help`")
        name = os.path.basename(self._target.words[-1])
        return {"ok": True, "name": name, "version": "(command line)", "profiles": ["queue"]}

    def _perform(self, verb: str, flags: list[str], timeout: float) -> Json:
        status = self._run([*self._prefix, *self._target.words, verb, *flags, "--root", self._root], timeout)
        printed = self.last_output.removesuffix("\n")
        if number := crashes.fatal_signal(status):
            raise self.trouble(
                ending(status) + f", as a wrapper does on signal {number}" * (status > 0), died=True
            )
        if status in CANNOT_RUN:
            raise self.trouble(f"{ending(status)}, as a wrapper does that cannot run its program")
        if (verb, status, printed) == ("wait", 2, "TIMEOUT"):
            return {"ok": True, "path": None}
        if status != 0:
            said = self.log().strip()
            trace = {"trace": said} if crashes.tells_of_a_crash(said) else {}
            return {"ok": False, "error": reason_in(self.log()), "detail": said, **trace}
        if verb not in PRINTS_JSON:
            return {"ok": True, "path": printed} if verb in PRINTS_A_PATH else {"ok": True}
        try:
            return {**parse_json(printed), "ok": True}
        except (ValueError, TypeError):
            raise self.trouble(f"did not print a JSON object for `{verb}`") from None

    def _run(self, words: list[str], timeout: float) -> int:
        process = self._process = Process(words, self._target.environment())
        try:
            return process.finish(timeout)
        except TimeoutError:
            what = f"was still running after {timeout:g} s"
        except Flooded:
            what = f"printed over {harness.MAX_LINE_BYTES >> 20} MiB"
        finally:
            process.kill()
            self.last_output = os.fsdecode(bytes(process.output))
        raise self.trouble(what)

    def log(self) -> str:
        return self._process.log.decode(errors="replace") if self._process else ""

    def close(self) -> None:
        if self._process:
            self._process.kill()


def _flags(verb: str, fields: Json) -> list[str] | None:
    """None if the command line has no way to carry these values."""
    if verb == "wait" and "timeout_seconds" in fields:
        fields = fields if fields["timeout_seconds"] else {**fields, **SHORTEST_WAIT}
        fields["timeout_minutes"] = fields.pop("timeout_seconds") / 60
    words = []
    for name, value in fields.items():
        text = value if isinstance(value, str) else json.dumps(value)
        if text.startswith("--") or "\0" in text:
            return None
        words += ["--message-path" if name == "path" else f"--{name.replace('_', '-')}", text]
    return words
