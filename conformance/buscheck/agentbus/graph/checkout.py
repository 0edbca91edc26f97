"""The user's checkout, with every kind of unfinished work in it, and the marks that tell whose work is where.

Every line of every file in a trial is a list of *marks*, and each edit adds one that no other has. So the
marks in a commit say whose work it holds, however an implementation merged, picked or squashed.
"""

import subprocess
from pathlib import Path

from buscheck.agentbus import workspace
from buscheck.agentbus.project import Project
from buscheck.agentbus.workspace import git
from busspec.agentbus.queue import layout

SHARED_FILE = "shared.txt"
"""It has one line, so two subtasks that edit it without seeing each other's edit conflict."""

UNFINISHED_OPERATIONS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


def ask(directory: Path, *arguments: str) -> str | None:
    """Git's answer, or None if it refuses."""
    try:
        return git(directory, *arguments)
    except (subprocess.CalledProcessError, NotADirectoryError):
        return None


class Checkout:
    def __init__(self, project: Project) -> None:
        self.root = project.root
        self._project = project
        self._marks: dict[str, frozenset[str] | None] = {}
        self._commits = 0
        for name in (SHARED_FILE, "edited.txt", "staged.txt"):
            (self.root / name).write_text("base\n")
        git(self.root, "add", ".")
        git(self.root, "commit", "--quiet", "--message", "Base")
        (self.root / "edited.txt").write_text("stashed\n")
        git(self.root, "stash", "--quiet")
        (self.root / "staged.txt").write_text("staged\n")
        git(self.root, "add", "staged.txt")
        for name in ("edited.txt", "staged.txt", "untracked.txt"):
            (self.root / name).write_text("uncommitted\n")
        self._seen = self._look()

    def move_on(self) -> None:
        """The user commits something of their own, and leaves the rest as it is."""
        self._commits += 1
        (self.root / "later.txt").write_text(f"later.{self._commits}\n")
        git(self.root, "add", "later.txt")
        git(self.root, "commit", "--quiet", "--message", "Later", "later.txt")
        self._seen = self._look()

    def changes(self) -> list[str]:
        """What differs since the last look. The index is compared by its entries: reading it refreshes it."""
        before, self._seen = self._seen, self._look()
        return sorted(part for part in before | self._seen if before.get(part) != self._seen.get(part))

    def _look(self) -> dict[str, object]:
        own = self.root / ".git"
        files = workspace.snapshot(self.root, (".git", layout.BUS)).files
        stashes = own / "logs/refs/stash"
        return {
            "HEAD": (own / "HEAD").read_bytes(),
            "the current branch's commit": ask(self.root, "rev-parse", "HEAD"),
            "the index": ask(self.root, "ls-files", "--stage"),
            "the stash": stashes.read_bytes() if stashes.exists() else None,
            **{f"the file {path}": file for path, file in files.items()},
        }

    def marks(self, commit: object) -> frozenset[str] | None:
        """None if there is no such commit."""
        if not isinstance(commit, str) or not commit.isalnum():
            return None
        if self._marks.get(commit) is None:
            lines = ask(self.root, "grep", "-h", "-e", "", f"{commit}^{{commit}}", "--")
            self._marks[commit] = None if lines is None else frozenset(lines.split())
        return self._marks[commit]

    def unfinished_operations(self) -> list[str]:
        homes = [self.root / ".git", *self.root.glob(".git/worktrees/*")]
        return [
            f"{home / name}" for home in homes for name in UNFINISHED_OPERATIONS if (home / name).exists()
        ]
