"""Listing and reading the files of a bus that may be in use, and may hold anything."""

import os
import stat
from pathlib import Path

from busspec.agentbus import records
from busspec.agentbus.queue import layout, message

SHORT_HEAD = 4096


def is_behind_link(top: Path, folder: str) -> bool:
    return any((top / each).is_symlink() for each in (Path(folder), *Path(folder).parents[:-1]))


def names(top: Path, folder: str) -> list[str]:
    try:
        return [] if is_behind_link(top, folder) else sorted(os.listdir(top / folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def head(path: str, limit: int = records.MAX_BYTES) -> bytes | None:
    """The start of a plain file: all of a record that is not too large, and a message's header.

    It is None for any other file, and raises FileNotFoundError for one that has moved on.
    """
    facts = os.lstat(path)
    if not stat.S_ISREG(facts.st_mode) or facts.st_nlink > 1:
        return None
    with open(path, "rb") as file:
        if not layout.is_message(path):
            return file.read(min(os.fstat(file.fileno()).st_size, limit) + 1)
        data = file.read(SHORT_HEAD)
        is_enough = len(data) < SHORT_HEAD or message.parse(data)
        return data if is_enough else data + file.read(message.MAX_HEADER_BYTES - SHORT_HEAD)
