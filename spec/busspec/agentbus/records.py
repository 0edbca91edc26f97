"""Records: the small JSON files of a bus.

They are written as UTF-8 with no byte order mark, and end in one line feed. A reader ignores the keys that
it does not know. White space means nothing, so `pretty` and `compact` read the same.
"""

import json
from typing import Any, NoReturn

Record = dict[str, Any]

MAX_BYTES = 4 * 1024 * 1024
"""A larger record counts as damaged, so a writer refuses it with `too-large`."""
MAX_NESTING = 64


def pretty(record: object) -> bytes:
    return _encode(json.dumps(record, indent=2, ensure_ascii=False))


def compact(record: object) -> bytes:
    return _encode(json.dumps(record, separators=(",", ":"), ensure_ascii=False))


def _encode(text: str) -> bytes:
    # Half a surrogate pair has no UTF-8, and its Python escape is also its JSON escape.
    return f"{text}\n".encode(errors="backslashreplace")


def parse(data: bytes, max_bytes: int = MAX_BYTES) -> Record:
    """Read a record, or raise a ValueError that says what is wrong with it."""
    if len(data) > max_bytes:
        raise ValueError(f"it is over {max_bytes >> 20} MiB")
    too_deep = ValueError(f"it is nested more than {MAX_NESTING} deep")
    try:
        record = json.loads(data.decode().removeprefix("\ufeff"), parse_constant=_not_json)
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 (byte {error.start})") from None
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    if nested_deeper(record, MAX_NESTING):
        raise too_deep
    return record


def read(data: bytes | None) -> Record | None:
    """Read a record whose damage has a meaning of its own: None stands for any damage."""
    try:
        return None if data is None else parse(data)
    except ValueError:
        return None


def nested_deeper(value: object, limit: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inside = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(nested_deeper(each, limit - 1) for each in inside)


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")
