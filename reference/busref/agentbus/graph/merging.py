"""Merging commits in git's object store alone.

No worktree, index, stash, branch or hook is involved, so a conflict or a crash leaves nothing to abort. The
same two commits always give the same merge, so a retry arrives where the first attempt was going.
"""

from collections.abc import Sequence
from typing import NamedTuple

from busref.agentbus import git
from busspec.agentbus.envelope import Failure

NAME, EMAIL = "busref", "busref@invalid"


class Conflict(NamedTuple):
    name: str
    commit: str
    files: list[str]


class Merged(NamedTuple):
    tip: str
    heads: list[str]
    """The tip after each commit that merged."""
    conflict: Conflict | None


def merge_all(root: str, tip: str, commits: Sequence[tuple[str, str]]) -> Merged:
    """Merge named commits into `tip` one after another, as far as the first conflict."""
    heads: list[str] = []
    for index, (name, commit) in enumerate(commits):
        outcome = _merge(root, tip, commit, f"Merge subtask {name}")
        if isinstance(outcome, list):
            outcome = _through_a_later(root, tip, commit, commits[index + 1 :]) or outcome
        if isinstance(outcome, list):
            return Merged(tip, heads, Conflict(name, commit, outcome))
        heads.append(tip := outcome)
    return Merged(tip, heads, None)


def _through_a_later(root: str, tip: str, commit: str, later: Sequence[tuple[str, str]]) -> str | None:
    """A later subtask may have merged a commit that conflicts, and resolved that."""
    for name, holder in later:
        if git.is_ancestor(root, commit, holder):
            outcome = _merge(root, tip, holder, f"Merge subtask {name}")
            if isinstance(outcome, str):
                return outcome
    return None


def _merge(root: str, ours: str, theirs: str, message: str) -> str | list[str]:
    """The merged commit, or the files that conflict."""
    common = git.run(root, "merge-base", "--end-of-options", ours, theirs)
    if common in (ours, theirs):
        return theirs if common == ours else ours
    result = git.attempt(
        root, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs
    )
    if result.status not in (0, 1) or not result.output:
        raise Failure(
            "AGENT_RUNTIME_ERROR",
            f"git could not merge {theirs}; graphs need git 2.38 or later: {' '.join(result.errors.split())}",
            recoverable=True,
        )
    tree, *files = result.output.rstrip("\0").split("\0")
    if result.status == 1:
        return files
    times = git.run(root, "rev-list", "--no-walk", "--timestamp", ours, theirs, "--").splitlines()
    date = f"@{max(int(line.split()[0]) for line in times)} +0000"
    identity = {
        f"GIT_{who}_{what}": value
        for who in ("AUTHOR", "COMMITTER")
        for what, value in (("NAME", NAME), ("EMAIL", EMAIL), ("DATE", date))
    }
    return git.run(root, "commit-tree", tree, "-p", ours, "-p", theirs, "-m", message, environment=identity)
