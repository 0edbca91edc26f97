"""Linux's seccomp user notification, as seccomp_unotify(2) describes it.

A filter makes chosen system calls wait, in every thread and descendant, until whoever has the filter's
*listener* lets them go on or gives them an error. libseccomp compiles the filter for this machine.
"""

import ctypes
import errno
import fcntl
import os
import struct
import tempfile
from functools import cache
from io import FileIO
from typing import NamedTuple

from buscheck.stepping.calls import LOOKS, SHAPES

LIBRARY = "libseccomp.so.2"

# From seccomp.h and linux/seccomp.h.
ALLOW, NOTIFY, ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
BAD_ARCHITECTURE = 2
MASKED_EQUAL = 7
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
PIDFD_OPEN, PIDFD_GETFD = 434, 438
NOTIFICATION, RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


class Filter(NamedTuple):
    program: bytes
    names: dict[int, str]
    """Of the calls that any filter holds, by number."""
    seccomp_call: int


@cache
def compiled(*, looks: bool = False) -> Filter:
    """Raises OSError where there is no libseccomp."""
    library = ctypes.CDLL(LIBRARY)
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ALLOW))

    def number(name: str) -> int:
        return int(library.seccomp_syscall_resolve_name(name.encode()))

    def add(action: int, name: str, *condition: int) -> None:
        packed = struct.pack("IiQQ", *condition) if condition else None
        if failed := library.seccomp_rule_add_array(context, action, number(name), bool(packed), packed):
            raise OSError(-failed, f"libseccomp cannot filter {name}: {os.strerror(-failed)}")

    try:
        library.seccomp_attr_set(context, BAD_ARCHITECTURE, ALLOW)
        names = {number(name): name for name in SHAPES | LOOKS if number(name) >= 0}
        held = SHAPES | LOOKS if looks else SHAPES
        for name, shape in (each for each in held.items() if each[0] in names.values()):
            for mask, value in shape.only:
                add(NOTIFY, name, shape.flags or 0, MASKED_EQUAL, mask, value)
            if not shape.only:
                add(NOTIFY, name)
        # Work that is queued on a ring passes no filter. Runtimes fall back to plain calls without one.
        add(ERRNO | errno.ENOSYS, "io_uring_setup")
        with tempfile.TemporaryFile() as file:
            library.seccomp_export_bpf(context, file.fileno())
            return Filter(os.pread(file.fileno(), 1 << 16, 0), names, number("seccomp"))
    finally:
        library.seccomp_release(context)


class Notification(NamedTuple):
    listener: FileIO
    id: int
    thread: int
    name: str
    arguments: list[int]

    def answer(self, error: int = 0, result: int = 0) -> None:
        """Let the call go on, or give it an errno or a result without running it."""
        try:
            flags = 0 if error or result else CONTINUE
            fcntl.ioctl(self.listener, SEND, RESPONSE.pack(self.id, result, -error, flags))
        except (FileNotFoundError, ValueError):
            return  # the thread has been killed, and its listener may be closed


def borrow(process: int, descriptor: int) -> int | None:
    """Another process's open file, with its position shared. None if the kernel will not lend it."""
    syscall = ctypes.CDLL(None).syscall
    if (handle := syscall(PIDFD_OPEN, process, 0)) < 0:
        return None
    borrowed: int = syscall(PIDFD_GETFD, handle, descriptor, 0)
    os.close(handle)
    return borrowed if borrowed >= 0 else None


def receive(listener: FileIO) -> Notification | None:
    """None if the thread was killed or interrupted in the meantime."""
    buffer = bytearray(NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, RECEIVE, buffer)
    except (FileNotFoundError, InterruptedError):
        return None
    identity, thread, _, number, _, _, *arguments = NOTIFICATION.unpack(buffer)
    return Notification(listener, identity, thread, compiled().names[number], arguments)
