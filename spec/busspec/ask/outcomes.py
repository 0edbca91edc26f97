"""What can be asked of a model: the outcomes of a step, each with the spec's verdict."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from busspec.judging import judge
from busspec.model import Clause
from busspec.rules import Rule

Verdict = Literal["allowed", "discouraged", "forbidden"]
VERDICTS: tuple[Verdict, ...] = ("allowed", "discouraged", "forbidden")


class Outcome(NamedTuple):
    """One thing that an implementation might do."""

    words: str
    kept: tuple[Rule, ...]
    """The rules that speak of it, and that it keeps."""
    broken: tuple[Rule, ...]
    after: "Situation"

    @property
    def verdict(self) -> Verdict:
        """It is `discouraged` if all that it breaks are *shoulds*."""
        levels = {rule.level for rule in self.broken}
        return "forbidden" if "must" in levels else "discouraged" if levels else "allowed"

    def __str__(self) -> str:
        return f"{self.verdict:<13}{self.words}" + (
            f"  [{', '.join(r.id for r in self.broken)}]" * bool(self.broken)
        )


Steps = Mapping[str, Callable[..., Iterable[Outcome]]]
"""By op, the methods that list outcomes."""


class Outcomes(list[Outcome]):
    def __str__(self) -> str:
        return "\n".join(map(str, self))


class Situation:
    """A state of a model, which never changes."""

    state: Any
    """The profile's state, as its `state` chapter defines it."""

    steps: ClassVar[Steps]

    def outcomes(self, op: str, **fields: Any) -> Outcomes:
        """What might come of a step, the allowed outcomes first."""
        if op not in self.steps:
            raise ValueError(f"there is no step {op!r} here; choose from {', '.join(self.steps)}")
        step, named = self.steps[op], {"from_" if name == "from" else name: v for name, v in fields.items()}
        _, *taken = inspect.signature(step).parameters
        if unknown := [name for name in named if name not in taken]:
            raise ValueError(f"{op} has no field {unknown[0]!r}; it takes {', '.join(taken) or 'none'}")
        return Outcomes(sorted(step(self, **named), key=lambda each: VERDICTS.index(each.verdict)))

    def then(self, op: str, **fields: Any) -> "Situation":
        """How things stand after a step's first outcome."""
        return self.outcomes(op, **fields)[0].after

    def judged(self, words: str, clauses: Iterable[Clause], after: "Situation") -> Outcome:
        verdicts = judge(clauses, self.state, after.state)
        broken = dict.fromkeys(each.rule for each in verdicts if not each.held)
        kept = dict.fromkeys(each.rule for each in verdicts if each.rule not in broken)
        return Outcome(words, tuple(kept), tuple(broken), after)
