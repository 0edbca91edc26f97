"""Puts itself under a seccomp filter, sends the listener to the suite, and becomes the target.

    python -I -S launcher.py ADDRESS SECCOMP_CALL FILTER COMMAND...

It starts with every process of a command-line target, so it imports as little as it can.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import os
import struct
import sys

SET_NO_NEW_PRIVILEGES, SET_FILTER = 38, 1
NEW_LISTENER, IGNORE_SIGNALS_WHILE_HELD = 8, 32


def main(address: str, seccomp_call: str, program: str, *command: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    code = ctypes.create_string_buffer(bytes.fromhex(program))
    description = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
    libc.prctl(SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for flags in (NEW_LISTENER | IGNORE_SIGNALS_WHILE_HELD, NEW_LISTENER):  # the first needs Linux 5.19
        listener = libc.syscall(*map(ctypes.c_long, (int(seccomp_call), SET_FILTER, flags)), description)
        if listener >= 0:
            break
    else:
        sys.exit(f"seccomp: {os.strerror(ctypes.get_errno())}")
    suite = _socket.socket(_socket.AF_UNIX)
    suite.connect(f"\0{address}")
    suite.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    suite.close()
    os.close(listener)

    # Undo what starting Python did to the signals and to the locale's variables.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        environment = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")


if __name__ == "__main__":
    main(*sys.argv[1:])
