"""A call as the harness protocol spells it.

Requests are flat. Bytes, 64-bit values and the bits of a score are in hexadecimal, so that firmware needs
neither a JSON library nor floating-point conversions.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from busspec.aotx.device.state import Call

MAX_TEXT_BYTES = 320
NOT_HELD = "not-held"


def hex64(value: int) -> str:
    return f"{value:016x}"


def to_fields(call: Call) -> dict[str, Any]:
    return {
        "writer": call.writer,
        "kind": int(call.kind),
        "provenance": int(call.provenance),
        "text": call.text.hex(),
        "re": hex64(call.re_seq),
        "corrects": hex64(call.corrects_seq),
        "score": struct.pack(">f", call.score).hex(),
        "tick": hex64(call.tick),
    }


def batch_fields(first: Call, writers: Sequence[int], count: int) -> dict[str, Any]:
    message = {name: value for name, value in to_fields(first).items() if name != "writer"}
    return {**message, "writers": "".join(f"{each:08x}" for each in writers), "count": count}


def from_digits(digits: str, width: int) -> list[int]:
    """A batch's writers have 8 digits each, and its sequences 16."""
    return [int(digits[at : at + width], 16) for at in range(0, len(digits), width)]


def from_fields(fields: Mapping[str, Any]) -> Call:
    return Call(
        writer=fields["writer"],
        kind=fields["kind"],
        provenance=fields["provenance"],
        text=bytes.fromhex(fields["text"]),
        re_seq=int(fields["re"], 16),
        corrects_seq=int(fields["corrects"], 16),
        score=struct.unpack(">f", bytes.fromhex(fields["score"]))[0],
        tick=int(fields["tick"], 16),
    )
