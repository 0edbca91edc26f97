"""The lines of one boot, against its records."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import NamedTuple

from busspec.aotx.drain import derived, envelope, journal, kinds, numbering, references, selections
from busspec.aotx.drain.judges import bodies, spelling
from busspec.aotx.drain.judges.bodies import Comparison
from busspec.aotx.drain.judges.busfile import BusFile, Line
from busspec.aotx.drain.judges.expectations import FORBIDDEN, REQUIRED, Expectation, expect
from busspec.aotx.drain.judges.pairing import pair
from busspec.aotx.drain.judges.targets import Targets
from busspec.aotx.drain.judges.timing import Period, lag_range, parse_ts
from busspec.aotx.drain.judges.verdicts import Json, Judging, Place, Verdicts, broken, held, shown
from busspec.aotx.drain.renderer import clock_sample
from busspec.aotx.messages import Kind, Message
from busspec.aotx.records import Record, RecordType
from busspec.model import Holds
from busspec.rules import Rule

_FINDING, _RANK = Kind.FINDING, Kind.RANK
_HELD = attrgetter("held")
_AS_RENDERED = object()
_boot_name = lru_cache(maxsize=1)(journal.boot_name)


class Judged(NamedTuple):
    outcomes: list[tuple[Expectation, Line | None]]
    """Each record that could give a line, with its line."""
    strays: list[Line]
    """The lines that no record gave."""
    later: list[Line]
    """The lines that were left for the records ahead."""


class Audit:
    """With `thorough` off it is quicker, and need not yield the clauses that hold."""

    def __init__(self, selected: frozenset[str] | None = None, *, thorough: bool = True) -> None:
        self.selected = selected
        self.targets = Targets()
        self._thorough = thorough
        self._is_in_order = True
        self.sample: int | None = None
        self._may_lack_sample = True
        self._refused_writers: set[str | None] = set()
        self.has_all_records = True
        """False where segments are lost, and with them clock samples and the records of some lines."""
        self.excuse_missing = False
        """Set where a line may be missing for a reason that has been reported already."""

    def restart(self) -> None:
        """Another run of the drain may have begun, on the same boot."""
        self.targets.may_forget()
        self._may_lack_sample = True

    def judge(
        self,
        records: Sequence[Record],
        lines: Sequence[Line],
        place: Place,
        period: Callable[[Record, Line], Period] | None = None,
        before: Callable[[Record], object] | None = None,
        ahead: Sequence[Record] = (),
    ) -> Judging[Judged]:
        """`ahead` are the records that come next, to which the last of the lines may belong."""
        selected = self.selected
        expected = [expect(record, selected) for record in records]
        own = list(filter(None, expected))
        later = list(filter(None, (expect(record, selected) for record in ahead)))
        pairs, early = pair(own + later, lines, in_haste=not self._thorough, goes_on=bool(later))
        end = (
            next((index for index, each in enumerate(pairs) if each[0] is later[0])) if later else len(pairs)
        )
        pairs, rest = pairs[:end], pairs[end:]
        for line in early:
            yield broken(
                derived.ORDER, line.place, "lines in the order of their records", partial(shown, line.raw)
            )
        if len(lines) > 1 and not early:
            yield held(derived.ORDER)
        self._is_in_order = not early
        outcomes = [(expectation, line) for expectation, line in pairs if expectation]
        remaining = iter(outcomes)
        for record, has_expectation in zip(records, expected, strict=True):
            if before:
                before(record)
            if has_expectation:
                expectation, found = next(remaining)
                if not found:
                    yield from self._judge_absence(expectation, place)
                elif verdicts := self._judge_line(expectation, found, period and period(record, found)):
                    yield from verdicts
            elif (sample := clock_sample(record)) is not None:
                self.take_sample(sample)
        strays = [line for expectation, line in pairs if line and not expectation]
        if not strays and self._thorough and any(record.type == RecordType.TOKEN for record in records):
            yield held(derived.NOTHING_ELSE)
        return Judged(outcomes, strays, [line for _, line in rest if line])

    def blame_strays(self, strays: Iterable[Line]) -> Verdicts:
        for line in strays if self.has_all_records else ():
            yield broken(
                derived.NOTHING_ELSE, line.place, "a record for every line", partial(shown, line.raw)
            )

    def take_sample(self, sample: int) -> None:
        self.sample, self._may_lack_sample = sample, sample == 0

    def enter(self, source: Expectation, id: str, type: object, file: BusFile) -> None:
        self._refused_writers.discard(source.name)
        self.targets.enter(source, id, type, file)

    def enter_absent(self, expectation: Expectation) -> None:
        if expectation.rule is not selections.EXCLUDED:
            self._refused_writers.add(expectation.name)
        if expectation.need is not FORBIDDEN:
            self.targets.enter_absent(expectation)

    def _judge_absence(self, expectation: Expectation, place: Place) -> Verdicts:
        self.enter_absent(expectation)
        if expectation.need is FORBIDDEN:
            yield held(expectation.rule)
        elif expectation.need is REQUIRED and not self.excuse_missing:
            yield missing(expectation, place)

    def _judge_line(self, source: Expectation, line: Line, period: Period | None) -> list[Holds]:
        self.targets.turn_to(line.file)
        if source.need is FORBIDDEN:
            found = partial(shown, line.raw)
            verdicts = [broken(source.rule, line.place, lambda: f"no line for {source.describe()}", found)]
        else:
            verdicts = self._judge_fields(source, line, period)
            is_kept = source.message and source.message.writer_seq == line.seq
            if self._is_in_order and (self._thorough or not is_kept):
                verdicts += self._judge_number(source, line)
        self.enter(source, line.id, line.value.get("type"), line.file)
        if line.faults and verdicts and not self._thorough:  # what the line breaks by itself has been said
            return [each for each in verdicts if all(each.rule is not said.rule for said in line.faults)]
        return verdicts

    def _judge_fields(self, source: Expectation, line: Line, period: Period | None) -> list[Holds]:
        message, body = source.message, line.body
        verdicts: list[Holds] = []
        if (
            message
            and _has_references(message, body)
            and (self._thorough or not self._refers_as_usual(message, line))
        ):
            verdicts += self._judge_references(source, message, line)
        is_defined = source.is_promised or (_is_defined(message) if message else source.content is not None)
        is_spelled_right = is_defined and not line.faults and spelling.is_right(source, line, period)
        if self._thorough or not is_spelled_right:
            for rule, holds, field in _compare(source, line, is_defined):
                if not holds:
                    verdicts.append(_field(rule, False, source, line, field, _AS_RENDERED))
                elif self._thorough:
                    verdicts.append(held(rule))
        if period and (written := parse_ts(line.value.get("ts"))):
            want = " to ".join(map(envelope.timestamp, period.ends))
            verdicts.append(_field(envelope.TIME, period.holds(written), source, line, "ts", want))
        if self.has_all_records:
            verdicts += self._judge_lag(source, line, period)
        if is_spelled_right:
            if self._thorough:
                verdicts.append(held(envelope.BYTES))
        elif is_defined and not line.faults and all(map(_HELD, verdicts)):
            verdicts.append(spelling.fault(source, line, period))
        return verdicts

    def _refers_as_usual(self, message: Message, line: Line) -> bool:
        if message.corrects_seq or "corrects" in line.body or "unresolved" in line.body:
            return False
        about = self.targets.id_of(message.re_seq, line.file, message.kind == _RANK)
        return about is not None and about == line.body.get("re") and line.value.get("type") != "note"

    def _judge_references(self, source: Expectation, message: Message, line: Line) -> Verdicts:
        body, owed = line.body, []
        about, corrected = spelling.named(message, line)
        if message.kind in references.REFERRING:
            to_rank = message.kind == _RANK
            if (
                yield from self.targets.judge(
                    references.RESOLVED, source, line, message.re_seq, about, to_rank
                )
            ):
                owed.append(message.re_seq)
        if wanted := message.corrects_seq:
            if (yield from self.targets.judge(references.CORRECTION, source, line, wanted, corrected, False)):
                owed.append(wanted)
        elif "corrects" in body:
            yield _field(references.CORRECTION, False, source, line, "corrects", None)
        if owed or ("unresolved" in body and not references.gaps(message, about, corrected)):
            stated = re.findall("[0-9]+", json.dumps([body.get("unresolved"), body.get("text")]))
            holds = bool(owed) and all(str(seq) in stated for seq in owed if seq)
            yield _field(
                references.UNRESOLVED, holds, source, line, "unresolved", ",".join(map(str, owed)) or None
            )

    def _judge_lag(self, source: Expectation, line: Line, period: Period | None) -> list[Holds]:
        lag, sample = line.body.get("lag_ms"), self.sample
        if lag is None or sample is None:
            holds = lag is None and (self._may_lack_sample or "lag_ms" not in line.body)
            want = None if sample is None else "a number"
        elif type(lag) in (int, float) and (allowed := lag_range(sample, line.value.get("ts"), period)):
            holds = allowed[0] <= lag <= allowed[1]
            want = None if holds else "{:.3f} to {:.3f}".format(*allowed)
        else:
            return []
        return (
            [_field(envelope.LAG, holds, source, line, "lag_ms", want)] if self._thorough or not holds else []
        )

    def _judge_number(self, source: Expectation, line: Line) -> list[Holds]:
        seq, wanted = line.seq, source.message.writer_seq if source.message else 0
        if seq == wanted:
            rule, holds = numbering.KEPT, True
        else:
            doubtful = line.file.doubtful
            could_keep = wanted > 0 and not _was_taken(wanted, line)
            follows = seq == 1 or _was_taken(seq - 1, line) or seq - 1 in doubtful
            rule = numbering.KEPT if could_keep else numbering.NEXT_FREE
            holds = follows and not (could_keep and seq < wanted and wanted not in doubtful)
        if holds and not self._thorough:
            return []
        may_be_burnt = source.name in self._refused_writers and seq >= wanted
        if holds:
            return [held(rule), held(numbering.REFUSAL)] if may_be_burnt else [held(rule)]
        want = wanted if rule is numbering.KEPT else "to be the next free number"
        rule = numbering.REFUSAL if may_be_burnt else rule
        return [broken(rule, line.place, lambda: f"`seq` {want} for {source.describe()}", f"`seq` {seq}")]


def missing(expectation: Expectation, place: Place) -> Holds:
    return broken(expectation.rule, place, lambda: f"a line for {expectation.describe()}", "none")


def _has_references(message: Message, body: Json) -> bool:
    return (
        message.kind in references.REFERRING
        or message.corrects_seq > 0
        or "corrects" in body
        or "unresolved" in body
    )


def _was_taken(seq: int, line: Line) -> bool:
    return line.file.was_taken(line.agent, seq, line.number)


def _is_defined(message: Message) -> bool:
    """Otherwise a drain may write it as it likes."""
    if message.kind == _FINDING:
        return 1 <= message.provenance <= 4
    return message.kind != _RANK or 0 <= message.score <= 1


def _compare(source: Expectation, line: Line, is_defined: bool) -> list[Comparison]:
    """A field that the line lacks is left to its schema."""
    record, body = source.record, line.body
    of_envelope = [
        (envelope.WRITER, line.agent == source.name, "agent"),
        (envelope.ORIGIN, body.get("tick", record.tick) == record.tick, "tick"),
        (envelope.ORIGIN, line.boot == _boot_name(record.boot) or "boot" not in body, "boot"),
    ]
    return of_envelope + _compare_content(source, line) if is_defined else of_envelope


def _compare_content(source: Expectation, line: Line) -> list[Comparison]:
    message, found = source.message, line.value.get("type")
    if message is None:
        assert source.content
        is_same = found == source.content.type
        return [
            (source.rule, is_same, "type"),
            *(bodies.compare_event(source, source.content, line.body) if is_same else ()),
        ]
    about, gaps = None, []
    if message.kind in references.REFERRING or message.corrects_seq:
        about, corrected = spelling.named(message, line)
        gaps = references.gaps(message, about, corrected)
    type = bodies.type_of(message, about)
    comparisons = bodies.compare_message(source, message, type, gaps, line.body) if found == type else []
    comparisons.append((kinds.KIND, found == type, "type"))
    if source.need is REQUIRED:
        comparisons.append((kinds.WRITTEN, True, "type"))
    return comparisons


def _field(rule: Rule, holds: bool, source: Expectation, line: Line, field: str, want: object) -> Holds:
    """`want` is a value, or `_AS_RENDERED`."""
    if holds:
        return held(rule)
    expected, found = partial(_wanted, source, line, field, want), partial(_found, line, field)
    return broken(rule, line.place, expected, found)


def _wanted(source: Expectation, line: Line, field: str, want: object) -> str:
    value = spelling.wanted(source, line, field) if want is _AS_RENDERED else want
    return f"`{field}` {shown(value)} for {source.describe()}"


def _found(line: Line, field: str) -> str:
    return f"`{field}` {shown(line.body.get(field, line.value.get(field)))}"
