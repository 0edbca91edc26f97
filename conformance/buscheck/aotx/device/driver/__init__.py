"""Appends to a device, and reads back its records and its refusal counters."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import takewhile

from buscheck.aotx.device.driver import steps as device_steps
from buscheck.aotx.device.driver.steps import (
    Append,
    Batch,
    Drain,
    Reboot,
    Storm,
    call_of,
    step_of,
    told,
    writer_id,
)
from buscheck.aotx.drain.driver.line_schema import misfits
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Driver, NotApplicable, Trial
from buscheck.engine.typed_steps import Record, performed_by, script
from busspec.aotx.device import admission, batch, counting, drained, record, wire
from busspec.aotx.device.append import append, numbers_after, wrote
from busspec.aotx.device.batch import Rise
from busspec.aotx.device.state import Accepted, Call, Device, Result, Written, read_record
from busspec.aotx.messages import FIRST_AGENT, TEXT_BYTES, Kind
from busspec.harness import Reply

MAX_TIMES = 100_000
SLOTS_HINT = (
    "The harness declares {} slots: if the bus was built with another number, make `slots` match it."
    " The kit's examples have SLOTS=256, and aotx has 64"
)


class DeviceDriver(Driver[Device]):
    name = "device"

    def start(self) -> None:
        self.trial.open()
        self._outcomes: dict[Hashable, str] = {}
        described = self._require("device.describe")
        self._batch_limit: int = described.get("batch", 2)
        self._times_limit: int = described.get("times", 0)
        bus_only = self.trial.can("bus-only", counting.SEQ_CONTIGUOUS)
        self.state = Device(described["slots"], bus_only, self._refusals())

    @classmethod
    def simpler(cls, step: Step) -> Iterator[Step]:
        yield from (*device_steps.nearly_plain(step), *super().simpler(step), *device_steps.smaller(step))

    def phases(self) -> Mapping[Hashable, str]:
        return self._outcomes

    def touches(self, step: Record) -> tuple[str, Hashable] | None:
        if not isinstance(step, Append):
            return None
        call = call_of(step, step.writer, self.state)
        return f"append kind {call.kind}" if admission.must_accept(
            self.state, call
        ) else "append badly", call.writer

    def append(self, step: Append) -> None:
        call, times = call_of(step, step.writer, self.state), min(step.times, MAX_TIMES)
        slots = f" (the device has {self.state.slots} slots)" if call.writer >= FIRST_AGENT + 32 else ""
        self.trial.say(f"Writer {call.writer}{slots} appends {told(call)}{f', {times} times.' * (times > 1)}")
        # One copy serves the whole step: a copy for each append would make a long run quadratic.
        messages = dict(self.state.messages)
        self.state = self.state._replace(messages=messages)
        for _ in range(times):
            if accepted := self._append(call, aloud=times == 1):
                messages.pop(accepted.record.seq, None)
                messages[accepted.record.seq] = accepted

    def _append(self, call: Call, aloud: bool) -> Accepted | None:
        before, reply = self.state, self.trial.call("device.append", wire.to_fields(call))
        self.trial.tally("appends")
        self._outcomes[call.writer] = "accepted" if reply.ok else "refused"
        refusals, result = self._refusals(), self.observe(call, reply)
        outcome = f"record {result.seq}" if reply.ok else str(reply)
        if aloud:
            self.trial.say(f"-> {outcome}.")
        after = self.state = numbers_after(before, call, result)._replace(refusals=refusals)
        # What was seen often fits two faults. A plainer question tells them apart.
        if written := wrote(before, call, result):
            outcome += f", with count {written.writer_seq}"
            if counting.may_be_left_over(before, call.writer, written.writer_seq):
                result = result._replace(count_after_reboot=self._count_after_reboot(call.writer))
        elif not reply.ok and admission.must_accept(before, call):
            plainer = admission.plainer_calls(call)
            result = result._replace(accepted_instead=next(filter(self._probe, plainer), None))
        observed = f"{outcome}; the refusal counters changed by {refusals - before.refusals}"
        if FIRST_AGENT + 32 <= call.writer <= FIRST_AGENT + 256 and reply.ok != (
            call.writer < FIRST_AGENT + before.slots
        ):
            observed += f". {SLOTS_HINT.format(before.slots)}"
        self.trial.judge(append(before, call, result), before, after, observed)
        if reply.ok and not written and not admission.objections(call, before.slots):
            raise Derailed
        return written and Accepted(call, written)

    def batch(self, step: Batch) -> None:
        trial, before, first = self.trial, self.state, call_of(step, FIRST_AGENT, self.state)
        # Threads are under test here, so each message is one that a device has to accept from a real writer.
        is_plain = step.writers and first.text.isalpha() and admission.must_accept(before, first)
        if not (trial.can("batch", *batch.RULES) and is_plain):
            raise NotApplicable
        writers, count = (
            [writer_id(each, before) for each in step.writers],
            min(step.count_, self._batch_limit),
        )
        trial.say(f"{count} threads append at once, as the writers {writers}: {told(first)}.")
        calls = batch.calls(first, writers, count)
        seqs = wire.from_digits(
            self._require("device.batch", wire.batch_fields(first, writers, count))["seqs"], 16
        )
        if len(seqs) != count:
            raise trial.connection.link.trouble(f"gave {len(seqs)} sequences for {count} threads")
        trial.tally("appends", count)
        threads = [
            batch.Thread(call, seq, self._read(seq) if seq else None)
            for call, seq in zip(calls, seqs, strict=True)
        ]
        for number, (call, seq, written) in enumerate(threads):
            result = f"record {seq}{f', count {written.writer_seq}' if written else ''}" if seq else "refused"
            trial.timeline.append([f"thread {number}", f"writer {call.writer}: {result}"])
        self.state = batch.after(before, threads, self._refusals())
        suspects = dict.fromkeys(each.call for each in batch.suspicions(before, threads, self.state.refusals))
        alone = {call: self._broken_alone(call, calls) for call in suspects}
        trial.judge(batch.batch(before, threads, self.state.refusals, alone))
        if suspects:
            raise Derailed

    def storm(self, step: Storm) -> None:
        if not (self.trial.can("batch", *batch.RULES) and self._times_limit):
            raise NotApplicable
        call = Call(writer_id(step.writer, self.state), Kind.NOTE, b"a")
        count, times = max(min(step.count_, self._batch_limit), 1), max(min(step.times, self._times_limit), 1)
        self.trial.say(
            f"{count} threads at once, as writer {call.writer}, each append {told(call)}, {times} times."
        )
        together, in_turn = self._rise(call, [count], times), None
        if any(rise is not None and rise < count * times for rise in together):
            self.trial.say("Then they do so in turn.")
            in_turn = self._rise(call, [1] * count, times)
        self.trial.judge(batch.storm(count * times, together, in_turn))
        raise Derailed  # the records that it wrote are not known

    def _rise(self, call: Call, counts: Sequence[int], times: int) -> Rise:
        """Over batches of these sizes. A lone append on each side shows where the count and the sequence stand."""

        def alone() -> Written | None:
            reply = self.trial.call("device.append", wire.to_fields(call))
            return self._read(int(reply["seq"], 16)) if reply.ok else None

        first, refusals, seqs = alone(), self._refusals(), list[int]()
        for count in counts:
            fields = {**wire.batch_fields(call, [call.writer], count), "times": times}
            seqs += wire.from_digits(self._require("device.batch", fields)["seqs"], 16)
        refused, last = self._refusals() - refusals, alone()
        if admission.objections(call, self.state.slots):
            return Rise(refusals=None if any(seqs) else refused)
        if not (first and last and all(seqs)) or refused:
            return Rise()
        return Rise(counts=last.writer_seq - first.writer_seq - 1, seqs=last.seq - first.seq - 1)

    def reboot(self, step: Reboot) -> None:
        self.trial.say("The device reboots.")
        self._require("device.reboot")
        self._outcomes = dict.fromkeys(self._outcomes, "rebooted")
        self.state = counting.rebooted(self.state)._replace(refusals=self._refusals())

    def drain(self, step: Drain) -> None:
        self.trial.say("The drain renders the device's records.")
        self.trial.judge(drained.drain(self.state, misfits))

    def observe(self, call: Call, reply: Reply) -> Result:
        device = self.state
        if reply.ok:
            written = self._read(seq := int(reply["seq"], 16))
            targets = [
                each for each in sorted({call.re_seq, call.corrects_seq} - {seq}) if each in device.messages
            ]
            named = {each: again for each in targets if (again := self._read(each)) and again.seq == each}
            if len(named) < len(targets):
                self.trial.skip("the device does not hold earlier records", record.RECORD_UNEDITED)
            return Result(seq, record=written, named=named)
        if admission.objections(call, device.slots):
            seqs = range(device.last_seq + 1, device.last_seq + admission.OTHER_RECORDS + 2)
            for seq, found in zip(seqs, takewhile(bool, map(self._read, seqs)), strict=False):
                if found and admission.is_record_of(call, found):
                    return Result(seq, reply.error, found)
        elif len(call.text) > TEXT_BYTES:
            self.trial.skip("the device refuses long text, and so cuts none", record.TEXT_MOST)
        return Result(error=reply.error)

    def _count_after_reboot(self, writer: int) -> int:
        self.reboot(Reboot())
        if self._probe(Call(writer, Kind.NOTE, b"a")) and (again := self._read(self.state.last_seq)):
            self.trial.say(f"Its count is {again.writer_seq}.")
            return again.writer_seq
        return 0

    def _probe(self, call: Call) -> bool:
        reply = self.trial.call("device.append", wire.to_fields(call))
        self.trial.say(
            f"Then {told(call)}, from writer {call.writer}: {'accepted' if reply.ok else 'refused'}."
        )
        last_seq = int(reply["seq"], 16) if reply.ok else self.state.last_seq
        self.state = counting.with_counts_lost(self.state, last_seq)._replace(refusals=self._refusals())
        return reply.ok

    def _broken_alone(self, call: Call, others: Sequence[Call]) -> list[str]:
        """In a trial of its own, so that what it finds is told, shrunk and replayed with no threads."""
        calls = (call._replace(writer=int(call.writer == 0)), call, *others[: batch.MAX_WRITERS], call)
        alone = (
            Trial(self.trial.connection, DeviceDriver, self.trial.found)
            .play(script(*map(step_of, calls)))
            .outcome
        )
        self.trial.outcome.absorb(alone)
        return list(alone.failures)

    def _read(self, seq: int) -> Written | None:
        reply = self.trial.call("device.read", {"seq": wire.hex64(seq % 2**64)})
        return read_record(bytes.fromhex(reply["record"])) if reply.ok else None

    def _refusals(self) -> int:
        return int(self._require("device.refusals")["refusals"], 16)

    def _require(self, op: str, fields: Mapping[str, object] = {}) -> Reply:
        if not (reply := self.trial.call(op, fields)).ok:
            raise self.trial.connection.link.trouble(f"refused {op}, which has no reason to refuse")
        return reply

    steps = performed_by(append, batch, storm, reboot, drain)
