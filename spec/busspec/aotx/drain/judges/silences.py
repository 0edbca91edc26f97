"""The records of a boot that have no line, and the selection that would explain them.

A journal does not say which `--derive` its drain ran with, so none of this is a fault.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from busspec.aotx.drain import kinds, selections
from busspec.aotx.drain.judges.busfile import Line
from busspec.aotx.drain.judges.expectations import Expectation
from busspec.aotx.drain.judges.verdicts import Found, Place
from busspec.text import plural

# Of the two names that may select sequence events, every drain heeds this one or the other.
_NAME = {type: max(names) for type, names in selections.SELECTED_BY.items()}
_REFUSALS = {rule.id: reason for reason, rule in kinds.REFUSALS.items()}


class Silences:
    def __init__(self) -> None:
        self.written: set[int] = set()
        """The types of record that have given a line."""
        self._unwritten: Counter[int] = Counter()
        self._refused: Counter[str] = Counter()

    def add(self, outcomes: Iterable[tuple[Expectation, Line | None]]) -> None:
        for expectation, line in outcomes:
            if line:
                self.written.add(expectation.record.type)
            elif expectation.is_promised:
                self._unwritten[expectation.record.type] += 1
            elif reason := _REFUSALS.get(expectation.rule.id):
                self._refused[reason] += 1

    def seems_unselected(self, expectation: Expectation) -> bool:
        type = expectation.record.type
        return type in self._unwritten and type not in self.written

    def notes(self, place: Place, selected: frozenset[str] | None) -> Iterator[Found]:
        """`selected` is what the drain is said to have run with."""
        if self._refused:
            counted = _counted(self._refused)
            yield Found(place, f"a drain refuses {counted}; `busref drain --list` shows which")
        written, unwritten = {_NAME[type] for type in self.written}, Counter[str]()
        for type, count in self._unwritten.items():
            unwritten[_NAME[type]] += count
        silent = Counter({name: count for name, count in unwritten.items() if name not in written})
        explanation = ",".join(name for name in selections.NAMES if name in written) or "none"
        if selected is None:
            if silent:
                yield Found(
                    place, f"no line for {_counted(silent)}; `--derive {explanation}` would explain that"
                )
            if patchy := unwritten - silent:
                advice = f"others like them have one, so no `--derive` explains it; `--derive {explanation}` lists them"
                yield Found(place, f"no line for {_counted(patchy)}, though {advice}")
        elif silent.keys() & selected or written - _with_sequences(selected):
            yield Found(place, f"its lines are those of a drain that ran with `--derive {explanation}`")


def _with_sequences(selected: frozenset[str]) -> frozenset[str]:
    return selected | {"sequence"} if "bus" in selected else selected


def _counted(counts: Counter[str]) -> str:
    each = ", ".join(f"{name}: {count:,}" for name, count in counts.most_common())
    return f"{plural(counts.total(), 'record')} ({each})"
