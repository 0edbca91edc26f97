"""One bus directory: guarded reads, publication and the clock. Paths here are relative to the bus."""

import errno
import os
import stat
import time
from collections.abc import Callable

from busref import disk
from busref.agentbus.repository import Repository
from busspec.agentbus import records
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.refusal import Refused

Clock = Callable[[], int]


def system_clock() -> int:
    return time.time_ns() // 1_000_000


def host_name() -> str:
    return os.uname().nodename


def nonce(digits: int = 8) -> str:
    return os.urandom(digits // 2).hex()


def new_uuid() -> str:
    """A version 4 UUID. The uuid module takes longer to import than a send takes."""
    digits = nonce(32)
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


class Store:
    def __init__(self, repository: Repository, clock: Clock = system_clock) -> None:
        self.repository = repository
        self.root = repository.root
        self.directory = os.path.join(repository.root, layout.BUS)
        self.now = clock

    def path(self, relative: str) -> str:
        return f"{self.directory}/{relative}"

    def exists(self, relative: str) -> bool:
        return os.path.lexists(self.path(relative))

    def names(self, relative: str) -> list[str]:
        return os.listdir(self.path(relative))

    def names_if_any(self, relative: str) -> list[str]:
        """For a reader that creates nothing: a missing directory is an empty one."""
        return self.names(relative) if self.exists(relative) else []

    def read(self, relative: str, limit: int = records.MAX_BYTES + 1) -> bytes | None:
        """The first `limit` bytes of a file, or None if it is not plain. An absent file raises."""
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for a writer.
            descriptor = os.open(self.path(relative), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENXIO, errno.ENOTDIR, errno.EOPNOTSUPP):
                return None
            raise
        try:
            facts = os.fstat(descriptor)
            # No name at all means that the file was replaced just after it was opened.
            if not stat.S_ISREG(facts.st_mode) or facts.st_nlink > 1:
                return None
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(min(limit, facts.st_size))
        finally:
            os.close(descriptor)

    def record(self, relative: str) -> Record | None:
        """None if the record is absent, damaged or not a plain file."""
        try:
            return records.read(self.read(relative))
        except FileNotFoundError:
            return None

    def publish(self, relative: str, data: bytes, mode: int = 0o666) -> str:
        disk.publish(self.path(relative), data, self.path("tmp"), mode)
        return self.path(relative)

    def publish_record(self, relative: str, record: Record) -> str:
        data = records.pretty(record)
        if len(data) > records.MAX_BYTES:
            raise Refused("too-large", f"{relative} would be over {records.MAX_BYTES >> 20} MiB")
        return self.publish(relative, data)

    def move(self, source: str, destination: str) -> str:
        disk.move(self.path(source), self.path(destination))
        return self.path(destination)

    def remove(self, relative: str) -> None:
        disk.remove(self.path(relative))

    def ensure_directories(self, *relatives: str) -> None:
        """Create what is missing, and refuse a link anywhere on the way."""
        seen = set()
        for relative in relatives:
            path = self.root
            for part in (layout.BUS, *relative.split("/")):
                path = f"{path}/{part}"
                if path not in seen:
                    seen.add(path)
                    _ensure_directory(path)


def _ensure_directory(path: str) -> None:
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        disk.make_directory(path)
        return
    if not stat.S_ISDIR(mode):
        raise Refused(
            "unsafe-path", f"{path} is {'a symbolic link' if stat.S_ISLNK(mode) else 'not a directory'}"
        )
