"""The steps of a graph's trial. Those that are just a request, such as `Integrate`, are the spec's own asks.

`which` is a subtask's id, or a number that counts among those that are in the usual states for the step.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from busspec.agentbus.graph.state import Report
from busspec.agentbus.records import Record

GRAPH, OTHER_GRAPH = "task-graph", "task-graph-2"
PLANNER, IMPLEMENTER, STRANGER = "codex", "impl", "other"

Which = str | int
Edit = Literal["own", "shared", "same", "delete", "odd", "empty"]
Damaged = Literal["cut in half", "with a word for its bound", "with a number for a subtask's dependencies"]


def defined(needs: Mapping[str, Sequence[str]], bound: object, implementer: str = "antigravity") -> Record:
    """By default, its agents are those of a repository that has no bus."""
    return {
        "schemaVersion": 1,
        "maxConcurrency": bound,
        "parentTask": {"id": GRAPH, "title": "A graph", "planner": PLANNER, "reviewer": PLANNER},
        "subtasks": [
            {"id": name, "implementer": implementer, "spec": f"Write {name}.", "dependsOn": list(needed)}
            for name, needed in needs.items()
        ],
    }


class Validate(NamedTuple):
    """Validate the definition `graph`, sound or not, in a repository that starts with no bus."""

    graph: Any
    rule: str = ""
    """A note of what it is meant to show. The spec decides that by itself."""


class Create(NamedTuple):
    """Create the trial's graph from each subtask's `needs`, or else create `graph` where `validate` runs."""

    needs: Mapping[str, Sequence[str]] = {"a": []}
    bound: int = 2
    graph: Any = None
    rule: str = ""


class Damage(NamedTuple):
    """Damage the graph's record, try an operation on it, and put the record back."""

    how: Damaged = "cut in half"
    then: Literal["status", "stop"] = "status"


class Dispatch(NamedTuple):
    """Dispatch one subtask, usually a READY one, and do not wait."""

    which: Which = 0


class Run(NamedTuple):
    """Dispatch every eligible subtask, and do not wait."""


class Watch(NamedTuple):
    """Dispatch a subtask with time to wait, and have its agent fail meanwhile."""


class Work(NamedTuple):
    """An agent merges the others' work if `merging`, commits `edits`, sends its `report`, and commits `later` ones."""

    which: Which = 0
    edits: Sequence[Edit] = ["own"]
    report: Report | Literal["none"] = "head"
    later: Sequence[Edit] = []
    merging: bool = False
    naming: Literal["both", "key", "body"] = "both"
    """Where the report names its subtask."""
    namesake: Literal["", "shorter", "longer"] = ""
    """Whether the wrong agent, subtask or graph in a report has an id that is part of the right one, or holds it."""


class Crowd(NamedTuple):
    """Create a second graph like the first, whose id starts with the first's, and dispatch one of its subtasks."""


class Exit(NamedTuple):
    """An agent exits, and `recover` is run until that has been noticed."""

    which: Which = 0
    code: int = 0


class Scribble(NamedTuple):
    """Someone saves a file in a subtask's worktree, and does not commit it."""

    which: Which = 0
    work: Literal["untracked", "unstaged", "staged"] = "untracked"


class Discard(NamedTuple):
    """Someone throws away the uncommitted work in each subtask's worktree, and in an aggregate's that was kept."""


class Configure(NamedTuple):
    """The user has settings of their own for git, which change what it prints and how it merges."""


class Recover(NamedTuple):
    """Take the completions that have come, and notice the agents that have ended."""


class Stop(NamedTuple):
    """Stop one subtask, or the whole graph."""

    which: Which | None = None


class Cleanup(NamedTuple):
    """Remove the worktree of one subtask, or those of all of them and of the aggregate."""

    which: Which | None = None


class Resume(NamedTuple):
    """Resume all that failed or stopped, or one subtask, which asks for rework if it has succeeded."""

    which: Which | None = None


class Tamper(NamedTuple):
    """Someone saves a file in the aggregate's worktree, and may commit it."""

    commit: bool = False
    tracked: bool = False
    """Whether it is one that the aggregate has already."""


class Tidy(NamedTuple):
    """The user throws away their uncommitted work, so that git would let the checkout be switched or merged into."""

    detach: bool = False
    merging: bool = False
    """Whether they then begin a merge of their own, and leave it unfinished."""


class Wipe(NamedTuple):
    """Someone empties the directory of the aggregate's worktree, or of an ended subtask's, or deletes it `wholly`."""

    which: Which | None = None
    wholly: bool = False


class FromAHook(NamedTuple):
    """From a git hook, take a new graph's first subtask from dispatch to cleanup, which ends the trial."""


class Submodule(NamedTuple):
    """Someone commits in a new submodule of a subtask's worktree, and that is cleaned up, which ends the trial."""

    which: Which = 0


class Rewind(NamedTuple):
    """A subtask's branch is moved back to the base. The graph is integrated, or else approved, which ends the trial."""

    which: Which = 0


class MoveOn(NamedTuple):
    """The user commits something else in the checkout."""


class Restart(NamedTuple):
    """Restart the target, and ask how the graph stands."""
