"""What the commands of Tasks, Task Graphs and Sessions share: texts from files, and the envelope."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, Protocol, TypeVar

from busref import arguments, streams
from busref.agentbus import places
from busref.agentbus.store import Store
from busref.arguments import Flag, Given
from busref.cli import explained
from busspec.agentbus import envelope, records
from busspec.agentbus.records import Record
from busspec.refusal import Refused


class HasStore(Protocol):
    store: Store


Runtime = TypeVar("Runtime", bound=HasStore)
"""`Tasks`, `Graphs` or `Bus`."""

JSON = Flag("json", "print the envelope on one line", False)
PARSE = "parse"
"""The envelope's `command` until the words have been understood."""


class Command(Generic[Runtime]):
    def __init__(
        self,
        summary: str,
        perform: Callable[[Runtime, Given], Record],
        *flags: Flag,
        only_shows: bool = False,
        stored: Callable[[Store, Given], Record] | None = None,
    ) -> None:
        """One that `only_shows` is safe to repeat. `stored` is what it does in a copy of a bus, if it can."""
        self.summary, self.perform, self.stored = summary, perform, stored
        self.flags = [*flags, places.ROOT, JSON]
        self.only_shows = only_shows or stored is not None

    def bound(self, make: Callable[[str], Runtime], given: Given) -> tuple[Store, Callable[[], Record]]:
        """The bus that `--root` names, and the call that performs the command on it."""
        if (stored := self.stored) and (copy := places.copy_at(given.root)):
            return copy, lambda: {"root": copy.root, **stored(copy, given)}
        runtime = make(places.to_change(given.root))
        return runtime.store, lambda: {"root": runtime.store.root, **self.perform(runtime, given)}

    def answer(self, name: str, result: Record, given: Given, text: Callable[[Record], str]) -> None:
        output = _enveloped(envelope.success(name, result)) if given.json else text(result).encode()
        (streams.show if self.only_shows else streams.report)(output)


def refuse(name: str, error: Refused | OSError, words: Sequence[str]) -> int:
    """Print the envelope and return the exit status. Without `--json`, the error goes to stderr as any other."""
    if JSON.word not in words:
        raise error
    refusal = error if isinstance(error, Refused) else Refused("system", explained(error))
    streams.report(_enveloped(envelope.failure(name, refusal)))
    return 2 if name == PARSE else 1


def _enveloped(answer: Record) -> bytes:
    return streams.printable_json(records.compact(answer))


def usage(words: str, summaries: Mapping[str, str]) -> str:
    return arguments.listing(
        f"{words} [FLAG VALUE]... [--json]", summaries, "`--help` after one lists its flags."
    )


def text_flags(name: str, about: str) -> tuple[Flag, Flag]:
    return Flag(name, about), Flag(
        f"{name}-file", "the same from a file, or - for standard input", is_path=True
    )


def file_of(given: Given, name: str) -> str:
    """The path in `--NAME-file`, if the text is to come from there and not from `--NAME`."""
    path: str = getattr(given, f"{name}_file")
    if path and getattr(given, name):
        raise Refused("usage", f"give --{name} or --{name}-file, not both")
    return path


def read_text(path: str, limit: int, too_large: Callable[[str], Refused]) -> str:
    data, name = streams.read(path, limit + 1), streams.name_of(path)
    if len(data) > limit:
        raise too_large(name)
    text = arguments.decoded(data, name)
    if "\0" in text:
        raise Refused("bad-value", f"{name} holds NUL bytes, as UTF-16 does; save it as UTF-8")
    return text
