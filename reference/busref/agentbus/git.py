"""Running git, always with an argument list, and asking it about commits."""

import os
import re
import subprocess
from typing import NamedTuple

from busspec.agentbus.environment import without_repository
from busspec.refusal import Refused


class Result(NamedTuple):
    status: int
    output: str
    """Standard output, less its last line feed."""
    errors: str


def attempt(directory: str, *arguments: str, environment: dict[str, str] | None = None) -> Result:
    """Run git in a directory, whatever comes of it. `environment` adds to this process's own."""
    done = subprocess.run(
        ["git", "-C", directory, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=without_repository(os.environ) | (environment or {}),
        check=False,
    )
    return Result(done.returncode, os.fsdecode(done.stdout).removesuffix("\n"), os.fsdecode(done.stderr))


def run(directory: str, *arguments: str, environment: dict[str, str] | None = None) -> str:
    """Git's output. If git fails, refuse with its complaint."""
    result = attempt(directory, *arguments, environment=environment)
    if result.status != 0:
        raise Refused("git-failed", f"git {' '.join(arguments)} failed: {' '.join(result.errors.split())}")
    return result.output


def resolve(directory: str, revision: str) -> str | None:
    """The full hash of the commit that any revision names now, such as `HEAD` or a branch."""
    if "\0" in revision:
        return None
    result = attempt(
        directory, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
    )
    return result.output if result.status == 0 and re.fullmatch("[0-9a-f]+", result.output) else None


def commit(directory: str, name: str) -> str | None:
    """The full hash of the commit whose hash starts with `name`. A branch can move, so it is not taken."""
    if not re.fullmatch("[0-9a-fA-F]{4,64}", name):
        return None
    full = resolve(directory, name)
    return full if full and full.startswith(name.lower()) else None


def is_ancestor(directory: str, ancestor: str, descendant: str) -> bool:
    """A commit is its own ancestor."""
    return (
        attempt(directory, "merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant).status
        == 0
    )
