"""Appends made at once, judged by what every legal order has in common.

What looks wrong is tried again on one thread. If it is wrong there too, it is no matter of threads, and the
rule for one append takes the blame.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from buscheck.aotx.device.appends import Accepted, Appends, writer_rule
from buscheck.aotx.device.steps import step_of
from buscheck.engine.trial import Derailed, Trial
from busspec.aotx.device import append as spec
from busspec.aotx.device import batch, wire
from busspec.aotx.device.append import Call
from busspec.rules import Rule

RULES = (batch.BATCH_RECORDS, batch.BATCH_COUNTS, batch.BATCH_REFUSALS)


class Oddity(NamedTuple):
    rule: Rule
    call: Call
    alone: Sequence[Rule]
    """The rules that it would break if one thread showed it too."""
    expected: str
    observed: str


class Batch:
    def __init__(self, device: Appends, first: Call, writers: Sequence[int], count: int) -> None:
        self.device = device
        self.calls = batch.calls(first, writers, count)
        fields = {
            **wire.to_fields(first),
            "writers": "".join(f"{each:08x}" for each in writers),
            "count": count,
        }
        del fields["writer"]
        digits = device.require("device.batch", fields)["seqs"]
        if len(digits) != 16 * count:
            raise device.trial.connection.link.trouble(
                f"gave {len(digits) // 16} sequences for {count} threads"
            )
        self.seqs = [int(digits[at : at + 16], 16) for at in range(0, len(digits), 16)]
        self.raised = device.new_refusals()
        self.accepted: dict[int, Accepted] = {}
        self.arose = {batch.BATCH_RECORDS}

    def judge(self) -> None:
        device, trial = self.device, self.device.trial
        trial.tally("appends", len(self.calls))
        oddities = list(self._records())
        if not oddities:
            oddities += [*self._counts(), *self._holes()]
        oddities += self._refusals()
        device.messages |= dict(sorted(self.accepted.items()))
        device.last_seq = max(device.last_seq, *self.seqs)
        device.series_is_certain = all(self.seqs)  # which thread came last is chance
        for rule in self.arose - {each.rule for each in oddities}:
            trial.check(rule, True, "", "")
        if not oddities:
            return
        # One of each sort is enough to try alone.
        for oddity in {(each.rule, *each.alone): each for each in reversed(oddities)}.values():
            if not self._shows_alone(oddity):
                trial.check(oddity.rule, False, oddity.expected, oddity.observed)
        raise Derailed

    def _shows_alone(self, oddity: Oddity) -> bool:
        """In a trial of its own, so that what it finds is told, shrunk and replayed with no threads."""
        trial = self.device.trial
        another_writer = oddity.call._replace(writer=int(oddity.call.writer == 0))
        calls = (another_writer, oddity.call, *self.calls[: batch.MAX_WRITERS], oddity.call)
        alone = Trial(trial.connection, type(trial.driver)).play(map(step_of, calls)).outcome
        trial.outcome.absorb(alone)
        return any(rule.id in alone.failures for rule in oddity.alone)

    def _records(self) -> Iterator[Oddity]:
        device, uses = self.device, Counter(self.seqs)
        for thread, (call, seq) in enumerate(zip(self.calls, self.seqs, strict=True)):
            for alone, expected, observed in self._problems(call, seq, shared=uses[seq] > 1):
                yield Oddity(batch.BATCH_RECORDS, call, alone, f"for thread {thread}, {expected}", observed)
            mine = self.accepted.get(seq) if uses[seq] == 1 else None
            result = f"record {seq}" + (f", count {mine.record.count}" if mine else "") if seq else "refused"
            device.trial.timeline.append([f"thread {thread}", f"writer {call.writer}: {result}"])

    def _problems(self, call: Call, seq: int, shared: bool) -> Iterator[tuple[Sequence[Rule], str, str]]:
        device = self.device
        by_writer = writer_rule(call.writer, device.slots)
        sequencing = (spec.SEQ_RETURNED, spec.SEQ_RISING)
        if spec.objections(call, device.slots):
            if seq:
                yield [by_writer], "a refusal", f"record {seq}"
        elif not seq:
            yield (
                [by_writer, spec.KIND_SEVEN, spec.PROVENANCE_FINDING, spec.TEXT_WHOLE],
                "a record",
                "a refusal",
            )
        elif shared or seq <= device.last_seq:
            yield sequencing, "a sequence of its own", f"sequence {seq}, which another message has too"
        elif (record := device.read(seq)) is None or record.seq != seq:
            yield sequencing, f"record {seq}", "the device holds no such record"
        else:
            self.accepted[seq] = Accepted(call, record)
            for rule, held, expected, observed in record.judged(call):
                if not held:
                    yield [rule, spec.SEQ_RETURNED], expected, observed

    def _counts(self) -> Iterator[Oddity]:
        counts = self.device.counts
        by_writer = {call.writer: call for call, _ in self.accepted.values()}
        for writer, call in by_writer.items():
            taken = sorted(each.record.count for each in self.accepted.values() if each.call.writer == writer)
            # Where the counts start is another rule's matter, unless the writer's last count is certain.
            last = (
                counts.last[writer] if writer in counts.last and not counts.refused[writer] else taken[0] - 1
            )
            counts.follow(writer, taken[-1])
            if len(taken) > 1:
                self.arose.add(batch.BATCH_COUNTS)
            if not batch.are_next(taken, last):
                expected = f"for writer {writer}, the counts {last + 1} to {last + len(taken)}, each once"
                yield Oddity(batch.BATCH_COUNTS, call, [spec.COUNT_NEXT], expected, f"the counts {taken}")

    def _holes(self) -> Iterator[Oddity]:
        device, seqs = self.device, sorted(self.accepted)
        if seqs and "bus-only" in device.trial.connection.hello.capabilities:
            last = device.last_seq if device.last_seq and device.series_is_certain else seqs[0] - 1
            if not batch.are_next(seqs, last):
                call, expected = (
                    self.accepted[seqs[0]].call,
                    f"the sequences {last + 1} to {last + len(seqs)}",
                )
                yield Oddity(
                    batch.BATCH_RECORDS, call, [spec.SEQ_CONTIGUOUS], expected, f"the sequences {seqs}"
                )

    def _refusals(self) -> Iterator[Oddity]:
        device = self.device
        refused = [
            call
            for call, seq in zip(self.calls, self.seqs, strict=True)
            if not seq and spec.objections(call, device.slots)
        ]
        if len(refused) > 1:
            self.arose.add(batch.BATCH_REFUSALS)
        if self.raised < len(refused):
            expected, observed = (
                f"the counters to rise by {len(refused)}",
                f"their sum changed by {self.raised}",
            )
            for call in {each.writer: each for each in refused}.values():
                alone = [spec.REFUSAL_COUNTED, writer_rule(call.writer, device.slots)]
                yield Oddity(batch.BATCH_REFUSALS, call, alone, expected, observed)
