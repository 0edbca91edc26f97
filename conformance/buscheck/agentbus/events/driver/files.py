"""The journal's files: looking at them, and what the suite does to them."""

import os
import shutil
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

from buscheck.agentbus import dialects, holders
from buscheck.agentbus.project import now
from busspec.agentbus.events import journal, record
from busspec.agentbus.events.state import Journal, Obstacle

LINKS_TO_EVENTS: tuple[Obstacle, ...] = ("link", "hard-link", "linked-directory")


def event_line(
    sequence: int,
    kind: str = "NOTE",
    note: str = "",
    ids: Mapping[str, str] = {},
    size: int = 0,
    dialect: dialects.Dialect = "usual",
) -> bytes:
    """The note is padded to make a line of `size` bytes."""
    event = record.numbered({"type": kind, **ids, "data": {"note": note}}, str(uuid.uuid4()), sequence, now())
    event["data"] |= {} if dialect == "usual" else {"sequence": 1}
    event["data"]["note"] += "x" * (size - len(dialects.spelt(event, dialect, on_one_line=True)))
    return dialects.spelt(event, dialect, on_one_line=True)


class JournalFiles:
    def __init__(self, bus: Path, outside: Path) -> None:
        self.file, self.lock = bus / journal.JOURNAL, bus / journal.LOCK
        self._outside = outside / self.file.name
        self.locked_at = time.monotonic()
        outside.mkdir(exist_ok=True)

    def observe(self) -> Journal:
        age_ms = int((time.monotonic() - self.locked_at) * 1000)
        if not self._is_plain():
            return Journal(lock_age_ms=age_ms)
        return Journal(self.file.read_bytes(), self.file.stat().st_mode, age_ms)

    def linked(self) -> bytes:
        return self._outside.read_bytes() if self._outside.exists() else b""

    def _is_plain(self) -> bool:
        is_linked = self.file.is_symlink() or self.file.parent.is_symlink()
        return self.file.is_file() and not is_linked and self.file.stat().st_nlink == 1

    def plant_damage(self, how: str) -> None:
        self.unblock()
        if how in LINKS_TO_EVENTS:
            self._outside.write_bytes(event_line(1, note="of another project"))
        if how in ("tear", "junk"):
            self._add(b'{"schemaVersion":1,"eventId":"evt_' if how == "tear" else b'\n{"sequence":900}\xff\n')
        elif how in ("long-junk", "overflow"):
            self.plant_lines(
                b"x" * 200_000 + b"\n" if how == "long-junk" else event_line(record.MAX_SEQUENCE + 1)
            )
        elif how in ("lock", "stale-lock"):
            # The fresh one is a few seconds old, so that a writer which goes by its age need not wait.
            pid, age_ms = holders.elder(5000) if how == "lock" else (os.getpid(), 60_000)
            self.plant_lock(pid, age_ms / 1000)
        elif how in ("file", "linked-directory"):
            shutil.rmtree(folder := self.file.parent)
            folder.touch() if how == "file" else folder.symlink_to(self._outside.parent)
        elif how == "unended":
            self.file.write_bytes(self.observe().data.removesuffix(b"\n"))
        elif how == "blank":
            self._add(b"\n\n")
        elif how == "empty":
            self.file.write_bytes(b"")
        else:
            self.file.unlink(missing_ok=True)
            if how == "directory":
                self.file.mkdir()
            elif how != "delete":
                (os.link if how == "hard-link" else os.symlink)(self._outside, self.file)

    def plant_lock(self, pid: int, age_seconds: float = 0) -> None:
        self.lock.write_text(f"{pid}\n")
        os.utime(self.lock, (time.time() - age_seconds,) * 2)
        self.locked_at = time.monotonic() - age_seconds

    def plant_lines(self, *lines: bytes) -> None:
        self._add(b"\n" * self.observe().is_damaged + b"".join(lines))

    def _add(self, data: bytes) -> None:
        with open(self.file, "ab") as file:
            file.write(data)

    def unblock(self) -> None:
        for path in (self.file.parent, self.file, self.lock, self._outside):
            if path.is_symlink() or (path.is_file() and (path != self.file or not self._is_plain())):
                path.unlink()
        if self.file.is_dir():
            shutil.rmtree(self.file)
        self.file.parent.mkdir(exist_ok=True)
