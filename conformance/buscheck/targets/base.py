"""A `Target` is an implementation that can be reached, and a `Link` is one conversation with it."""

import json
import os
import secrets
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from buscheck.errors import NoVerdict, TargetDied, UsageError
from buscheck.targets import replies
from buscheck.targets.replies import Json
from busspec import harness
from busspec.harness import Reply
from busspec.text import clipped, one_line, shown

MARK = "BUSCHECK_TARGET"


class Link(ABC):
    log_name = "its stderr"
    may_be_noisy = False
    """Whether a byte can be damaged on its way, unnoticed."""

    def __init__(self) -> None:
        self._last_id = 0
        self.last_request: Json = {}
        self.last_output = ""
        self.last_trace = ""
        self.last_error: Exception | None = None
        """What an implementation in this process raised on the last request."""

    def call(self, op: str, fields: Mapping[str, object], timeout: float) -> Reply:
        """Make one request. Raises `TargetDied` or `NoVerdict` if no well-formed reply comes."""
        self._last_id += 1
        self.last_request, self.last_output = {"id": self._last_id, "op": op, **fields}, ""
        self.last_trace = ""
        reply = self.exchange(self.last_request, timeout)
        self.last_output = self.last_output or json.dumps(reply)
        if reply.get("id") != self._last_id:
            raise self.trouble(f"answered with the id {shown(reply.get('id'))}, not {self._last_id}")
        if problem := replies.problem(op, reply):
            raise self.trouble(f"gave a reply to {op} that does not fit the harness protocol, {problem}")
        if reply.get("error") == harness.BROKEN and isinstance(reply.get("trace"), str):
            self.last_trace = reply["trace"]
        return Reply(reply)

    @abstractmethod
    def exchange(self, request: Json, timeout: float) -> Json: ...

    @abstractmethod
    def close(self) -> None:
        """End the conversation, and any process that was started for it. Safe to repeat."""

    def kill(self) -> None:
        """End it with no warning, where that differs from `close`."""
        self.close()

    def log(self) -> str:
        """The end of what the target has said besides its replies."""
        return ""

    def trouble(self, what: str, *, died: bool = False) -> NoVerdict:
        lines = [
            f"the target {what}",
            f"  last request: {clipped(json.dumps(self.last_request), 400)}",
            f"  last output:  {one_line(self.last_output.strip(), 400) or '(none)'}",
            f"  {self.log_name + ':':14}"
            + ("\n                ".join(map(clipped, self.log().splitlines()[-15:])) or "(empty)"),
        ]
        return (TargetDied if died else NoVerdict)("\n".join(lines))


class Target(ABC):
    """Made from its flag's value and the options that go with it. Making one starts nothing."""

    owned = True
    """The suite starts it, so it may start several on one directory, and kill them."""

    traceable = True
    """If it is owned: whether it runs in processes of its own, which can be paused at each system call."""

    timeout = 30.0
    """Seconds to wait for each reply, unless the user says otherwise."""

    def __init__(self, value: str, options: Mapping[str, str]) -> None:
        self.value = value
        self.options = options
        self._mark = secrets.token_hex(8)

    @abstractmethod
    def connect(self, prefix: Sequence[str] = ()) -> Link:
        """Start a conversation. An owned target runs its processes under `prefix`, such as a tracer."""

    def alternative(self, capability: str) -> "Target | None":
        """Another way into the same implementation, which has a capability that this one lacks."""
        return None

    def forecast(self, traffic: int) -> str | None:
        """How long so many bytes will take, if that is worth saying."""
        return None

    def revive(self) -> None:  # noqa: B027 - most targets are simply started again
        """Called before connecting again to a target that died."""

    def environment(self) -> dict[str, str]:
        """The environment for the target's processes."""
        # Inside a git hook, GIT_DIR and its kin would point the target at the user's own repository.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name == "GIT_EXEC_PATH"
        }
        # A zone away from UTC shows up a stamp that was written in local time.
        return {"TZ": "XST-5", **inherited, MARK: self._mark}

    def started(self, process: psutil.Process) -> bool:
        """Whether one of the target's processes started this one, which then inherited our mark."""
        with suppress(psutil.Error):
            return process.environ().get(MARK) == self._mark
        return False

    def end_strays(self) -> None:
        """Kill whatever the target's processes started and left running."""
        strays = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if self.started(process):
                    process.kill()
                    strays.append(process)
        psutil.wait_procs(strays, timeout=0.2)


def command_words(command: str) -> list[str]:
    """Split a command as a shell would, though none runs it."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"cannot split the command {command!r}: {error}") from None
    if not words:
        raise UsageError("the target's command is empty")
    return words
