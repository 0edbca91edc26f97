"""Whether a program is waiting for keys. Linux shows the system call in which each thread sleeps: see proc(5)."""

import os
import re
import select
import struct
from contextlib import suppress

from busref.agentbus.session import family

# Each with its variants, such as readv, pselect6, ppoll and epoll_pwait. A call that is restarted hides its kind.
_GENERIC = {"read": (63, 65), "select": (72,), "poll": (73,), "epoll": (22, 441), "restart": (128,)}
_X86 = {"read": (0, 19), "select": (23, 270), "poll": (7, 271), "epoll": (232, 281, 441), "restart": (219,)}
_NUMBERS = {"x86_64": _X86, "aarch64": _GENERIC, "riscv64": _GENERIC}.get(os.uname().machine, {})
CALLS = {number: call for call, numbers in _NUMBERS.items() for number in numbers}
MAX_DESCRIPTORS = 1024


def listens(leader: int, group: int, device: str) -> bool | None:
    """Whether the leader or a process below it waits to read the device, and may. None if that is hidden."""
    if not (family.HAS_PROC and CALLS):
        return None
    answer: bool | None = False
    for thread, names in _threads(leader, group, device):
        try:
            awaited = _awaited(thread)
        except (FileNotFoundError, ProcessLookupError):
            continue
        except (OSError, OverflowError, struct.error):  # such as a program that is setuid
            awaited = None
        if awaited is None:
            answer = None
        elif any(_file(thread, each) in names for each in awaited):
            return True
    return answer


def _threads(leader: int, group: int, device: str) -> list[tuple[str, list[str]]]:
    """Each with its names for the device. Outside the foreground group, only those of another session can read."""
    threads = []
    for pid in family.descendants(leader):
        with suppress(OSError):
            if (in_front := os.getpgid(pid) == group) or os.getsid(pid) != leader:
                names = [device, "/dev/tty"] if in_front else [device]
                threads += [(f"/proc/{pid}/task/{each}", names) for each in os.listdir(f"/proc/{pid}/task")]
    return threads


def _awaited(thread: str) -> list[int] | None:
    """The descriptors from which a thread waits to read."""
    with open(f"{thread}/syscall", "rb", buffering=0) as file:
        words = file.read(256).split()
    if len(words) < 3 or not words[0].isdigit():  # it is running, or in no call
        return []
    first, second = int(words[1], 16), int(words[2], 16)
    match CALLS.get(int(words[0])):
        case "read":
            return [first]
        case "select" if second:
            count = min(first, MAX_DESCRIPTORS)
            bits = int.from_bytes(_memory(thread, second, (count + 7) // 8), "little")
            return [each for each in range(count) if bits >> each & 1]
        case "poll":
            entries = struct.iter_unpack("ihh", _memory(thread, first, 8 * min(second, MAX_DESCRIPTORS)))
            return [each for each, events, _ in entries if events & select.POLLIN]
        case "epoll":
            with open(f"{thread}/fdinfo/{first}", "rb") as info:
                watched = re.findall(rb"tfd: +([0-9]+) events: +([0-9a-f]+)", info.read())
            return [int(each) for each, events in watched if int(events, 16) & select.POLLIN]
        case "restart":
            return None
    return []


def _memory(thread: str, address: int, size: int) -> bytes:
    with open(f"{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _file(thread: str, descriptor: int) -> str | None:
    with suppress(OSError):
        return os.readlink(f"{thread}/fd/{descriptor}")
    return None
