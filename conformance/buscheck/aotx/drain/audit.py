"""The lines of one boot, against its records."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from buscheck.aotx.drain import bodies
from buscheck.aotx.drain.busfile import Line
from buscheck.aotx.drain.expectations import FORBIDDEN, REQUIRED, Expectation, expect
from buscheck.aotx.drain.pairing import pair
from buscheck.aotx.drain.targets import Targets
from buscheck.aotx.drain.timing import Period, lag_range, parse_ts
from buscheck.aotx.drain.verdicts import Place, Verdicts, shown
from busspec.aotx.drain import derived, envelope, kinds, numbering, references, selections
from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.renderer import clock_sample
from busspec.aotx.messages import Kind, Message
from busspec.aotx.records import Record, RecordType
from busspec.rules import Rule

_LAG = re.compile(rb'"lag_ms":(null|-?[0-9]+\.[0-9]{3})\}\}\n?$')


class Judged(NamedTuple):
    outcomes: list[tuple[Expectation, Line | None]]
    """Each record that could give a line, with its line."""
    strays: list[Line]
    """The lines that no record gave."""
    later: list[Line]
    """The lines that were left for the records ahead."""


class Audit(Verdicts):
    """With `thorough` off, a line that is right to the byte is passed without counting each rule."""

    def __init__(self, verdicts: Verdicts, selected: frozenset[str] | None, *, thorough: bool = True) -> None:
        self.selected = selected
        self.targets = Targets(self)
        self._verdicts, self._thorough = verdicts, thorough
        self._faults = 0
        self._is_in_order = True
        self._sample: int | None = None
        self._may_lack_sample = True
        self._refused_writers: set[str | None] = set()
        self.has_all_records = True
        """False where segments are lost, and with them clock samples and the records of some lines."""
        self.excuse_missing = False
        """Set where a line may be missing for a reason that has been reported already."""

    def held(self, rule: Rule) -> None:
        self._verdicts.held(rule)

    def broken(self, rule: Rule, place: Place, expected: str, observed: str) -> None:
        self._faults += 1
        self._verdicts.broken(rule, place, expected, observed)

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
    ) -> Judged:
        """`ahead` are the records that come next, to which the last of the lines may belong."""
        expected = [expect(record, self.selected) for record in records]
        own = list(filter(None, expected))
        pairs, early = pair([*own, *filter(None, (expect(record, self.selected) for record in ahead))], lines)
        ends = [index for index, (expectation, _) in enumerate(pairs) if expectation][len(own) :]
        pairs, rest = (pairs[: ends[0]], pairs[ends[0] :]) if ends else (pairs, [])
        for line in early:
            self.broken(derived.ORDER, line.place, "lines in the order of their records", shown(line.raw))
        if len(lines) > 1 and not early:
            self.held(derived.ORDER)
        self._is_in_order = not early
        outcomes = [(expectation, line) for expectation, line in pairs if expectation]
        remaining = iter(outcomes)
        for record, has_expectation in zip(records, expected, strict=True):
            if before:
                before(record)
            if has_expectation:
                expectation, found = next(remaining)
                if found:
                    self._judge_line(expectation, found, period(record, found))
                else:
                    self._judge_absence(expectation, place)
            elif (sample := clock_sample(record)) is not None:
                self._sample, self._may_lack_sample = sample, sample == 0
        strays = [line for expectation, line in pairs if line and not expectation]
        if not strays and self._thorough and any(record.type == RecordType.TOKEN for record in records):
            self.held(derived.NOTHING_ELSE)
        return Judged(outcomes, strays, [line for _, line in rest if line])

    def blame_strays(self, strays: Iterable[Line]) -> None:
        for line in strays if self.has_all_records else ():
            self.broken(derived.NOTHING_ELSE, line.place, "a record for every line", shown(line.raw))

    def _judge_absence(self, expectation: Expectation, place: Place) -> None:
        if expectation.rule is not selections.EXCLUDED:
            self._refused_writers.add(expectation.name)
        if expectation.need is FORBIDDEN:
            self.held(expectation.rule)
            return
        self.targets.enter_absent(expectation)
        if expectation.need is REQUIRED and not self.excuse_missing:
            self.broken(expectation.rule, place, f"a line for {expectation.describe()}", "none")

    def _judge_line(self, expectation: Expectation, line: Line, period: Period | None) -> None:
        self.targets.turn_to(line.file)
        if expectation.need is FORBIDDEN:
            self.broken(
                expectation.rule, line.place, f"no line for {expectation.describe()}", shown(line.raw)
            )
        else:
            faults = self._faults
            content = (
                self._follow_references(expectation, line) if expectation.message else expectation.content
            )
            exact = content is None or line.raw == self._spelled(expectation, line, content, period)
            if self._thorough or not exact or content is None:
                self._judge_envelope(expectation, line, period)
                if content:
                    self._judge_content(expectation, line, content)
            self._judge_lag(expectation, line, period)
            if content and faults == self._faults and (self._thorough or not exact):
                self._judge_spelling(expectation, line, content, period, exact)
            if self._is_in_order:
                self._judge_number(expectation, line)
        self._refused_writers.discard(expectation.name)
        self.targets.enter(expectation, line)

    def _check(
        self, rule: Rule, holds: bool, source: Expectation, line: Line, field: str, want: object
    ) -> None:
        if holds:
            self.held(rule)
        else:
            found = line.value["body"].get(field, line.value.get(field))
            expected = f"`{field}` {shown(want)} for {source.describe()}"
            self.broken(rule, line.place, expected, f"`{field}` {shown(found)}")

    def _follow_references(self, source: Expectation, line: Line) -> Content | None:
        """Judge what the line resolved, and give the content that follows from those choices."""
        message, text, body = source.message, source.text, line.value["body"]
        assert message is not None and text is not None
        if message.kind not in references.REFERRING and not message.corrects_seq:
            if "unresolved" in body:
                self._check(references.UNRESOLVED, False, source, line, "unresolved", None)
            if "corrects" in body:
                self._check(references.CORRECTION, False, source, line, "corrects", None)
            return _content(message, text, line.id, None)
        about = corrected = None
        owed = []
        if message.kind in references.REFERRING:
            about = None if line.value.get("type") == "note" else str(body.get("re"))
            to_rank = message.kind == Kind.RANK
            if self.targets.judge(references.RESOLVED, source, line, message.re_seq, about, to_rank):
                owed.append(message.re_seq)
        if message.corrects_seq:
            if names := body.get("corrects"):
                corrected = str(names[0] if isinstance(names, list) else names)
            if self.targets.judge(
                references.CORRECTION, source, line, message.corrects_seq, corrected, False
            ):
                owed.append(message.corrects_seq)
        elif "corrects" in body:
            self._check(references.CORRECTION, False, source, line, "corrects", None)
        missing = references.gaps(message, about, corrected)
        if owed or ("unresolved" in body and not missing):
            stated = re.findall("[0-9]+", json.dumps([body.get("unresolved"), body.get("text")]))
            holds = bool(owed) and all(str(seq) in stated for seq in owed if seq)
            self._check(
                references.UNRESOLVED, holds, source, line, "unresolved", ",".join(map(str, owed)) or None
            )
        content = _content(message, text, line.id, about and _quotable(about))
        return content and references.relate(content, text, corrected and _quotable(corrected), missing)

    def _judge_envelope(self, source: Expectation, line: Line, period: Period | None) -> None:
        record, body = source.record, line.value["body"]
        self._check(envelope.WRITER, line.value["agent"] == source.name, source, line, "agent", source.name)
        boot = f"{record.boot:016x}"
        self._check(
            envelope.ORIGIN, body.get("tick", record.tick) == record.tick, source, line, "tick", record.tick
        )
        self._check(envelope.ORIGIN, str(body.get("boot", boot)).lower() == boot, source, line, "boot", boot)
        if period and (written := parse_ts(line.value.get("ts"))):
            want = " to ".join(map(envelope.timestamp, period.ends))
            self._check(envelope.TIME, period.holds(written), source, line, "ts", want)

    def _judge_content(self, source: Expectation, line: Line, content: Content) -> None:
        body, message = line.value["body"], source.message
        same_type = line.value.get("type") == content.type
        self._check(kinds.KIND if message else source.rule, same_type, source, line, "type", content.type)
        if message and source.need is REQUIRED:
            self.held(kinds.WRITTEN)
        if same_type:
            for rule, holds, field, want in (
                bodies.compare_message(message, source.text or "", content, body)
                if message
                else bodies.compare_event(source, content, body)
            ):
                self._check(rule, holds, source, line, field, want)

    def _judge_lag(self, source: Expectation, line: Line, period: Period | None) -> None:
        lag, sample = line.value["body"].get("lag_ms"), self._sample
        if not self.has_all_records:
            return
        if lag is None or sample is None:
            holds = lag is None and (self._may_lack_sample or "lag_ms" not in line.value["body"])
            self._check(envelope.LAG, holds, source, line, "lag_ms", None if sample is None else "a number")
        elif type(lag) in (int, float) and (allowed := lag_range(sample, line.value.get("ts"), period)):
            if allowed[0] <= lag <= allowed[1]:
                self.held(envelope.LAG)
            else:
                self._check(envelope.LAG, False, source, line, "lag_ms", "{:.3f} to {:.3f}".format(*allowed))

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
    ) -> None:
        spelled = self._spelled(source, line, content, period)
        if exact or line.raw == spelled.replace(b'"score":-0.', b'"score":0.'):
            self.held(envelope.BYTES)
        else:
            self.broken(envelope.BYTES, line.place, shown(spelled, 800), shown(line.raw, 800))

    def _judge_number(self, source: Expectation, line: Line) -> None:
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
            self.held(rule)
            if may_be_burnt:
                self.held(numbering.REFUSAL)
        else:
            want = wanted if rule is numbering.KEPT else "to be the next free number"
            expected = f"`seq` {want} for {source.describe()}"
            self.broken(numbering.REFUSAL if may_be_burnt else rule, line.place, expected, f"`seq` {seq}")


def _content(message: Message, text: str, own_id: str, about: str | None) -> Content | None:
    """None for a message that the reference refuses, and that a drain may write as it likes."""
    if message.kind == Kind.FINDING and not 1 <= message.provenance <= 4:
        return None
    if message.kind == Kind.RANK and not 0 <= message.score <= 1:
        return None
    return kinds.content(message, text, _quotable(own_id), about)


def _quotable(id: str) -> str:
    return id if id.replace("-", "").isalnum() else "?"
