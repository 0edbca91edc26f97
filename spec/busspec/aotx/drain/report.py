"""What a drain counts during a run, and the report that it ends with."""

from dataclasses import asdict, dataclass

from busspec.aotx.drain import derived
from busspec.aotx.drain.sources import short_of, transport
from busspec.aotx.records import Flag, Record
from busspec.refusal import Refused
from busspec.rules import should

__all__ = ["REPORT", "Counters", "Requests"]

REFUSED = should("drain.report.refused", "A drain's `refused` counter rises by one for each refused record.")
MESSAGES = should(
    "drain.report.messages", "A drain's `messages` counter is the number of lines from messages."
)
GAPS = should(
    "drain.report.gaps",
    "A drain's `gaps` counter is the number of blocks that came out of sequence.",
    short_of(transport("Sequences and loss"), "has a drain report a gap, but not in what form"),
)

REPORT = (
    "drain: blocks to {blocks_to}, gaps {gaps}, console {console}, notes {notes}, sequences {sequences}\n"
    "drain: messages {messages}, gaps in the map {gaps_in_the_map}, refused {refused}, "
    "payloads {payloads} of {payload_bytes} bytes\n"
    "drain: requests {requests}, turns {turns}, events {events}, requests not held {requests_not_held}\n"
)
"""The last three lines on standard error, after a fault too."""


@dataclass(slots=True)
class Counters:
    blocks_to: int = 0
    """The sequence of the last block stored."""
    gaps: int = 0
    """Blocks whose sequence was not the one expected."""
    console: int = 0
    """Console records, refused ones too."""
    notes: int = 0
    """Derived lines that are notes."""
    sequences: int = 0
    messages: int = 0
    gaps_in_the_map: int = 0
    """References that did not resolve."""
    refused: int = 0
    """Refusals, whatever the reason."""
    requests: int = 0
    """Tool requests that may now be carried out."""
    requests_not_held: int = 0
    """Grants of a request that was not seen waiting."""
    events: int = 0
    """Derived lines that come from neither text nor a sequence."""
    turns: int = 0
    payloads: int = 0
    payload_bytes: int = 0
    """These last three count files that are no part of the bus, and stay 0 here."""

    def report(self) -> str:
        return REPORT.format_map(asdict(self))


class Requests:
    """Follows tool requests just far enough to count them."""

    SLOTS = 1024

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._held: dict[int, int] = {}

    def waits(self, record: Record) -> bool:
        """Take in a request's record, and say whether the request now waits for the operator."""
        if len(record.body) < derived.REQUEST.size:
            raise Refused("short-body", "a tool request is cut short")
        _, _, _, request, _, auth, length = derived.REQUEST.unpack_from(record.body)
        if request == 0:
            raise Refused("bad-request", "requests count from 1")
        if record.flags & Flag.DURING_REPLAY and auth not in (derived.AUTH_PENDING, derived.AUTH_REFUSED):
            return False
        match auth:
            case derived.AUTH_NONE:
                self._counters.requests += 1
            case derived.AUTH_PENDING:
                self._held[request % self.SLOTS] = request
            case derived.AUTH_GRANTED:
                if not self._release(request):
                    self._counters.requests_not_held += 1
                    if length == 0:
                        raise Refused("bad-request", "a grant has no argument, and its request was not seen")
                self._counters.requests += 1
            case derived.AUTH_REFUSED:
                self._release(request)
            case _:
                raise Refused("bad-request", f"there is no authorization {auth}")
        return bool(auth == derived.AUTH_PENDING)

    def _release(self, request: int) -> bool:
        held = self._held.get(request % self.SLOTS) == request
        if held:
            del self._held[request % self.SLOTS]
        return held
