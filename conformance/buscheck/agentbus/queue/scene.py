"""One trial's bus: making a request, seeing what it changed, and changing files as a peer would."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from buscheck.agentbus.queue.history import History
from buscheck.agentbus.queue.view import View
from buscheck.agentbus.workspace import File
from buscheck.engine.trial import NotApplicable, Trial
from busspec.agentbus import records
from busspec.agentbus.queue import layout, registry
from busspec.harness import Reply
from busspec.model import Words
from busspec.rules import Rule
from busspec.text import clipped

CLOCK_SLACK_MS = 1000
"""A target may keep time in whole seconds, or step a stamp past another's."""

Meanwhile = Callable[[threading.Event], object]
"""Runs beside a request. The event is set once the target has answered."""


@dataclass
class Effect:
    reply: Reply
    before: View
    after: View
    started: int
    ended: int
    explained: set[str] = field(default_factory=set)
    """Paths whose change the step's own rules have judged."""

    def changed(self) -> list[str]:
        before, after = self.before.files, self.after.files
        return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))

    def added_messages(self) -> dict[str, File]:
        return {p: file for p, file in self.after.messages.items() if self.before.messages.get(p) != file}

    def left_messages_alone(self) -> bool:
        return self.before.messages == self.after.messages

    def is_about_now(self, instant: int | None, later_by: int = 0) -> bool:
        earliest, latest = self.started - CLOCK_SLACK_MS, self.ended + CLOCK_SLACK_MS
        return instant is not None and earliest <= instant - later_by <= latest

    def __str__(self) -> str:
        before, after = self.before.files, self.after.files
        marks = (
            f"{'+' if p not in before else '-' if p not in after else '~'} {clipped(p, 120)}"
            for p in self.changed()
        )
        return "\n".join([str(self.reply), *(list(marks)[:8] or ["no file changed"])])


class Scene:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.repository = trial.root / "repo"
        self.bus = self.repository / layout.BUS
        self.outside = trial.root / "outside"
        self.view = View(self.bus)
        self.config = registry.DEFAULT
        """The last valid registry."""
        self.history = History()
        self.offset_ms = 0
        self.effects: list[Effect] = []
        """Those of the current step."""
        self.faults: set[Rule] = set()
        """The rules that the current step has broken."""
        self.narrating = True
        self._quickest = float("inf")
        self._serial = 0

    def now(self) -> int:
        return time.time_ns() // 1_000_000 + self.offset_ms

    def outlast(self, instants: Iterable[int]) -> None:
        """Let those that are all but here go by, so that a lease of one millisecond has surely ended."""
        waits = (instant + 3 - self.now() for instant in instants)
        time.sleep(max((wait for wait in waits if 0 < wait < 10), default=0) / 1000)

    @property
    def agents(self) -> list[str]:
        return registry.agent_ids(self.config)

    def registered(self, agent: str) -> str:
        if agent not in self.agents:
            raise NotApplicable
        return agent

    def serial(self) -> int:
        self._serial += 1
        return self._serial

    @property
    def reaction_seconds(self) -> float:
        """Long enough for the target to get into a request. Too short a time weakens a check, never fails it."""
        return min(0.04 + 2 * self._quickest, 2.0)

    # Requests.

    def perform(
        self,
        verb: str,
        fields: Mapping[str, object],
        *,
        hostile: bool = False,
        meanwhile: Meanwhile | None = None,
    ) -> Effect:
        """`hostile` says that the target has been given cause to fail, so a `broken` reply is for the step to judge."""
        before, started = self.view, self.now()
        try:
            reply = self._call(verb, fields, hostile, meanwhile)
            ended = self.now()
        finally:
            self.look()
        self._quickest = min(self._quickest, (ended - started) / 1000)
        self.effects.append(Effect(reply, before, self.view, started, ended))
        return self.effects[-1]

    def _call(
        self, verb: str, fields: Mapping[str, object], hostile: bool, meanwhile: Meanwhile | None
    ) -> Reply:
        patience = float(str(fields.get("timeout_seconds", 0)))
        if meanwhile is None:
            return self.trial.call(f"queue.{verb}", fields, patience=patience, may_break=hostile)
        answered = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            beside = pool.submit(meanwhile, answered)
            try:
                return self.trial.call(f"queue.{verb}", fields, patience=patience + 2, may_break=hostile)
            finally:
                answered.set()
                beside.result()

    def look(self) -> None:
        before, self.view = self.view, View(self.bus)
        self.history.follow(before, self.view)
        if self.view.files.get(layout.CONFIG) != before.files.get(layout.CONFIG):
            self.config = self.view.config or self.config

    def path_in(self, reply: Reply) -> str | None:
        """The path that a reply names, from the top of the bus."""
        if not reply.ok or reply.get("path") is None:
            return None
        return os.path.normpath(os.path.join(self.repository, reply["path"])).removeprefix(f"{self.bus}/")

    # Judging.

    def say(self, words: str) -> None:
        if self.narrating:
            self.trial.say(words)

    def check(self, rule: Rule, held: object, expected: Words, observed: Words | Effect) -> bool:
        if not held:
            self.faults.add(rule)
        shown = observed.__str__ if isinstance(observed, Effect) else observed
        return self.trial.check(rule, held, expected, lambda: self._short(shown))

    def refuses(self, rule: Rule, effect: Effect, *reasons: str) -> None:
        harmless = effect.left_messages_alone() and not any(
            path == layout.CONFIG or path.startswith("state/") for path in effect.changed()
        )
        held = effect.reply.refused_with(*reasons) and harmless
        self.check(rule, held, f"a refusal with {reasons[0]}, and nothing changed", effect)

    def _short(self, words: Words) -> str:
        return (words if isinstance(words, str) else words()).replace(f"{self.bus}/", "")

    # Acting as a peer, or as a person with an editor.

    def path(self, relative: str) -> Path:
        if relative.startswith("/") or ".." in relative.split("/"):
            raise ValueError(f"{relative!r} is not a path inside the bus")
        return self.bus / relative

    def write(self, relative: str, data: bytes, at: int | None = None) -> None:
        """Publish a file, without looking. `at` is its modification time."""
        draft = self.trial.root / "draft"
        draft.write_bytes(data)
        if at is not None:
            os.utime(draft, ns=(at * 10**6, at * 10**6))
        self.path(relative).parent.mkdir(parents=True, exist_ok=True)
        draft.rename(self.path(relative))

    def put(self, relative: str, data: bytes, at: int | None = None) -> None:
        self.write(relative, data, at)
        self.look()

    def put_right(self) -> None:
        """Undo the faults that would otherwise fail every later step."""
        if self.view.locks:
            for lock in self.view.locks:
                shutil.rmtree(self.path(lock), ignore_errors=True)
            self.look()
        if self.view.record(layout.CONFIG) != self.config:
            self.put(layout.CONFIG, records.pretty(self.config))
