"""The steps of a device trial, and how they are told to a reader.

    {"op": "append", "writer": 1024, "kind": 7, "text": "6869", ...}
    {"op": "batch", "writers": [1024, 4], "count": 8, ...}
    {"op": "reboot"}
    {"op": "drain"}

A writer is an id, or one of the two names below, since the slot count is the target's to declare. `re` and
`corrects` are record sequences, or count back from the newest message if they are negative.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from buscheck.engine.outcome import Step
from busspec.aotx.device import wire
from busspec.aotx.device.append import KINDS, Call
from busspec.aotx.messages import FIRST_AGENT, TEXT_BYTES, Kind
from busspec.text import shown

LAST_SLOT = "last-slot"
PAST_LAST_SLOT = "past-last-slot"

LETTERS = b"abcdefghijklmnopqrstuvwxyz" * 13

_MESSAGE = {"kind": 7, "provenance": 0, "text": "61", "re": 0, "corrects": 0, "score": "0", "tick": 0}
PLAIN: dict[str, Step] = {
    "append": {"times": 1, "writer": FIRST_AGENT, **_MESSAGE},
    "batch": {"count": 2, **_MESSAGE},
}

REBOOT: Step = {"op": "reboot"}
DRAIN: Step = {"op": "drain"}


def append(writer: int | str = FIRST_AGENT, text: bytes = b"a", **fields: Any) -> Step:
    return {"op": "append", "writer": writer, "text": text.hex(), **fields}


def finding(writer: int | str = FIRST_AGENT, provenance: int = 1, **fields: Any) -> Step:
    return append(writer, kind=1, provenance=provenance, **fields)


def batch(
    writers: Sequence[int | str], count: int, text: bytes = LETTERS[:TEXT_BYTES], **fields: Any
) -> Step:
    return {"op": "batch", "writers": list(writers), "count": count, "text": text.hex(), **fields}


def writer_id(writer: int | str, slots: int) -> int:
    if isinstance(writer, str):
        return FIRST_AGENT + {LAST_SLOT: slots - 1, PAST_LAST_SLOT: slots}[writer]
    return writer


def call_of(step: Step, slots: int, messages: Sequence[int]) -> Call:
    step = {**PLAIN["append"], **step}

    def seq(pick: int) -> int:
        return pick if pick >= 0 else messages[max(pick, -len(messages))] if messages else 0

    call = Call(
        writer=writer_id(step["writer"], slots),
        kind=step["kind"],
        text=bytes.fromhex(step["text"]),
        provenance=step["provenance"],
        re_seq=seq(step["re"]),
        corrects_seq=seq(step["corrects"]),
        score=float(step["score"]),
        tick=step["tick"],
    )
    return wire.from_fields(wire.to_fields(call))  # rounds the score to 32 bits


def step_of(call: Call) -> Step:
    writer, kind, text, provenance, re, corrects, score, tick = call
    numbers = {"kind": kind, "provenance": provenance, "re": re, "corrects": corrects, "tick": tick}
    return append(writer, text, score=repr(score) if score else "0", **numbers)


def nearly_plain(step: Step) -> Iterator[Step]:
    """The step with at most one odd field. Big strides matter where each try waits out a silent board."""
    plain = PLAIN.get(step["op"], {})
    odd = [name for name, value in plain.items() if step.get(name, value) != value]
    for kept in [None, *odd] if len(odd) > 1 else []:
        yield {**step, **{name: plain[name] for name in odd if name != kept}}


def smaller(step: Step) -> Iterator[Step]:
    """What shrinking may try, besides the plain values."""
    text = bytes.fromhex(step.get("text", ""))
    shorter = [text[: len(text) // 2], text[len(text) // 2 :], text[: TEXT_BYTES + 1], text[:-1]]
    for each in dict.fromkeys([*shorter, LETTERS[: len(text)]]):
        if each and each != text and (len(each) < len(text) or each == LETTERS[: len(text)]):
            yield {**step, "text": each.hex()}
    if step.get("provenance"):
        yield {**step, "kind": 7, "provenance": 0}
    for name, least in (("times", 1), ("count", 2)):
        for fewer in (step.get(name, 0) // 2, step.get(name, 0) - 1):
            if fewer >= least:
                yield {**step, name: fewer}
    if len(writers := step.get("writers", ())) > 1:
        yield from ({**step, "writers": [writer]} for writer in writers)


def told(call: Call) -> str:
    """The message, without its writer."""
    kind = Kind(call.kind).name.lower() if call.kind in KINDS else f"message of kind {call.kind}"
    details = {
        "provenance": call.provenance,
        "re": call.re_seq,
        "corrects": call.corrects_seq,
        "score": call.score,
        "tick": call.tick,
    }
    always = "provenance" if call.kind == Kind.FINDING else ""
    given = "".join(f", {name} {value}" for name, value in details.items() if value or name == always)
    return f"{'an' if kind == 'answer' else 'a'} {kind}, {told_text(call.text)}{given}"


def told_text(text: bytes) -> str:
    return shown(text) if len(text) < 24 else f"{len(text)} bytes, {shown(text[:10])} to {shown(text[-10:])}"
