"""Lease expiry. Times are whole milliseconds."""

from busspec.agentbus.queue.recovery import Claim, is_stale


def stale_from_the_end_of_the_lease(expires_at: int, since: int, now: int, stale_after: int) -> bool:
    """A leased claim is stale from the instant that its lease ends and never before, whatever its age.

    post: _
    """
    return is_stale(Claim(expires_at, since), now, stale_after) == (now >= expires_at)


def unleased_is_stale_by_age(since: int, age: int, stale_after: int) -> bool:
    """A claim with no lease is stale exactly when it is as old as was asked.

    post: _
    """
    return is_stale(Claim(None, since), since + age, stale_after) == (age >= stale_after)


def stale_stays_stale(expires_at: int | None, since: int, now: int, later: int, stale_after: int) -> bool:
    """Time never revives a claim.

    pre: now <= later
    post: _
    """
    claim = Claim(expires_at, since)
    return is_stale(claim, later, stale_after) or not is_stale(claim, now, stale_after)
