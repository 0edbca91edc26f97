"""A Host's side of one connection. It never blocks, so a stalled Manager holds up neither agent nor peer."""

import json
import socket

from busspec.agentbus import records
from busspec.agentbus.records import Record


class Client:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._connection = connection
        self._unread = bytearray()
        self.unsent = bytearray()

    def fileno(self) -> int:
        return self._connection.fileno()

    @property
    def is_open(self) -> bool:
        return self.fileno() >= 0

    def requests(self) -> list[Record]:
        try:
            data = self._connection.recv(1 << 18)
        except OSError:
            data = b""
        self._unread += data
        if not data or len(self._unread) + len(self.unsent) > records.MAX_BYTES:
            self._connection.close()
            return []
        *lines, self._unread = self._unread.split(b"\n")
        return [records.read(bytes(line)) or {} for line in lines]

    def reply(self, reply: Record) -> None:
        self.unsent += json.dumps(reply).encode() + b"\n"
        self.flush()

    def flush(self) -> None:
        try:
            if self.unsent:
                del self.unsent[: self._connection.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._connection.close()
