"""The quick way through a boot: its lines are just what the spec renders, at the times that they state.

The audit would pass such a boot too, but takes several times as long, because it allows for everything else.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from busspec.aotx.drain import envelope
from busspec.aotx.drain.judges.timing import lag_range
from busspec.aotx.drain.renderer import Renderer, clock_sample
from busspec.aotx.drain.selections import selected_types
from busspec.aotx.records import Record, RecordType
from busspec.refusal import Refused

_TIMES = re.compile(
    rb'\{"v":1,"run":"aotx","agent":"[^"]*","seq":[0-9]*,"ts":"([-0-9T:.+]{29})".*"lag_ms":(null|-?[0-9]+\.[0-9]{3})'
)
_BUS = RecordType.BUS


def is_as_rendered(
    records: Iterable[Record],
    lines: Iterator[tuple[str, bytes]],
    earlier_lines: Callable[[str], Iterable[bytes]],
    selected: frozenset[str],
) -> bool:
    """Each of `lines` comes with its file's day. `earlier_lines(day)` are those before the boot's first there."""
    renderer = Renderer(selected, lambda day: earlier_lines(day) if day else ())
    types = selected_types(selected)
    day, raw = next(lines, ("", b""))
    sample, last_ts, ts, allowed = 0, b"", "", None
    for record in records:
        if record.type not in types:
            if (newer := clock_sample(record)) is not None:
                sample, last_ts = newer, b""
            continue
        try:
            said = renderer.message(record, day) if record.type == _BUS else renderer.event(record, day)
        except Refused:
            continue
        if said is None:
            continue
        if not (times := _TIMES.match(raw)):
            return False
        stated_ts, lag = times.groups()
        if stated_ts != last_ts:
            last_ts, ts = stated_ts, stated_ts.decode()
            allowed = lag_range(sample, ts, None) if sample else None
        lag_is_right = not sample if lag == b"null" else allowed and allowed[0] <= float(lag) <= allowed[1]
        if not lag_is_right:
            return False
        name, seq, content = said
        if raw != envelope.line(name, seq, ts, content, record, lag.decode()).encode():
            return False
        day, raw = next(lines, ("", b""))
    return not raw
