"""Where the drain's time comes from."""

import time
from collections.abc import Callable

from busspec.aotx.drain.envelope import Instant

Clock = Callable[[], Instant]


def system_clock() -> Instant:
    wall_ns = time.time_ns()
    return Instant(wall_ns, time.localtime(wall_ns // 10**9).tm_gmtoff)
