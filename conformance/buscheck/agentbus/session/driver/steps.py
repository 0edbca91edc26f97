"""The steps. `pick` counts back from the project's newest Session, among the live ones if the step needs one."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from buscheck.agentbus.dialects import Dialect
from busspec.agentbus.session.closing import Answer
from busspec.agentbus.session.credentials import Exposure

Program = Literal[
    "one",
    "two",
    "namesake",
    "one-more",
    "linked",
    "env",
    "missing",
    "on-path",
    "not-on-path",
    "unrunnable",
    "directory",
    "no-interpreter",
]
Verb = Literal["status", "inspect", "read", "write", "resize", "interrupt", "close"]
Form = Literal["password", "token", "bearer", "json", "flag", "url", "colour"]


class Configure(NamedTuple):
    """Name an agent's program in the project's file, the user's or both, and give it arguments."""

    agent: Literal["ann", "bob", "anna"] = "ann"
    """`anna` is not registered until this step names her."""
    project: Program | None = None
    user: Program | None = None
    args: Sequence[str] = []
    args_from_user: bool = False
    """Whether the arguments go in the user's file, if that alone names a program."""


class Open(NamedTuple):
    """Open a Session for an agent, of which `ann` and `bob` are registered."""

    agent: str = "ann"
    prompt: str | None = None


class OpenUnregistered(NamedTuple):
    """Open a Session for an agent that has inboxes and is in the user's file, but for now not in the project's."""

    agent: Literal["ann", "anna", "an"] = "ann"


class OpenMisconfigured(NamedTuple):
    """Before any Session, open one with no such adapter, a file of noise, or `text` as the user's file."""

    op: Literal["unknown-adapter", "no-program", "damage-user-file"]
    text: str | None = None  # None makes the user's file a directory


class NewCaller(NamedTuple):
    """Kill the target and start it again, or switch to the other of two projects."""

    op: Literal["restart", "switch"]


class Status(NamedTuple):
    """Ask for a Session's status."""

    pick: int = 0


class Activity(NamedTuple):
    """Keep a Session at work until it is `busy`, or leave it quiet until it is `idle`."""

    op: Literal["busy", "quiet"]
    pick: int = 0


class End(NamedTuple):
    """Have a process print a last line and exit with `code`, or die of `signal` if there is none."""

    pick: int = 0
    code: int | None = None
    signal: Literal["SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"] = "SIGKILL"
    secret: bool = False
    """Whether its very last words are a credential, with no line end."""


class Close(NamedTuple):
    """Close a Session whose process exits with `answer` on Ctrl-C, ignores it, or resists every signal."""

    pick: int = 0
    graceful: bool = True
    answer: Answer = 0
    child: bool = False
    """Whether the process has first started a child that ignores every signal it can."""
    job: bool = False
    """Whether that child has a process group of its own, as a shell's job has."""


class Write(NamedTuple):
    """Write `text` to a Session, repeated so many `times`."""

    pick: int = 0
    text: str = "hello"
    times: int = 1
    submit: bool = True


class EditLines(NamedTuple):
    """Have a process turn line editing on, after which it hears nothing until a line ends."""

    pick: int = 0


class OpenEditor(NamedTuple):
    """Open ann's Session with a prompt, for a process that starts slowly and then discards its input."""

    prompt: str = "Begin."


class Paste(NamedTuple):
    """Have a process enter raw mode and ask for bracketed paste, and write so many `lines` to it."""

    pick: int = 0
    lines: int = 2


class Query(NamedTuple):
    """Have a process enter raw mode, and ask its terminal for the cursor's position and for its attributes."""

    pick: int = 0


class Resize(NamedTuple):
    """Resize a Session's terminal."""

    pick: int = 0
    cols: int = 80
    rows: int = 24


class Interrupt(NamedTuple):
    """Interrupt a Session whose process carries on."""

    pick: int = 0


class Print(NamedTuple):
    """Have a process print numbered lines, and before them one in two writes that are `split` after so many bytes."""

    pick: int = 0
    lines: int = 1
    split: int = 0


class Read(NamedTuple):
    """Read a Session's output from the last cursor until no more comes, or inspect its end."""

    op: Literal["read", "inspect"] = "read"
    pick: int = 0
    max_lines: int | None = None
    max_bytes: int | None = None
    cursor: Literal["last", "first", "none"] = "last"
    """A read may start over from the first cursor, or be a single one with no cursor."""


class Secret(NamedTuple):
    """Have a process print a credential, and look at it whole, cut by a limit, or split over two reads."""

    pick: int = 0
    form: Form = "password"
    how: Exposure = "whole"
    split_at: int = 0
    """How far past the label's end a split falls, or before it if this is negative."""
    padding: int = 0
    """So many characters come before it on its line, with another credential among them."""
    length: int = 0
    """Its value is so much longer than usual."""
    dripped: bool = False
    """Whether a split's second part comes a byte at a time."""


class Pause(NamedTuple):
    """Stop a Host, fill its backlog if `crowded`, and call `verb`; it runs again after `ms`, or the reply."""

    pick: int = 0
    verb: Literal["status", "open"] = "status"
    ms: int = 100
    crowded: bool = False


class Abandon(NamedTuple):
    """Kill a caller that is waiting for a Session's Host."""

    pick: int = 0


class Copy(NamedTuple):
    """Copy the project while a Session runs, and call each of `verbs` in the copy."""

    pick: int = 0
    verbs: Sequence[Literal["read", "write", "open", "close"]] = ["read", "write", "open", "close"]


class AskUnknown(NamedTuple):
    """Call `verb` on an id that has no record, or with `escape` on one that leads out of `sessions/`."""

    op: Literal["unknown"] = "unknown"
    verb: Verb = "status"
    escape: bool = False
    id: str = ""
    """Another id than the usual one."""
    near: Literal["shorter", "longer"] | None = None
    """Or else the newest Session's id, with a character less or more."""


class PlantRecord(NamedTuple):
    """Ask about a planted `value` or `text`: an ended Session's record if `valid`, and else a malformed one."""

    op: Literal["record"] = "record"
    value: Any = None
    text: str | None = None
    valid: bool = False
    then_open: bool = False
    verb: Verb = "status"
    dialect: Dialect = "usual"
    own: bool = False
    """Whether it names ann and her program, so that her next `open` has to pass it over."""


class PlantMany(NamedTuple):
    """Leave the records of so many ended Sessions, with ids and dates on both sides of any other's."""

    count_: int
    op: Literal["flood"] = "flood"


class PlantLink(NamedTuple):
    """Ask about a record that lies outside the bus, behind a link to the file or to its directory."""

    op: Literal["link"] = "link"
    kind: Literal["file", "directory"] = "file"


class PlantLost(NamedTuple):
    """Call `verb` on a live record that has no Host and whose pids are reused, as after a reboot."""

    op: Literal["lost"] = "lost"
    verb: Verb | Literal["none"] = "status"
    state: Literal["starting", "running", "busy", "idle"] = "running"


class PlantForeign(NamedTuple):
    """Ask about, and close, a `running` record whose endpoint is the suite's own socket or a plain file."""

    op: Literal["foreign"] = "foreign"
    kind: Literal["socket", "file"] = "socket"
