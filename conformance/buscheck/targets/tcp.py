"""`--tcp HOST:PORT`."""

import re
import socket
from collections.abc import Mapping

from buscheck.errors import UsageError
from buscheck.targets.stream import COMEBACK_SECONDS, POLL_SECONDS, Remote, Stream


class Socket(Stream):
    def __init__(self, address: tuple[str, int]) -> None:
        self._socket = socket.create_connection(address, COMEBACK_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read(self) -> bytes:
        self._socket.settimeout(POLL_SECONDS)
        try:
            if data := self._socket.recv(1 << 16):
                return data
        except TimeoutError:
            return b""
        raise ConnectionError("it closed the connection")

    def write(self, data: bytes, timeout: float) -> None:
        self._socket.settimeout(timeout)
        self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


class Tcp(Remote):
    advice = "is a harness listening there, and is another client holding it?"

    def __init__(self, value: str, options: Mapping[str, str]) -> None:
        super().__init__(value, options)
        parts = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})", value, re.ASCII)
        if not parts or not 0 < int(parts[3]) < 65536:
            raise UsageError(f"--tcp takes HOST:PORT, as in 127.0.0.1:7000 or [::1]:7000, not {value!r}")
        self._address = (parts[1] or parts[2], int(parts[3]))

    def open_stream(self) -> Stream:
        try:
            return Socket(self._address)
        except UnicodeError:
            raise OSError("that is not a host name") from None
