"""What an aotx device might do with an append."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from busspec import harness
from busspec.aotx import messages, records
from busspec.aotx.device import counting, state, wire
from busspec.aotx.device.append import append, numbers_after, wrote
from busspec.aotx.device.state import Accepted, Call, Result, Written
from busspec.ask.outcomes import Outcome, Situation, Steps

_BOOTED = state.Device(slots=256, bus_only=True)


@dataclass(frozen=True)
class Device(Situation):
    """A device with 256 agent slots, just booted, that writes nothing but messages."""

    state: "state.Device" = _BOOTED

    def __repr__(self) -> str:
        told = (
            f"record {seq} by writer {record.writer}, with count {record.writer_seq}"
            for seq, (_, record) in self.state.messages.items()
        )
        return f"<Device: {'; '.join(told) or 'no messages'}>"

    def _append(
        self,
        writer: int = messages.FIRST_AGENT,
        text: str | bytes = b"a",
        kind: int = messages.Kind.NOTE.value,
        provenance: int = 0,
        re: int = 0,
        corrects: int = 0,
        score: float = 0,
        tick: int = 0,
    ) -> Iterator[Outcome]:
        """`text` is bytes, or their hexadecimal as in a replay file."""
        try:
            data = bytes.fromhex(text) if isinstance(text, str) else text
        except ValueError:
            raise ValueError(f"text is bytes or their hexadecimal, and {text!r} is neither") from None
        call = _as_sent(Call(writer, kind, data, provenance, re, corrects, float(score), tick))
        following, seq = self.state.counts.get(writer, 0) + 1, self.state.last_seq + 1
        cut = f", cut to {messages.TEXT_BYTES} bytes" * (len(data) > messages.TEXT_BYTES)
        for count in dict.fromkeys([following, following + self.state.refused.get(writer, 0), 1]):
            result = Result(seq, record=self._record(call, seq, count))
            yield self._outcome(f"writes record {seq} with count {count}{cut}", call, result, 0)
        yield self._outcome("refuses, and counts the refusal", call, Result(error=harness.REFUSED), 1)
        yield self._outcome("refuses, and does not count it", call, Result(error=harness.REFUSED), 0)

    def _record(self, call: Call, seq: int, count: int) -> Written:
        writer, kind, text, provenance, re_seq, corrects_seq, score, tick = call
        message = messages.Message(
            kind, text[: messages.TEXT_BYTES], count, provenance, re_seq, corrects_seq, score
        )
        boot = len(self.state.earlier_boots) + 1
        record = records.Record(
            records.RecordType.BUS, messages.pack_message(message), writer, seq, tick, boot
        )
        return state.read_record(records.pack_record(record))

    def _outcome(self, words: str, call: Call, result: Result, refusals: int) -> Outcome:
        before = self.state
        after = numbers_after(before, call, result)._replace(refusals=before.refusals + refusals)
        if written := wrote(before, call, result):
            after = after._replace(messages={**before.messages, result.seq: Accepted(call, written)})
        return self.judged(words, append(before, call, result), Device(after))

    def _reboot(self) -> Iterator[Outcome]:
        yield Outcome("reboots", (), (), Device(counting.rebooted(self.state)))

    steps: ClassVar[Steps] = {"append": _append, "reboot": _reboot}


def _as_sent(call: Call) -> Call:
    """With its score in 32 bits."""
    limits = {"writer": 32, "kind": 8, "provenance": 8, "re_seq": 64, "corrects_seq": 64, "tick": 64}
    for name, bits in limits.items():
        if not 0 <= getattr(call, name) < 2**bits:
            raise ValueError(f"{name.removesuffix('_seq')} has to fit {bits} bits with no sign")
    return wire.from_fields(wire.to_fields(call))
