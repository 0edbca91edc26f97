"""The worktrees of a graph.

Git looks upwards for a repository, so a command that is run in a damaged worktree would act on the user's
checkout. Nothing here runs git inside a worktree without first asking whether it is owned.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from busref import disk
from busref.agentbus import git
from busref.agentbus.graph import submodules
from busref.agentbus.repository import Repository
from busref.agentbus.store import Store, nonce
from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import record
from busspec.agentbus.queue import layout

# The user's hooks were written for the user's checkout.
NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")

DOOMED, SALVAGED = "removing", "repository"
"""What is in the evidence folder for a moment, on its way out, and what is kept there of a submodule."""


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
        if names := list(submodules.uncommitted(self.path)):
            more = " and more" * (len(names) > 8)
            raise self.conflict(f"{self.path} has uncommitted work: {', '.join(names[:8])}{more}")

    def advance(self, commit: str) -> None:
        """Check out a commit that descends from the tip. Uncommitted work is kept, or else git refuses."""
        if self.exists():
            self.require_owned()
            if commit != self.tip():  # a checkout would drop a merge that its agent has begun
                git.run(self.path, *NO_HOOKS, "checkout", "--quiet", "-B", self.branch, commit, "--")
            return
        self._store.ensure_directories(f"worktrees/{self._parent}")
        self._unregister()
        # Without --force, git refuses a branch that the user has checked out.
        git.run(
            self._store.root, *NO_HOOKS, "worktree", "add", "--quiet", "-B", self.branch, self.path, commit
        )

    def remove(self, force: bool) -> None:
        """Every refusal comes first, and then one rename takes the worktree away. A retry finishes the rest."""
        if self.exists():
            self.require_owned() if force else self.require_clean()
            if os.path.lexists(
                git.run(self.path, "rev-parse", "--path-format=absolute", "--git-path", "locked")
            ):
                raise self.conflict(f"{self.path} is locked; see `git worktree unlock`")
            disk.move(self.path, self._keepsake(DOOMED))
        self._unregister()
        for doomed in self._keepsakes(DOOMED):
            self._delete(doomed)

    def _delete(self, doomed: str) -> None:
        if os.path.lexists(bus := f"{doomed}/{layout.BUS}"):
            disk.move(bus, self._keepsake("bus"))
        for each in submodules.embedded(doomed):
            self._salvage(each)
        try:
            disk.remove(doomed)
        except OSError as error:
            raise self.conflict(
                f"cannot delete {error.filename}: {error.strerror}; delete {doomed}"
            ) from None

    def _salvage(self, directory: str) -> None:
        found = submodules.repositories(directory)
        if any(map(submodules.has_commits_of_its_own, found)):
            for each in found:
                submodules.forget_work_tree(each)
            shutil.move(directory, self._keepsake(SALVAGED))  # git's directory may be on another disk

    def salvaged(self) -> list[str]:
        """The repositories of its submodules that were kept, for commits that are nowhere else."""
        return self._keepsakes(SALVAGED)

    def set_aside(self) -> None:
        """Get a half-made worktree out of the way, deleting nothing."""
        if self.exists():
            disk.move(self.path, self._keepsake("interrupted"))

    def _keepsake(self, kind: str) -> str:
        folder = record.evidence_folder(self._parent, self._name)
        self._store.ensure_directories(folder)
        return self._store.path(f"{folder}/{kind}-{instants.stamp(self._store.now())}-{nonce()}")

    def _keepsakes(self, kind: str) -> list[str]:
        folder = self._store.path(record.evidence_folder(self._parent, self._name))
        return sorted(map(str, Path(folder).glob(f"{kind}-*"))) if os.path.realpath(folder) == folder else []

    def _unregister(self) -> None:
        for entry in self._entries():
            self._salvage(f"{entry}/modules")
        # `git worktree prune` would also forget the user's worktrees, such as one on an unmounted disk.
        if git.attempt(self._store.root, "worktree", "remove", "--force", "--force", self.path).status == 0:
            return
        # A `git worktree add` that is killed can leave an entry that git can neither read nor remove.
        for entry in self._entries():
            disk.remove(entry)

    def _entries(self) -> list[str]:
        """Git's own directories for this worktree. Each names it by an absolute path or a relative one."""
        entries = git.run(self._store.root, "rev-parse", "--path-format=absolute", "--git-path", "worktrees")
        found = []
        for link in Path(entries).glob("*/gitdir"):
            with suppress(FileNotFoundError):  # another worktree is being removed
                named = link.parent / os.fsdecode(link.read_bytes().rstrip(b"\n"))
                found += [str(link.parent)] * (os.path.normpath(named) == f"{self.path}/.git")
        return found

    def conflict(self, message: str) -> Failure:
        return Failure("WORKTREE_CONFLICT", message, recoverable=True, taskId=self._parent)
