"""A trial that remembers each of its steps: what was asked, what the spec said of it, and the state afterwards."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from buscheck.engine.explorer import Explorer, Orders
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check
from buscheck.engine.trial import Driver, Trial
from buscheck.targets.connection import Connection
from busspec.harness import Reply
from busspec.judging import value_at
from busspec.model import Becomes, Clause, Clauses, Holds, Reads, Stays, Words
from busspec.rules import Rule


class Line(NamedTuple):
    module: str
    number: int


@dataclass
class Moment:
    """One step, or with no `step` the start or the end of the trial."""

    step: Step | None
    words: str = ""
    is_skipped: bool = False
    """Whether the step made no sense in this state, and did nothing."""
    replies: list[tuple[str, Reply]] = field(default_factory=list)
    """Each with its request's op."""
    verdicts: list[Holds] = field(default_factory=list)
    freedoms: list[tuple[Becomes, object]] = field(default_factory=list)
    """The clauses that have no rule, each with the value that its part had."""
    lines: dict[str, Line] = field(default_factory=dict)
    """By rule, where the spec yielded its first clause."""
    timeline: list[list[str]] = field(default_factory=list)
    before: object = None
    after: object = None
    tidy: Callable[[str], str] = str
    """Takes the trial's directory out of a text."""

    def meets(self, rule: str) -> bool:
        return any(each.rule.id == rule for each in self.verdicts)


class WatchedTrial(Trial):
    def __init__(
        self,
        connection: Connection,
        driver: type[Driver[Any]],
        told: "Callable[[WatchedTrial, Moment], object]" = lambda trial, moment: None,
    ) -> None:
        """`told` hears of each moment as it ends."""
        super().__init__(connection, driver)
        self.moments: list[Moment] = []
        self._told = told

    def start(self) -> None:
        self._watch(Moment(None, "at the start"), super().start)

    def apply(self, step: Step) -> None:
        self._watch(Moment(step), lambda: Trial.apply(self, step))

    def finish(self) -> None:
        self._watch(Moment(None, "at the end"), super().finish)

    def _watch(self, moment: Moment, act: Callable[[], None]) -> None:
        if self.over:
            return
        taken, moment.before, self.timeline = len(self.steps), getattr(self.driver, "state", None), []
        moment.tidy = self._tidy
        self.moments.append(moment)
        act()
        moment.after = getattr(self.driver, "state", None)
        moment.timeline = [[self._tidy(cell) for cell in row] for row in self.timeline]
        if len(self.steps) > taken:
            moment.step, moment.words = self.steps[-1], self._tidy(self._story[-1])
        elif moment.step:
            moment.is_skipped = True
        self._told(self, moment)

    def call(self, op: str, fields: Mapping[str, object] = {}, **options: Any) -> Reply:
        reply = super().call(op, fields, **options)
        self.moments[-1].replies.append((op, reply))
        return reply

    def judge(
        self, clauses: Iterable[Clause], before: object = None, after: object = None, observed: Words = ""
    ) -> list[Rule]:
        return super().judge(self._traced(clauses, before), before, after, observed)

    def _record(self, verdict: Holds, observed: Words = "", **flags: bool) -> bool:
        self.moments[-1].verdicts.append(verdict)
        return super()._record(verdict, observed, **flags)

    def _traced(self, clauses: Iterable[Clause], before: object, maker: object = None) -> Clauses:
        moment = self.moments[-1]
        for clause in clauses:
            if isinstance(clause, Reads):
                clause = Reads(clause.part, self._tracing(clause.clauses, before))
            elif isinstance(clause, Becomes) and clause.rule is None:
                moment.freedoms.append((clause, value_at(before, clause.part)))
            elif isinstance(clause, Holds | Becomes | Stays) and clause.rule:
                line = moment.lines.get(clause.rule.id) or _paused_at(clauses) or _lambda_at(maker)
                moment.lines |= {clause.rule.id: line} if line else {}
            yield clause

    def _tracing(self, read: Callable[[Any], Iterable[Clause]], before: object) -> Callable[[Any], Clauses]:
        return lambda value: self._traced(read(value), before, read)


class Watcher(Explorer):
    """Plays a check with each of its trials watched."""

    trial_type = WatchedTrial

    def __init__(
        self,
        check: Check,
        connection: Connection,
        orders: Orders,
        told: Callable[[WatchedTrial, Moment], object],
    ) -> None:
        super().__init__(check.name, check.driver, connection, orders)
        self._told = told

    def new_trial(self) -> Trial:
        return self.trial_type(self.connection, self.driver, self._told)


def _lambda_at(maker: Any) -> Line | None:
    is_one = getattr(maker, "__name__", "") == "<lambda>" and maker.__module__.startswith("busspec.")
    return Line(maker.__module__, maker.__code__.co_firstlineno) if is_one else None


def _paused_at(clauses: Any) -> Line | None:
    """The innermost `yield` of the spec at which a generator stands."""
    line = None
    while frame := getattr(clauses, "gi_frame", None):
        if (module := frame.f_globals["__name__"]).startswith("busspec."):
            line = Line(module, frame.f_lineno)
        clauses = clauses.gi_yieldfrom
    return line
