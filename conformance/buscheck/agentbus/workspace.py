"""Scratch repositories, and reading what a target has left in one."""

import os
import re
import stat
import subprocess
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from buscheck.engine.profile import Finding, Inspection, Validator
from buscheck.errors import NoVerdict
from busspec.agentbus import records
from busspec.agentbus.queue import layout


def git(root: Path, *arguments: str) -> str:
    """Run git apart from the user's own settings and repository."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    try:
        done = subprocess.run(["git", *arguments], cwd=root, env=environment, capture_output=True, check=True)
    except FileNotFoundError:
        raise NoVerdict("the .agent-bus profiles need git on PATH") from None
    return os.fsdecode(done.stdout).strip()


@cache
def lacking_git(*least: int) -> str | None:
    """Why the git on PATH will not do, if it is older than this."""
    said = git(Path(os.sep), "--version")
    found = tuple(int(part) for part in re.findall("[0-9]+", said)[: len(least)])
    return (
        f"this needs git {'.'.join(map(str, least))} or later, and PATH has {said}" if found < least else None
    )


def new_repository(root: Path) -> Path:
    root.mkdir(exist_ok=True)
    git(root, "init", "--quiet", "--template=", "--initial-branch=main")
    return root


class File(NamedTuple):
    data: bytes
    """For a symbolic link, where it points."""
    plain: bool


class Snapshot(NamedTuple):
    """Everything under a directory, by relative path."""

    files: dict[str, File]
    directories: set[str]


def snapshot(directory: Path, leaving_out: tuple[str, ...] = ()) -> Snapshot:
    """Read a tree, following no link. `leaving_out` names directories, relative to it, not to enter."""
    taken = Snapshot({}, set())
    pending = [""] if directory.is_dir() and not directory.is_symlink() else []
    while pending:
        parent = pending.pop()
        try:
            with os.scandir(f"{directory}/{parent}") as entries:
                listed = list(entries)
        except FileNotFoundError:  # something may still be at work in the tree
            continue
        for entry in listed:
            path = parent + entry.name
            if entry.is_dir(follow_symlinks=False):
                taken.directories.add(path)
                pending += [] if path in leaving_out else [f"{path}/"]
            elif file := _read(entry):
                taken.files[path] = file
    return taken


def restore(taken: Snapshot, directory: Path) -> None:
    """Write a snapshot of plain files over whatever is there."""
    for folder in sorted(taken.directories):
        (directory / folder).mkdir(exist_ok=True)
    for path, file in taken.files.items():
        (directory / path).write_bytes(file.data)


def outline(directory: Path) -> tuple[bytes, ...]:
    """A tree less its stamps, ids and pids, so that what two trials have left can be compared."""
    files, directories = snapshot(directory)
    entries = [
        *map(os.fsencode, directories),
        *(os.fsencode(path) + b"\0" + files[path].data for path in files),
    ]
    return tuple(sorted(re.sub(rb"[0-9a-f]{4,}|[0-9]+", b"#", each) for each in entries))


def _read(entry: os.DirEntry[str]) -> File | None:
    try:
        facts = entry.stat(follow_symlinks=False)
        if not stat.S_ISREG(facts.st_mode):
            return File(os.fsencode(os.readlink(entry.path)) if entry.is_symlink() else b"", plain=False)
        with open(entry.path, "rb", buffering=0) as file:
            return File(file.readall(), plain=facts.st_nlink <= 1)
    except FileNotFoundError:
        return None


def bus_directory(path: Path) -> Path | None:
    """The bus that a user means by this path: a repository with one, the bus itself, or a copy of one."""
    if (path / layout.BUS).is_dir():
        return path / layout.BUS
    is_copy = (path / layout.CONFIG).exists() and (path / "inbox").is_dir()
    return path if path.is_dir() and (path.resolve().name == layout.BUS or is_copy) else None


def read_record(path: Path, limit: int = records.MAX_BYTES) -> bytes:
    """Enough of a stored file to show whether it is too large. Raises ValueError unless it is a regular one."""
    if path.is_symlink() or not path.is_file():
        raise ValueError("it is a link, or not a regular file")
    with open(path, "rb") as file:
        return file.read(min(path.stat().st_size, limit) + 1)


def validator(findings: Callable[[Path, Inspection], Iterable[Finding]]) -> Validator:
    """`findings` is given the bus's directory."""
    return Validator(
        lambda path: bus_directory(path) is not None,
        lambda inspection: findings(bus_directory(inspection.path) or inspection.path, inspection),
    )
