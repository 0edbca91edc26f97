"""States, their parts and their changes, in words for a reader."""

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

from busspec.model import ANY, Holds, Like, Part, Span
from busspec.text import plural, printable

LONGEST_TEXT = 60


def _brief(text: str, limit: int = LONGEST_TEXT) -> str:
    """Without its middle if it is too long, since the end of a path says most."""
    line = text if len(text) <= limit else f"{text[: limit * 2 // 3]}...{text[3 - limit // 3 :]}"
    return printable(line)


def of_part(part: Part) -> str:
    """Much as Python would reach it: `messages[1].stage`."""
    keys = (f".{key}" if str(key).isidentifier() else f"[{of_value(key)}]" for key in part)
    return "".join(keys).removeprefix(".") or "the state"


def of_value(value: Any) -> str:
    """A named tuple is told by the fields that say something."""
    match value:
        case Like():
            return value.words
        case Span(first, last):
            return str(first) if first == last else f"{first} to {last}"
        case tuple() if hasattr(value, "_fields"):
            return f"({_fields(value, getattr(value, '_field_defaults', {}))})"
        case Mapping():
            return f"{{{', '.join(f'{of_value(key)}: {of_value(each)}' for key, each in value.items())}}}"
        case Set():
            return f"{{{', '.join(sorted(map(of_value, value)))}}}"
        case tuple() | list():
            return f"[{', '.join(map(of_value, value))}]"
        case bytes():
            return repr(value) if len(repr(value)) <= LONGEST_TEXT else plural(len(value), "byte")
    return _brief(json.dumps(value, ensure_ascii=False, default=str))


def _fields(value: Any, usual: Mapping[str, object]) -> str:
    said = {name: each for name, each in value._asdict().items() if each not in (ANY, usual.get(name, ANY))}
    return ", ".join(f"{name} {of_value(each)}" for name, each in said.items())


def of_choice(values: Iterable[Any], old: Any) -> str:
    """The values that a part may take, each told by how it differs from the `old` one."""

    def one(value: Any) -> str:
        if value == old:
            return "as it was"
        if type(value) is type(old) and hasattr(old, "_asdict") and (fields := _fields(value, old._asdict())):
            return fields
        return "gone" if value is None else of_value(value)

    return ", or ".join(dict.fromkeys(map(one, values)))


def of_verdict(verdict: Holds) -> str:
    """What a clause asks for, or "" if it has words only for being broken."""
    try:
        return verdict.expected if isinstance(verdict.expected, str) else verdict.expected()
    except (LookupError, TypeError, ValueError, AttributeError):
        return ""


class Change(NamedTuple):
    part: Part
    old: Any
    new: Any

    @property
    def gain(self) -> Any:
        """What was added at the end, if that is all that happened."""
        old, new = self.old, self.new
        if type(new) in (tuple, list, bytes, str) and (
            not old or (type(old) is type(new) and new[: len(old)] == old)
        ):
            return new[len(old or ()) :]
        return None

    @property
    def lines(self) -> list[str]:
        """Those that a file of JSON lines has gained, unless it is just one in a tree of files."""
        gain = self.gain.lstrip(b"\n") if isinstance(self.gain, bytes) and len(self.part) <= 2 else b""
        return gain.decode(errors="replace").removesuffix("\n").split("\n") if gain.startswith(b'{"') else []

    def __str__(self) -> str:
        part, old, new = of_part(self.part), self.old, self.new
        if isinstance(old, Set) and isinstance(new, Set):
            both = (("gains", new - old), ("loses", old - new))
            return f"{part} {' and '.join(f'{verb} {of_value(each)}' for verb, each in both if each)}"
        if self.lines:
            return f"{part} gains {plural(len(self.lines), 'line')}"
        if old and self.gain:
            return f"{part} gains {of_value(self.gain)}"
        if new is None:
            return f"{part} is gone"
        is_worth_telling = old not in (None, (), [], "", b"") and len(of_value(old)) < LONGEST_TEXT // 2
        return f"{part} = {of_value(new)}" + (f" (was {of_value(old)})" if is_worth_telling else "")


def changes(before: Any, after: Any, part: Part = ()) -> Iterator[Change]:
    """The smallest parts that differ, in the order in which the state declares them."""
    if before == after:
        return
    olds, news = (each._asdict() if hasattr(each, "_asdict") else each for each in (before, after))
    if isinstance(olds, Mapping) and isinstance(news, Mapping) and not isinstance(after, Span):
        for key in {**olds, **news}:
            yield from changes(olds.get(key), news.get(key), (*part, key))
    else:
        yield Change(part, before, after)
