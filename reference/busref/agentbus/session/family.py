"""The processes that an agent has started, beyond its own process group.

They are the members of its terminal's session, such as a shell's jobs, and whatever descends from one. A daemon that
has left both the session and its parent is no longer the agent's, and nor is another Session's Host.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from busspec.agentbus.session import record

if TYPE_CHECKING:
    import psutil

HAS_PROC = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def descendants(pid: int) -> Iterator[int]:
    """The process and all below it, from Linux's /proc."""
    unvisited = [pid]
    while unvisited:
        yield (pid := unvisited.pop())
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as children:
                    unvisited += map(int, children.read().split())


class Family:
    """Use it only until the leader is reaped: that long, no other session can have the leader's number."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        # psutil knows a process by its start time too, so it signals no reused pid.
        self._known: set[psutil.Process] = set()

    def gather(self) -> bool:
        """Note the members, before a parent's death hides them, and say whether any is new."""
        if HAS_PROC and not self._known and self._is_alone():
            return False
        import psutil  # most agents end alone, and their Hosts are spared this

        before, children = len(self._known), dict[int, list[psutil.Process]]()
        unvisited = [each for each in self._known if each.is_running()]
        for process in map(_process, psutil.pids()):
            with suppress(psutil.Error):
                if process:
                    children.setdefault(process.ppid(), []).append(process)
                    unvisited += [process] if self._is_in_session(process.pid) else []
        while unvisited:
            self._known.add(process := unvisited.pop())
            unvisited += [each for each in children.pop(process.pid, []) if not self._is_a_host(each)]
        return len(self._known) > before

    def signal(self, number: int) -> None:
        for process in self._known:
            import psutil

            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) != self._leader:
                    process.send_signal(number)

    def _is_alone(self) -> bool:
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return {*filter(self._is_in_session, pids), *descendants(self._leader)} == {self._leader}

    def _is_in_session(self, pid: int) -> bool:
        with suppress(OSError):
            return os.getsid(pid) == self._leader
        return False

    def _is_a_host(self, process: "psutil.Process") -> bool:
        """Some implementations' Hosts stay the children of their callers, and have to outlive them all the same."""
        import psutil

        with suppress(psutil.Error):
            names = () if self._is_in_session(process.pid) else process.net_connections("unix")
            return any(os.path.basename(str(each.laddr)).startswith(record.SOCKET_PREFIX) for each in names)
        return False


def _process(pid: int) -> "psutil.Process | None":
    """A fresh one: those of `psutil.process_iter` are cached by pid."""
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid)
    return None
