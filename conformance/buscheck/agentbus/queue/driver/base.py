"""What the steps are made of: looking at the bus, making a request, and changing files as a peer would."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from buscheck.agentbus import dialects, workspace
from buscheck.engine.trial import Driver, NotApplicable
from busspec.agentbus import records
from busspec.agentbus.queue import bystanders, claiming, layout, lifetime, reading, registry
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.queue.state import Bus, Files, Link, Message, Past
from busspec.harness import Reply
from busspec.model import Clause, Span
from busspec.rules import Rule
from busspec.text import clipped, shown

# No rule of this profile speaks of what is in these.
UNJUDGED = ("specs", "reviews", "evidence", "releases", "logs", "launch", "tmp", "events")

Meanwhile = Callable[[threading.Event], object]
"""Runs beside a request. The event is set once the target has answered."""


class BusDriver(Driver[Bus]):
    def start(self) -> None:
        self.repository = workspace.new_repository(self.trial.root / "repo")
        self.directory = self.repository / layout.BUS
        self.outside = self.trial.root / "outside"
        self.state = reading.NO_BUS
        self.planted: dict[bytes, Draft] = {}
        self.sending: Draft | None = None
        """The draft of the `send` that is under way."""
        self.broken: set[Rule] = set()
        """The rules that the current step has broken."""
        self.offset_ms = 0
        self.dialect: dialects.Dialect = "usual"
        self._quickest = float("inf")
        self._serial = 0
        self.trial.open(root=str(self.repository))

    def now(self) -> int:
        return time.time_ns() // 1_000_000 + self.offset_ms

    def let_pass(self, instants: Iterable[int]) -> None:
        """Sleep past those that are all but here, so that a lease of one millisecond has surely ended."""
        waits = (instant + 3 - self.now() for instant in instants)
        time.sleep(max((wait for wait in waits if 0 < wait < 10), default=0) / 1000)

    def registered(self, agent: str) -> str:
        if agent not in self.state.agents:
            raise NotApplicable
        return agent

    def serial(self) -> int:
        self._serial += 1
        return self._serial

    @property
    def reaction_seconds(self) -> float:
        """Long enough for the target to get into a request. Too short a time weakens a check, never fails it."""
        return min(0.04 + 2 * self._quickest, 2.0)

    # Looking.

    def observe(self) -> None:
        self.state = self.glance()

    def glance(self) -> Bus:
        """The bus as it is now. Safe to call beside a request."""
        found, directories = workspace.snapshot(self.directory, UNJUDGED)
        links: dict[str, Link] = {
            path: "symbolic" if self.path(path).is_symlink() else "hard"
            for path, file in found.items()
            if not file.plain
        }
        files = {path: file.data for path, file in found.items()}
        return reading.read(self.state, files, links, directories, self.identify)

    def identify(self, message: Message) -> tuple[int | None, Past]:
        draft = self.planted.get(message.data)
        return None, Past(message, draft or self.sending, by_peer=draft is not None)

    def path(self, relative: str) -> Path:
        if relative.startswith("/") or ".." in relative.split("/"):
            raise ValueError(f"{relative!r} is not a path inside the bus")
        return self.directory / relative

    def relative(self, answered: str) -> str:
        return os.path.normpath(os.path.join(self.repository, answered)).removeprefix(f"{self.directory}/")

    # Requests.

    def request(
        self,
        op: str,
        fields: Mapping[str, object],
        *,
        may_break: bool = False,
        meanwhile: Meanwhile | None = None,
        held_up: float = 0,
    ) -> tuple[Bus, Reply, Span]:
        """What a verb takes: the bus before, the reply in the spec's terms, and when it took effect.

        `held_up` is for how many seconds `meanwhile` may keep the target from answering.
        """
        self.before, started = self.state, self.now()
        try:
            self.reply = reply = self._call(op, fields, may_break, meanwhile, held_up)
            ended = self.now()
        finally:
            self.observe()
        self._quickest = min(self._quickest, (ended - started) / 1000)
        if reply.ok and isinstance(reply.get("path"), str):
            path = self.relative(reply["path"])
            number = next((n for n, each in self.state.messages.items() if each.path == path), None)
            reply = Reply({**reply.fields, "path": path, "message": number})
        elif not reply.ok:
            reply = Reply({**reply.fields, "path": None, "message": None})
        return self.before, reply, Span(started, ended).widened(1)

    def _call(
        self,
        op: str,
        fields: Mapping[str, object],
        may_break: bool,
        meanwhile: Meanwhile | None,
        held_up: float,
    ) -> Reply:
        patience = float(str(fields.get("timeout_seconds", 0))) + held_up
        if meanwhile is None:
            return self.trial.call(f"queue.{op}", fields, patience=patience, may_break=may_break)
        answered = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            beside = pool.submit(meanwhile, answered)
            try:
                return self.trial.call(f"queue.{op}", fields, patience=patience + 2, may_break=may_break)
            finally:
                answered.set()
                beside.result()

    def judge(self, verb: Iterable[Clause], *, is_all: bool = True) -> None:
        """Judge the last request. `is_all` says that the verb accounts for every change that it may make."""
        self.hold(bystanders.framed(self.before, verb) if is_all else verb, self.state)
        self.hold(bystanders.tidy(self.before), self.state)

    def hold(self, clauses: Iterable[Clause], after: Bus) -> None:
        """Hold these clauses, and no others, against what the last request changed."""
        self.broken.update(
            self.trial.judge(clauses, self.before, after, lambda: self.told(self.reply, self.before, after))
        )

    def told(self, reply: object, before: Bus, after: Bus) -> str:
        return "\n".join([str(reply), *changes(before.files, after.files)]).replace(f"{self.directory}/", "")

    def repair(self) -> None:
        """Undo what would otherwise fail every later step."""
        for lock in self.state.locks:
            shutil.rmtree(self.path(f"locks/{lock}"), ignore_errors=True)
        if not self.state.config:
            self.plant_file(layout.CONFIG, records.pretty(self.state.registry))
        if self.state.locks or not self.state.config:
            self.observe()

    # Acting as a peer, or as a person with an editor. None of these looks at the bus afterwards.

    def plant_bus(self) -> None:
        for directory in (*layout.SHARED_DIRECTORIES, *lifetime.DEFAULT_DIRECTORIES):
            os.makedirs(f"{self.directory}/{directory}", exist_ok=True)
        self.plant_file(layout.CONFIG, records.pretty(registry.DEFAULT))

    def plant_record(self, relative: str, record: records.Record, at: int | None = None) -> None:
        self.plant_file(relative, dialects.spelt(record, self.dialect), at)

    def plant_file(self, relative: str, data: bytes, at: int | None = None) -> None:
        """Publish a file. `at` is its modification time."""
        path, scratch = self.path(relative), self.trial.root / "draft"
        scratch.write_bytes(data)
        if at is not None:
            os.utime(scratch, ns=(at * 10**6, at * 10**6))
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.rename(path)


def changes(before: Files, after: Files) -> list[str]:
    def line(path: str) -> str:
        mark = "+" if path not in before else "-" if path not in after else "~"
        # A record's name does not show what is wrong with it.
        is_record = path.endswith(claiming.LEASE_SUFFIX) or path.startswith(("state/", layout.CONFIG))
        record = records.read(after.get(path)) if is_record else None
        return f"{mark} {clipped(path, 120)}" + (f" {shown(record, 400)}" if record else "")

    changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
    return list(map(line, changed[:8])) or ["no file changed"]
