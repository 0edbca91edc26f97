"""Recovering a claim, and breaking a lock. Times are whole milliseconds."""

from busref.agentbus.queue import choices
from busspec.agentbus.queue import locks
from busspec.agentbus.queue.recovery import fate
from busspec.model import Span


def recovery_is_allowed(
    expires_at: int | None, since: int, now: int, stale_after: int, before: int, after: int, doubt: int
) -> bool:
    """The reference leaves a claim where the *musts* and the *shoulds* want it, however long the request takes.

    pre: before >= 0 and after >= 0 and doubt >= 0
    post: _
    """
    ends = None if expires_at is None else Span(expires_at, expires_at)
    owed = fate(ends, Span(since - doubt, since + doubt), Span(now - before, now + after), stale_after)
    taken = choices.is_stale(choices.Claim(expires_at, since), now, stale_after)
    return owed is None or owed.stage == ("new" if taken else "processing")


def stale_from_the_end_of_the_lease(expires_at: int, since: int, now: int, stale_after: int) -> bool:
    """A leased claim must stay until the instant that its lease ends. From then on it is owed to `new/`.

    post: _
    """
    owed = fate(Span(expires_at, expires_at), Span(since, since), Span(now, now), stale_after)
    if now < expires_at:
        return owed is not None and (owed.stage, owed.rule.level) == ("processing", "must")
    level = "must" if now - since >= stale_after else "should"
    return owed is not None and (owed.stage, owed.rule.level) == ("new", level)


def unleased_is_stale_by_age(since: int, age: int, stale_after: int) -> bool:
    """A claim with no lease is owed to `new/` exactly when it is as old as was asked.

    post: _
    """
    owed = fate(None, Span(since, since), Span(since + age, since + age), stale_after)
    return owed is not None and (owed.stage == "new") == (age >= stale_after)


def stale_stays_stale(expires_at: int | None, since: int, now: int, later: int, stale_after: int) -> bool:
    """Time never revives a claim.

    pre: now <= later
    post: _
    """
    claim = choices.Claim(expires_at, since)
    return choices.is_stale(claim, later, stale_after) or not choices.is_stale(claim, now, stale_after)


def breaking_a_lock_is_allowed(owner: locks.Owner, age_ms: int, recovering: bool, stale_after: int) -> bool:
    """The reference breaks every lock that it has to, and none that it has to respect, even one dated ahead.

    pre: stale_after >= 0
    post: _
    """
    patience = choices.stale_ms_for_recovery(stale_after) if recovering else 30_000
    respected = locks.is_respected(locks.Lock("queue-codex", owner, age_ms), recovering=recovering)
    return respected is None or respected != choices.abandoned(owner, age_ms, patience)
