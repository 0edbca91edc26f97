"""A request may come from a git hook of another repository, such as one that hands a Task to a second project.

The runtime then inherits the variables that `environment` lists. They name the hook's repository, which has no part
in the Task. The request may be refused.
"""

from collections.abc import Sequence

from busspec.model import Clauses, Holds
from busspec.rules import should

RUNTIME = should(
    "task.hook.runtime",
    "Dispatching a Task from a git hook of another repository, with `GIT_DIR` set, changes nothing in that repository.",
)
AGENT = should(
    "task.hook.agent",
    "The agent of a Task that is dispatched from a git hook of another repository commits in the Task's own.",
)


def dispatch(changed: Sequence[str]) -> Clauses:
    """`changed` are the files of the hook's repository that differ afterwards."""
    yield Holds(
        RUNTIME, not changed, "the hook's repository as it was", f"a change to {', '.join(changed[:4])}"
    )


def agent_commits(changed: Sequence[str], is_in_the_project: bool) -> Clauses:
    """The agent that this dispatch started has run `git commit`."""
    seen = f"a change to {', '.join(changed[:4])} in the hook's repository" if changed else "no commit"
    yield Holds(AGENT, is_in_the_project and not changed, "a commit in the Task's repository alone", seen)
