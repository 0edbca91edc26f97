"""Text: from a record's bytes to a JSON string.

The device cuts text at 160 bytes with no regard to characters, so the bytes need not be UTF-8. The line
must be, all the same. Here each byte that is no part of a character becomes `?`; any other mark will do.
"""

import re

from busspec.aotx.drain.sources import bus_schema
from busspec.rules import must

__all__ = ["decode", "escape", "is_blank"]

TEXT = must(
    "drain.message.text",
    "A message's text, up to 160 bytes, reaches its line unchanged, with nothing from beyond its length.",
    bus_schema("The seven kinds"),
)

_ESCAPES = (
    {chr(code): f"\\u{code:04x}" for code in (*range(0x20), 0x7F)}
    | {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
    | {chr(0xDC00 + byte): "?" for byte in range(0x80, 0x100)}
)
_ESCAPED = re.compile('[\x00-\x1f\x7f"\\\\\udc80-\udcff]')


def decode(data: bytes) -> str:
    """A stray byte stays in the result as a lone surrogate, until `escape` replaces it."""
    return data.decode("utf-8", "surrogateescape")


def escape(text: str) -> str:
    """All else is written as it is, U+2028 included. So a file is split into lines at byte 0x0a only."""
    if text.isprintable():  # the same result, sooner
        return text.replace("\\", "\\\\").replace('"', '\\"')
    return _ESCAPED.sub(_replacement, text)


def _replacement(match: re.Match[str]) -> str:
    return _ESCAPES[match[0]]


def is_blank(text: str) -> bool:
    """Empty, or only U+0009-000D, 001C-0020, 0085, 00A0, 1680, 2000-200A, 2028, 2029, 202F, 205F and 3000.

    The documents do not list the white space. Only ASCII's six characters are sure to be meant.
    """
    return not text or text.isspace()
