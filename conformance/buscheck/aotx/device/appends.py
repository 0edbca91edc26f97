"""Appends made one at a time, each judged by its reply, its record and the refusal counters.

An observation often fits two faults: a refusal does not say which argument offended. The judge then asks the
device a plainer question before it blames a rule.
"""

from collections.abc import Mapping
from typing import NamedTuple

from buscheck.aotx.device.counts import Counts
from buscheck.aotx.device.record import Written
from buscheck.aotx.device.steps import told
from buscheck.engine.trial import Derailed, Trial
from busspec.aotx.device import append as spec
from busspec.aotx.device import latitude, wire
from busspec.aotx.device.append import Call
from busspec.aotx.messages import FIRST_AGENT, TEXT_BYTES, Kind
from busspec.harness import Reply
from busspec.rules import Rule

REASONS = ("bad-writer", "bad-kind", "bad-provenance")
OTHER_RECORDS = 4
"""How many records of other types may lie between the last message and one that should not be there."""


class Accepted(NamedTuple):
    call: Call
    record: Written


def writer_rule(writer: int, slots: int) -> Rule:
    if spec.is_writer(writer, slots):
        return spec.WRITER_SYSTEM if writer < FIRST_AGENT else spec.WRITER_AGENTS
    return spec.WRITER_UNUSED if writer < FIRST_AGENT else spec.WRITER_BEYOND


class Appends:
    def __init__(self, trial: Trial, slots: int) -> None:
        self.trial = trial
        self.slots = slots
        self.counts = Counts()
        self.earlier_boots: list[dict[int, Accepted]] = []
        self.messages: dict[int, Accepted] = {}
        """This boot's, by record sequence."""
        self.last_seq = 0
        self.series_is_certain = True
        self.refusals = 0
        self.new_refusals()

    # Asking.

    def read(self, seq: int) -> Written | None:
        reply = self.trial.call("device.read", {"seq": wire.hex64(seq % 2**64)})
        return Written(bytes.fromhex(reply["record"])) if reply.ok else None

    def require(self, op: str, fields: Mapping[str, object] = {}) -> Reply:
        reply = self.trial.call(op, fields)
        if not reply.ok:
            raise self.trial.connection.link.trouble(f"refused {op}, which has no reason to refuse")
        return reply

    def new_refusals(self) -> int:
        before, self.refusals = self.refusals, int(self.require("device.refusals")["refusals"], 16)
        return self.refusals - before

    def reboot(self) -> None:
        self.require("device.reboot")
        self.counts.reboot()
        self.earlier_boots.append(self.messages)
        self.messages, self.last_seq, self.series_is_certain = {}, 0, True
        self.new_refusals()

    def _probe(self, call: Call) -> Written | None:
        """An append that only tells two faults apart, and is not judged itself."""
        reply = self.trial.call("device.append", wire.to_fields(call))
        self.trial.say(
            f"Then {told(call)}, from writer {call.writer}: {'accepted' if reply.ok else 'refused'}."
        )
        self.new_refusals()
        self.counts.lose()
        if not reply.ok:
            return None
        self.last_seq = int(reply["seq"], 16)
        return self.read(self.last_seq)

    # Judging.

    def append(self, call: Call, *, aloud: bool = True) -> None:
        reply = self.trial.call("device.append", wire.to_fields(call))
        if aloud:
            self.trial.say(f"-> record {int(reply['seq'], 16)}." if reply.ok else "-> refused.")
        self.trial.tally("appends")
        raised = self.new_refusals()
        self.counts.refused[call.writer] += not reply.ok
        if objections := spec.objections(call, self.slots):
            self._judge_invalid(call, objections, reply, raised)
        elif reply.ok:
            self._judge_accepted(call, int(reply["seq"], 16), raised)
        elif not latitude.may_refuse(call, self.messages):
            self.trial.check(self._why_refused(call), False, "a record", str(reply))
        elif len(call.text) > TEXT_BYTES:
            self.trial.check(spec.TEXT_LIMIT, True, "", "")
            self.trial.skip("the device refuses long text, and so cuts none", latitude.TEXT_MOST)

    def _judge_invalid(self, call: Call, objections: list[str], reply: Reply, raised: int) -> None:
        rules = {
            "bad-writer": writer_rule(call.writer, self.slots),
            "bad-kind": spec.KIND_UNKNOWN,
            "bad-provenance": spec.PROVENANCE_FINDING
            if call.kind == Kind.FINDING
            else spec.PROVENANCE_OTHERS,
        }
        if reply.ok:
            self.counts.lose()
            self.last_seq = int(reply["seq"], 16)
            record = self.read(self.last_seq)
            # The documents only say which kinds a record has, so a device may give it another.
            given_a_kind = "bad-kind" in objections and record is not None and record.kind in spec.KINDS
            for reason in objections:
                held = given_a_kind and reason != "bad-writer"
                self.trial.check(rules[reason], held, "a refusal", f"accepted as record {self.last_seq}")
            return
        if len(objections) == 1:
            right_reason = reply.error in objections or reply.error not in REASONS
            self.trial.check(
                rules[objections[0]], right_reason, f"a refusal with {objections[0]}", str(reply)
            )
        if "bad-kind" not in objections:
            self.trial.check(
                spec.REFUSAL_COUNTED,
                raised > 0,
                "a refusal counter to rise",
                f"their sum changed by {raised}",
            )
        self._judge_no_record(call)

    def _judge_no_record(self, call: Call) -> None:
        seq = self.last_seq + 1
        record = self.read(seq)
        while record and not record.is_message_of(call) and seq <= self.last_seq + OTHER_RECORDS:
            seq += 1
            record = self.read(seq)
        left = record is not None and record.is_message_of(call)
        if not self.trial.check(
            spec.REFUSAL_NO_RECORD, not left, "no record", f"the message, as record {seq}"
        ):
            self.last_seq = seq
            self.counts.lose()

    def _why_refused(self, call: Call) -> Rule:
        note = Call(call.writer, Kind.NOTE, b"a")
        if not self._probe(note) and not self._probe(note._replace(kind=Kind.QUESTION)):
            return writer_rule(call.writer, self.slots)
        if call.text != note.text and self._probe(call._replace(text=note.text)):
            return spec.TEXT_WHOLE
        plainer = {
            spec.RECORD_TICK: call._replace(tick=0),
            spec.RECORD_REFERENCES: call._replace(corrects_seq=0),
            spec.RECORD_SCORE: call._replace(score=0.5) if call.kind == Kind.RANK else call,
        }
        for rule, other in plainer.items():
            if other != call and self._probe(other):
                return rule
        return spec.PROVENANCE_FINDING if call.kind == Kind.FINDING else spec.KIND_SEVEN

    def _judge_accepted(self, call: Call, seq: int, raised: int) -> None:
        check = self.trial.check
        check(writer_rule(call.writer, self.slots), True, "", "")
        check(spec.KIND_SEVEN, True, "", "")
        if call.kind == Kind.FINDING:
            check(spec.PROVENANCE_FINDING, True, "", "")
        if not latitude.may_refuse(call, self.messages):
            check(spec.REFUSAL_ONLY, raised == 0, "no counter to change", f"their sum changed by {raised}")
        record = self._own_record(seq)
        for judgement in record.judged(call):
            check(*judgement)
        self._judge_place(seq, record)
        self._judge_unedited(call)
        self.messages[seq] = Accepted(call, record)
        self.last_seq = seq
        self._judge_count(call.writer, record.count)

    def _own_record(self, seq: int) -> Written:
        record = self.read(seq)
        if record is None:
            observed = "the device holds no such record"
        elif record.seq != seq:
            observed = f"it carries the sequence {record.seq}"
        elif seq in self.messages and self.messages[seq].record.data == record.data:
            observed = "it is still an earlier message"
        else:
            self.trial.check(spec.SEQ_RETURNED, True, "", "")
            return record
        self.trial.check(spec.SEQ_RETURNED, False, f"record {seq} to be this message", observed)
        raise Derailed

    def _judge_place(self, seq: int, record: Written) -> None:
        trial, last = self.trial, self.last_seq
        if self.messages:
            trial.equal(
                spec.RECORD_BOOT, "boot id", next(iter(self.messages.values())).record.boot, record.boot
            )
        if not trial.check(spec.SEQ_RISING, seq > last, f"a sequence above {last}", f"sequence {seq}"):
            self.messages.pop(seq, None)
            return
        # A series that an earlier trial left behind would not show again in a replay.
        shows_again = self.series_is_certain and (last or seq == 1 or any(self.earlier_boots))
        self.series_is_certain = True
        if trial.can("bus-only", spec.SEQ_CONTIGUOUS) and shows_again:
            trial.equal(spec.SEQ_CONTIGUOUS, "sequence", last + 1, seq)

    def _judge_unedited(self, call: Call) -> None:
        for seq in sorted({call.re_seq, call.corrects_seq} & self.messages.keys()):
            before, now = self.messages[seq].record.data, self.read(seq)
            if now is None or now.seq != seq:
                self.trial.skip("the device does not hold earlier records", spec.RECORD_UNEDITED)
                continue
            changed = [at for at, byte in enumerate(now.data) if byte != before[at]]
            self.trial.check(
                spec.RECORD_UNEDITED,
                not changed,
                f"record {seq} as it was",
                f"changes at the offsets {changed}",
            )

    def _judge_count(self, writer: int, count: int) -> None:
        counts = self.counts
        last, refused, known_first = counts.last.get(writer), counts.refused[writer], counts.complete
        rebooted = writer in counts.wrote_in_an_earlier_boot
        counts.follow(writer, count)
        if last is None:
            if not known_first:
                return
            survived = count > 1 and self._survives_a_reboot(writer, count)
            if rebooted:
                self.trial.check(spec.COUNT_REBOOT, not survived, "count 1", f"count {count}")
            if survived:
                return
        expected = (last or 0) + 1
        rule = spec.COUNT_FIRST if last is None else spec.COUNT_NEXT
        if refused and expected <= count <= expected + refused:
            self.trial.equal(spec.REFUSAL_NO_COUNT, "count", expected, count)
        else:
            self.trial.equal(rule, "count", expected, count)

    def _survives_a_reboot(self, writer: int, count: int) -> bool:
        """Every trial starts with a reboot, so a count that is too high may be left over from the last."""
        self.trial.say("Then a reboot.")
        self.reboot()
        again = self._probe(Call(writer, Kind.NOTE, b"a"))
        if again:
            self.trial.say(f"Its count is {again.count}.")
        return again is not None and again.count > count
