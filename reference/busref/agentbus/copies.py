"""A bus that was copied out of its repository, as for a bug report. It is only ever read.

Its Sessions and worktrees are the original's, so only what is stored is shown: no Host is asked, and no git.
"""

import os
from contextlib import suppress

from busref.agentbus import repository
from busref.agentbus.store import Store
from busspec.agentbus import records
from busspec.agentbus.queue import layout
from busspec.refusal import Refused


class Copy(Store):
    def __init__(self, directory: str) -> None:
        super().__init__(repository.Repository(os.path.dirname(directory), os.devnull, is_copy=True))
        self.directory = directory

    def names(self, relative: str) -> list[str]:
        """Archives and git leave out empty directories. One from a stranger may hold links to anywhere."""
        return super().names(relative) if self._is_there(relative) else []

    def read(self, relative: str, limit: int = records.MAX_BYTES + 1) -> bytes | None:
        self._is_there(os.path.dirname(relative))
        return super().read(relative, limit)

    def _is_there(self, relative: str) -> bool:
        path = os.path.normpath(os.path.join(self.directory, relative))
        if os.path.realpath(path) != path:
            raise Refused("unsafe-path", f"{path} is reached through a symbolic link")
        return os.path.lexists(path)


def find(root: str) -> Copy | None:
    """The copy that `--root` names: the bus itself, under any name, or the directory that holds it.

    With no `--root`, a repository's own bus comes first.
    """
    if not os.path.isdir(root or "."):
        return None
    directory = os.path.realpath(root or ".")
    bus = directory if _is_bus(directory) else f"{directory}/{layout.BUS}"
    top, name = os.path.split(bus)
    if (name == layout.BUS and os.path.lexists(f"{top}/.git")) or not _is_bus(bus):
        return None
    return Copy(bus) if root or not _is_in_a_repository(directory) else None


def _is_bus(directory: str) -> bool:
    if os.path.basename(directory) == layout.BUS:
        return os.path.isdir(directory)
    with suppress(OSError):
        match Copy(directory).record(layout.CONFIG):
            case {"version": _, "agents": [{"id": _, "adapter": _}, *_]}:
                return True
    return False


def _is_in_a_repository(directory: str) -> bool:
    try:
        repository.locate(directory)
    except Refused:
        return False
    return True
