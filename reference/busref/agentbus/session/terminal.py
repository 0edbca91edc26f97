"""One process on a pseudo-terminal of its own."""

import codecs
import ctypes
import fcntl
import os
import re
import signal
import subprocess
import sys
import termios
from contextlib import suppress

from busref.agentbus.session import choices
from busspec.agentbus import redaction
from busspec.agentbus.envelope import Failure
from busspec.agentbus.session import keyboard, output

MAX_WAITING_BYTES = 4 * 1024 * 1024
INPUT_MODES, LOCAL_MODES = 0, 3
PR_SET_PDEATHSIG = 1


class Terminal:
    def __init__(self, argv: list[str], directory: str, environment: dict[str, str]) -> None:
        self.descriptor, self._far_end = os.openpty()
        self.kept = choices.Kept()
        self.waiting = bytearray()
        self._unfinished_line = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redactor = redaction.Stream()
        modes = termios.tcgetattr(self._far_end)
        modes[INPUT_MODES] &= ~termios.IXON
        modes[LOCAL_MODES] &= ~(termios.ICANON | termios.ECHOCTL)
        termios.tcsetattr(self._far_end, termios.TCSANOW, modes)
        self.resize(choices.COLUMNS, choices.ROWS)
        os.set_blocking(self.descriptor, False)
        # The far end stays open here too, so that a process which closes its streams does not hang up.
        self._process = subprocess.Popen(
            command_line(*argv),
            cwd=directory,
            env={**environment, "TERM": "xterm-256color", "PWD": directory},
            stdin=self._far_end,
            stdout=self._far_end,
            stderr=self._far_end,
            start_new_session=True,
            preexec_fn=_settle_in,
        )
        self.pid = self._process.pid

    def resize(self, columns: int, rows: int) -> None:
        choices.check_size(columns, rows)
        termios.tcsetwinsize(self.descriptor, (rows, columns))
        self.size = {"cols": columns, "rows": rows}

    def type(self, keys: bytes) -> None:
        """Take all of the keys or none. They wait here for as long as the process is not reading."""
        lines = [len(line) for line in re.split(b"[\r\n]", keys)]
        lines[0] += self._unfinished_line
        editing = termios.tcgetattr(self.descriptor)[LOCAL_MODES] & termios.ICANON
        if editing and max(lines) > keyboard.MAX_EDITED_LINE_BYTES:
            message = (
                f"the agent's terminal would cut a line of {max(lines)} bytes; break it into shorter ones"
            )
            raise Failure("SESSION_WRITE_FAILED", message, recoverable=True)
        if len(self.waiting) + len(keys) > MAX_WAITING_BYTES:
            message = f"the agent has yet to read {len(self.waiting)} bytes of earlier input"
            raise Failure("SESSION_WRITE_FAILED", message, recoverable=True)
        self._unfinished_line = lines[-1]
        self.waiting += keys
        self.send()

    def send(self) -> None:
        with suppress(BlockingIOError):
            del self.waiting[: os.write(self.descriptor, self.waiting[:4096])]

    def interrupt(self) -> None:
        """Ctrl-C, which drops unread input. Otherwise it would have to queue behind it."""
        self.waiting.clear()
        self._unfinished_line = 0
        termios.tcflush(self._far_end, termios.TCIFLUSH)
        self.waiting += b"\x03"
        self.send()

    def receive(self) -> bool:
        """Take in what has been printed, and say whether there was anything."""
        data = bytearray()
        with suppress(OSError):
            while len(data) < output.KEPT_BYTES and (more := os.read(self.descriptor, output.KEPT_BYTES)):
                data += more
        if data:
            self.kept = choices.add(self.kept, self._redactor.feed(self._decoder.decode(data)))
        return bool(data)

    def signal(self, number: int) -> None:
        # Until it is reaped, the leader keeps the group's number from going to any other process.
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def has_ended(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def finish(self) -> tuple[int | None, str | None]:
        """End what is left of the process group, and give the leader's exit code or signal."""
        self.signal(signal.SIGKILL)
        status = self._process.wait()
        for _ in range(8):  # bounded, because a process that left the group may print for ever
            self.receive()
        return exit_facts(status)


def command_line(program: str, *arguments: str) -> list[bytes]:
    """Arguments are UTF-8 in any locale, as typed input is."""
    return [os.fsencode(program), *(word.encode(errors="surrogateescape") for word in arguments)]


def exit_facts(status: int) -> tuple[int | None, str | None]:
    names = {member.value: member.name for member in signal.Signals}
    return (status, None) if status >= 0 else (None, names.get(-status, f"signal {-status}"))


def _settle_in() -> None:
    """In the child: own the terminal, forget the signals that the caller ignored, and die with the Host."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
