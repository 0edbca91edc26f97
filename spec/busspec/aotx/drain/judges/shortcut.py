"""The quick way through a saved boot: a line that is just what the spec renders need not even be parsed.

This blames nothing. It stops at the first record that it is unsure of, and leaves the audit as that would be had it
judged the records before.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from busspec.aotx.drain import envelope, kinds, references
from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.judges.audit import Audit
from busspec.aotx.drain.judges.busfile import BusFile
from busspec.aotx.drain.judges.expectations import FORBIDDEN, Expectation, expect
from busspec.aotx.drain.judges.line_queue import LineQueue
from busspec.aotx.drain.judges.silences import Silences
from busspec.aotx.drain.judges.targets import Targets
from busspec.aotx.drain.judges.timing import instant_of, lag_range
from busspec.aotx.drain.renderer import clock_sample
from busspec.aotx.messages import Kind, Message
from busspec.aotx.records import Record

_STATED = re.compile(
    rb'\{"v":1,"run":"aotx","agent":"[^"]*","seq":([1-9][0-9]{0,18}),"ts":"(.{29})"'
    rb'(?s:.*)"lag_ms":(?:null|(-?(?:0|[1-9][0-9]{0,18})\.[0-9]{3}))'
)
_TS = re.compile(
    rb"[0-9]{4}-[0-9]{2}-[0-9]{2}T([01][0-9]|2[0-3])(:[0-5][0-9]){2}\.[0-9]{3}[+-][0-9]{2}:[0-5][0-9]"
)
_RANK = Kind.RANK


def pass_over(records: Sequence[Record], lines: LineQueue, audit: Audit, silences: Silences) -> int:
    """Take the lines of as many of the first records as have them exactly. Returns how many records that is."""
    done, sample, selected, targets = 0, audit.sample, audit.selected, audit.targets
    without_line: list[Expectation] = []
    for count, record in enumerate(records, start=1):
        source = expect(record, selected)
        if source is None:
            sample = sample if (newer := clock_sample(record)) is None else newer
            continue
        if source.need is FORBIDDEN or (selected is None and silences.seems_unselected(source)):
            without_line.append(source)
            continue
        file, raw = lines.peek()
        if not (source.is_promised and file and (stated := _STATED.match(raw))):
            break
        digits, stated_ts, lag = stated.groups()
        name, message, seq = source.name or "", source.message, int(digits)
        wanted = message.writer_seq if message else 0
        if seq != wanted and not (seq > wanted and (seq == 1 or file.was_taken(name, seq - 1, lines.number))):
            break
        ts, lags = _times(stated_ts, file.day, sample)
        if not ts or not (lags[0] <= float(lag) <= lags[1] if lag and lags else not (lag or lags)):
            break
        id = f"{name}-{seq}"
        content = _content(message, source.text or "", id, targets, file) if message else source.content
        assert content
        if raw != envelope.line(name, seq, ts, content, record, lag.decode() if lag else "null").encode():
            break
        if not lines.accept(name, seq, content.type):
            break
        if without_line:
            for each in without_line:
                audit.enter_absent(each)
            silences.add((each, None) for each in without_line)
            without_line = []
        if sample is not None and sample is not audit.sample:
            audit.take_sample(sample)
        audit.enter(source, id, content.type, file)
        silences.written.add(record.type)
        done = count
    return done


@lru_cache(maxsize=1)
def _times(
    stated: bytes, day: str | None, sample: int | None
) -> tuple[str | None, tuple[float, float] | None]:
    """A line's `ts` if it is sound, and the lags that go with it. Without a sample there are none."""
    if not _TS.fullmatch(stated) or not instant_of(ts := stated.decode()) or envelope.day(ts) != day:
        return None, None
    return ts, lag_range(sample, ts, None) if sample else None


def _content(message: Message, text: str, id: str, targets: Targets, file: BusFile) -> Content:
    refers = message.kind in references.REFERRING
    about = targets.id_of(message.re_seq, file, message.kind == _RANK) if refers else None
    content = kinds.content(message, text, id, about)
    if not message.corrects_seq and (about or not refers):
        return content
    corrected = targets.id_of(message.corrects_seq, file, to_rank=False)
    return references.relate(content, text, corrected, references.gaps(message, about, corrected))
