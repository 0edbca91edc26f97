"""What a check found. It is plain data, because it may come from another process or host."""

from dataclasses import dataclass, field
from typing import Any, Self

Step = dict[str, Any]
"""One thing that a trial does, as JSON with an `op`."""

# The two reasons for skipping a rule that are not a lack of anything.
LEFT_OUT = "left out of this run"
UNDECLARED = "the target does not declare their profile"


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


@dataclass
class Outcome:
    check: str
    counts: dict[str, int] = field(default_factory=dict)
    """How often each rule's situation arose."""
    failures: dict[str, Failure] = field(default_factory=dict)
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

    def meet(self, situations: list[str]) -> None:
        self.situations = list(dict.fromkeys([*self.situations, *situations]))

    def add_failure(self, failure: Failure) -> None:
        known = self.failures.get(failure.rule)
        if known is None or len(failure.steps) < len(known.steps):
            self.failures[failure.rule] = failure

    def absorb(self, other: "Outcome") -> None:
        for mine, theirs in ((self.counts, other.counts), (self.figures, other.figures)):
            for name, count in theirs.items():
                mine[name] = mine.get(name, 0) + count
        for failure in other.failures.values():
            self.add_failure(failure)
        self.skips |= other.skips
        self.meet(other.situations)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(**{**data, "failures": {rule: Failure(**each) for rule, each in data["failures"].items()}})
