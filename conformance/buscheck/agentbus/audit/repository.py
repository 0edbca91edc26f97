"""What git says of the commits that a bus names."""

import os
import subprocess
from pathlib import Path

from busspec.agentbus.audit.facts import Repository, Stored
from busspec.agentbus.queue import layout


class Away(Exception):
    """Why the bus cannot be held against a repository."""


def around(top: Path, bus: Stored, hashes: set[str]) -> Repository:
    root, asked = top.absolute().parent, sorted(hashes)
    if top.resolve().name != layout.BUS or not (root / ".git").exists():
        raise Away("the bus is not in a repository")
    listed = _git(root, "cat-file", "--batch-check", given="".join(f"{each}^{{commit}}\n" for each in asked))
    answers = listed.stdout.splitlines()
    if listed.returncode or len(answers) != len(asked):
        raise Away(f"git failed: {listed.stderr.strip().partition(chr(10))[0]}")
    known = {each for each, answer in zip(asked, answers, strict=True) if not answer.endswith(" missing")}
    paths = [str(each.get("path")) for task in bus.tasks.values() if task for each in task["evidence"]]
    if not known and not any(path.startswith(f"{top.resolve()}/") for path in paths):
        raise Away("this repository has none of them, so the bus may come from another")

    def descends(commit: str, ancestor: str) -> bool:
        return _git(root, "merge-base", "--is-ancestor", ancestor, commit).returncode != 1

    return Repository(known, descends)


def _git(root: Path, *arguments: str, given: str = "") -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # A partial clone would fetch what it lacks. The empty list of protocols stops a git older than 2.44 too.
    environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    try:
        return subprocess.run(
            ["git", *arguments], cwd=root, env=environment, input=given, capture_output=True, errors="replace"
        )
    except FileNotFoundError:
        raise Away("git is not on PATH") from None
