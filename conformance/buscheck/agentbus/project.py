"""The scratch project of a trial: its repository, its bus and its agents, as the suite reads and writes them."""

import os
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import FakeAgents
from buscheck.agentbus.workspace import git
from buscheck.engine.trial import NotApplicable
from busspec.agentbus import instants, records
from busspec.agentbus.queue import claiming, layout, message, sending
from busspec.agentbus.queue.message import Draft, Parsed
from busspec.agentbus.records import Record
from busspec.agentbus.task import record

# The documents do not say whether a completion goes to the planner or the reviewer, so one agent is both.
WORKFLOW = {"planner": "codex", "implementer": "impl", "reviewer": "codex"}
AGENTS = ("codex", "impl", "other")
NAMESAKES = {"shorter": "imp", "longer": "impl-2"}
"""Agents whose ids are a part of the implementer's, and have it as a part. `Project.register` adds them."""

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
# Dated long ago, so that nothing takes it for an agent's work.
FIRST_COMMIT = f"tree {EMPTY_TREE}\n" + "".join(
    f"{role} buscheck <suite@example.invalid> 1000000000 +0000\n" for role in ("author", "committer")
)


def now() -> int:
    return time.time_ns() // 1_000_000


class Mail(NamedTuple):
    path: str
    parsed: Parsed


def records_in(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Of a folder's files, those that end in `.json`, by the rest of their names."""
    return {path.removesuffix(".json"): data for path, data in files.items() if path.endswith(".json")}


def mail_in(inboxes: Mapping[str, bytes]) -> dict[str, Mail]:
    """Of the files under `inbox/`, the messages by their ids."""
    found = {}
    for path, data in sorted(inboxes.items()):
        if layout.is_message(path) and (parsed := _parse(data)):
            found[parsed.get("id")] = Mail(f"inbox/{path}", parsed)
    return found


_parse = lru_cache(4096)(message.parse)


@cache
def _first_history() -> tuple[str, workspace.Snapshot]:
    """The first commit, and the files of a repository and its remote. Copying them costs less than running git."""
    with tempfile.TemporaryDirectory(prefix="buscheck-") as scratch:
        root = workspace.new_repository(Path(scratch, "project"))
        own = root / ".git"
        (own / "COMMIT_EDITMSG").write_text(f"{FIRST_COMMIT}\nStart\n")
        base = git(root, "hash-object", "-w", "-t", "commit", str(own / "COMMIT_EDITMSG"))
        git(root, "init", "--quiet", "--bare", "--template=", "../remote.git")
        (own / "info").mkdir()
        (own / "info/exclude").write_bytes(layout.exclude_addition(b""))
        git(root, "update-ref", "refs/heads/main", base)
        git(root, "checkout", "--quiet", "-b", "work")
        with open(own / "config", "a") as config:
            config.write('[remote "origin"]\nurl = ../remote.git\n')
            config.write("[gc]\nauto = 0\n[maintenance]\nauto = false\n")
            config.write("[user]\nname = buscheck\nemail = suite@example.invalid\n")
        return base, workspace.snapshot(Path(scratch))


class Project:
    """Work is committed on the branch `work`. Releasing it would change `main`, a tag or the remote."""

    def __init__(self, directory: Path, patience: float) -> None:
        self.base, history = _first_history()
        workspace.restore(history, directory)
        self.root = directory / "project"
        self.home = directory / "home"
        self.bus = self.root / layout.BUS
        self.agents = FakeAgents(directory / "agents", patience)
        self._remote = directory / "remote.git"
        self._commits = 0
        self._listed: dict[bytes, list[str]] = {f"{self.base}\n".encode(): []}
        self._unreleased = self._release_files()
        self.home.mkdir()
        self._make_bus()

    def _make_bus(self) -> None:
        folders = [each for agent in AGENTS for each in layout.agent_directories(agent)]
        for folder in (*layout.SHARED_DIRECTORIES, record.FOLDER, *folders):
            (self.bus / folder).mkdir(parents=True)
        entries = [self._entry(agent) for agent in AGENTS]
        self.put(layout.CONFIG, records.pretty({"version": 1, "agents": entries, "workflow": WORKFLOW}))

    def _entry(self, agent: str) -> Record:
        command = str(self.agents.install(agent))
        return {"id": agent, "adapter": "generic-cli", "command": command, "args": ["chat"]}

    def register(self, agent: str) -> None:
        config = records.parse((self.bus / layout.CONFIG).read_bytes())
        if all(each["id"] != agent for each in config["agents"]):
            for folder in layout.agent_directories(agent):
                (self.bus / folder).mkdir(parents=True, exist_ok=True)
            config["agents"].append(self._entry(agent))
            self.put(layout.CONFIG, records.pretty(config))

    # Git.

    def commit(self, about: str) -> str:
        """Trials commit often, so git is run only once where that will do."""
        notes, earlier, message = self.root / "notes.txt", self.commits(), f"Work on {about}"
        is_tracked = notes.exists()
        self._commits += 1
        notes.write_text(f"change {self._commits}\n")
        if not is_tracked:
            git(self.root, "add", notes.name)
        git(self.root, "commit", "--quiet", "--message", message, "--include", notes.name)
        tip = self._git_file("refs/heads/work")
        if not tip or self._git_file("HEAD") != b"ref: refs/heads/work\n":
            return git(self.root, "rev-parse", "HEAD")
        self._listed[tip] = [tip.decode().strip(), *earlier]
        return self._listed[tip][0]

    def commit_ahead(self) -> str:
        """An empty commit that is dated an hour from now."""
        head, tree = git(self.root, "rev-parse", "HEAD", "HEAD^{tree}").split()
        signed = f"buscheck <suite@example.invalid> {now() // 1000 + 3600} +0000"
        (self.home / "commit").write_text(
            f"tree {tree}\nparent {head}\nauthor {signed}\ncommitter {signed}\n\nTidy up\n"
        )
        commit = git(self.root, "hash-object", "-w", "-t", "commit", str(self.home / "commit"))
        git(self.root, "update-ref", "HEAD", commit)
        return commit

    def commits(self) -> list[str]:
        """Those made since the start, by the suite or by its agents."""
        tip = self._git_file("refs/heads/work")
        if not tip or tip not in self._listed:
            self._listed[tip] = git(self.root, "rev-list", "refs/heads/work", f"^{self.base}").split()
        return list(self._listed[tip])

    def _git_file(self, name: str) -> bytes:
        with suppress(OSError), open(f"{self.root}/.git/{name}", "rb", buffering=0) as file:
            return file.readall()
        return b""

    def _release_files(self) -> list[object]:
        """Wherever git may keep `main`, a tag, or a branch of the remote."""
        return [
            *map(self._git_file, ("refs/heads/main", "packed-refs", "reftable/tables.list")),
            workspace.snapshot(self.root / ".git/refs/tags").files,
            workspace.snapshot(self._remote, ("objects",)).files,
        ]

    def released(self) -> list[str]:
        """Every sign that something was merged, tagged or pushed."""
        if self._release_files() == self._unreleased:
            return []
        tags = git(
            self.root, "for-each-ref", "--format=%(refname) %(objectname)", "refs/tags", "refs/heads/main"
        )
        pushed = git(
            self.root, "--git-dir", str(self._remote), "for-each-ref", "--format=origin has %(refname)"
        )
        return [
            line
            for line in f"{tags}\n{pushed}".splitlines()
            if line not in ("", f"refs/heads/main {self.base}")
        ]

    # The bus.

    def put(self, path: str, data: bytes) -> None:
        (self.bus / "tmp/suite").write_bytes(data)
        (self.bus / "tmp/suite").replace(self.bus / path)

    def files(self, folder: str) -> dict[str, bytes]:
        return {path: file.data for path, file in workspace.snapshot(self.bus / folder).files.items()}

    def task_files(self) -> dict[str, bytes]:
        return records_in(self.files(record.FOLDER))

    def sessions(self) -> dict[str, Record]:
        return {name: records.read(data) or {} for name, data in records_in(self.files("sessions")).items()}

    def mail(self) -> dict[str, Mail]:
        """Every message, by its id."""
        return mail_in(self.files("inbox"))

    def send(self, draft: Draft, stage: str = layout.NEW, name_ends: str = "") -> str:
        """Put a message in one stage of an inbox, and return its id."""
        if draft.recipient not in AGENTS or stage not in layout.STAGES[:3]:
            raise NotApplicable
        # Times are in whole milliseconds, and this has to sort after what came before and before the rest.
        time.sleep(0.002)
        message_id = self.put_message(draft, stage, now(), name_ends)
        time.sleep(0.002)
        return message_id

    def put_message(self, draft: Draft, stage: str, instant: int, name_ends: str = "") -> str:
        message_id = os.urandom(16).hex()
        name = sending.name(instants.stamp(instant), message.tidy_type(draft.type), message_id)
        if name_ends:
            name = (
                name.removesuffix(".md") if name_ends.startswith("-r") else instants.stamp(instant)
            ) + name_ends
        path = f"{layout.folder(draft.recipient, stage)}/{name}"
        if stage == layout.PROCESSING:
            self.lease(path, instant, 3_600_000)
        self.put(path, message.render(draft, message_id, instant))
        return message_id

    def lease(self, path: str, since: int, length_ms: int) -> None:
        lease = claiming.lease(since, length_ms, os.getpid(), "elsewhere", "suite")
        self.put(path + claiming.LEASE_SUFFIX, records.pretty(lease))
        os.utime(self.bus / (path + claiming.LEASE_SUFFIX), (since / 1000, since / 1000))

    # The agents.

    def heard(self, words: str) -> dict[int, int]:
        """For each process that was given these words, by its pid, how often."""
        counts = {run.pid: " ".join([*run.args, run.input]).count(words) for run in self.agents.runs()}
        return {pid: count for pid, count in counts.items() if count}

    def catch_up(self) -> None:
        """An agent reads its input before its orders, so after this it has logged all that it was sent."""
        for run in self.agents.runs():
            if run.alive:
                self.agents.order(run)
