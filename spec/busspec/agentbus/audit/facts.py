"""What the audit is given, and what it says. Paths are from the top of the bus.

So that a bus can be in use, the facts are gathered in this order: the journal's length, the records, the inboxes.
Every event within that length is then older than the files that it is held against.
"""

import re
from collections.abc import Callable, Container, Mapping, Sequence, Set
from typing import NamedTuple, TypeGuard

from busspec.agentbus.events.layout import JOURNAL
from busspec.agentbus.records import Record
from busspec.model import Words
from busspec.rules import Rule


class Remark(NamedTuple):
    path: str
    line: int | None
    rule: Rule | None
    """None makes it a note."""
    words: Words
    is_doubtful: bool = False
    """Whether something lawful could have left the same files. It then counts as a *should* at most."""


class Filed(NamedTuple):
    """A message, where it was found."""

    path: str
    stage: str
    created_at: str = ""
    type: str = ""
    task: str | None = None
    """The Task whose order or decision it is, if its key is one that a runtime gives those."""
    commit: str = ""


class Repository(NamedTuple):
    commits: Container[str]
    """Of the hashes that the records name, those that git has."""
    descends: Callable[[str, str], bool]
    """Whether the first of two such commits has the second in its history."""


class Stored(NamedTuple):
    """A bus, but for its journal. Records are by id, and None if they are damaged or changed as it was read."""

    tasks: Mapping[str, Record | None] = {}
    graphs: Mapping[str, Record | None] = {}
    sessions: Mapping[str, Record | None] = {}
    approvals: Mapping[str, Record | None] = {}
    keys: Sequence[str] = ()
    """The hashes that have a dedupe record."""
    messages: Mapping[str, Filed] = {}
    """By id. Of two files with one id, the one that has got further."""
    unreadable: Set[str] = frozenset()
    """The starts of ids that the names of messages with no readable header give."""
    hidden: Set[str] = frozenset()
    """The top directories that have a link in place of a directory, so that nothing can be called missing."""
    repository: Repository | None = None
    """None for a bus that is away from its own."""


class Told(NamedTuple):
    """How the journal has left one subject so far."""

    line: int
    state: str
    round: int | None = None
    detail: str | None = None
    """A commit, a Session's exit code, or when a message was completed."""

    def __str__(self) -> str:
        return f"{self.state}{f' in round {self.round}' if self.round else ''} (journal line {self.line})"


Step = tuple[Told | None, Remark | None]
"""What one more event makes of a story, and what is wrong with that."""


def of_event(line: int, rule: Rule | None, words: Words, is_doubtful: bool = False) -> Remark:
    return Remark(JOURNAL, line, rule, words, is_doubtful)


def lagging(path: str, state: str, told: Told) -> Remark:
    return Remark(path, None, None, f"events are missing: it is {state}, and was last told of as {told}")


# An event's data may hold anything, and so may a field that no schema describes.
# What is not of the usual kind says nothing.

_HASH = re.compile("[0-9a-fA-F]{7,64}")


def one_of(known: Container[str], value: object) -> str | None:
    return value if isinstance(value, str) and value in known else None


def object_in(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def count_in(value: object) -> int | None:
    return value if type(value) is int and 0 < value < 2**53 else None


def is_hash(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and _HASH.fullmatch(value) is not None


def hash_in(value: object) -> str | None:
    return value if is_hash(value) else None


def contradicts(witness: object, commit: object) -> bool:
    """Whether a witness names another commit. Either hash may be short, and a branch's name proves nothing."""
    if not is_hash(witness):
        return False
    one, other = witness.lower(), str(commit).lower()
    return not (is_hash(other) and (one.startswith(other) or other.startswith(one)))
