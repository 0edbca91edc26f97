"""The event journal."""

from busref.agentbus.events import choices
from busspec.agentbus.events import journal, locking
from busspec.agentbus.events.state import Journal, State
from busspec.judging import judge


def event_numbers_rise(last: int) -> bool:
    """The reference's next sequence meets the *must* and the *should*, in an empty journal or after any event.

    pre: last >= 0
    post: _
    """
    verdicts = judge(journal.follows(last, choices.next_sequence({"sequence": last} if last else None)))
    return len(verdicts) == 2 and all(each.held for each in verdicts)


def a_fresh_lock_is_respected(age_ms: int) -> bool:
    """Whenever the reference breaks a living writer's lock and appends, the spec allows it.

    pre: age_ms >= 0
    post: _
    """
    after = Journal(b"an event\n" if choices.abandoned(True, age_ms) else b"", lock_age_ms=age_ms)
    return all(each.held for each in judge(locking.respects(State(obstacle="lock"), after)))


def a_dead_or_stale_lock_is_broken(alive: bool | None, age_ms: int) -> bool:
    """The reference breaks a lock whose writer has died, and any that is over 30 seconds old.

    pre: alive is False or age_ms > locking.STALE_MS
    post: _
    """
    return choices.abandoned(alive, age_ms)
