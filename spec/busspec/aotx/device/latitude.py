"""Where a device may differ from `append` and still conform.

`append` makes one choice wherever the documents make none. These are the others. Besides them, a device may
keep one refusal counter or several, may keep those and its boot id over a reboot, may write records of other
types between messages, and may leave anything in the bytes after a text.
"""

import math
from collections.abc import Container

from busspec.aotx.device.append import Call, clamp
from busspec.aotx.messages import TEXT_BYTES, Kind
from busspec.rules import should

REFERRING_KINDS = (Kind.RANK, Kind.ANSWER)
SMALLEST_NORMAL_SCORE = 2.0**-126


# Refusing more


def may_refuse(call: Call, messages: Container[int]) -> bool:
    """Whether a device may turn down a call that `objections` lets through.

    It may stop early what the drain would refuse or mangle, and what makes no sense. `messages` holds the
    record sequences of this boot's messages.
    """
    names_no_message = any(seq and seq not in messages for seq in (call.re_seq, call.corrects_seq))
    lacks_or_has_stray_target = (call.re_seq != 0) != (call.kind in REFERRING_KINDS)
    has_stray_score = call.kind != Kind.RANK and call.score != 0
    return (
        len(call.text) > TEXT_BYTES
        or not is_sound(call)
        or not _is_utf8(call.text)
        or names_no_message
        or lacks_or_has_stray_target
        or has_stray_score
    )


def is_sound(call: Call) -> bool:
    """Whether every drain writes a line for it: its first field has words, and a rank's score is in range."""
    first_field = call.text[: TEXT_BYTES - 3].partition(b"\n")[0]
    has_words = bool(first_field.decode(errors="ignore").strip())
    return has_words and (call.kind != Kind.RANK or 0 <= call.score <= 1)


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


# Cutting

TEXT_MOST = should(
    "device.text.most", "A text that is cut keeps 160 bytes, or as many whole characters as fit in them."
)


def is_cut_of(kept: bytes, text: bytes) -> bool:
    return len(kept) <= TEXT_BYTES and text.startswith(kept)


def shortest_cut(text: bytes) -> int:
    """A character has up to four bytes, so keeping it whole costs up to three."""
    if not _is_utf8(text):
        return TEXT_BYTES - 3
    return len(text[:TEXT_BYTES].decode(errors="ignore").encode())


# Fields that a kind does not use, and scores


def may_record_re(call: Call, re_seq: int) -> bool:
    return re_seq == call.re_seq or (re_seq == 0 and call.kind not in REFERRING_KINDS)


def may_record_score(call: Call, score: float) -> bool:
    """For a rank. The score of any other kind means nothing."""
    if math.isnan(call.score):
        return math.isnan(score) or 0 <= score <= 1
    flushed_to_zero = score == 0 and abs(call.score) < SMALLEST_NORMAL_SCORE
    return score in (call.score, clamp(call.score)) or flushed_to_zero
