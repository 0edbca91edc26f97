"""Finding the git work tree that a bus belongs to."""

import os
from typing import NamedTuple

from busspec.agentbus.queue import layout
from busspec.refusal import Refused


class Repository(NamedTuple):
    root: str
    exclude_file: str
    is_copy: bool = False
    """Whether it is only the directory that holds a copy of a bus."""


def locate(directory: str) -> Repository:
    if not os.path.isdir(directory):
        raise Refused("no-repository", f"{directory} is not a directory")
    if _has_own_bus(directory):
        root = os.path.realpath(directory)
        return Repository(root, os.path.realpath(f"{root}/.git/info/exclude"))
    lines = _git(["-C", directory, "rev-parse", "--show-toplevel", "--git-path", "info/exclude"], directory)
    if len(lines) != 2:
        raise Refused("no-repository", f"the path of the repository at {directory} has a line break in it")
    return Repository(lines[0], os.path.realpath(os.path.join(directory, lines[1])))


def _has_own_bus(directory: str) -> bool:
    """Whether this is plainly the top of one of the user's repositories, where git has placed a bus before.

    That is where agents work, and asking git again would take a twentieth of each of their commands' time.
    """
    paths = (directory, f"{directory}/.git", f"{directory}/.git/HEAD", f"{directory}/{layout.BUS}")
    try:
        return all(os.stat(path).st_uid == os.geteuid() for path in paths)
    except OSError:
        return False


def _git(arguments: list[str], directory: str) -> list[str]:
    from busspec.agentbus.environment import without_repository

    # Importing subprocess would take a fifth of a whole command's time.
    output, output_end = os.pipe()
    errors, errors_end = os.pipe()
    with open(output, "rb") as stdout, open(errors, "rb") as stderr:
        try:
            streams = [(os.POSIX_SPAWN_DUP2, output_end, 1), (os.POSIX_SPAWN_DUP2, errors_end, 2)]
            environment = without_repository(os.environ)
            pid = os.posix_spawnp("git", ["git", *arguments], environment, file_actions=streams)
        except FileNotFoundError:
            raise Refused("no-repository", "git is not on PATH") from None
        finally:
            os.close(output_end)
            os.close(errors_end)
        # The answer is two paths, which fit the pipe while the complaint is being read.
        complaint, answer = os.fsdecode(stderr.read()), os.fsdecode(stdout.read())
    if os.waitpid(pid, 0)[1] != 0:
        raise Refused(
            "no-repository", f"{directory} is not in a git work tree: {' '.join(complaint.split())}"
        )
    return answer.split("\n")[:-1]
