"""The mail and the commits that could show a claim's work to be done, read once for any number of claims."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from busref.agentbus import git
from busref.agentbus.store import Store
from busref.agentbus.task import mail
from busspec.agentbus.queue import claiming, layout
from busspec.agentbus.task import letters
from busspec.agentbus.task.letters import Letter


class Commit(NamedTuple):
    position: int
    """In the log, which starts with the newest."""
    hash: str
    second: int
    message: str


class Evidence:
    """For one pass over a bus's claims. It reads nothing until it is asked about one."""

    def __init__(self, store: Store, agents: list[str]) -> None:
        self.store, self._agents = store, agents
        self._survey: Survey | None = None

    def about(self, claim: Letter) -> "Survey":
        if self._survey is None or not self._survey.covers(claim):  # it has been claimed since
            self._survey = Survey(self.store, self._agents, claim)
        return self._survey


class Survey:
    """What has happened since the oldest message that is claimed for a Task."""

    def __init__(self, store: Store, agents: list[str], claim: Letter) -> None:
        self._root, self._since = store.root, claim.created_at
        self._sent: dict[tuple[str, str | None], list[Letter]] = {
            (claim.recipient, letters.task_of(claim)): []
        }
        for other in claimed(store, agents):
            if task_id := letters.task_of(other):
                self._since = min(self._since, other.created_at)
                self._sent[other.recipient, task_id] = []
        for letter in mail.scan(store, agents, self._since):
            self._sent.get((letter.sender, letters.task_of(letter)), []).append(letter)
        self._log, self._outside = cache(self._read_log), cache(self._read_outside)

    def covers(self, claim: Letter) -> bool:
        return claim.created_at >= self._since and (claim.recipient, letters.task_of(claim)) in self._sent

    def sent(self, agent: str, task_id: str) -> list[Letter]:
        """What a claimant has sent about its Task."""
        return self._sent[agent, task_id]

    def commits(self, start: str, task_id: str, since: int, *, or_none: bool) -> Iterator[Commit]:
        """Those that `git log START` lists, back to an instant, and that name the Task `or_none`."""
        log = self._log(start)
        named = heapq.merge(log[task_id], log[None] if or_none else ())
        return takewhile(lambda commit: commit.second >= since // 1000, named)

    def is_before(self, start: str, commit: Commit, known: tuple[str, ...]) -> bool:
        """Whether one of these names is the hash of a commit that has this one in its history."""
        return commit.hash not in self._outside(start, known)

    def _read_log(self, start: str) -> defaultdict[str | None, list[Commit]]:
        by_task = defaultdict[str | None, list[Commit]](list)
        entries = self._walk("log", "-z", "--no-show-signature", "--format=%H %ct %B", start).split("\0")[:-1]
        for position, entry in enumerate(entries):
            full_hash, second, message = entry.split(" ", 2)
            for task_id in set[str | None](letters.ids_in(message)) or {None}:
                by_task[task_id].append(Commit(position, full_hash, int(second or 0), message))
        return by_task

    def _read_outside(self, start: str, known: tuple[str, ...]) -> set[str]:
        earlier = (f"^{commit}" for name in known if (commit := git.commit(self._root, name)))
        return set(self._walk("rev-list", start, *earlier).split())

    def _walk(self, *words: str) -> str:
        # With no commit yet git fails, and nothing is listed.
        return git.attempt(self._root, *words, f"--since=@{self._since // 1000} +0000", "--").output


def claimed(store: Store, agents: list[str]) -> Iterator[Letter]:
    for agent in agents:
        folder = layout.folder(agent, layout.PROCESSING)
        for name in claiming.in_order(store.names_if_any(folder)):
            if claim := mail.read(store, f"{folder}/{name}"):
                yield claim
