"""Durations that a caller gives, and what they are when it gives none."""

from busspec.agentbus import instants
from busspec.refusal import Refused

DEFAULT_TIMEOUT_SECONDS = 7_200
DEFAULT_POLL_SECONDS = 5
DEFAULT_LEASE_SECONDS = 14_400
DEFAULT_STALE_AFTER_SECONDS = 14_400


def milliseconds(seconds: float, what: str) -> int:
    """A duration that a caller gave, rounded up. A timeout may also be 0, which is one look."""
    if not 0 < seconds < float("inf"):
        raise Refused("usage", f"{what} has to be a number above zero")
    whole, fraction = divmod(min(seconds * 1000, instants.LAST), 1)
    return int(whole) + (fraction > 0)
