"""The environment of the programs that a runtime starts: git, and the agents.

Git tells its hooks and aliases which repository they serve, in variables that outrank both the current directory and
`git -C`. A runtime that is started from one inherits them. If it hands them on, then a commit that is made in a
subtask's worktree, or in another project, lands on the user's branch.
"""

from collections.abc import Mapping

REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_CONFIG_PARAMETERS",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
"""Those of `git rev-parse --local-env-vars`, and the quarantine that comes with a push's object directory.

`GIT_CONFIG_COUNT` is left out. It names no repository, and it is how a container sets `safe.directory`.
"""


def without_repository(inherited: Mapping[str, str]) -> dict[str, str]:
    """A commit's hooks, which have its index, also have its date. That would become the date of all an agent's work."""
    dropped = REPOSITORY_VARIABLES | ({"GIT_AUTHOR_DATE"} if "GIT_INDEX_FILE" in inherited else set())
    return {name: value for name, value in inherited.items() if name not in dropped}
