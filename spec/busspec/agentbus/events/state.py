"""The state: the journal, what it tells of, and whatever others have done to it."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Literal, NamedTuple

from busspec.agentbus.events import record
from busspec.agentbus.events.record import Line
from busspec.agentbus.records import Record
from busspec.text import shown

Obstacle = Literal[
    "directory",  # in the journal's place
    "file",  # in the place of events/
    "link",  # symbolic, in the journal's place
    "dangling-link",  # the same, to no file
    "linked-directory",  # a symbolic link in the place of events/
    "hard-link",  # the journal has another name too
    "lock",  # the append lock of a living writer
    "stale-lock",  # one that is over 30 seconds old: the only obstacle that has to be overcome
]

Life = Literal["bus", "task", "review", "session"]
"""What runs from end to end: a message, a Task, a review or a Session."""

Subjects = Mapping[str, str]
"""By id, each message's stage, and whether each Task is `stopped`, `failed` or else `open`."""

_read = lru_cache(maxsize=256)(record.read)  # one state has nearly the same lines as the next


def standing(task: Record) -> str:
    return {"STOPPED": "stopped", "ERROR": "failed"}.get(str(task.get("status")), "open")


class Secret(NamedTuple):
    value: str
    given: Literal["labelled", "labelled-and-long", "under-a-key"]


class Journal(NamedTuple):
    data: bytes = b""
    """Empty if there is no journal, or if it is not a plain file with one name."""
    mode: int = 0
    lock_age_ms: int = 0
    """The age of another writer's lock, while that is the obstacle."""
    added: bytes = b""
    """What the last request added. That is all of `data`, if it did anything but append."""
    new_lines: tuple[Line, ...] = ()
    """The lines that the last request appended. Blank ones mean nothing, and are left out."""
    unfinished: bytes = b""
    """The end of `data`, if a writer in the background may be in the middle of a line. It counts once it is whole."""

    @property
    def settled(self) -> bytes:
        return self.data.removesuffix(self.unfinished)

    @property
    def events(self) -> list[Record]:
        """The sound events, whoever wrote them."""
        return [event for line in self.settled.split(b"\n") if (event := _read(line))]

    @property
    def new_events(self) -> list[Record]:
        return [line.fields for line in self.new_lines if line.is_event]

    @property
    def is_damaged(self) -> bool:
        """Whether it ends in a line that holds no event."""
        last = self.settled.removesuffix(b"\n").rpartition(b"\n")[2]
        return bool(self.settled) and record.read(last) is None

    def kept_in(self, later: bytes) -> bytes | None:
        """What an append left of it: everything, or all but a torn line that is no event. None if it did more."""
        start = self.settled.rfind(b"\n") + 1
        whole_lines, torn = self.settled[:start], self.settled[start:]
        # An event that has taken a torn line's place may begin with the very same bytes.
        replaced = not _read(torn) and _read(later[start:].partition(b"\n")[0])
        if later.startswith(self.settled) and not replaced:
            return self.settled
        return whole_lines if later.startswith(whole_lines) and not _read(torn) else None

    def followed_by(self, found: "Journal", schema: Callable[[Record], str | None]) -> "Journal":
        """The journal that was found after a request, with the fields that say what is new in it."""
        if (kept := self.kept_in(found.data)) is None:
            return found._replace(added=found.data)
        ended, line_feed, unfinished = found.data[len(kept) :].rpartition(b"\n")
        lines = tuple(record.written(line, schema) for line in ended.split(b"\n") if line.strip())
        return found._replace(added=ended + line_feed, new_lines=lines, unfinished=unfinished)


class State(NamedTuple):
    journal: Journal = Journal()
    subjects: Subjects = MappingProxyType({})
    """What the events tell of."""
    disturbed: bool = False
    """Whether anyone but the implementation has ever touched the journal."""
    obstacle: Obstacle | None = None
    linked: bytes = b""
    """What the file behind a link holds, if the obstacle is one."""
    used_ids: frozenset[str] = frozenset()
    """The id of each event that the implementation has written, even to a journal that is now deleted."""
    recorded: frozenset[Life] = frozenset()
    """Has `bus` once an operation on messages has appended an event, and `task` once one on a Task has."""
    secret: Secret | None = None
    """The last that the implementation was given, by the request in hand or an earlier one."""

    @property
    def is_blocked(self) -> bool:
        """Whether an event that is due may be dropped."""
        return self.obstacle not in (None, "stale-lock")

    def at(self, stage: str | None) -> list[str]:
        """The ids of the messages in this stage, or of the Tasks with this status."""
        return [subject for subject, where in self.subjects.items() if where == stage]

    def changes(self, later: Subjects) -> dict[str, tuple[str | None, str | None]]:
        """Where each subject that has moved was, and where it is. None is nowhere."""
        both = {each: (self.subjects.get(each), later.get(each)) for each in {**self.subjects, **later}}
        return {each: (was, now) for each, (was, now) in both.items() if was != now}

    def differences(self, later: "State") -> str:
        """In words, for the reader of a failure."""
        if later.linked != self.linked:
            return "the linked file was written to"
        journal = "as it was" if later.journal.data == self.journal.data else "changed"
        return f"the changes {shown(self.changes(later.subjects))}, and the journal {journal}"

    def then(self, journal: Journal, subjects: Subjects, linked: bytes) -> "State":
        """The state in which these were found after a request. An append has overcome any stale lock."""
        ids = {line.fields["eventId"] for line in journal.new_lines if not line.misfit}
        obstacle = None if journal.added and not self.is_blocked else self.obstacle
        return self._replace(
            journal=journal, subjects=subjects, linked=linked, obstacle=obstacle, used_ids=self.used_ids | ids
        )
