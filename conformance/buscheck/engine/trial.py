"""A trial is a list of steps, applied by a fresh model to the target in a fresh directory.

Scenarios, vectors, generated runs, shrinking and replay are all trials, so all are judged alike.
"""

import os
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import ClassVar

from buscheck.engine.outcome import Failure, Outcome, Step
from buscheck.errors import NoVerdict, TargetDied
from buscheck.targets.base import Link
from buscheck.targets.connection import Connection
from buscheck.targets.replies import Reply
from buscheck.text import clipped, shown
from busspec import harness
from busspec.rules import Rule


class NotApplicable(Exception):
    """The step makes no sense in this state, and did nothing. It is left out of the trial."""


class Derailed(Exception):
    """The model no longer knows the target's state. The trial ends here, and the next starts afresh."""


class Unanswered(Exception):
    """The target was broken on this step, or does not support it."""


class Model(ABC):
    name: ClassVar[str]
    """The profile's name, then a dot and more if it has several models. Replay files hold it."""

    resynchronises: ClassVar[bool] = False
    """Whether it can go on after a step with an unknown effect."""

    wants: ClassVar[str | None] = None
    """A capability that it would use another way into the target for, if there is one."""

    plain: ClassVar[Mapping[str, Step]] = {}
    """For each op, the plainest value of each field that shrinking may change."""

    def __init__(self, trial: "Trial") -> None:
        self.trial = trial

    def start(self) -> None:
        """Prepare the directory and open it."""
        self.trial.open(root=str(self.trial.root))

    @abstractmethod
    def apply(self, step: Step) -> None:
        """Perform one step and judge it."""

    def finish(self) -> None:  # noqa: B027 - most models judge everything as they go
        """Judge what can only be judged at the end."""

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        """Steps that shrinking may put in this one's place."""
        for name, value in cls.plain.get(step["op"], {}).items():
            if step.get(name, value) != value:
                yield {**step, name: value}


@cache
def _memory_directory() -> str | None:
    """Where a durable target's syncs cost nothing, unless the user has chosen a place with TMPDIR."""
    if "TMPDIR" in os.environ or not os.access("/dev/shm", os.W_OK):
        return None
    facts = os.statvfs("/dev/shm")
    # Containers make it small, and forbid running the programs that some trials write.
    usable = facts.f_bavail * facts.f_frsize >= 2**30 and not facts.f_flag & getattr(os, "ST_NOEXEC", 0)
    return "/dev/shm" if usable else None


def _delete(scratch: tempfile.TemporaryDirectory[str]) -> None:
    """A detached process, such as a Session Host, may still be writing its last record there."""
    for _ in range(100):
        scratch.cleanup()
        if not os.path.exists(scratch.name):
            return
        time.sleep(0.02)


Words = str | Callable[[], str]
"""Text, or a function for text that is costly to make and only needed on a failure."""


class Trial:
    def __init__(self, connection: Connection, model: type[Model]) -> None:
        self.connection = connection.best_for(model.wants)
        self.outcome = Outcome(model.name)
        self.steps: list[Step] = []
        self.timeline: list[list[str]] = []
        self.cleanup = ExitStack()
        """Unwound when the trial ends, however it ends, and before its directory is deleted."""
        self.model = model(self)
        self._answers = harness.answers(model.name.partition(".")[0])
        self._story: list[str] = []
        self.opening: dict[str, object] = {}
        self._scratch = ExitStack()

    # The target.

    @cached_property
    def root(self) -> Path:
        scratch = tempfile.TemporaryDirectory(
            prefix="buscheck-", dir=_memory_directory(), ignore_cleanup_errors=True
        )
        self._scratch.callback(_delete, scratch)
        return Path(scratch.name).resolve()

    def open(self, **fields: object) -> None:
        self.opening = fields
        try:
            reply = self.connection.call("open", fields)
        except TargetDied as death:
            raise NoVerdict(str(death)) from None
        if not reply.ok:
            raise self.connection.link.trouble("would not open a directory")

    def restart(self) -> None:
        """Open the same directory again, in a new process if the suite owns the target."""
        if self.connection.target.owned:
            self.connection.drop()
        self.open(**self.opening)

    def call(
        self,
        op: str,
        fields: Mapping[str, object] = {},
        *,
        patience: float = 0,
        blame: Rule | None = None,
        may_break: bool = False,
    ) -> Reply:
        """A result or a refusal. Breaking or dying ends the step, and fails `blame` or the harness rule.

        `patience` is how long the request itself asks the target to wait. With `may_break`, as after the
        model has damaged a file, a `broken` reply is returned for the model to judge.
        """
        try:
            reply = self.connection.call(op, fields, patience)
        except TargetDied as death:
            if not self.connection.has_worked:
                raise
            self.check(blame or self._answers, False, f"a reply to {op}", str(death), died=True)
            raise Derailed from None
        if reply.error == harness.UNSUPPORTED:
            raise Unanswered
        broken = reply.error == harness.BROKEN and not may_break
        rule = blame if broken and blame else self._answers
        if not self.check(rule, not broken, f"a result or a refusal from {op}", reply.__str__):
            raise Unanswered
        return reply

    def another_link(self, prefix: Sequence[str] = ()) -> Link:
        """A second conversation on the same directory. Its replies are not judged, and it ends with the trial."""
        link, _ = self.connection.greet(prefix)
        self.cleanup.callback(link.kill)
        if not link.call("open", self.opening, self.connection.timeout).ok:
            raise link.trouble("would not open a directory")
        return link

    def can(self, capability: str, *rules: Rule) -> bool:
        """Whether the target has an optional capability. If not, these rules are skipped."""
        present = capability in self.connection.hello.capabilities
        if not present:
            self.skip(f"the target lacks the `{capability}` capability", *rules)
        return present

    # Judging.

    def say(self, words: str) -> None:
        """Tell the current step to a reader. Later calls add to it."""
        if self._story:
            self._story[-1] = f"{self._story[-1]} {words}".lstrip()

    def restate(self, step: Step) -> None:
        """Have a failure from here on replay this step in place of the current one, and tell it afresh."""
        self.steps[-1], self._story[-1], self.timeline = step, "", []

    def check(
        self, rule: Rule, held: object, expected: Words, observed: Words, *, died: bool = False
    ) -> bool:
        """Note that the rule's situation arose, and whether the rule held."""
        self.outcome.counts[rule.id] = self.outcome.counts.get(rule.id, 0) + 1
        if not held and rule.id not in self.outcome.failures:
            story = [
                self._tidy(words or shown(step)) for words, step in zip(self._story, self.steps, strict=True)
            ]
            wanted, seen = (
                self._tidy(each if isinstance(each, str) else each()) for each in (expected, observed)
            )
            timeline = [[self._tidy(cell) for cell in row] for row in self.timeline]
            self.outcome.add_failure(
                Failure(rule.id, self.model.name, list(self.steps), story, wanted, seen, timeline, died)
            )
        return bool(held)

    def equal(self, rule: Rule, what: str, expected: object, observed: object) -> bool:
        return self.check(
            rule,
            expected == observed,
            lambda: f"{what} {shown(expected)}",
            lambda: f"{what} {shown(observed)}",
        )

    def skip(self, reason: str, *rules: Rule) -> None:
        self.outcome.skips |= dict.fromkeys((rule.id for rule in rules), reason)

    def tally(self, figure: str, count: int = 1) -> None:
        self.outcome.figures[figure] = self.outcome.figures.get(figure, 0) + count

    def _tidy(self, text: str) -> str:
        if "root" in vars(self):  # the directory is gone by the time that anyone reads this
            text = text.replace(str(self.root), "$ROOT")
        return clipped(text, 3000)

    # Running.

    def play(self, steps: Iterable[Step]) -> "Trial":
        with self._scratch, self.cleanup:
            try:
                self.model.start()
                for step in steps:
                    self._apply(step)
                self.model.finish()
            except (Derailed, Unanswered, NotApplicable):
                pass
        return self

    def _apply(self, step: Step) -> None:
        self.steps.append(step)
        self._story.append("")
        self.timeline = []
        try:
            self.model.apply(step)
        except NotApplicable:
            del self.steps[-1], self._story[-1]
            return
        except Unanswered:
            if not self.model.resynchronises:
                raise
        self.tally("steps")
