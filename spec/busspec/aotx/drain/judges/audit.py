"""The lines of one boot, against its records."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from busspec.aotx.drain import derived, envelope, kinds, numbering, references, selections
from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.judges import bodies
from busspec.aotx.drain.judges.busfile import Line
from busspec.aotx.drain.judges.expectations import FORBIDDEN, REQUIRED, Expectation, expect
from busspec.aotx.drain.judges.pairing import pair
from busspec.aotx.drain.judges.targets import Targets
from busspec.aotx.drain.judges.timing import Period, lag_range, parse_ts
from busspec.aotx.drain.judges.verdicts import Judging, Place, Verdicts, broken, held, shown
from busspec.aotx.drain.renderer import clock_sample
from busspec.aotx.messages import Kind, Message
from busspec.aotx.records import Record, RecordType
from busspec.model import Holds
from busspec.rules import Rule

_LAG = re.compile(rb'"lag_ms":(null|-?[0-9]+\.[0-9]{3})\}\}\n?$')


class Judged(NamedTuple):
    outcomes: list[tuple[Expectation, Line | None]]
    """Each record that could give a line, with its line."""
    strays: list[Line]
    """The lines that no record gave."""
    later: list[Line]
    """The lines that were left for the records ahead."""


class Audit:
    """With `thorough` off, a line that is right to the byte is passed without counting each rule."""

    def __init__(self, selected: frozenset[str] | None = None, *, thorough: bool = True) -> None:
        self.selected = selected
        self.targets = Targets()
        self._thorough = thorough
        self._is_in_order = True
        self._sample: int | None = None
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
        period: Callable[[Record, Line], Period | None] = lambda record, line: None,
        before: Callable[[Record], object] | None = None,
        ahead: Sequence[Record] = (),
    ) -> Judging[Judged]:
        """`ahead` are the records that come next, to which the last of the lines may belong."""
        expected = [expect(record, self.selected) for record in records]
        own = list(filter(None, expected))
        pairs, early = pair([*own, *filter(None, (expect(record, self.selected) for record in ahead))], lines)
        ends = [index for index, (expectation, _) in enumerate(pairs) if expectation][len(own) :]
        pairs, rest = (pairs[: ends[0]], pairs[ends[0] :]) if ends else (pairs, [])
        for line in early:
            yield broken(derived.ORDER, line.place, "lines in the order of their records", shown(line.raw))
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
                if found:
                    yield from self._judge_line(expectation, found, period(record, found))
                else:
                    yield from self._judge_absence(expectation, place)
            elif (sample := clock_sample(record)) is not None:
                self._sample, self._may_lack_sample = sample, sample == 0
        strays = [line for expectation, line in pairs if line and not expectation]
        if not strays and self._thorough and any(record.type == RecordType.TOKEN for record in records):
            yield held(derived.NOTHING_ELSE)
        return Judged(outcomes, strays, [line for _, line in rest if line])

    def blame_strays(self, strays: Iterable[Line]) -> Verdicts:
        for line in strays if self.has_all_records else ():
            yield broken(derived.NOTHING_ELSE, line.place, "a record for every line", shown(line.raw))

    def _judge_absence(self, expectation: Expectation, place: Place) -> Verdicts:
        if expectation.rule is not selections.EXCLUDED:
            self._refused_writers.add(expectation.name)
        if expectation.need is FORBIDDEN:
            yield held(expectation.rule)
            return
        self.targets.enter_absent(expectation)
        if expectation.need is REQUIRED and not self.excuse_missing:
            yield broken(expectation.rule, place, f"a line for {expectation.describe()}", "none")

    def _judge_line(self, source: Expectation, line: Line, period: Period | None) -> list[Holds]:
        self.targets.turn_to(line.file)
        verdicts: list[Holds] = []
        if source.need is FORBIDDEN:
            verdicts.append(
                broken(source.rule, line.place, f"no line for {source.describe()}", shown(line.raw))
            )
        else:
            content = source.content
            if source.message:
                verdicts += self._judge_references(source, source.message, line)
                content = _content(source.message, source.text or "", line)
            exact = content is None or line.raw == self._spelled(source, line, content, period)
            if self._thorough or not exact or content is None:
                verdicts += self._judge_envelope(source, line, period)
                verdicts += self._judge_content(source, line, content) if content else ()
            verdicts += self._judge_lag(source, line, period)
            if content and (self._thorough or not exact) and all(each.held for each in verdicts):
                verdicts += self._judge_spelling(source, line, content, period, exact)
            if self._is_in_order:
                verdicts += self._judge_number(source, line)
        self._refused_writers.discard(source.name)
        self.targets.enter(source, line)
        return verdicts

    def _judge_references(self, source: Expectation, message: Message, line: Line) -> Verdicts:
        body, owed = line.value["body"], []
        about, corrected = _named(message, line)
        if message.kind in references.REFERRING:
            to_rank = message.kind == Kind.RANK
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

    def _judge_envelope(self, source: Expectation, line: Line, period: Period | None) -> Verdicts:
        record, body = source.record, line.value["body"]
        yield _field(envelope.WRITER, line.value["agent"] == source.name, source, line, "agent", source.name)
        boot = f"{record.boot:016x}"
        yield _field(
            envelope.ORIGIN, body.get("tick", record.tick) == record.tick, source, line, "tick", record.tick
        )
        yield _field(envelope.ORIGIN, str(body.get("boot", boot)).lower() == boot, source, line, "boot", boot)
        if period and (written := parse_ts(line.value.get("ts"))):
            want = " to ".join(map(envelope.timestamp, period.ends))
            yield _field(envelope.TIME, period.holds(written), source, line, "ts", want)

    def _judge_content(self, source: Expectation, line: Line, content: Content) -> Verdicts:
        body, message = line.value["body"], source.message
        same_type = line.value.get("type") == content.type
        yield _field(kinds.KIND if message else source.rule, same_type, source, line, "type", content.type)
        if message and source.need is REQUIRED:
            yield held(kinds.WRITTEN)
        if same_type:
            for rule, holds, field, want in (
                bodies.compare_message(message, source.text or "", content, body)
                if message
                else bodies.compare_event(source, content, body)
            ):
                yield _field(rule, holds, source, line, field, want)

    def _judge_lag(self, source: Expectation, line: Line, period: Period | None) -> Verdicts:
        lag, sample = line.value["body"].get("lag_ms"), self._sample
        if not self.has_all_records:
            return
        if lag is None or sample is None:
            holds = lag is None and (self._may_lack_sample or "lag_ms" not in line.value["body"])
            yield _field(envelope.LAG, holds, source, line, "lag_ms", None if sample is None else "a number")
        elif type(lag) in (int, float) and (allowed := lag_range(sample, line.value.get("ts"), period)):
            if allowed[0] <= lag <= allowed[1]:
                yield held(envelope.LAG)
            else:
                yield _field(envelope.LAG, False, source, line, "lag_ms", "{:.3f} to {:.3f}".format(*allowed))

    def _spelled(self, source: Expectation, line: Line, content: Content, period: Period | None) -> bytes:
        lag = _LAG.search(line.raw, max(0, len(line.raw) - 48))
        ts = envelope.timestamp(period[0]) if period and period[0] == period[1] else str(line.value.get("ts"))
        text = envelope.line(
            source.name or "",
            line.value["seq"],
            ts,
            content,
            source.record,
            lag[1].decode() if lag else "0.000",
        )
        return text.encode(errors="replace")

    def _judge_spelling(
        self, source: Expectation, line: Line, content: Content, period: Period | None, exact: bool
    ) -> Verdicts:
        spelled = self._spelled(source, line, content, period)
        if exact or line.raw == spelled.replace(b'"score":-0.', b'"score":0.'):
            yield held(envelope.BYTES)
        else:
            yield broken(envelope.BYTES, line.place, shown(spelled, 800), shown(line.raw, 800))

    def _judge_number(self, source: Expectation, line: Line) -> Verdicts:
        agent, seq, file = line.value["agent"], line.value["seq"], line.file
        wanted = source.message.writer_seq if source.message else 0
        after_refusal = source.name in self._refused_writers

        def was_taken(seq: int) -> bool:
            entry = file.find(agent, seq)
            return entry is not None and entry.number < line.number

        if seq == wanted:
            rule, holds = numbering.KEPT, True
        else:
            could_keep = wanted > 0 and not was_taken(wanted)
            follows = seq == 1 or was_taken(seq - 1) or seq - 1 in file.doubtful
            rule = numbering.KEPT if could_keep else numbering.NEXT_FREE
            holds = follows and not (could_keep and seq < wanted and wanted not in file.doubtful)
        may_be_burnt = after_refusal and seq >= wanted
        if holds:
            yield held(rule)
            if may_be_burnt:
                yield held(numbering.REFUSAL)
        else:
            want = wanted if rule is numbering.KEPT else "to be the next free number"
            expected = f"`seq` {want} for {source.describe()}"
            yield broken(numbering.REFUSAL if may_be_burnt else rule, line.place, expected, f"`seq` {seq}")


def _field(rule: Rule, holds: bool, source: Expectation, line: Line, field: str, want: object) -> Holds:
    if holds:
        return held(rule)
    found = line.value["body"].get(field, line.value.get(field))
    return broken(
        rule, line.place, f"`{field}` {shown(want)} for {source.describe()}", f"`{field}` {shown(found)}"
    )


def _named(message: Message, line: Line) -> tuple[str | None, str | None]:
    """The ids that the line gives for what its message is about, and for what it corrects."""
    about = corrected = None
    if message.kind in references.REFERRING and line.value.get("type") != "note":
        about = str(line.value["body"].get("re"))
    if message.corrects_seq and (names := line.value["body"].get("corrects")):
        corrected = str(names[0] if isinstance(names, list) else names)
    return about, corrected


def _content(message: Message, text: str, line: Line) -> Content | None:
    """What follows from the references that the line resolved. None where a drain may write as it likes."""
    if message.kind == Kind.FINDING and not 1 <= message.provenance <= 4:
        return None
    if message.kind == Kind.RANK and not 0 <= message.score <= 1:
        return None
    if message.kind not in references.REFERRING and not message.corrects_seq:
        return kinds.content(message, text, _quotable(line.id), None)
    about, corrected = _named(message, line)
    content = kinds.content(message, text, _quotable(line.id), about and _quotable(about))
    missing = references.gaps(message, about, corrected)
    return references.relate(content, text, corrected and _quotable(corrected), missing)


def _quotable(id: str) -> str:
    return id if id.replace("-", "").isalnum() else "?"
