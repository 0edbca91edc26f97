"""A call as the harness protocol spells it.

Requests are flat. Bytes, 64-bit values and the bits of a score are in hexadecimal, so that firmware needs
neither a JSON library nor floating-point conversions.
"""

import struct
from collections.abc import Mapping
from typing import Any

from busspec.aotx.device.append import Call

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
