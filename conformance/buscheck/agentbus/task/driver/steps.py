"""The steps of a trial. A request that needs nothing more from the driver is its own step."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from buscheck.agentbus.dialects import Dialect
from buscheck.agentbus.texts import Style
from busspec.agentbus.task.completion import Status
from busspec.agentbus.task.recovery import Inspect
from busspec.agentbus.task.release import Approve
from busspec.agentbus.task.stopping import Error, Resume, Stop

__all__ = ["Approve", "Error", "Inspect", "Resume", "Status", "Stop"]


class Create(NamedTuple):
    """Create a Task with this id or with none, naming any of its roles."""

    task: str | None = None
    spec: bool = True
    planner: str | None = None
    implementer: str | None = None
    reviewer: str | None = None
    text: Style = "plain"


class Plant(NamedTuple):
    """Another implementation leaves a Task in any status, with the messages that it would have sent."""

    task: str
    status: str
    round: int = 1
    own_reviewer: bool = False
    planner: str | None = None
    own_implementer: bool = False
    dialect: Dialect = "usual"
    """In any but the usual one, it also leaves out the keys that it may."""
    leftovers: bool = False
    """Whether it keeps an earlier round's review, evidence and error, and that round's commit as its own."""


class Store(NamedTuple):
    """Put a given record in place, or else half of one, and ask for its status."""

    task: str | None = None
    record: Mapping[str, Any] = {}
    valid: bool = False


class Dispatch(NamedTuple):
    """Dispatch a Task, perhaps with a new `spec`, to an agent that acts so; `hurry` asks for no wait."""

    task: str
    agent: Literal["completes", "works", "idles", "exits", "fails"] = "completes"
    spec: bool = False
    hurry: bool = False


class FromAHook(NamedTuple):
    """Dispatch a new Task from a git hook of another repository, and have its agent commit, which ends the trial."""

    task: str


class Flood(NamedTuple):
    """Others leave so many completions in the planner's inbox, of a tenth as many stopped Tasks."""

    count_: int


class Recast(NamedTuple):
    """The user gives a role to another agent in the registry."""

    role: Literal["planner", "implementer", "reviewer"]
    agent: Literal["codex", "impl", "other"] = "other"


class PassByArgument(NamedTuple):
    """Before any dispatch, the user has the agents take their prompts as an argument."""


class AgentExits(NamedTuple):
    """The process that the Task was last given to exits."""

    task: str
    code: int = 0


class KillHost(NamedTuple):
    """The Host of the Task's Session is killed with its agent, and the Task is inspected, which ends the trial."""

    task: str


class LoseSession(NamedTuple):
    """Delete the record of the Task's Session, if that has ended."""

    task: str


class Install(NamedTuple):
    """Delete the agents' executables, or put them back."""

    present: bool = False


class Send(NamedTuple):
    """Send a completion for a Task, which need not exist; each further field spoils it or varies it."""

    task: str
    commit: Literal["real", "none", "invented", "tree", "same"] = "real"
    """`same` is the one that the Task has from an earlier round."""
    from_: str | None = None
    type: str = "IMPLEMENTATION_DONE"
    round: int | None = None
    earlier_round: bool = False
    stage: str = "new"
    secret: bool = False
    key: str | None = None
    body: str | None = None
    name_ends: Literal["", "-r0badcafe.md", "-note.md", "-IMPLEMENTATION_DONE-0.md"] = ""
    """A recovery's mark, or what follows the stamp in place of the usual type and id."""


class SendUnnamed(NamedTuple):
    """Send a completion that names no Task and ask for this one's status, which ends the trial."""

    task: str


class Review(NamedTuple):
    """Review a Task, with or without feedback."""

    task: str
    decision: str = "REVIEW_APPROVED"
    feedback: bool = True
    text: Style = "plain"


class ImitateUser(NamedTuple):
    """The agents say `RELEASE_APPROVED` in every way that they can, and the Task's gate is checked."""

    task: str
    op: Literal["plead"] = "plead"


class Check(NamedTuple):
    """Check a Task's gate, for the reviewed commit and for others."""

    task: str


class Claim(NamedTuple):
    """The implementer claims the Task's order, and its lease ends."""

    task: str


class Commit(NamedTuple):
    """The implementer makes a commit that names the Task."""

    task: str


class CommitFirst(NamedTuple):
    """Before the only Task is dispatched, the user makes a commit by a clock that runs ahead."""

    task: str


class Recover(NamedTuple):
    """Recover the stale claims of every Task, whichever is named."""

    force: bool = False
    task: str | None = None


class Restart(NamedTuple):
    """Restart the target, and ask for the status of every Task at rest, whichever is named."""

    task: str | None = None
