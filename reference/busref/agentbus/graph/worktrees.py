"""The worktrees of a graph.

Git looks upwards for a repository, so a command that is run in a damaged worktree would act on the user's
checkout. Nothing here runs git inside a worktree without first asking whether it is owned.
"""

import os
from pathlib import Path

from busref import disk
from busref.agentbus import git
from busref.agentbus.repository import Repository
from busref.agentbus.store import Store, nonce
from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import record

# The user's hooks were written for the user's checkout.
NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")


class Worktree:
    def __init__(self, store: Store, parent: str, name: str) -> None:
        self._store, self._parent, self._name = store, parent, name
        self.path = store.path(record.worktree(parent, name))
        self.branch = record.branch(parent, name)
        self.ref = record.ref(parent, name)
        self.bus = Store(Repository(self.path, store.repository.exclude_file), store.now)

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def tip(self) -> str | None:
        """The commit of its branch, which outlives the worktree."""
        return git.resolve(self._store.root, self.ref)

    def owned(self) -> bool:
        if os.path.realpath(self.path) != self.path or not os.path.isfile(f"{self.path}/.git"):
            return False
        said = git.attempt(self.path, "rev-parse", "--show-toplevel", "--symbolic-full-name", "HEAD")
        return said.output == f"{self.path}\n{self.ref}"

    def require_owned(self) -> None:
        if not self.owned():
            raise self.conflict(f"{self.path} is not a worktree on {self.branch}; mend it or move it away")

    def require_clean(self) -> None:
        self.require_owned()
        changes = git.run(
            self.path,
            *("--no-optional-locks", "status", "--porcelain"),
            *("--untracked-files=normal", "--ignore-submodules=none"),
        )
        if changes:
            names = [line[3:] for line in changes.split("\n")]
            more = " and more" * (len(names) > 8)
            raise self.conflict(f"{self.path} has uncommitted work: {', '.join(names[:8])}{more}")

    def advance(self, commit: str) -> None:
        """Check out a commit that descends from the tip. Uncommitted work is kept, or else git refuses."""
        if self.exists():
            self.require_owned()
            git.run(self.path, *NO_HOOKS, "checkout", "--quiet", "-B", self.branch, commit, "--")
            return
        self._store.ensure_directories(f"worktrees/{self._parent}")
        self._unregister()
        # Without --force, git refuses a branch that the user has checked out.
        git.run(
            self._store.root, *NO_HOOKS, "worktree", "add", "--quiet", "-B", self.branch, self.path, commit
        )

    def remove(self, force: bool) -> None:
        if not self.exists():
            self._unregister()
            return
        self.require_owned() if force else self.require_clean()
        if os.path.lexists(self.bus.directory):
            disk.move(self.bus.directory, self._keepsake("bus"))
        git.run(self._store.root, "worktree", "remove", *["--force"] * force, self.path)

    def set_aside(self) -> None:
        """Get a half-made worktree out of the way, deleting nothing."""
        if self.exists():
            disk.move(self.path, self._keepsake("interrupted"))

    def _keepsake(self, kind: str) -> str:
        folder = record.evidence_folder(self._parent, self._name)
        self._store.ensure_directories(folder)
        return self._store.path(f"{folder}/{kind}-{instants.stamp(self._store.now())}-{nonce()}")

    def _unregister(self) -> None:
        # `git worktree prune` would also forget the user's worktrees, such as one on an unmounted disk.
        if git.attempt(self._store.root, "worktree", "remove", "--force", "--force", self.path).status == 0:
            return
        # A `git worktree add` that is killed can leave an entry that git can neither read nor remove.
        entries = git.run(self._store.root, "rev-parse", "--path-format=absolute", "--git-path", "worktrees")
        for entry in Path(entries).glob("*/gitdir"):
            if entry.read_bytes().rstrip(b"\n") == os.fsencode(f"{self.path}/.git"):
                disk.remove(str(entry.parent))

    def conflict(self, message: str) -> Failure:
        return Failure("WORKTREE_CONFLICT", message, recoverable=True, taskId=self._parent)
