"""Time. An *instant* is a whole number of milliseconds since 1970, and is always written in UTC.

Records hold it as *ISO*, `2026-12-25T17:14:49.648Z`. File names start with its *stamp*, the same 17 digits
with nothing between them, so that names sort by time.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
LAST = 253_402_300_799_999  # the end of the year 9999; later years do not fit a stamp


def iso(instant: int) -> str:
    return (EPOCH + instant * MILLISECOND).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def stamp(instant: int) -> str:
    return "".join(filter(str.isdigit, iso(instant)))


def read(value: object) -> int | None:
    """The instant that an ISO 8601 date names, if it is one. A date with no offset is in UTC.

    A reader needs only `YYYY-MM-DDTHH:MM:SS`, an optional fraction, and `Z` or `+HH:MM`; it may take any other
    spelling too. A writer uses `iso` alone.
    """
    if not isinstance(value, str) or value[4:5] != "-":
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MILLISECOND


def stamped(name: str) -> int | None:
    """The instant that a file name starts with, if it starts with a stamp."""
    if not re.match("[0-9]{17}", name):
        return None
    return read(f"{name[:4]}-{name[4:6]}-{name[6:8]}T{name[8:14]}.{name[14:17]}")


def next_stamp(now: int, names: Iterable[str]) -> str:
    """A stamp that sorts after all of these names, even if the clock has stood still or gone back."""
    present = stamp(now)
    for name in sorted((name for name in names if name >= present), reverse=True):
        instant = stamped(name)
        if instant is not None and instant < LAST:
            return stamp(instant + 1)
    return present
