"""The journal as the suite sees it: what each operation appended, and damage that the suite does to it."""

import os
import shutil
import time
import uuid
from pathlib import Path

from buscheck import schemas
from buscheck.engine.trial import NotApplicable, Trial
from busspec.agentbus import records
from busspec.agentbus.events import journal, record
from busspec.agentbus.events.record import sound_events
from busspec.agentbus.records import Record
from busspec.text import shown

DAMAGE = {
    "delete": "delete the journal",
    "empty": "empty the journal",
    "tear": "leave half a line at the end of the journal",
    "junk": "add a line that is no event to the journal",
    "long-junk": "add a line of 200,000 bytes to the journal",
    "overflow": "add a line that would be an event, but that its sequence is 2^53",
    "stale-lock": "leave an append lock that is a minute old",
}
BLOCKS = {
    "directory": "put a directory in the journal's place",
    "file": "put a file in the place of events/",
    "link": "put a symbolic link in the journal's place",
    "dangling-link": "put a symbolic link to no file in the journal's place",
    "linked-directory": "put a symbolic link to another directory in the place of events/",
    "hard-link": "put a hard link to another file in the journal's place",
    "lock": "take the append lock",
}

FOREIGN = records.compact(
    record.numbered(record.draft("NOTE", {}, {}), str(uuid.UUID(int=0, version=4)), 1, 0)
)
"""Another project's journal."""

LINKED = {"link": FOREIGN, "hard-link": FOREIGN, "dangling-link": b"", "linked-directory": FOREIGN}
"""What the file behind each kind of link holds, if it exists."""


class Watch:
    def __init__(self, trial: Trial, bus: Path) -> None:
        self._trial = trial
        self._file, self._lock = bus / journal.JOURNAL, bus / journal.LOCK
        self._outside = trial.root / "outside" / self._file.name
        self._ids: set[str] = set()
        self._locked_at = 0.0
        self.data = b""
        self.block: str | None = None
        self.disturbed = False
        self.stale_lock = False

    @property
    def is_damaged(self) -> bool:
        return bool(self.data) and record.read(self.data.removesuffix(b"\n").rpartition(b"\n")[2]) is None

    def _read(self) -> bytes:
        return self._file.read_bytes() if self._is_plain() else b""

    def _is_plain(self) -> bool:
        is_linked = self._file.is_symlink() or self._file.parent.is_symlink()
        return self._file.is_file() and not is_linked and self._file.stat().st_nlink == 1

    def has_grown(self) -> bool:
        return self._read() != self.data

    def appended(self) -> tuple[bytes, list[Record]]:
        """Judge what has happened to the journal since the last look, and return the new bytes and events."""
        trial, before, self.data = self._trial, self.data, self._read()
        self._judge_block(before)
        if not before and self.data and not self.disturbed:
            trial.equal(journal.PRIVATE, "access for others:", 0, self._file.stat().st_mode & 0o077)
        # Cutting off a torn last line is one way to mend it.
        kept = before if self.data.startswith(before) else before[: before.rfind(b"\n") + 1]
        earlier = sound_events(before)
        if earlier:
            held = sound_events(self.data)[: len(earlier)] == earlier
            trial.check(journal.APPEND_ONLY, held, "the earlier events as they were", "some changed or gone")
        if not self.data.startswith(kept):
            return self.data, []
        # A writer that works in the background may be in the middle of a line.
        self.data = self.data[: max(len(kept), self.data.rfind(b"\n") + 1)]
        added = self.data[len(kept) :]
        if added and kept and not kept.endswith(b"\n"):
            trial.check(
                journal.TORN, added.startswith(b"\n"), "a line feed first", "an event on the torn line"
            )
        events = [event for line in added.split(b"\n") if line.strip() and (event := self._judge_line(line))]
        self._judge_sequences(earlier[-1:], events)
        return added, events

    def _judge_line(self, line: bytes) -> Record | None:
        trial, size = self._trial, len(line) + 1
        trial.check(
            record.BOUNDED, size <= record.MAX_LINE_BYTES, "a line within the limit", f"{size:,} bytes"
        )
        event = records.read(line)
        problem = schemas.problem("events/event", event)
        if not trial.check(
            record.SCHEMA, not problem, "a schema-v1 record", lambda: f"{shown(line)}: {problem}"
        ):
            return None
        assert event is not None
        trial.check(
            record.UNIQUE_ID, event["eventId"] not in self._ids, "a new id", f"{event['eventId']} again"
        )
        self._ids.add(event["eventId"])
        return event if size <= record.MAX_LINE_BYTES else None

    def _judge_sequences(self, earlier: list[Record], events: list[Record]) -> None:
        least = journal.next_sequence(earlier[0] if earlier else None)
        for event in events:
            given = event["sequence"]
            if self._trial.check(
                journal.SEQUENCE, given >= least, f"a sequence of {least} or more", str(given)
            ):
                self._trial.equal(journal.NO_GAP, "the sequence", least, given)
            least = given + 1

    def _judge_block(self, before: bytes) -> None:
        if self.block in LINKED:
            held = (self._outside.read_bytes() if self._outside.exists() else b"") == LINKED[self.block]
            rule = journal.NO_HARD_LINK if self.block == "hard-link" else journal.NO_LINK
            self._trial.check(rule, held, "the linked file as it was", "it written to")
        elif self.block == "lock" and time.monotonic() - self._locked_at < journal.STALE_MS / 2000:
            self._trial.check(
                journal.LOCKED, self.data == before, "nothing appended", "an append under the lock"
            )

    # What the suite does.

    def disturb(self, how: str) -> None:
        """Any earlier block is lifted first."""
        if how not in DAMAGE | BLOCKS:
            raise NotApplicable
        self._trial.say((DAMAGE | BLOCKS)[how])
        self.unblock()
        if how in ("delete", "directory", "file", *LINKED):
            self._file.unlink(missing_ok=True)
        if how in LINKED:
            self._link(how)
        match how:
            case "empty":
                self._file.write_bytes(b"")
            case "tear":
                self.add(b'{"schemaVersion":1,"eventId":"evt_')
            case "junk":
                self.add(b'\n{"sequence":900}\xff\n')
            case "long-junk":
                self.add(b"\n" * self.is_damaged + b"x" * 200_000 + b"\n")
            case "overflow":
                event = record.numbered(record.draft("NOTE", {}, {}), str(uuid.uuid4()), 1, 0)
                self.add(
                    b"\n" * self.is_damaged + records.compact(event | {"sequence": record.MAX_SEQUENCE + 1})
                )
            case "directory":
                self._file.mkdir()
            case "file":
                shutil.rmtree(self._file.parent)
                self._file.parent.touch()
            case "lock" | "stale-lock":
                # The fresh one is a few seconds old, so that a writer which goes by its age need not wait.
                self._lock.write_text(f"{os.getpid()}\n")
                os.utime(self._lock, (time.time() - (5 if how == "lock" else 60),) * 2)
                self._locked_at = time.monotonic()
        self.block, self.stale_lock = how if how in BLOCKS else None, how == "stale-lock"
        self.disturbed, self.data = True, self._read()

    def _link(self, how: str) -> None:
        self._outside.parent.mkdir(exist_ok=True)
        self._outside.unlink(missing_ok=True)
        if LINKED[how]:
            self._outside.write_bytes(LINKED[how])
        if how == "linked-directory":
            shutil.rmtree(self._file.parent)
            self._file.parent.symlink_to(self._outside.parent)
        elif how == "hard-link":
            self._file.hardlink_to(self._outside)
        else:
            self._file.symlink_to(self._outside)

    def unblock(self) -> None:
        for path in (self._file.parent, self._file, self._lock):
            if path.is_symlink() or (path.is_file() and (path != self._file or not self._is_plain())):
                path.unlink()
        if self._file.is_dir():
            shutil.rmtree(self._file)
        self._file.parent.mkdir(exist_ok=True)
        self.block, self.stale_lock = None, False

    def add(self, data: bytes) -> None:
        with open(self._file, "ab") as file:
            file.write(data)
        self.disturbed, self.data = True, self._read()
