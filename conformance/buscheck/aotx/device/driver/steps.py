"""The steps of a device trial, and how they are told to a reader.

A writer is an id, or one of two names, since the slot count is the target's to declare. A text is in hexadecimal.
`re` and `corrects` are record sequences, or count back from the newest message if they are negative.
"""

from collections.abc import Iterator, Sequence
from typing import Final, Literal, NamedTuple

from buscheck.engine.outcome import Step
from busspec.aotx.device import wire
from busspec.aotx.device.admission import KINDS
from busspec.aotx.device.record import shown_text
from busspec.aotx.device.state import Call, Device
from busspec.aotx.messages import FIRST_AGENT, TEXT_BYTES, Kind

Writer = int | Literal["last-slot", "past-last-slot"]
LAST_SLOT: Final = "last-slot"
PAST_LAST_SLOT: Final = "past-last-slot"

LETTERS = b"abcdefghijklmnopqrstuvwxyz" * 13


class Append(NamedTuple):
    """A writer appends a message, once or many `times`."""

    writer: Writer = FIRST_AGENT
    text: str = "61"
    kind: int = 7
    provenance: int = 0
    re: int = 0
    corrects: int = 0
    score: str = "0"
    tick: int = 0
    times: int = 1


class Batch(NamedTuple):
    """So many threads append a message at once, as these writers in turn."""

    writers: Sequence[Writer]
    count_: int = 2
    text: str = "61"
    kind: int = 7
    provenance: int = 0
    re: int = 0
    corrects: int = 0
    score: str = "0"
    tick: int = 0


class Storm(NamedTuple):
    """So many threads each append a note so many `times`, as one writer, if the harness can repeat an append."""

    writer: Writer
    count_: int = 2
    times: int = 1


class Reboot(NamedTuple):
    """The device reboots."""


class Drain(NamedTuple):
    """The spec's drain renders every record so far."""


def writer_id(writer: Writer, device: Device) -> int:
    return writer if isinstance(writer, int) else FIRST_AGENT + device.slots - (writer == LAST_SLOT)


def call_of(step: Append | Batch, writer: Writer, device: Device) -> Call:
    seqs = list(device.messages)
    re, corrects = (n if n >= 0 else seqs[n:][0] if seqs else 0 for n in (step.re, step.corrects))
    message = step.kind, bytes.fromhex(step.text), step.provenance, re, corrects, float(step.score), step.tick
    return wire.from_fields(wire.to_fields(Call(writer_id(writer, device), *message)))  # the score in 32 bits


def step_of(call: Call) -> Append:
    writer, kind, text, provenance, re, corrects, score, tick = call
    return Append(writer, text.hex(), kind, provenance, re, corrects, repr(score) if score else "0", tick)


def nearly_plain(step: Step) -> Iterator[Step]:
    """The step with at most one odd field. Big strides matter where each try waits out a silent board."""
    odd = [name for name in step if name not in ("op", "writers")]
    for kept in [None, *odd] if len(odd) > 1 else []:
        yield {name: value for name, value in step.items() if name == kept or name not in odd}


def smaller(step: Step) -> Iterator[Step]:
    """What shrinking may try, besides the plain values."""
    text = bytes.fromhex(step.get("text", ""))
    shorter = [text[: len(text) // 2], text[len(text) // 2 :], text[: TEXT_BYTES + 1], text[:-1]]
    for each in dict.fromkeys([*shorter, LETTERS[: len(text)]]):
        if each and each != text:
            yield {**step, "text": each.hex()}
    if step.get("provenance"):
        yield {**step, "kind": 7, "provenance": 0}
    for name, least in (("times", 1), ("count", 2)):
        given = step.get(name, 0)
        yield from ({**step, name: fewer} for fewer in (given // 2, given - 1) if fewer >= least)
    if len(writers := step.get("writers", ())) > 1:
        yield from ({**step, "writers": [writer]} for writer in writers)


def told(call: Call) -> str:
    """The message, without its writer."""
    kind = Kind(call.kind).name.lower() if call.kind in KINDS else f"message of kind {call.kind}"
    details = zip(("provenance", "re", "corrects", "score", "tick"), call[3:], strict=True)
    always = "provenance" if call.kind == Kind.FINDING else ""
    given = "".join(f", {name} {value}" for name, value in details if value or name == always)
    return f"{'an' if kind == 'answer' else 'a'} {kind}, {shown_text(call.text)}{given}"
