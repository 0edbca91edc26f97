"""The suite's end of the filter: every process that is started under `Gate.prefix` stops here."""

import os
import secrets
import select
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from buscheck.stepping import calls, seccomp
from buscheck.targets.connection import Connection

NOT_OURS = "the suite can only stop a target that it starts; use --harness"


class Held(NamedTuple):
    call: calls.Call
    answer: Callable[..., None]
    """Takes an errno, or 0 to let the call run, or 0 and a result to return in its place."""


class Gate:
    def __init__(self, *, looks: bool = False) -> None:
        compiled = seccomp.compiled(looks=looks)
        address = f"buscheck-{secrets.token_hex(16)}"
        launcher = str(Path(__file__).with_name("launcher.py"))
        self.prefix = [sys.executable, "-I", "-S", launcher, address]
        self.prefix += [str(compiled.seccomp_call), compiled.program.hex()]
        self.leader = 0
        """The process that was last started under the prefix."""
        self._watch: tuple[str, Callable[[Held], object]] | None = None
        self._watch_lock = threading.Lock()
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind(f"\0{address}")
        self._server.listen()
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def watch(self, root: str, hold: Callable[[Held], object]) -> None:
        """Hand each change under `root` to `hold`, which has to see that it is answered.

        A process that has left the leader's session, as a daemon does, is never held.
        """
        self._watch = root, hold

    def stand_open(self) -> None:
        with self._watch_lock:
            self._watch = None

    def close(self) -> None:
        """Take no more processes. Any that are left, such as a Session Host, are let through until they end."""
        self.stand_open()
        self._server.shutdown(socket.SHUT_RDWR)

    def _serve(self) -> None:
        sources: dict[int, FileIO | socket.socket] = {self._server.fileno(): self._server}
        waiting = select.poll()
        waiting.register(self._server, select.POLLIN)
        while sources:
            for descriptor, events in waiting.poll():
                source = sources[descriptor]
                if events & select.POLLHUP:  # a listener hangs up when its last process has ended
                    waiting.unregister(descriptor)
                    sources.pop(descriptor).close()
                elif isinstance(source, FileIO):
                    self._admit(seccomp.receive(source) if events & select.POLLIN else None)
                else:
                    for listener in self._accept():
                        sources[listener] = FileIO(listener)
                        waiting.register(listener, select.POLLIN)

    def _accept(self) -> list[int]:
        with suppress(OSError), self._server.accept()[0] as launcher:
            credentials = launcher.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
            pid, user, _ = struct.unpack("3i", credentials)
            if user == os.geteuid():
                self.leader = pid
                return socket.recv_fds(launcher, 1, 1)[1]
        return []

    def _admit(self, notice: seccomp.Notification | None) -> None:
        if notice is None:
            return
        with self._watch_lock:
            # A bad descriptor, or memory that may not be read, is for the kernel to deal with.
            with suppress(OSError, struct.error):
                if self._watch and os.getsid(notice.thread) == self.leader:
                    root, hold = self._watch
                    if call := calls.decode(notice.thread, notice.name, notice.arguments, root):
                        hold(Held(call, notice.answer))
                        return
            notice.answer()


def obstacle(connection: Connection) -> str | None:
    """Why this target cannot be stepped here, for `Check.obstacle`."""
    if not connection.target.owned:
        return NOT_OURS
    if not connection.target.traceable:
        return "the suite cannot stop its own process; name the factory as python='MODULE:FACTORY'"
    return unavailable()


@cache
def unavailable() -> str | None:
    release = tuple(int(part) for part in os.uname().release.split(".")[:2] if part.isdigit())
    if sys.platform != "linux" or release < (5, 8):
        return "stopping a target at a system call needs Linux 5.8 or later"
    try:
        gate = Gate()
    except OSError:
        return f"stopping a target at a system call needs {seccomp.LIBRARY} 2.5; install libseccomp2"
    seen = []
    try:
        with tempfile.TemporaryDirectory(prefix="buscheck-") as scratch:
            root = os.path.realpath(scratch)

            def note(held: Held) -> None:
                seen.append(held.call.kind)
                held.answer(0)

            gate.watch(root, note)
            probe = [
                sys.executable,
                "-I",
                "-S",
                "-c",
                "import os, sys; os.mkdir(sys.argv[1])",
                f"{root}/probe",
            ]
            done = subprocess.run(
                [*gate.prefix, *probe], capture_output=True, text=True, start_new_session=True
            )
    finally:
        gate.close()
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        if "microsoft" in os.uname().release.lower():
            return f"WSL2's mirrored networking takes the seccomp listener ({cause}); set networkingMode=NAT"
        return f"this sandbox allows no seccomp listener ({cause}); run outside it, or in a virtual machine"
    if "mkdir" not in seen:
        return "the suite may not read its own children's memory; set kernel.yama.ptrace_scope to 1"
    return None
