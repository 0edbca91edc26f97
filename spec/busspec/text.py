"""Showing text that a target or a file supplied."""

import json


def printable(text: str) -> str:
    """The text with everything but line feeds that could steer a terminal, or break XML, spelt out."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def clipped(text: str, limit: int = 200) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit * 2 // 3]}[... {len(text):,} characters in all ...]{text[-(limit // 3) :]}"


def one_line(text: str, limit: int = 200) -> str:
    return printable(clipped(text, limit)).replace("\n", "\\n")


def shown(value: object, limit: int = 200) -> str:
    """A value on one short line."""
    text = repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False, default=str)
    return clipped(printable(text), limit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
