"""The time in a trial: set, where the target lets it be, and otherwise watched."""

import os
import time
import zoneinfo
from collections.abc import Callable
from datetime import UTC, datetime

from buscheck.engine.trial import NotApplicable, Trial
from busspec.aotx.drain import envelope
from busspec.aotx.drain.envelope import Instant

ZONES = {
    "UTC": 0,
    "Asia/Kathmandu": 20_700,
    "Pacific/Marquesas": -34_200,
    "Pacific/Kiritimati": 50_400,
    "Etc/GMT+12": -43_200,
    "America/New_York": -14_400,
    "Australia/Sydney": 39_600,
}
"""Real zones, which every language's library can read, and their offsets at `MORNING`.

On any day, one of the last two has summer time.
"""

SECOND = 10**9
DAY_S = 86_400
MORNING = Instant(1_773_480_413 * SECOND, 0)
DUSK_S = 2


class TrialClock:
    def __init__(self, trial: Trial, tell: Callable[[str], None]) -> None:
        self._trial, self._tell = trial, tell
        self.is_set = "clock" in trial.connection.hello.capabilities
        self._instant = MORNING
        self._zone, self._offset = "UTC", 0
        self._midnight_s: int | None = None

    @property
    def knows_offset(self) -> bool:
        return self._midnight_s is None

    def now(self, slack_s: int = 0) -> Instant:
        """The slack, for a real clock, covers one that is coarse or is being corrected."""
        return self._instant if self.is_set else Instant(time.time_ns() + slack_s * SECOND, self._offset)

    @property
    def today(self) -> str:
        return envelope.day(envelope.timestamp(self.now()))

    def set(self, instant: Instant) -> None:
        if not self.is_set or not 0 < instant.wall_ns < 2**63:
            raise NotApplicable
        self._instant = instant
        self._tell(f"the clock reads {envelope.timestamp(instant)}")
        self.tell_target()

    def tell_target(self) -> None:
        if self.is_set:
            wall_ns, offset = self._instant
            self._trial.call("clock", {"wall_ns": str(wall_ns), "utc_offset_s": offset})

    def move_to(self, zone: str) -> None:
        """A real clock changes zone only with the next drain."""
        if self.is_set and zone in ZONES:
            self.set(self._instant._replace(utc_offset_s=ZONES[zone]))
        elif zone in ZONES and any(os.path.exists(os.path.join(each, zone)) for each in zoneinfo.TZPATH):
            before, after = (
                datetime.fromtimestamp(time.time() + each, zoneinfo.ZoneInfo(zone)).utcoffset()
                for each in (-60, 3600)
            )
            if before is None or before != after:  # the clocks are about to change
                raise NotApplicable
            self._zone, self._offset = zone, int(before.total_seconds())
            self._tell(f"the time zone is {zone}")
        else:
            raise NotApplicable

    def pass_midnight(self, by_ms: int) -> None:
        if self.is_set:
            wall_ns, offset = self._instant
            midnight_s = ((wall_ns // SECOND + offset) // DAY_S + 1) * DAY_S - offset
            self.set(Instant(midnight_s * SECOND + by_ms * 10**6, offset))
        elif self._midnight_s is None:
            raise NotApplicable
        else:
            self._tell("midnight passes")
            time.sleep(max(0, self._midnight_s + 0.05 - time.time()))

    def zone_for_run(self, dusk: bool) -> str:
        """The value of TZ. At dusk it is a zone where summer time is about to carry the clock past midnight."""
        self._midnight_s = None
        if self.is_set or not dusk:
            return self._zone
        self._midnight_s = int(time.time()) + DUSK_S
        hours = (23 - self._midnight_s // 3600 + 12) % 24 - 12
        local = datetime.fromtimestamp(self._midnight_s + hours * 3600, UTC)
        day = local.timetuple().tm_yday - 1
        return f"DUSK{-hours}DAWN,{day}/{local:%H:%M:%S},{(day + 2) % 365}"
