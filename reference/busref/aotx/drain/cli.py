"""`busref drain`."""

from datetime import UTC, datetime, timedelta

from busref.aotx.drain import live, stored
from busref.aotx.drain.clock import Clock, system_clock
from busref.flags import Flags
from busspec.aotx.drain import selections
from busspec.aotx.drain.envelope import Instant
from busspec.refusal import Refused


def main(words: list[str]) -> int:
    flags = Flags("drain", "Render aotx records as bus lines, from stored segments or from a live ring.")
    flags.add_argument("paths", nargs="*", metavar="PATH", help="a segment, a boot directory or a journal")
    flags.add_argument("--ring-fd", type=int, metavar="FD", help="drain this inherited ring instead")
    flags.add_argument("--journal", metavar="DIR", help="write under DIR; stored segments print otherwise")
    flags.add_argument("--derive", metavar="LIST", help=f"none, or some of {','.join(selections.NAMES)}")
    flags.add_argument("--now", metavar="ISO", help="stamp stored records with this time")
    flags.add_argument("--list", action="store_true", help="list the records, with why each was refused")
    given = flags.parse_intermixed_args(words[1:])
    selected = selections.parse(given.derive)
    if given.journal == "":
        flags.error("--journal needs a directory")
    if given.list and (given.ring_fd, given.journal, given.now) != (None, None, None):
        flags.error("--list only reads stored segments, so it takes no --ring-fd, --journal or --now")
    if given.ring_fd is None:
        if not given.paths:
            flags.error("name a segment or a journal" + ("" if given.list else ", or give --ring-fd"))
        if given.list:
            return stored.list_records(given.paths, selected)
        return stored.run(given.paths, given.journal, selected, _clock(given.now, given.journal))
    if given.paths or given.now is not None:
        flags.error("--ring-fd takes neither a PATH nor --now")
    if given.journal is None:
        flags.error("--ring-fd needs --journal")
    return live.run(given.ring_fd, given.journal, selected)


def _clock(now: str | None, journal: str | None) -> Clock:
    if now is None and journal is not None:
        return system_clock
    # Printed lines make one file, so midnight must not pass among them.
    instant = system_clock() if now is None else _instant(now)
    return lambda: instant


def _instant(text: str) -> Instant:
    try:
        moment = datetime.fromisoformat(text)
        moment = moment if moment.tzinfo else moment.astimezone()
        since_epoch = moment.astimezone(UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Refused("usage", f"--now {text!r} is not a time like 2026-03-14T09:26:53.010+00:00") from None
    offset = moment.utcoffset() or timedelta()
    return Instant(since_epoch // timedelta(microseconds=1) * 1000, int(offset.total_seconds()))
