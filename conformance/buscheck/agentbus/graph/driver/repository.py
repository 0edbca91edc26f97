"""The user's repository: a checkout with every kind of unfinished work in it, and what git says of it."""

import os
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from buscheck.agentbus import workspace
from buscheck.agentbus.project import Project
from buscheck.agentbus.workspace import git
from busspec.agentbus.graph.state import SHARED_FILE, Commit
from busspec.agentbus.queue import layout

UNFINISHED_OPERATIONS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
DOOMED = "old.txt"
"""A commit that lacks this file holds the mark `deleted`."""
SETTINGS = """
[status]
showUntrackedFiles = no
short = true
branch = true
[color]
ui = always
[diff]
noprefix = true
[merge]
ff = only
autoStash = true
[log]
decorate = full
abbrevCommit = true
[format]
pretty = oneline
"""


def ask_git(directory: Path, *arguments: str) -> str | None:
    """None if git refuses."""
    try:
        return git(directory, *arguments)
    except (subprocess.CalledProcessError, NotADirectoryError):
        return None


def contents(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() else None
    return None


def commit_file(directory: Path, name: str, text: str | None) -> None:
    """Commit this file alone, or with no text its deletion, or with no name nothing."""
    if text is not None:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(f"{text}\n".encode())
        git(directory, "add", "--", name)
    elif name and (directory / name).exists():
        (directory / name).unlink()
    else:
        name = ""
    message = ("--message", f"Change {name or 'nothing'}")
    git(directory, "commit", "--quiet", "--allow-empty", "--only", *message, "--", *filter(None, [name]))


@cache
def _unfinished_work() -> workspace.Snapshot:
    """The files of a project's checkout, and git's. Copying them costs less than running git."""
    with tempfile.TemporaryDirectory(prefix="buscheck-") as scratch:
        root = Project(Path(scratch), 0).root
        for name in (SHARED_FILE, "edited.txt", "staged.txt"):
            (root / name).write_text("base\n")
        (root / DOOMED).write_text("old\n")
        (root / ".gitignore").write_text("ignored.txt\n")
        git(root, "add", ".")
        git(root, "commit", "--quiet", "--message", "Base")
        (root / "edited.txt").write_text("stashed\n")
        git(root, "stash", "--quiet")
        (root / "staged.txt").write_text("staged\n")
        git(root, "add", "staged.txt")
        for name in ("edited.txt", "staged.txt", "untracked.txt", "ignored.txt"):
            (root / name).write_text("uncommitted\n")
        return workspace.snapshot(root, (layout.BUS,))


class Repository(Project):
    def __init__(self, directory: Path, patience: float) -> None:
        super().__init__(directory, patience)
        self._known: dict[str, Commit] = {}
        self._answers: dict[object, dict[str, object]] = {}
        workspace.restore(_unfinished_work(), self.root)
        git(self.root, "update-index", "-q", "--refresh")  # or every copied file would look edited

    def move_on(self, mark: str) -> None:
        """The user commits something of their own, and leaves the rest as it is."""
        (self.root / "later.txt").write_text(f"{mark}\n")
        git(self.root, "add", "later.txt")
        git(self.root, "commit", "--quiet", "--allow-empty", "--message", "Later", "later.txt")

    def checkout(self) -> dict[str, object]:
        """The index is compared by its entries: reading it refreshes it. Git is asked only if its files changed."""
        own = self.root / ".git"
        head = contents(own / "HEAD") or b""
        branch = os.fsdecode(head).removeprefix("ref:").strip()
        key = (
            head,
            *(contents(own / name) for name in (branch, "packed-refs", "reftable/tables.list", "index")),
        )
        if key not in self._answers:
            self._answers[key] = {
                "the current branch's commit": ask_git(self.root, "rev-parse", "HEAD"),
                "the index": ask_git(self.root, "ls-files", "--stage"),
            }
        files = workspace.snapshot(self.root, (".git", layout.BUS)).files
        named = {f"the file {path}": file for path, file in files.items()}
        pending = {
            "the stash": contents(own / "logs/refs/stash"),
            "an unfinished merge": [name for name in UNFINISHED_OPERATIONS if (own / name).exists()],
        }
        return {"HEAD": head, **pending, **self._answers[key], **named}

    def look_up(self, named: object) -> Commit:
        if not isinstance(named, str) or not named.isalnum():
            return Commit(named)
        if named not in self._known:
            if not (full := ask_git(self.root, "rev-parse", "--verify", "--quiet", f"{named}^{{commit}}")):
                return Commit(named)
            lines = ask_git(self.root, "grep", "--no-color", "-ah", "-e", "", full, "--") or ""
            marks = frozenset(lines.replace("\0", "").split())
            self._known[named] = Commit(
                named, full, marks - {"old"} if "old" in marks else marks | {"deleted"}
            )
        return self._known[named]

    def locate(self, path: str) -> str:
        return os.path.realpath(self.root / path.replace("\0", ""))

    def is_worktree(self, directory: str) -> bool:
        """Whether this is a linked worktree of the trial's repository, and so the suite's to write in."""
        link = os.fsdecode(contents(Path(directory, ".git")) or b"").removeprefix("gitdir:").strip()
        return bool(link) and f"{self.root}/.git/worktrees/" in self.locate(os.path.join(directory, link))

    def worktrees(self) -> list[str]:
        return [self._worktree_of(each.parent) for each in sorted(self.root.glob(".git/worktrees/*/gitdir"))]

    def _worktree_of(self, home: Path) -> str:
        return os.path.dirname(self.locate(str(home / os.fsdecode(contents(home / "gitdir") or b"").strip())))

    def unfinished_operations(self) -> tuple[str, ...]:
        """Any in the user's own checkout is a part of `checkout`."""
        homes = self.root.glob(".git/worktrees/*")
        busy = (home for home in homes if any((home / name).exists() for name in UNFINISHED_OPERATIONS))
        return tuple(map(self._worktree_of, busy))

    def has_saved(self, line: bytes) -> bool:
        """Whether a line is in a file under the bus, or in a commit that a ref or the stash keeps."""
        if any(line in file.data for file in workspace.snapshot(self.bus).files.values()):
            return True
        stashed = (ask_git(self.root, "rev-list", "--walk-reflogs", "refs/stash") or "").split()
        return bool(
            ask_git(self.root, "log", "--format=%H", "-m", "-S", line.decode(), "--glob=refs/*", *stashed)
        )
