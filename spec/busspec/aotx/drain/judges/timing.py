"""A line's two times: when it was written, and how far behind the feeder's clock that was."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from busspec.aotx.drain.envelope import Instant

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Period(NamedTuple):
    """When a line can have been written. The two ends are equal where the suite sets the clock."""

    earliest: Instant
    latest: Instant
    knows_offset: bool = True

    @property
    def ends(self) -> list[Instant]:
        return sorted({self.earliest, self.latest})

    def holds(self, written: Instant) -> bool:
        """Milliseconds may have been rounded either way."""
        first, last = self.ends[0].wall_ns // 10**6, -(-self.ends[-1].wall_ns // 10**6)
        in_zone = not self.knows_offset or any(written.utc_offset_s == end.utc_offset_s for end in self.ends)
        return in_zone and first <= written.wall_ns // 10**6 <= last


def parse_ts(ts: object) -> Instant | None:
    return instant_of(ts) if isinstance(ts, str) else None


@lru_cache(maxsize=1024)  # neighbours mostly share one time, and each is asked for more than once
def instant_of(ts: str) -> Instant | None:
    try:
        moment = datetime.fromisoformat(ts)
        offset = moment.utcoffset()
        return Instant(
            (moment - _EPOCH) // _MILLISECOND * 10**6, int(offset.total_seconds()) if offset else 0
        )
    except (TypeError, ValueError):
        return None


def lag_range(sample_ns: int, ts: object, period: Period | None) -> tuple[float, float] | None:
    """With no period, a second either side of `ts` allows for a drain that reads its clock twice."""
    if period:
        first, last = period.ends[0].wall_ns, period.ends[-1].wall_ns
        return _lags(sample_ns, first, last)
    return _lags_around(sample_ns, ts) if type(ts) is str else None


@lru_cache(maxsize=1)
def _lags_around(sample_ns: int, ts: str) -> tuple[float, float] | None:
    written = instant_of(ts)
    return written and _lags(sample_ns, written.wall_ns - 10**9, written.wall_ns + 10**9)


def _lags(sample_ns: int, first: int, last: int) -> tuple[float, float]:
    # Doubles of today's nanoseconds are 256 apart, and the lag has three decimals.
    slack = 0.002 + abs(first - sample_ns) / 1e18
    return (first - sample_ns) / 1e6 - slack, (last - sample_ns) / 1e6 + slack
