"""The repositories inside a worktree.

A submodule of a linked worktree is a clone of its own, which git deletes with that worktree. So the branch keeps the
hash of a commit that was made in the submodule, and nothing keeps the commit.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from busref.agentbus import git

GITLINK = "160000 "


def uncommitted(directory: str) -> Iterator[str]:
    """The paths with uncommitted work, in submodules too, whatever their settings would hide."""
    yield from (
        line[3:]
        for line in git.run(
            directory,
            *("--no-optional-locks", "status", "--porcelain"),
            *("--untracked-files=normal", "--ignore-submodules=dirty"),
        ).splitlines()
    )
    for entry in git.run(directory, "ls-files", "--stage", "-z").split("\0"):
        if entry.startswith(GITLINK):
            name = entry.partition("\t")[2]
            inner = f"{directory}/{name}"
            if _is_checked_out(inner):
                yield from (f"{name}/{path}" for path in uncommitted(inner))
            elif os.path.isdir(inner) and os.listdir(inner):  # git overlooks these files
                yield f"{name}/"


def _is_checked_out(directory: str) -> bool:
    has_git = not os.path.islink(directory) and os.path.lexists(f"{directory}/.git")
    return has_git and git.attempt(directory, "rev-parse", "--show-toplevel").output == directory


def embedded(directory: str) -> list[str]:
    """The `.git` directories of the repositories that were cloned or begun anywhere in a tree."""
    found = []
    for parent, folders, _ in os.walk(directory):
        if ".git" in folders:
            folders.remove(".git")
            found += [] if os.path.islink(f"{parent}/.git") else [f"{parent}/.git"]
    return found


def repositories(directory: str) -> list[str]:
    """Git's directories at or under this one. Those of nested submodules lie inside each other."""
    return [
        str(head.parent) for head in Path(directory).glob("**/HEAD") if (head.parent / "objects").is_dir()
    ]


def has_commits_of_its_own(repository: str) -> bool:
    """Whether it has a commit that no remote is known to have, or cannot say."""
    # Git would refuse to start in a repository whose configured work tree is gone.
    place = (f"--git-dir={repository}", f"--work-tree={repository}")
    said = git.attempt(repository, *place, "rev-list", "-1", "--all", "--reflog", "--not", "--remotes")
    return bool(said.status or said.output)


def forget_work_tree(repository: str) -> None:
    """Afterwards it can be fetched from, wherever it is put."""
    git.attempt(os.sep, "config", "--file", f"{repository}/config", "--unset", "core.worktree")
