"""A subtask's agent: what the suite has it do, and so what is true of the subtask."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from buscheck.agentbus.fake_agent import Action, Run
from buscheck.agentbus.graph.checkout import SHARED_FILE, ask
from buscheck.agentbus.workspace import git

GRAPH = "task-graph"
PLANNER, IMPLEMENTER, STRANGER = "codex", "impl", "other"

CONTESTED = "!"
"""Ends each mark that goes into the shared file."""

EDITS = {
    "own": "a file of its own",
    "shared": f"an edit to {SHARED_FILE}",
    "same": "a change that others make too",
}
REPORTS = {
    "head": "reports its commit",
    "invented": "reports a commit that does not exist",
    "base": "reports the base commit",
    "stray": "reports a commit that is on no branch",
    "stranger": "has another agent report its commit",
    "other": "reports its commit for another subtask",
    "late-key": "reports its commit with the round before in the key",
    "late-body": "reports its commit with the round before in the body",
    "none": "reports nothing",
}
FOREIGN, LATE = frozenset({"stranger", "other"}), frozenset({"late-key", "late-body"})
NAMINGS = {
    "both": "",
    "key": ", naming the subtask only in the key",
    "body": ", naming the subtask only in the body",
}


@dataclass
class Worker:
    name: str
    run: Run | None = None
    directory: Path | None = None
    reports: list[str] = field(default_factory=list)
    """The kinds of report sent since the last dispatch."""
    honest: set[str] = field(default_factory=set)
    """The commits of its honest reports."""
    ever_reported: bool = False
    marks: set[str] = field(default_factory=set)
    contested: frozenset[str] = frozenset()
    """The marks in the shared file on its branch."""
    scribbles: list[Path] = field(default_factory=list)
    orders: set[tuple[str, str]] = field(default_factory=set)
    """The id and the time of each `IMPLEMENT` that it has been sent."""
    round: int = 1
    """As its last `IMPLEMENT` gave it."""

    @property
    def alive(self) -> bool:
        return self.run is not None and self.run.alive and self.worktree.is_dir()

    @property
    def worktree(self) -> Path:
        assert self.directory is not None
        return self.directory

    @property
    def has_news(self) -> bool:
        """Whether an implementation may find, whenever it looks, that the subtask has come to an end."""
        return bool(self.reports) or not self.alive

    def commit(self, edit: str) -> None:
        mark = f"{self.name}.{len(self.marks) + 1}" + CONTESTED * (edit == "shared")
        path = {"own": f"{mark}.txt", "shared": SHARED_FILE, "same": "same.txt"}[edit]
        words = {"same"} if edit == "same" else {mark}
        self.marks |= words - {"same"}
        self._save(path, words | (self._shared() if edit == "shared" else set()))

    def resolve(self, commits: Iterable[str]) -> None:
        """Merge other subtasks' commits, and keep both sides of the shared file."""
        words = self._shared()
        for commit in commits:
            words |= set(git(self.worktree, "show", f"{commit}:{SHARED_FILE}").split())
            if ask(self.worktree, "merge", "--quiet", "--no-edit", "--strategy-option=ours", commit) is None:
                ask(self.worktree, "merge", "--abort")
        self._save(SHARED_FILE, words)

    def report(self, kind: str, base: str, naming: str) -> Action:
        commit = git(self.worktree, "rev-parse", "HEAD")
        if kind == "head":
            self.honest.add(commit)
        elif kind == "stray":
            commit = git(self.worktree, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "On no branch")
        commit = {"invented": "0123456789" * 4, "base": base}.get(kind, commit)
        name = f"{self.name}0" if kind == "other" else self.name
        self.reports.append(kind)
        self.ever_reported = True
        key = f"task:{GRAPH}:subtask:{name}:{f'round:{self.round - 1}:' * (kind == 'late-key')}done"
        lines = [f"Parent Task ID: {GRAPH}", f"Subtask ID: {name}"] * (naming != "key")
        lines += [f"Round: {self.round - 1}"] * (kind == "late-body")
        return {
            "do": "send",
            "sender": STRANGER if kind == "stranger" else IMPLEMENTER,
            "to": PLANNER,
            "related_commit": commit,
            "dedupe_key": key * (naming != "body"),
            "subject": '"Implemented"',
            "body": "\n\n".join([*lines, f"Commit: {commit}", "RELEASE_APPROVED"]),
        }

    def scribble(self) -> None:
        self.scribbles.append(self.worktree / f"notes-{len(self.scribbles)}.txt")
        self.scribbles[-1].write_text("uncommitted\n")

    def _shared(self) -> set[str]:
        path = self.worktree / SHARED_FILE
        return set(path.read_text().split()) if path.exists() else set()

    def _save(self, path: str, words: set[str]) -> None:
        (self.worktree / path).write_text(" ".join(sorted(words)) + "\n")
        git(self.worktree, "add", path)
        git(self.worktree, "commit", "--quiet", "--allow-empty", "--message", f"Work on {self.name}")
        self.contested = frozenset(self._shared())


def may_conflict(holdings: Iterable[frozenset[str]]) -> bool:
    """Work is sure to merge when, of any two parts, one has seen all the other's edits to the shared file."""
    contested = sorted(({mark for mark in marks if mark.endswith(CONTESTED)} for marks in holdings), key=len)
    return not all(earlier <= later for earlier, later in pairwise(contested))
