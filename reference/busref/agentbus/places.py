"""The bus that a command's `--root` names: that of a git work tree, or a copy."""

import os

from busref.agentbus import repository
from busref.agentbus.store import Store
from busref.arguments import Flag
from busspec.refusal import Refused

ROOT = Flag("root", "a directory in the repository, or a copy of a bus (default: .)", is_path=True)


def copy_at(root: str) -> Store | None:
    if os.path.lexists(os.path.join(root, ".git")):
        return None
    if not os.path.isabs(root):
        _require_working_directory()
    from busref.agentbus import copies

    return copies.find(root)


def _require_working_directory() -> None:
    try:
        os.getcwd()
    except FileNotFoundError:  # as in a subtask's worktree, after its cleanup
        raise Refused("no-repository", "the current directory has been deleted") from None


def to_read(root: str) -> Store:
    return copy_at(root) or Store(repository.locate(root or "."))


def to_change(root: str) -> str:
    """The directory for `Bus`, `Tasks` or `Graphs`."""
    if copy := copy_at(root):
        raise Refused(
            "no-repository",
            f"{copy.directory} is a bus outside its repository, so it can only be read: by status, messages,"
            " agent-list, events, task list, task status, task graph-status, session list and session status",
        )
    return root or "."
