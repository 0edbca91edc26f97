"""One process on a pseudo-terminal of its own."""

import codecs
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress

from busref.agentbus.session import choices, listening
from busref.agentbus.session.emulator import Emulator
from busref.agentbus.session.family import Family
from busspec.agentbus import redaction
from busspec.agentbus.session import keyboard, output

INPUT_MODES, LOCAL_MODES = 0, 3
SWEEPS = 16


class Terminal:
    def __init__(self, argv: list[str], directory: str, environment: dict[str, str]) -> None:
        self.descriptor, self._far_end = os.openpty()
        self.kept = choices.Kept()
        self.waiting = bytearray()
        self.emulator = Emulator(choices.COLUMNS, choices.ROWS)
        self.printed_at = self.answered_at = time.monotonic()
        self.was_flushed = False
        """Whether unread input has been discarded since the last keys were typed."""
        self._unfinished_line = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redactor = redaction.Stream()
        modes = termios.tcgetattr(self._far_end)
        modes[INPUT_MODES] &= ~termios.IXON
        modes[LOCAL_MODES] &= ~(termios.ICANON | termios.ECHOCTL)
        termios.tcsetattr(self._far_end, termios.TCSANOW, modes)
        self.resize(choices.COLUMNS, choices.ROWS)
        os.set_blocking(self.descriptor, False)
        # In packet mode each read starts with a byte that tells of flushes: see ioctl_tty(2).
        fcntl.ioctl(self.descriptor, termios.TIOCPKT, struct.pack("i", 1))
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
        self._family = Family(self.pid)
        _kill_when_we_die(self.pid)

    def resize(self, columns: int, rows: int) -> None:
        choices.check_size(columns, rows)
        termios.tcsetwinsize(self.descriptor, (rows, columns))
        self.emulator.columns, self.emulator.rows = columns, rows

    @property
    def edits_lines(self) -> bool:
        return self._has_mode(LOCAL_MODES, termios.ICANON)

    @property
    def echoes(self) -> bool:
        return self._has_mode(LOCAL_MODES, termios.ECHO)

    @property
    def has_editor(self) -> bool:
        """Whether the process handles keys itself, or converses with the terminal."""
        return self.emulator.is_addressed or not self._has_mode(INPUT_MODES, termios.ICRNL)

    def _has_mode(self, kind: int, mode: int) -> bool:
        return bool(termios.tcgetattr(self.descriptor)[kind] & mode)

    def listens(self) -> bool | None:
        return listening.listens(self.pid, os.tcgetpgrp(self.descriptor), os.ttyname(self._far_end))

    def unread(self) -> int:
        """How many typed bytes the process could read."""
        select.select([self._far_end], [], [], 0)  # this waits for those that are still on their way
        count: int = struct.unpack("i", fcntl.ioctl(self._far_end, termios.FIONREAD, bytes(4)))[0]
        return count + len(self.waiting)

    def would_cut(self, keys: bytes, after: bytes = b"") -> str | None:
        """Why the keys would not arrive whole, if they were typed in the present mode and after those others."""
        if not self.edits_lines:
            return None
        before = _line_lengths(after, self._unfinished_line)[-1]
        if (longest := max(_line_lengths(keys, before))) <= keyboard.MAX_EDITED_LINE_BYTES:
            return None
        return f"the agent's terminal would cut a line of {longest} bytes; break it into shorter ones"

    def type(self, keys: bytes) -> None:
        self.receive()  # the news of any earlier flush
        self.was_flushed = False
        self._unfinished_line = _line_lengths(keys, self._unfinished_line)[-1] if self.edits_lines else 0
        self.waiting += keys
        self.send()

    def answer(self) -> None:
        if self.emulator.answers and not self.waiting:
            self.waiting += self.emulator.answers
            self.emulator.answers.clear()
            self.answered_at = time.monotonic()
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

    def discard(self) -> None:
        self.waiting.clear()
        termios.tcflush(self._far_end, termios.TCIFLUSH)

    def receive(self) -> None:
        """Take in what has been printed."""
        data = bytearray()
        with suppress(OSError):
            while len(data) < output.KEPT_BYTES and (packet := os.read(self.descriptor, output.KEPT_BYTES)):
                self.was_flushed |= bool(packet[0] & termios.TIOCPKT_FLUSHREAD)
                data += packet[1:]
        if data:
            self.emulator.feed(text := self._decoder.decode(data))
            self.kept, self.printed_at = choices.add(self.kept, self._redactor.feed(text)), time.monotonic()

    def note_family(self) -> None:
        self._family.gather()

    def signal(self, number: int) -> None:
        # Until it is reaped, the leader keeps the group's number from going to any other process.
        if self._process.returncode is None:
            self._family.gather()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)
            self._family.signal(number)

    def has_ended(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def finish(self) -> tuple[int | None, str | None]:
        """End all that is left of the process's family, and give the leader's exit code or signal."""
        for _ in range(SWEEPS):  # one may fork between being found and being killed
            self.signal(signal.SIGKILL)
            if not self._family.gather():
                break
        status = self._process.wait()
        for _ in range(8):  # bounded, because a daemon may print for ever
            self.receive()
        return exit_facts(status)


def _line_lengths(keys: bytes, unfinished: int) -> list[int]:
    first, *others = map(len, re.split(b"[\r\n]", keys))
    return [unfinished + first, *others]


def command_line(program: str, *arguments: str) -> list[bytes]:
    """Arguments are UTF-8 in any locale, as typed input is."""
    return [os.fsencode(program), *(word.encode(errors="surrogateescape") for word in arguments)]


def exit_facts(status: int) -> tuple[int | None, str | None]:
    names = {member.value: member.name for member in signal.Signals}
    return (status, None) if status >= 0 else (None, names.get(-status, f"signal {-status}"))


def _settle_in() -> None:
    """In the child: own the terminal, and forget the signals that the caller ignored."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


def _kill_when_we_die(pid: int) -> None:
    """When one end of a pipe closes, Linux signals the other's owner: that very process, never one with its pid.

    Both ends stay open until this process dies. See F_SETSIG in fcntl(2); prctl(2) would need ctypes.
    """
    for end in os.pipe() if hasattr(fcntl, "F_SETSIG") else ():
        fcntl.fcntl(end, fcntl.F_SETOWN, pid)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
