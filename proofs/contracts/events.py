"""The event journal."""

from busspec.agentbus.events.journal import next_sequence


def event_numbers_rise(last: int) -> bool:
    """The first event has the sequence 1, and each later one the sequence after the last.

    post: _
    """
    return next_sequence(None) == 1 and next_sequence({"sequence": last}) == last + 1
