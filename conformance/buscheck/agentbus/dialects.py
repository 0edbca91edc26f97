"""Other ways to write the same record. A reader that leans on its own writer's habits trips over them."""

import json
import re
from datetime import datetime, timedelta, timezone
from typing import Any, Literal

from busspec.agentbus import records
from busspec.agentbus.records import Record

Dialect = Literal["usual", "western", "eastern"]
ODD: tuple[Dialect, ...] = ("western", "eastern")

WORDS = {
    "usual": "as the spec does",
    "western": "with its keys reversed, in ASCII, and with dates at -08:00",
    "eastern": "with its keys sorted, spaces around each colon, and dates at +05:30 to the microsecond",
}
_ISO = r"[0-9]{4}-[0-9-]{5}T[0-9:]{8}\.[0-9]{3}Z"


def with_dates(text: str, dialect: Dialect) -> str:
    """Each date in a text, as the same instant in the dialect's zone."""
    minutes, precision = (-480, "milliseconds") if dialect == "western" else (330, "microseconds")

    def respelt(date: re.Match[str]) -> str:
        moment = datetime.fromisoformat(date[0]).astimezone(timezone(timedelta(minutes=minutes)))
        return moment.isoformat(timespec=precision)

    return text if dialect == "usual" else re.sub(_ISO, respelt, text)


def spelt(record: Record, dialect: Dialect, *, on_one_line: bool = False) -> bytes:
    if dialect == "usual":
        return records.compact(record) if on_one_line else records.pretty(record)
    if dialect == "western":
        text = json.dumps(_reversed(record), separators=(",", ":"))
    else:
        text = json.dumps(record, sort_keys=True, separators=(" , ", " : "), ensure_ascii=False)
    return with_dates(text, dialect).encode() + b"\n" * on_one_line


def _reversed(value: Any) -> Any:
    return {key: _reversed(value[key]) for key in reversed(value)} if isinstance(value, dict) else value
