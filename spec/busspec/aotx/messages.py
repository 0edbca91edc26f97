"""Messages: who may write one, the seven kinds, and the body of the BUS record that carries it."""

import struct
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from busspec.refusal import Refused

__all__ = [
    "FIRST_AGENT",
    "FIXED_BYTES",
    "MAX_SLOTS",
    "SYSTEM_WRITERS",
    "TEXT_BYTES",
    "WRITER_NAMES",
    "Kind",
    "Message",
    "Provenance",
    "pack_message",
    "unpack_message",
]

# Writers

SYSTEM_WRITERS = ("system", "feeder", "restore", "console")
"""Writers 0 to 3. Ids from 4 to 1023 are unused."""

FIRST_AGENT = 1024
"""The agent in slot N is writer 1024 + N."""

MAX_SLOTS = 256

WRITER_NAMES = dict(enumerate(SYSTEM_WRITERS)) | {
    FIRST_AGENT + slot: f"agent-{slot}" for slot in range(MAX_SLOTS)
}
"""What each writer is called on disk. Any other writer is unknown."""


# The body


class Kind(IntEnum):
    FINDING = 1
    RANK = 2
    QUESTION = 3
    ANSWER = 4
    HANDOFF = 5
    COST = 6
    NOTE = 7


class Provenance(IntEnum):
    """How a finding is known. Every other kind has provenance 0."""

    COMPUTED = 1
    FETCHED = 2
    RECALLED = 3
    TESTIMONY = 4


FIXED = struct.Struct("<BB2xIQQfI")  # kind, provenance, writer_seq, re_seq, corrects_seq, score, text length
FIXED_BYTES = FIXED.size
TEXT_BYTES = 160


class Message(NamedTuple):
    kind: int
    text: bytes
    writer_seq: int = 1
    """The writer's own count of its messages, from 1 in each boot."""
    provenance: int = 0
    re_seq: int = 0
    """The record that a rank or an answer is about."""
    corrects_seq: int = 0
    """The record that this one corrects, or 0."""
    score: float = 0.0
    """A rank's score. It travels as a 32-bit float."""


_message = partial(tuple.__new__, Message)  # takes half as long as `Message`


def pack_message(message: Message) -> bytes:
    kind, text, writer_seq, provenance, re_seq, corrects_seq, score = message
    if len(text) > TEXT_BYTES:
        raise Refused("long-text", f"a text of {len(text)} bytes is over {TEXT_BYTES}")
    return FIXED.pack(kind, provenance, writer_seq, re_seq, corrects_seq, score, len(text)) + text


def unpack_message(body: bytes) -> Message:
    """The text ends at its stated length or with the body, whichever comes first."""
    if len(body) < FIXED_BYTES:
        raise Refused("short-body", f"a message's body has at least {FIXED_BYTES} bytes, not {len(body)}")
    kind, provenance, writer_seq, re_seq, corrects_seq, score, length = FIXED.unpack_from(body)
    text = body[FIXED_BYTES : FIXED_BYTES + (length if length < TEXT_BYTES else TEXT_BYTES)]
    return _message((kind, text, writer_seq, provenance, re_seq, corrects_seq, score))
