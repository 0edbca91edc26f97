"""The steps, and the texts, data and harms that they name."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from buscheck.agentbus.dialects import Dialect
from busspec.agentbus.events.state import Obstacle, Secret

TASK = "task-events"
SECRET = "hunter2xyzzy"

Text = Literal[
    "plain", "token", "bearer", "password", "several", "quoted", "late-secret", "long-secret", "wide"
]
TEXTS: dict[Text, tuple[str, Secret | None]] = {
    "plain": ("All is well.", None),
    "token": (f"It failed with token={SECRET} twice.", Secret(SECRET, "labelled")),
    "bearer": (f"Authorization: Bearer {SECRET}", Secret(SECRET, "labelled")),
    "password": (f"DB_PASSWORD: {SECRET}", Secret(SECRET, "labelled")),
    "several": (
        f"token={SECRET}1 and token={SECRET}2\nthen Bearer {SECRET}3\npassword={SECRET}4",
        Secret(SECRET, "labelled"),
    ),
    "quoted": (
        f'curl -H "Authorization: Bearer {SECRET}" "a?b=c&token={SECRET}"',
        Secret(SECRET, "labelled"),
    ),
    "late-secret": (f"{'é word ' * 1500}token={SECRET}", Secret(SECRET, "labelled")),
    # However little or much of its end is kept, some of this value is kept without its label.
    "long-secret": (f"token={SECRET * 2600}", Secret(SECRET, "labelled-and-long")),
    "wide": ("€" * 10_000, None),
}

Big = Literal["wide", "escapes", "many"]
BIG_DATA: dict[Big | None, dict[str, Any]] = {
    "wide": {str(number): "€" * 4000 for number in range(12)},
    "escapes": {str(number): "\x01" * 4000 for number in range(4)},
    "many": {"list": [["x" * 50] * 60] * 60},
}

Harm = Literal["delete", "empty", "tear", "unended", "blank", "junk", "long-junk", "overflow"] | Obstacle
HARMS: dict[Harm, str] = {
    "delete": "delete the journal",
    "empty": "empty the journal",
    "tear": "leave half a line at the end of the journal",
    "unended": "take the line feed off the journal's last line",
    "blank": "add blank lines to the journal",
    "junk": "add a line that is no event to the journal",
    "long-junk": "add a line of 200,000 bytes to the journal",
    "overflow": "add a line that would be an event, but that its sequence is 2^53",
    "stale-lock": "leave an append lock that is a minute old",
    "directory": "put a directory in the journal's place",
    "file": "put a file in the place of events/",
    "link": "put a symbolic link in the journal's place",
    "dangling-link": "put a symbolic link to no file in the journal's place",
    "linked-directory": "put a symbolic link to another directory in the place of events/",
    "hard-link": "put a hard link to another file in the journal's place",
    "lock": "take the append lock",
}


class Work(NamedTuple):
    """Move a message or the one Task on, with `text` as the message, the reason to stop, or the review's feedback."""

    op: Literal["send", "claim", "complete", "create", "stop", "resume", "review", "approve"]
    text: Text = "plain"


class InVain(NamedTuple):
    """Send to nobody, wait on an empty inbox, complete what is no claim, and stop and resume an unknown Task."""


class Session(NamedTuple):
    """Open a Session, and close it."""


class Status(NamedTuple):
    """Ask for the status of the bus and the Task; `restart` first starts the target afresh."""

    op: Literal["status", "restart"] = "status"


class Damage(NamedTuple):
    """Lift any block, and then harm the journal or put an obstacle in its way."""

    how: Harm


class Unblock(NamedTuple):
    """Take away whatever blocks the journal."""


class Forge(NamedTuple):
    """Append events, `skip` sequences on, which falsely say that every message is completed and the Task stopped."""

    skip: int = 10


class Notes(NamedTuple):
    """As another writer, append `count` sound events, each on a line of at least `size` bytes."""

    count_: int
    size: int = 0
    dialect: Dialect = "usual"


class Contend(NamedTuple):
    """Send a message, and then another past a dead writer's lock (`orphan`) or one that is soon released (`hold`)."""

    op: Literal["orphan", "hold"]


class Append(NamedTuple):
    """Have the target append a secret under `key`, or else `data`, `big` data or `text`, `depth` levels down."""

    type: str
    data: dict[str, Any] | None = None
    text: Text = "plain"
    key: str | None = None
    big: Big | None = None
    depth: int = 0
    task: str | None = None
    copies: int = 0
    """If given, the data is so many texts, each of `width` wide characters."""
    width: int = 0


class Read(NamedTuple):
    """Have the target read the journal, with these filters."""

    taskId: str | None = None
    types: Sequence[str] | None = None
    after: int | None = None
    limit: int | None = None
