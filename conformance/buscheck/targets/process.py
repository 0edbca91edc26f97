"""A child process that the suite started, with bounded output and no way to hang the suite."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, cast

import psutil

from buscheck.errors import NoVerdict
from busspec import harness

LOG_BYTES = 16 * 1024


class Flooded(Exception):
    """The process wrote more on its standard output than any reply needs."""


class Process:
    def __init__(
        self,
        words: Sequence[str],
        environment: Mapping[str, str],
        cwd: str | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        pipe = subprocess.PIPE
        try:
            self._child = subprocess.Popen(
                words,
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=environment,
                cwd=cwd,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        except OSError as error:
            raise NoVerdict(f"the target would not start: {words[0]}: {error.strerror}") from None
        self.pid = self._child.pid
        self.output = bytearray()
        self.log = b""
        self._stdin = cast(IO[bytes], self._child.stdin)
        self._unsent = memoryview(b"")
        os.set_blocking(self._stdin.fileno(), False)
        self._streams = selectors.PollSelector()
        for stream in (self._child.stdout, self._child.stderr):
            self._streams.register(cast(IO[bytes], stream), selectors.EVENT_READ)

    def send(self, data: bytes) -> None:
        """Queue input. It is written while `pump` runs."""
        if not self._unsent:
            self._streams.register(self._stdin, selectors.EVENT_WRITE)
        self._unsent = memoryview(bytes(self._unsent) + data)

    def pump(self, done: Callable[[], bool], timeout: float) -> bool:
        """Move input and output until `done()`, which gives True, or until the process ends.

        Raises TimeoutError or `Flooded`.
        """
        deadline = time.monotonic() + timeout
        while not done():
            if len(self.output) > harness.MAX_LINE_BYTES:
                raise Flooded
            if not self._streams.get_map():
                return False
            if time.monotonic() > deadline:
                raise TimeoutError
            ready = self._streams.select(min(0.1, timeout))
            # A process that it started may be keeping the pipes open.
            if not ready and self.has_ended() and not self._streams.select(0):
                return False
            for key, _ in ready:
                self._serve(key)
        return True

    def _serve(self, key: selectors.SelectorKey) -> None:
        if key.fileobj is self._stdin:
            try:
                self._unsent = self._unsent[os.write(key.fd, self._unsent) :]
            except BrokenPipeError:
                self._unsent = memoryview(b"")
            if not self._unsent:
                self._streams.unregister(self._stdin)
        elif not (chunk := os.read(key.fd, 1 << 16)):
            self._streams.unregister(key.fileobj)
        elif key.fileobj is self._child.stdout:
            self.output += chunk
        else:
            self.log = (self.log + chunk)[-LOG_BYTES:]

    def read_line(self, timeout: float) -> bytes | None:
        """The next line that is not blank, or None if the process ended first."""
        searched = 0

        def has_line() -> bool:
            nonlocal searched
            if self.output[:1].isspace():
                self.output[:] = self.output.lstrip()
            start, searched = searched, len(self.output)
            return self.output.find(b"\n", start) >= 0

        if not self.pump(has_line, timeout):
            return None
        line, _, self.output = self.output.partition(b"\n")
        return bytes(line)

    def has_ended(self) -> bool:
        # It is not reaped here: until it is, its pid cannot be reused, and so is safe to signal.
        with suppress(psutil.NoSuchProcess):  # the kernel reaps it if our parent left SIGCHLD ignored
            return (
                self._child.returncode is not None
                or psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
            )
        return True

    def finish(self, timeout: float) -> int:
        """Close its input, read its output to the end, and return its exit status."""
        deadline = time.monotonic() + timeout
        self.pump(lambda: not self._unsent, timeout)
        self._stdin.close()
        self.pump(lambda: False, timeout)
        while not self.has_ended():
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.0005)
        return self.kill()

    def terminate(self) -> None:
        """SIGTERM for its process group, since a wrapper may not pass that on."""
        if self._child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGTERM)

    def close(self, grace: float = 2.0) -> int:
        if self._child.returncode is None:
            with suppress(TimeoutError, Flooded):
                self.finish(grace)
        return self.kill()

    def kill(self) -> int:
        """End its whole process group at once. A negative status is the signal that ended it."""
        if self._child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            for stream in (self._child.stdin, self._child.stdout, self._child.stderr):
                cast(IO[bytes], stream).close()
        return self._child.wait()


def ending(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
