"""A trial is a list of steps, applied by a fresh driver to the target in a fresh directory.

Scenarios, vectors, searches, shrinking and replay are all trials, so all are judged alike.
"""

import os
import tempfile
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from buscheck import signals
from buscheck.engine import causes, typed_steps
from buscheck.engine.outcome import Failure, Outcome, Step
from buscheck.engine.situations import Situations
from buscheck.errors import NoVerdict, TargetDied
from buscheck.targets.base import Link
from buscheck.targets.connection import Connection
from busspec import harness, judging
from busspec.harness import Reply
from busspec.model import Clause, Holds, Words
from busspec.rules import Rule
from busspec.text import clipped, shown

State = TypeVar("State")


class NotApplicable(Exception):
    """The step makes no sense in this state, and did nothing. It is left out of the trial."""


class Derailed(Exception):
    """The driver no longer knows the target's state. The trial ends here, and the next starts afresh."""


class Unanswered(Exception):
    """The target was broken on this step, or does not support it."""


class Driver(Generic[State]):
    """Performs steps, plants files, looks, and tells each step in words. The spec does the judging."""

    name: ClassVar[str]
    """The profile's name, then a dot and more if it has several drivers. Replay files hold it as `model`."""

    steps: ClassVar[Mapping[type, typed_steps.Performer]] = {}

    resynchronises: ClassVar[bool] = False
    """Whether it can go on after a step with an unknown effect."""

    wants: ClassVar[str | None] = None
    """A capability that it would use another way into the target for, if there is one."""

    needs: ClassVar[Sequence[str]] = ()
    """Other profiles whose verbs it uses."""

    incidental: ClassVar[Sequence[str]] = ()
    """Ops that are no part of a failure's cause, such as letting time pass."""

    state: State
    """The model's state, as last observed. It is never a prediction."""

    def __init__(self, trial: "Trial") -> None:
        self.trial = trial

    @classmethod
    def obstacle(cls) -> str | None:
        """What this machine lacks, if the driver cannot work here."""
        return None

    def start(self) -> None:
        """Prepare the directory and open it."""
        self.trial.open(root=str(self.trial.root))

    def apply(self, step: Step) -> None:
        record = typed_steps.parse(step, self.steps)
        met = self.situation(record)
        self.trial.situations.tried[met] += 1
        self.steps[type(record)](self, record)
        self.trial.outcome.meet([met] if met else [])
        self.trial.situations.follow(self.phases())

    def phases(self) -> Mapping[Hashable, str]:
        """The parts that verbs touch, such as messages, each with a word for how it stands."""
        return {}

    def touches(self, step: typed_steps.Record) -> tuple[str, Hashable] | None:
        """The step's verb, with whatever in its fields makes it another kind of request, and its part."""
        return None

    def situation(self, step: typed_steps.Record) -> str:
        touched = self.touches(step)
        return f"{self.name.partition('.')[0]} {self.trial.situations.of(*touched)}" if touched else ""

    def finish(self) -> None:
        """Look at what can only be judged at the end."""

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        """Steps that shrinking may put in this one's place."""
        yield from typed_steps.plainer(step, cls.steps)

    @classmethod
    def cause_of(cls, steps: Sequence[Step]) -> list[str]:
        return causes.cause_of(steps, cls.steps, cls.incidental)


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


class Trial:
    def __init__(
        self,
        connection: Connection,
        driver: type[Driver[Any]],
        found: Callable[[Failure], object] = lambda failure: None,
    ) -> None:
        self.connection = connection.best_for(driver.wants)
        self.outcome = Outcome(driver.name)
        self.steps: list[Step] = []
        self.timeline: list[list[str]] = []
        self.cleanup = ExitStack()
        """Unwound when the trial ends, however it ends, and before its directory is deleted."""
        self.over = False
        """Whether it has ended, or has lost track of the target."""
        self.gap: str | None = None
        """Why one of the steps that it was given could not be judged, if so."""
        self.found = found
        self._verbs: dict[str, None] = {}
        self.situations = Situations()
        self.driver = driver(self)
        self._answers = harness.answers(driver.name.partition(".")[0])
        self._story: list[str] = []
        self.opening: dict[str, object] = {}
        self._scratch = ExitStack()

    # The target.

    @cached_property
    def root(self) -> Path:
        with signals.held():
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
        driver has damaged a file, a `broken` reply is returned for the spec to judge.
        """
        if self.steps:
            self._verbs[op.partition(".")[2]] = None
        try:
            reply = self.connection.call(op, fields, patience)
        except TargetDied as death:
            if not self.connection.has_worked:
                raise
            self._record(harness.died(blame or self._answers, op, str(death)), unanswered=True, died=True)
            raise Derailed from None
        if reply.error == harness.UNSUPPORTED:
            self.gap = f"the target does not support {op}"
            raise Unanswered
        verdict = harness.answered(self._answers, op, reply, may_break=may_break)
        blamed = verdict if verdict.held else verdict._replace(rule=blame or self._answers)
        if not self._record(blamed, unanswered=True):
            self.gap = f"the target was broken on {op}"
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
        if self._story and words:
            self._story[-1] = f"{self._story[-1]} {words}".lstrip()

    def restate(self, step: Step) -> None:
        """Have a failure from here on replay this step in place of the current one, and tell it afresh."""
        self.steps[-1], self._story[-1], self.timeline = step, "", []

    def judge(
        self, clauses: Iterable[Clause], before: object = None, after: object = None, observed: Words = ""
    ) -> list[Rule]:
        """Hold the spec's clauses against what was seen, and return the rules that are broken.

        `observed` is shown for each broken clause that has no words of its own for what happened.
        """
        verdicts = judging.judge(clauses, before, after)
        return [each.rule for each in verdicts if not self._record(each, observed)]

    def _record(
        self, verdict: Holds, observed: Words = "", *, unanswered: bool = False, died: bool = False
    ) -> bool:
        rule = verdict.rule.id
        self.outcome.counts[rule] = self.outcome.counts.get(rule, 0) + 1
        if not verdict.held and rule not in self.outcome.failures:
            failure = self._failure(verdict, observed)
            failure.died, failure.unanswered = died, unanswered
            for earlier in self.outcome.failures.values():
                failure.beside.append(earlier.rule)
                earlier.beside += [rule] * (len(earlier.steps) == len(failure.steps))
            self.outcome.add_failure(failure)
            self.found(failure)
        return bool(verdict.held)

    def _failure(self, verdict: Holds, observed: Words) -> Failure:
        story = [
            self._tidy(words or shown(step)) for words, step in zip(self._story, self.steps, strict=True)
        ]
        wanted, seen = (
            self._tidy(each if isinstance(each, str) else each())
            for each in (verdict.expected, verdict.observed or observed)
        )
        if trace := self.connection.last_trace:
            seen += self._tidy(f"\n{trace.rstrip()}")
        timeline = [[self._tidy(cell) for cell in row] for row in self.timeline]
        failure = Failure(verdict.rule.id, self.driver.name, list(self.steps), story, wanted, seen, timeline)
        failure.cause, failure.verbs = self.driver.cause_of(self.steps), list(self._verbs)
        return failure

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
        with closing(self):
            self.start()
            for step in steps:
                if self.over:
                    self.gap = self.gap or f"the trial could not go on after step {len(self.steps)}"
                    break
                self.apply(step)
            self.finish()
        return self

    def start(self) -> None:
        self._unless_over(self.driver.start)

    def apply(self, step: Step) -> None:
        self._unless_over(lambda: self._apply(step))

    def finish(self) -> None:
        self._unless_over(self.driver.finish)

    def close(self) -> None:
        self.over = True
        with signals.held(), self._scratch, self.cleanup:
            pass

    def _unless_over(self, act: Callable[[], None]) -> None:
        try:
            if not self.over:
                act()
        except (Derailed, Unanswered, NotApplicable):
            self.over = True

    def _apply(self, step: Step) -> None:
        self.steps.append(step)
        self._story.append("")
        self.timeline = []
        try:
            self.driver.apply(step)
        except NotApplicable:
            del self.steps[-1], self._story[-1]
            return
        except Unanswered:
            if not self.driver.resynchronises:
                raise
        except Derailed:  # some steps always end the trial
            self.over = True
        self.tally("steps")
