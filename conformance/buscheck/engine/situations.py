"""Which situations a run has met: a verb, the phase of the part that it touches, and how the part got there."""

from collections import Counter
from collections.abc import Hashable, Mapping

MOST_VISITS = 3
"""A part's fourth time in a phase counts as its third."""


class Situations:
    def __init__(self) -> None:
        self.tried: Counter[str] = Counter()
        """A search shares this among its trials, and steers by it."""
        self._trails: dict[Hashable, list[str]] = {}

    def follow(self, phases: Mapping[Hashable, str]) -> None:
        for part, phase in phases.items():
            if (trail := self._trails.setdefault(part, ["nothing"]))[-1] != phase:
                trail.append(phase)

    def of(self, verb: str, part: Hashable) -> str:
        *earlier, phase = self._trails.get(part, ["nothing"])
        visits = min(earlier.count(phase) + 1, MOST_VISITS)
        return f"{verb}: {phase}" + (f" after {earlier[-1]}, visit {visits}" if earlier else "")
