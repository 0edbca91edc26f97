"""Where the queue's rules allow several outcomes, the one that the reference takes. No I/O."""

import re
from typing import NamedTuple

from busspec.agentbus.queue import names
from busspec.agentbus.queue.locks import STALE_MS, Owner


class Claim(NamedTuple):
    expires_at: int | None
    """The end of its lease, if it has one that can be read."""
    since: int
    """The lease's modification time. With no lease, the message's change time, which a rename sets."""


def is_stale(claim: Claim, now: int, stale_after_ms: int) -> bool:
    """A claim goes back as soon as its lease ends, however young it is."""
    if claim.expires_at is not None:
        return now >= claim.expires_at
    return now - claim.since >= stale_after_ms


def renamed(file_name: str, nonce: str) -> str:
    """Another name that sorts in the same place: `-r` and 8 random hex digits replace any earlier mark."""
    stem = re.sub(r"(-r[0-9a-f]{8})*\.md\Z", "", file_name)
    if not names.fits(f"{stem}-r{nonce}.md"):
        stem = stem[:30] + stem[-13:]  # the stamp and the id
    return f"{stem}-r{nonce}.md"


def abandoned(owner: Owner, age_ms: int, stale_ms: int = STALE_MS) -> bool:
    """Whether to delete a lock. That of an owner who is gone is not waited out."""
    age_ms = abs(age_ms)  # a lock from the future is from before the clock was set back
    return owner.is_gone or (owner is Owner.UNKNOWN and age_ms > stale_ms)


def stale_ms_for_recovery(stale_after_ms: int) -> int:
    """`recover` may be less patient, but still leaves a new owner time to write its name."""
    return max(1_000, min(stale_after_ms, STALE_MS))
