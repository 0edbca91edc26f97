"""What a check found. It is plain data, because it may come from another process or host."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

Step = dict[str, Any]
"""One thing that a trial does, as JSON with an `op`."""

# The reasons for skipping a rule that are not a lack of anything.
LEFT_OUT = "left out of this run"
UNDECLARED = "the target does not declare their profile"
NO_COMMAND_LINE = "the target has no command line; see --agent-bus-cli"
NOT_REACHED = "the run stopped first"

MOST_KEPT = 40
"""Failures of one rule that seem to have different causes."""


@dataclass
class Failure:
    rule: str
    model: str
    steps: list[Step]
    story: list[str]
    """Each step in words."""
    expected: str
    observed: str
    timeline: list[list[str]] = field(default_factory=list)
    """For the last step of a race: who did what, in order."""
    died: bool = False
    repeatable: bool = True
    stopped_early: bool = False
    """Whether shrinking gave up, or never began."""
    cause: list[str] = field(default_factory=list)
    """The kinds of step that it takes. See `causes`."""
    verbs: list[str] = field(default_factory=list)
    """Those that the target was asked for. One step may make several requests."""
    unanswered: bool = False
    """Whether the target died or was broken, so that no other rule was judged on that step."""
    beside: list[str] = field(default_factory=list)
    """The other rules that its steps broke."""

    def comes_of(self, model: str, cause: list[str]) -> bool:
        return model == self.model and set(cause) <= {*self.cause, *self.verbs}

    def explains(self, other: "Failure") -> bool:
        return other.comes_of(self.model, self.cause)

    def as_json(self) -> dict[str, Any]:
        """As reports and replay files hold it."""
        unsaved = ("verbs", "unanswered", "beside")
        return {name: each for name, each in asdict(self).items() if name not in unsaved}


@dataclass
class Outcome:
    check: str
    counts: dict[str, int] = field(default_factory=dict)
    """How often each rule's situation arose."""
    failures: dict[str, Failure] = field(default_factory=dict)
    """The shortest of each rule."""
    other_causes: dict[str, list[Failure]] = field(default_factory=dict)
    skips: dict[str, str] = field(default_factory=dict)
    """Rules that need something which the target or the machine lacks, and what."""
    skipped: str | None = None
    """Why the whole check could not be run."""
    trouble: str | None = None
    """Why there is no verdict."""
    figures: dict[str, int] = field(default_factory=dict)
    """Tallies of work done, such as steps."""
    situations: list[str] = field(default_factory=list)
    """Those that were met, each once."""
    unjudged: str | None = None
    """Why a saved failure was neither shown again nor seen to be mended."""
    seconds: float = 0

    def meet(self, situations: list[str]) -> None:
        self.situations = list(dict.fromkeys([*self.situations, *situations]))

    def causes(self, rule: str) -> list[Failure]:
        return [self.failures[rule], *self.other_causes.get(rule, [])] if rule in self.failures else []

    def every_failure(self) -> list[Failure]:
        return [failure for rule in self.failures for failure in self.causes(rule)]

    def set_causes(self, rule: str, failures: list[Failure]) -> None:
        self.failures.pop(rule, None)
        self.other_causes.pop(rule, None)
        if failures:
            self.failures[rule], *self.other_causes[rule] = failures

    def add_failure(self, failure: Failure) -> bool:
        """Keep it, unless another that is no longer explains it."""
        known, length = self.causes(failure.rule), len(failure.steps)
        if any(each.explains(failure) and len(each.steps) <= length for each in known):
            return False
        kept = [each for each in known if not (failure.explains(each) and length <= len(each.steps))]
        self.set_causes(failure.rule, sorted([*kept, failure], key=lambda each: len(each.steps))[:MOST_KEPT])
        return True

    def absorb(self, other: "Outcome") -> None:
        for mine, theirs in ((self.counts, other.counts), (self.figures, other.figures)):
            for name, count in theirs.items():
                mine[name] = mine.get(name, 0) + count
        for failure in other.every_failure():
            self.add_failure(failure)
        self.skips |= other.skips
        self.meet(other.situations)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        failures = {rule: Failure(**each) for rule, each in data["failures"].items()}
        others = {rule: [Failure(**one) for one in each] for rule, each in data["other_causes"].items()}
        return cls(**{**data, "failures": failures, "other_causes": others})
