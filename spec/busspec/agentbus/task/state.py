"""What a project's Tasks are at one moment, and the words that every verb uses to speak of it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.model import Becomes, Clause, Like, Part, Reads
from busspec.rules import Rule


class Message(NamedTuple):
    id: str
    sender: str
    recipient: str
    body: str


class Report(NamedTuple):
    """A message about a Task's work, as its writer meant it: a completion, or something that looks like one."""

    id: str
    task: str
    round: int
    sender: str
    type: str
    commit: str | None
    """None unless it gives a commit that exists."""
    stage: str = layout.NEW
    secret: str = ""
    """A password in its body."""
    repeats: bool = False
    """Whether its commit is the one that the Task had already, from an earlier round."""

    def __str__(self) -> str:
        return f"{self.sender}'s {self.type} for {self.task}, round {self.round}"


class Process(NamedTuple):
    """One run of an agent's executable."""

    agent: str
    heard: str = ""
    """Its arguments, and then all of its input."""
    alive: bool = True


class Past(NamedTuple):
    """What has happened to one Task, and no file has to say."""

    named: Mapping[str, str] = {}
    """The roles that were named at its creation."""
    peer_keys: tuple[str, ...] = ()
    """Keys of its record that another implementation wrote, and that the schema does not name."""
    round: int = 0
    """The round of its last dispatch."""
    reports_before: int | None = None
    """How many of `State.reports` were sent before that dispatch."""
    process: int | None = None
    """The pid of the process that it was last given to."""
    feedback: str = ""
    """That of a request for changes which no dispatch has yet passed on, whatever has happened since."""
    committed_in: int = 0
    """The round in which the implementer, while it had the Task, last made a commit that names it."""


class State(NamedTuple):
    # The bus.
    tasks: Mapping[str, Record] = {}
    """Each record that can be used, by its Task's id."""
    damaged: Mapping[str, bytes] = {}
    """The records that someone else has damaged, as they were left."""
    misfits: Mapping[str, str] = {}
    """For each other record, by its path in the bus: why it does not fit its schema, or "" if it does."""
    approvals: Mapping[str, Record] = {}
    """The stored approvals of releases, by Task. Only `invariants` reads them: a gate may be kept elsewhere."""
    files: Mapping[str, Mapping[str, bytes]] = {}
    """The bytes in each folder of the bus."""
    sent: Mapping[str, tuple[Message, ...]] = {}
    """Every message that there has been, by its type, in the order of arrival."""
    places: Mapping[str, str] = {}
    """The path of each message that is in an inbox now, by its id."""
    sessions: Mapping[str, Record] = {}
    sessions_opened: int = 0
    """How many Sessions there have been."""
    agents: tuple[str, ...] = ()
    """Those in the registry."""
    workflow: Mapping[str, str] = {}
    """The agent that the registry gives each role."""

    # The repository.
    commits: tuple[str, ...] = ()
    """Those made on the working branch, newest first."""
    earlier_commits: tuple[str, ...] = ()
    """Those of them that the user made before any dispatch."""
    released: tuple[str, ...] = ()
    """Every sign that something was merged, tagged or pushed."""

    # The agents.
    installed: bool = True
    """Whether their executables exist."""
    takes_arguments: bool = False
    """Whether their arguments hold `{prompt}`."""
    processes: Mapping[int, Process] = {}
    exit_codes: Mapping[int, int] = {}
    """For each process that has exited of its own accord."""
    reports: tuple[Report, ...] = ()
    """In the order of sending. A verb's state also has those that were sent while its request ran."""

    # What no file says.
    pasts: Mapping[str, Past] = {}
    gates: Mapping[str, str] = {}
    """For each Task whose gate may not be shut: `release.OPEN` or `release.UNKNOWN`."""
    dispatches: int = 0
    """How many requests have had cause to start an agent."""
    capabilities: frozenset[str] = frozenset()
    """The optional features that the implementation has."""

    def past(self, task_id: str) -> Past:
        return self.pasts.get(task_id, Past())

    def is_taken(self, task_id: str | None) -> bool:
        return task_id in self.tasks or task_id in self.damaged

    def agent_runs(self, task_id: str) -> bool:
        """Whether the process that this Task was last given to is alive."""
        process = self.processes.get(self.past(task_id).process or 0)
        return process is not None and process.alive

    def reports_since_dispatch(self, task_id: str) -> tuple[Report, ...]:
        before = self.past(task_id).reports_before
        return () if before is None else self.reports[before:]


def status_of(task_id: str) -> Part:
    return ("tasks", task_id, "status")


def sends(rule: Rule, state: State, message_type: str, *messages: Message, words: str = "") -> Becomes:
    """The request sends just these messages of a type. With none given, it sends none."""
    all_of_them = (*state.sent.get(message_type, ()), *messages)
    return Becomes(rule, ("sent", message_type), [all_of_them or None], words or f"no {message_type}")


def holding(text: str) -> Any:
    """The wording around what a message has to say is free."""
    return Like(f"a text with {text!r} in it", lambda body: text in body)


def opens_no_session(rule: Rule, state: State) -> Becomes:
    return Becomes(rule, ("sessions_opened",), [state.sessions_opened], "no new Session")


def reads(clauses: Callable[..., Iterable[Clause]], first: Part, *others: Part) -> Reads:
    """`Reads` for several parts. `clauses` gets the new value of each."""
    if not others:
        return Reads(first, clauses)
    return Reads(first, lambda value: [reads(lambda *rest: clauses(value, *rest), *others)])
