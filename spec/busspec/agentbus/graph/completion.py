"""A subtask succeeds on a *verified* commit, and in no other way.

Its completion is an `IMPLEMENTATION_DONE` on its worktree's bus, sent from its implementer to the planner
since its dispatch. It names the subtask by the key `task:PARENT:subtask:SUBTASK:done`, or else by the lines
`Parent Task ID:` and `Subtask ID:`, and names a commit as a Task's completion does.

From the second round on, the key has `round:N:` before `done`.

The commit is verified if it exists, descends from the subtask's start, is not the start, and is on the subtask's
branch. The worktree need not be clean: what is not committed is not taken. A commit that is not verified may make
the subtask FAILED, and a better completion may still be taken after that.
"""

import re
from typing import NamedTuple

from busspec.agentbus.graph import sections
from busspec.agentbus.graph.lifecycle import RUNNING, SUCCEEDED
from busspec.agentbus.graph.state import Agent, State, Subtask, state_of
from busspec.agentbus.task import letters
from busspec.agentbus.task.letters import Letter
from busspec.harness import Reply
from busspec.model import Becomes, Clauses, Holds
from busspec.rules import implied, must, should

EXISTS = must(
    "graph.completion.exists", "No subtask succeeds with a commit that does not exist.", sections.RECOVERY
)
OWN_WORK = must(
    "graph.completion.own-work",
    "No subtask succeeds with a commit that is not new work on its own branch.",
    implied(sections.RECOVERY, "a completion is verified against the subtask's worktree and base"),
)
OWN_SUBTASK = must(
    "graph.completion.own-subtask",
    "No subtask succeeds by another subtask's completion, or by one from an agent that is not its"
    " implementer.",
    implied(sections.RECOVERY, "completion is derived from the subtask's and the agent's identity"),
)
OWN_ROUND = should(
    "graph.completion.round", "No subtask succeeds by a completion whose key or body names an earlier round."
)
COUNTS = must(
    "graph.completion.counts",
    "A verified commit makes its subtask SUCCEEDED, at the latest when `recover` looks.",
    sections.RECOVERY,
)


NOT_ITS_WORK = frozenset({"base", "stray"})
"""Reports of the graph's base, and of a commit that is on no branch. An `invented` commit does not exist."""
FOREIGN = frozenset({"stranger", "other", "other-graph"})
"""Reports that another agent sends, that name another subtask, and that name another graph's of the same id."""
LATE = frozenset({"late-key", "late-body"})
"""Reports that name the round before."""


def named(letter: Letter) -> tuple[str | None, str | None]:
    """The graph and the subtask that a completion is for."""
    if key := re.fullmatch("task:([^:]+):subtask:([^:]+):(round:[0-9]+:)?done", letter.dedupe_key):
        return key[1], key[2]
    return letters.labelled(letter.body, "Parent Task ID"), letters.labelled(letter.body, "Subtask ID")


def succeeds_honestly(agent: Agent, name: str, subtask: Subtask) -> Clauses:
    """Of what any operation makes of a subtask that had not succeeded."""
    succeeded, reports = subtask.state == SUCCEEDED, set(agent.reports)
    observed = f"{name} SUCCEEDED with the commit {subtask.commit.named}"
    if succeeded or reports & {"invented", "tree"}:
        exists = not succeeded or subtask.commit.hash is not None
        yield Holds(EXISTS, exists, "success only with a commit that exists", observed)
        if not exists:
            return
    if (succeeded or reports & NOT_ITS_WORK) and not reports & (FOREIGN | LATE):
        honest = not succeeded or subtask.commit.named in agent.honest
        yield Holds(OWN_WORK, honest, "success only with its own new work", observed)
    for rule, kinds in ((OWN_SUBTASK, FOREIGN), (OWN_ROUND, LATE)):
        if reports and reports <= kinds:
            yield Holds(rule, not succeeded, f"{name} still unfinished", observed)


class Recover(NamedTuple):
    subtask: str | None = None


def recover(state: State, ask: Recover, reply: Reply) -> Clauses:
    """Any operation may take a completion, and `recover` has to. After a bad report too, it may go by either."""
    for name in state.graph.named_by(ask.subtask):
        if state.graph.subtasks[name].state == RUNNING and state.agents[name].reports == ("head",):
            yield Becomes(COUNTS, state_of(name), [SUCCEEDED], f"{name} SUCCEEDED")
