"""The state: one graph, the agents that work on it, and the user's repository around them.

Work is told apart by *marks*. Every line of every file is a list of them, and each edit adds one that no other
has. So the marks in a commit say whose work it holds, however an implementation merged, picked or squashed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from busspec.agentbus.graph.lifecycle import APPROVED, STOPPED, SUCCEEDED
from busspec.agentbus.records import Record
from busspec.model import Part

Marks = frozenset[str]

SHARED_FILE = "shared.txt"
"""It has one line, so two subtasks that edit it without seeing each other's edit conflict."""

CONTESTED = "!"
"""Ends each mark that goes into the shared file."""


def may_conflict(holdings: Iterable[Marks]) -> bool:
    """Work is sure to merge when, of any two parts, one has seen all the other's edits to the shared file."""
    contested = sorted(({mark for mark in marks if mark.endswith(CONTESTED)} for marks in holdings), key=len)
    return not all(earlier <= later for earlier, later in pairwise(contested))


class Commit(NamedTuple):
    named: object = None
    """As the implementation gave it, or None if it gave none."""
    hash: str | None = None
    """None if the repository has no such commit."""
    holds: Marks = frozenset()


class Subtask(NamedTuple):
    state: str
    needs: tuple[str, ...] = ()
    """The subtasks that it was defined to depend on."""
    commit: Commit = Commit()
    """What it succeeded with."""
    worktree: str | None = None
    evidence: int = 0
    """How many entries its `evidence` has."""


class Aggregate(NamedTuple):
    commit: Commit = Commit()
    worktree: str | None = None
    conflict: Record = {}  # noqa: RUF012
    """If the last integration met one."""


class Decision(NamedTuple):
    decision: object = None
    feedback: object = ""
    commit: Commit = Commit()
    """The aggregate that was judged."""


class Graph(NamedTuple):
    """The graph as the implementation last gave it."""

    state: str | None = None
    """None while there is no graph."""
    bound: int = 0
    """The `maxConcurrency` that it was defined with."""
    subtasks: Mapping[str, Subtask] = {}
    """In the order of their ids."""
    base: Commit = Commit()
    aggregate: Aggregate = Aggregate()
    review: Decision = Decision()
    """The latest."""
    record: Record = {}  # noqa: RUF012
    """The JSON that all this was read from."""

    @property
    def states(self) -> dict[str, str]:
        return {name: each.state for name, each in self.subtasks.items()}

    @property
    def is_open(self) -> bool:
        return self.state not in (APPROVED, STOPPED)

    def those(self, *states: str) -> list[str]:
        """The subtasks that are in one of these states."""
        return [name for name, each in self.subtasks.items() if each.state in states]

    def named_by(self, subtask: str | None) -> list[str]:
        """An operation names one subtask, or else all of them."""
        return [subtask] if subtask else list(self.subtasks)


def graph_of(
    record: Record,
    needs: Mapping[str, Sequence[str]],
    bound: int,
    commit: Callable[[object], Commit] = Commit,
    locate: Callable[[str], str] = str,
) -> Graph:
    """Read a reply's `graph`, or a stored one. `commit` tells what git says of one, and `locate` resolves a path."""

    def worktree(holder: Record) -> str | None:
        return locate(path) if isinstance(path := holder.get("worktreePath"), str) else None

    def subtask(each: Record) -> Subtask:
        return Subtask(
            each["state"],
            tuple(sorted(needs[each["id"]])),
            commit(each.get("implementationCommit")),
            worktree(each),
            len(each.get("evidence", [])),
        )

    made, review = record.get("integration") or {}, record.get("review") or {}
    return Graph(
        record["state"],
        bound,
        {each["id"]: subtask(each) for each in sorted(record["subtasks"], key=lambda each: each["id"])},
        commit(record.get("baseCommit")),
        Aggregate(commit(made.get("aggregateCommit")), worktree(made), made.get("conflict") or {}),
        Decision(review.get("decision"), review.get("feedback", ""), commit(review.get("integrationCommit"))),
        record,
    )


def states_in(record: Record) -> dict[str, str]:
    return {each["id"]: each["state"] for each in record["subtasks"]}


def state_of(subtask: str) -> Part:
    return ("graph", "subtasks", subtask, "state")


Report = Literal[
    "head", "invented", "tree", "base", "stray", "stranger", "other", "other-graph", "late-key", "late-body"
]
"""What a completion says. Only `head` is honest; `completion` explains the rest."""


class Agent(NamedTuple):
    """A subtask's agent, and what it has really done."""

    is_alive: bool = False
    directory: str | None = None
    """Where it was last started."""
    orders: frozenset[tuple[str, str]] = frozenset()
    """The id and the time of each `IMPLEMENT` that it has been sent."""
    round: int = 1
    """As its last `IMPLEMENT` gave it."""
    wrote: Marks = frozenset()
    """Its own marks, in all its commits."""
    holds: Marks = frozenset()
    """All the marks on its branch."""
    uncommitted: tuple[str, ...] = ()
    """Files that were saved in its worktree, and not committed."""
    reports: tuple[Report, ...] = ()
    """Those since its last dispatch."""
    has_reported: bool = False
    """In any round."""
    honest: Mapping[str, Marks] = {}
    """The commits of its honest reports, in any round, each with the marks that it adds to the commit before."""
    only_adds: bool = True
    """Whether each of its commits adds a file that is its own, and none is a merge."""

    @property
    def has_news(self) -> bool:
        """Whether an implementation may find, whenever it looks, that the subtask has come to an end."""
        return bool(self.reports) or not self.is_alive


class Stored(NamedTuple):
    """The graph's file."""

    record: Record | None = None
    problem: str | None = None
    """Why there is no record, or where it does not fit the schema `graph/record`."""


class Past(NamedTuple):
    """What no file says. The chapter `past` keeps it."""

    aggregate: Aggregate | None = None
    """The last integration that succeeded, until its worktree is cleaned up or a subtask moves."""
    tampered: str | None = None
    """The file that someone has written in the aggregate's worktree, until an aggregate is made without it."""
    restored: str | None = None
    """The aggregate's worktree, if a cleanup kept it and it has just been made clean again."""
    tried_integrating: bool = False
    has_integrated: bool = False
    reworkable: frozenset[str] = frozenset()
    """The subtasks whose present commit was sent back, by a review or by a conflict."""
    resumed: frozenset[str] = frozenset()
    reworked: frozenset[str] = frozenset()
    """Those of them that had succeeded."""
    is_resumed: bool = False
    """Whether a subtask has been reopened since the whole graph was last stopped."""
    released: bool | None = False
    """Whether the user has opened the gate. None once it is not known whether it should be open."""
    journaled: Mapping[str, int] = {}
    """How many of each subtask's events are accounted for."""


class Bystander(NamedTuple):
    """Another graph in the same repository, which no operation names. One of its subtasks has been dispatched."""

    states: Mapping[str, str] = {}
    directory: str | None = None
    """Where that subtask's agent was started."""
    is_at_work: bool = False
    """Whether the agent is alive, and its worktree is there."""


Found = Literal["worktree", "other", "saved"]
"""`saved` is an uncommitted file that has gone, and whose text is under the bus or in a commit that a ref keeps."""


class State(NamedTuple):
    graph: Graph = Graph()
    agents: Mapping[str, Agent] = {}
    """By subtask."""
    stored: Stored = Stored()
    journal: Mapping[str, tuple[object, ...]] | None = None
    """The states that each subtask's events say it went to. None without the `events` profile."""
    mail: frozenset[str] = frozenset()
    """The types of the messages on the project's bus."""
    paths: Mapping[str, Found] = {}
    """What is at each path that the state names, if anything is."""
    root: str = ""
    """The directory of the user's checkout."""
    checkout: Mapping[str, object] = {}
    """Its HEAD, its branch, its index, its files, the uncommitted and untracked ones too, and the stash."""
    published: tuple[str, ...] = ()
    """Every tag, every push, and any move of `main`, which is not the user's current branch."""
    midway: tuple[str, ...] = ()
    """The linked worktrees in which git is in the middle of a merge, a pick or a rebase."""
    gate: bool | None = None
    """Whether `release check` passes. None without the `release` capability."""
    past: Past = Past()
    bystander: Bystander | None = None

    @property
    def may_dispatch(self) -> bool:
        """To resume one subtask of a stopped graph is enough, whatever state the graph then gives for itself."""
        return self.graph.is_open or (self.graph.state == STOPPED and self.past.is_resumed)

    @property
    def verified(self) -> dict[str, Marks]:
        """The marks in the commit of each subtask that has succeeded on an honest report."""
        return {
            name: each.commit.holds
            for name, each in self.graph.subtasks.items()
            if each.state == SUCCEEDED and each.commit.named in self.agents[name].honest
        }

    @property
    def sound_record(self) -> Record | None:
        """The stored record, if it fits the schema and agrees with the reply. A reply need not give all of it."""
        record = None if self.stored.problem else self.stored.record
        return record if record and states_in(record) == self.graph.states else None

    def with_agent(self, name: str, agent: Agent) -> "State":
        return self._replace(agents={**self.agents, name: agent})
