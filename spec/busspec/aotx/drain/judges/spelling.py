"""The bytes that a line should have, given the choices that it shows: its number, its times and its references."""

import json
import re
from decimal import Decimal

from busspec.aotx.drain import envelope, kinds, references
from busspec.aotx.drain.envelope import Content
from busspec.aotx.drain.judges.busfile import Line
from busspec.aotx.drain.judges.expectations import Expectation
from busspec.aotx.drain.judges.timing import Period
from busspec.aotx.drain.judges.verdicts import broken, shown
from busspec.aotx.messages import Message
from busspec.model import Holds

_START = b'{"v":1,"run":"aotx","agent":"'
_LAG = re.compile(rb"(null|-?[0-9]+\.[0-9]{3})\}\}\n?")


def is_right(source: Expectation, line: Line, period: Period | None) -> bool:
    """If it is, the line says the right things too. A score of -0 may lose its sign."""
    if not line.raw.startswith(_START):
        return False
    right = _spelled(source, line, period)
    return line.raw == right or line.raw == right.replace(b'"score":-0.', b'"score":0.')


def fault(source: Expectation, line: Line, period: Period | None) -> Holds:
    return broken(
        envelope.BYTES,
        line.place,
        lambda: shown(_spelled(source, line, period), 800),
        lambda: shown(line.raw, 800),
    )


def wanted(source: Expectation, line: Line, field: str) -> object:
    """The value that one of its fields should have."""
    record = source.record
    if field in (of_record := {"agent": source.name, "tick": record.tick, "boot": f"{record.boot:016x}"}):
        return of_record[field]
    content = _content(source, line)
    return content.type if field == "type" else json.loads(f"{{{content.fields}}}")[field]


def named(message: Message, line: Line) -> tuple[str | None, str | None]:
    """The ids that the line gives for what its message is about, and for what it corrects."""
    about = corrected = None
    if message.kind in references.REFERRING and line.value.get("type") != "note":
        about = str(line.body.get("re"))
    if message.corrects_seq and (names := line.body.get("corrects")):
        corrected = str(names[0] if isinstance(names, list) else names)
    return about, corrected


def _spelled(source: Expectation, line: Line, period: Period | None) -> bytes:
    lag = _lag(line)
    ts = envelope.timestamp(period[0]) if period and period[0] == period[1] else str(line.value.get("ts"))
    text = envelope.line(source.name or "", line.seq, ts, _content(source, line), source.record, lag)
    return text.encode("utf-8", "replace")


def _lag(line: Line) -> str:
    if stated := _LAG.fullmatch(line.raw.rpartition(b'"lag_ms":')[2]):
        return stated[1].decode()
    lag = line.body.get("lag_ms")
    return f"{Decimal(lag):.3f}" if isinstance(lag, int | float) else "null"


def _content(source: Expectation, line: Line) -> Content:
    message, text = source.message, source.text or ""
    if message is None:
        assert source.content
        return source.content
    own_id = f"{source.name}-{line.seq}"
    if message.kind not in references.REFERRING and not message.corrects_seq:
        return kinds.content(message, text, own_id, None)
    about, corrected = named(message, line)
    content = kinds.content(message, text, own_id, about and _quotable(about))
    missing = references.gaps(message, about, corrected)
    return references.relate(content, text, corrected and _quotable(corrected), missing)


def _quotable(id: str) -> str:
    return id if id.replace("-", "").isalnum() else "?"
