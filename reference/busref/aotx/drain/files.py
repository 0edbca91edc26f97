"""The files of a journal that a drain appends to."""

import fcntl
import os
from collections.abc import Iterator

from busref import disk
from busspec.aotx.drain import envelope, journal
from busspec.refusal import Refused


class AppendedFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = disk.open_to_append(path)
        self._unsynced = False
        self.size = os.fstat(self._descriptor).st_size
        disk.sync_directory(os.path.dirname(path))

    def ends_mid_line(self) -> bool:
        return self.size > 0 and os.pread(self._descriptor, 1, self.size - 1) != b"\n"

    def append(self, data: bytes) -> None:
        if data:
            self._unsynced = True
            try:
                disk.write(self._descriptor, data)
            except OSError as error:
                raise OSError(error.errno, error.strerror, self.path) from None
            self.size += len(data)

    def sync(self) -> None:
        if self._unsynced:
            disk.sync(self._descriptor)
            self._unsynced = False

    def close(self) -> None:
        try:
            self.sync()
        finally:
            os.close(self._descriptor)


def read_lines(path: str) -> Iterator[bytes]:
    """A line that is too long to be a drain's comes in pieces."""
    with open(path, "rb") as file:
        while line := file.readline(envelope.MAX_LINE_BYTES):
            yield line


class DailyFiles:
    """The `bus` directory. One drain has it at a time, or two would give out the same numbers."""

    def __init__(self, root: str) -> None:
        self.directory = os.path.join(root, "bus")
        self._file: AppendedFile | None = None
        self._torn = False
        disk.make_directory(self.directory)
        self._lock = os.open(self.directory, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise Refused("journal-busy", f"another drain is writing to {root}") from None

    def open_day(self, day: str) -> Iterator[bytes]:
        self._close_day()
        self._file = AppendedFile(os.path.join(self.directory, journal.bus_name(day)))
        self._torn = self._file.ends_mid_line()
        return read_lines(self._file.path)

    def append(self, lines: bytes) -> None:
        if lines and self._file:
            self._file.append(b"\n" + lines if self._torn else lines)
            self._torn = False

    def sync(self) -> None:
        if self._file:
            self._file.sync()

    def close(self) -> None:
        try:
            self._close_day()
        finally:
            os.close(self._lock)

    def _close_day(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


def segment_paths(directory: str) -> list[str]:
    names = sorted(filter(journal.SEGMENT_NAME.fullmatch, os.listdir(directory)))
    return [os.path.join(directory, name) for name in names]


class Segments:
    """The segments that one run writes."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        taken = [
            int(match[1]) for match in map(journal.SEGMENT_NAME.fullmatch, os.listdir(directory)) if match
        ]
        self._number = max(taken, default=-1)
        self._file = self._open_next()

    def append(self, frame: bytes) -> None:
        if not journal.fits(len(frame), self._file.size):
            self._file.sync()
            full, self._file = self._file, self._open_next()
            full.close()
        self._file.append(frame)

    def sync(self) -> None:
        self._file.sync()

    def close(self) -> None:
        self._file.close()

    def _open_next(self) -> AppendedFile:
        self._number += 1
        return AppendedFile(os.path.join(self._directory, journal.segment_name(self._number)))
