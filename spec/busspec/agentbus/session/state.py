"""The state: a user's projects, and the Sessions that have been opened in them.

An agent's process tells of itself: what it was started with, and what it has been sent. So nothing here rests on
an implementation's word, except where it is called a report.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from busspec.agentbus.records import Record
from busspec.model import Becomes, Part
from busspec.rules import Rule

Kind = Literal["plain", "indirect", "missing", "unrunnable", "no-interpreter", "no-program"]
"""What a command names. `indirect` is a link, or a script that starts with `#!/usr/bin/env`. `unrunnable` lacks the
permission. `no-interpreter` is a script whose interpreter is missing, and `no-program` is a file of noise."""


class Command(NamedTuple):
    program: str
    """The name by which its processes know themselves."""
    text: str
    """As it is configured."""
    kind: Kind = "plain"

    @property
    def runs(self) -> bool:
        return self.kind in ("plain", "indirect")


class Setup(NamedTuple):
    """How an agent is configured. At least one of the two files gives a command."""

    project: Command | None
    user: Command | None = None
    args: Sequence[str] = ()
    adapter_exists: bool = True
    """If it does, it is `generic-cli`."""
    args_from_user: bool = False
    """Whether the arguments are in the user's file, beside the only command. Otherwise they are the project's."""

    @property
    def command(self) -> Command:
        """The project's, and only if that gives none the user's."""
        command = self.project or self.user
        assert command
        return command

    @property
    def is_template(self) -> bool:
        return any("{prompt}" in word for word in self.args)


class Process(NamedTuple):
    program: str
    args: Sequence[str] = ()
    cwd: str = ""
    on_terminal: bool = True
    pids: Sequence[int] = ()
    """Its own, and then its ancestors'."""
    environment: Mapping[str, str] = {}
    """Some of its variables, whose values nothing else would give a record cause to hold."""
    alive: bool = True
    interrupts: int = 0
    """How many Ctrl-Cs it has had."""
    size: tuple[int, int] | None = None
    """Its terminal's columns and rows, when it last looked."""
    half_on_terminal: bool = False
    """Whether one of its input and its output is a terminal, and the other is not."""


class Stored(NamedTuple):
    """A file in `sessions/`."""

    record: Record
    flaw: str | None = None
    """Why it is not a record that fits the schema `session/record`, if it is not."""


class Socket(NamedTuple):
    """The socket file that a record names as its `endpoint`."""

    path: str
    mode: int
    directory_modes: Sequence[int]
    """Of each directory above it."""


class Ending(NamedTuple):
    """What is reported of a Session whose process has ended. If the request was refused, `state` says so."""

    state: str
    exit_code: int | None = None


class Session(NamedTuple):
    number: int
    """Sessions count from 1, in the order of opening."""
    id: str
    root: str
    agent: str
    process: Process
    stored: Stored = Stored({})
    """Its record, as `open` left it."""
    socket: Socket | None = None
    live: bool = True
    """Whether nothing has yet been done that ends it."""
    paused: bool = False
    """Whether its Host is stopped for the moment."""
    ending: Ending | None = None
    printed: int = 0
    """How many numbered lines its process has printed."""
    cursor: int = 0
    """The last that a read handed out."""
    passed: int = 0
    """How many of the printed lines lie before that cursor."""

    def __str__(self) -> str:
        return f"Session {self.number}"

    def part(self, *inner: str) -> Part:
        return ("sessions", self.number, *inner)


class Sessions(NamedTuple):
    root: str
    """The project in which requests are made."""
    setups: Mapping[str, Setup]
    """By agent that the project registers; the user's file registers none. They are the same in every project."""
    sessions: Mapping[int, Session] = {}
    """Of all projects, by number."""
    lost: tuple[str, ...] = ()
    """The ids of records that were left in a live state with no Host behind them, as after a reboot."""
    strays: tuple[str, ...] = ()
    """The programs that have just started, and that are no Session's process."""
    stranger_got: str | None = None
    """The signal, or "" for none, that an unrelated process has had. None if no record holds such a one's pid."""
    user_file_usable: bool = True
    has_malformed_record: bool = False

    @property
    def here(self) -> list[Session]:
        """The Sessions of this project, the newest first."""
        return [each for each in reversed([*self.sessions.values()]) if each.root == self.root]

    @property
    def live_here(self) -> list[Session]:
        return [each for each in self.here if each.live]

    def named(self, session_id: str) -> Session | None:
        return next((each for each in self.sessions.values() if each.id == session_id), None)

    def in_scope(self, agent: str) -> list[Session]:
        """A Session's *scope* is its project, agent and executable. Arguments and Tasks are no part of it."""
        program = self.setups[agent].command.program if agent in self.setups else None
        return [each for each in self.here if (each.agent, each.process.program) == (agent, program)]

    def match(self, agent: str) -> Session | None:
        """The live Session in the agent's scope."""
        return next((each for each in self.in_scope(agent) if each.live), None)


def no_strays(rule: Rule) -> Becomes:
    return Becomes(rule, ("strays",), [()], "no other program starts")
