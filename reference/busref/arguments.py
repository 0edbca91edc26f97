"""The flags of every command.

A flag's value is the next word, whatever that starts with: a subject may be `--dry-run`, and a body may open
with `---`. Neither argparse nor click tells such a value from a forgotten one, and importing either would add a
tenth to the time of a `send`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from busref import streams
from busspec.refusal import Refused

Given = SimpleNamespace
"""Each flag's value, under its name with `_` for `-`."""

HELP = ("-h", "--help")
REQUIRED: Any = object()
"""In place of a default."""


class Flag:
    """Its `kind` is that of its default, or else `str`. A `bool` takes no value, and a `list` may be repeated.

    A path may hold any bytes. Any other value is text.
    """

    def __init__(
        self, name: str, about: str, default: Any = "", *, kind: type | None = None, is_path: bool = False
    ) -> None:
        self.word, self.field = f"--{name}", name.replace("-", "_")
        self.about, self.default, self.is_path = about, default, is_path
        self.kind = kind or (str if default is None or default is REQUIRED else type(default))


def parse(
    command: str, summary: str, flags: Sequence[Flag], words: Sequence[str], operands: str = ""
) -> Given:
    """Asked for help, it prints that and exits. `operands` names the words with no flag, if there may be any."""
    known = {flag.word: flag for flag in flags}
    takes_value = {word: flag.kind is not bool for word, flag in known.items()}
    values: dict[str, Any] = {}
    others: list[str] = []
    try:
        for word, value in paired(words, takes_value, [each.word for each in flags if each.kind is list]):
            if word in HELP:
                print(_help(f"{command} {operands}".rstrip(), summary, flags))
                raise SystemExit(0)
            if word in known:
                values[word] = _converted(known[word], value, values.get(word, []))
            elif word:
                raise ValueError(f"there is no flag {word}" + f"={value}" * (value is not None))
            elif operands:
                others.append(str(value))
            else:
                raise ValueError(f"{value!r} follows no flag; a value of several words needs quotes")
        # An unknown flag is named before a missing one, which it is most likely a misspelling of.
        for flag in flags:
            if flag.default is REQUIRED and flag.word not in values:
                raise ValueError(f"{flag.word} is required")
    except ValueError as error:
        raise misuse(command, str(error)) from None
    return Given(operands=others, **{flag.field: values.get(flag.word, flag.default) for flag in flags})


def misuse(command: str, explanation: str) -> Refused:
    return Refused("usage", f"{explanation}; see `busref {command} --help`")


def paired(
    words: Iterable[str], takes_value: Mapping[str, bool], repeatable: Collection[str] = ()
) -> Iterator[tuple[str, str | None]]:
    """Each flag with its value, if it has one. A word that belongs to no flag is the value of the flag `""`."""
    rest, first_values = iter(words), dict[str, str]()

    def is_flag(word: str) -> bool:
        return word.partition("=")[0] in (*takes_value, "--help")

    for word in rest:
        flag, equals, attached = word.partition("=")
        if word == "--":
            yield from (("", each) for each in rest)
        elif word == "-" or not word.startswith("-"):
            yield "", word
        elif flag not in takes_value:
            value = attached if equals else next(rest, None)
            yield flag, None if value is None or is_flag(value) else value
        elif not takes_value[flag]:
            if equals:
                raise ValueError(f"{flag} takes no value")
            yield flag, None
        else:
            value = attached if equals else next(rest, None)
            if value is None:
                raise ValueError(f"{flag} needs a value")
            # `--subject $UNSET --body b` must not send the subject `--body`.
            if not equals and is_flag(value):
                raise ValueError(f"{flag} needs a value; if that is the word after it, write {flag}=VALUE")
            if flag not in repeatable and first_values.setdefault(flag, value) != value:
                # A wrapper may give a default for its caller to override, so this is no error.
                streams.remark(f"{flag} is given twice, with different values; the last is taken")
            yield flag, value


def _converted(flag: Flag, value: str | None, earlier: list[str]) -> object:
    if value is None:
        return True
    if flag.kind is list:
        return [*earlier, value]
    try:
        return flag.kind(value)
    except ValueError:
        wanted = "a whole number" if flag.kind is int else "a number"
        raise ValueError(f"{flag.word} takes {wanted}, not {value[:40]!r}") from None


def require_utf8(flags: Iterable[Flag], given: Given) -> None:
    for flag in flags:
        value = getattr(given, flag.field)
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and not flag.is_path:
                # Python keeps each byte of an argument that it cannot decode, and this gives them back.
                decoded(text.encode(errors="surrogateescape"), flag.word, "give")


def decoded(data: bytes, what: str, verb: str = "save") -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Refused("bad-value", f"{what} is not UTF-8 (byte {error.start}); {verb} it as UTF-8") from None


def listing(usage: str, summaries: Mapping[str, str], last_line: str) -> str:
    """The help of a command that is followed by another word."""
    return f"usage: busref {usage}\n\n{_columns(summaries)}\n\n{last_line}"


def _help(command: str, summary: str, flags: Sequence[Flag]) -> str:
    def placeholder(flag: Flag) -> str:
        return " PATH" if flag.is_path else {bool: "", int: " N", float: " N"}.get(flag.kind, " TEXT")

    def about(flag: Flag) -> str:
        if flag.default is REQUIRED:
            return f"{flag.about} (required)"
        shown = f"{flag.default:g}" if flag.kind is float and flag.default else flag.default
        return f"{flag.about} (default: {shown})" if flag.default else flag.about

    rows = {flag.word + placeholder(flag): about(flag) for flag in flags}
    return (
        f"usage: busref {command} [FLAG VALUE]...\n\n{summary[0].upper()}{summary[1:]}.\n\n{_columns(rows)}"
    )


def _columns(rows: Mapping[str, str]) -> str:
    width = max(map(len, rows)) + 2
    return "\n".join(f"  {name:<{width}}{text}" for name, text in rows.items())
