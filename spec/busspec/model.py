"""What a model is: a state, and for each verb the clauses that say what it may do.

A *state* is a tree of named tuples and mappings, and nothing in it ever changes. A *part* is a path into the
tree, such as `("messages", 3, "stage")`. A part that is not there has the value None. What no file says, such as
the order of sending, is a part too.

A *verb* is a pure function `verb(state, ask, reply, now)` that yields clauses. `state` is how things stood
before, and `ask` is a named tuple of the request's fields. The reply is an input, since it settles the
implementation's choices, such as which message it claimed. So a verb never predicts: it says which outcomes are
allowed, and under which rule.

    def complete(bus, ask, reply, now):
        claim = bus.messages[ask.message]
        yield Holds(COMPLETES, reply.ok, "success")
        yield Becomes(COMPLETES, ("messages", ask.message), [claim._replace(stage="processed")])
        yield IF_ALL_HELD
        yield Stays(KEPT, ("messages",), "the other messages as they were")

A verb yields a rule's clause only when that rule's situation has arisen, and that is how the suite counts. A
*should* is a narrower clause that comes after the *must*. `judging` has the code that reads clauses.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Final, NamedTuple

from busspec.rules import Rule

Part = tuple[Hashable, ...]

Words = str | Callable[[], str]
"""Text for the reader of a failure, or a function for text that is costly to make."""


class Span(NamedTuple):
    """An instant that is only known to lie between two others, such as that at which a request took effect."""

    first: int
    last: int

    def plus(self, ms: int) -> "Span":
        return Span(self.first + ms, self.last + ms)

    def widened(self, ms: int) -> "Span":
        return Span(self.first - ms, self.last + ms)

    def includes(self, instant: int | None) -> bool:
        return instant is not None and self.first <= instant <= self.last

    def has_reached(self, deadline: "Span") -> bool | None:
        """None if it may or may not have. A verb then allows both outcomes."""
        return True if self.first >= deadline.last else False if self.last < deadline.first else None


class Like(NamedTuple):
    """Among allowed values, or inside one, this stands for any value that passes the test."""

    words: str
    test: Callable[[Any], object]


ANY: Final[Any] = Like("anything", lambda _: True)


class Holds(NamedTuple):
    """A claim about the reply, or about a value that `Reads` gave."""

    rule: Rule
    held: object
    expected: Words
    observed: Words | None = None
    """None leaves it to the suite, which shows the reply and what changed."""


class Becomes(NamedTuple):
    """Afterwards, this part has one of these values. A part is blamed once, on its first broken clause.

    With no rule it is latitude: the documents leave the choice open, and `Stays` lets these values by.
    """

    rule: Rule | None
    part: Part
    values: Sequence[Any]
    expected: Words | None = None


class Reads(NamedTuple):
    """This part may change, and its new value has clauses of its own, such as those on a new file's bytes."""

    part: Part
    clauses: Callable[[Any], "Iterable[Clause]"]


class Stays(NamedTuple):
    """Whatever in this part the clauses before it have not named is as it was."""

    rule: Rule
    part: Part
    expected: Words
    may_grow: bool = False
    """Whether the part, a mapping, may gain entries."""


class IfAllHeld:
    """Once a clause is broken, those after this mark are dropped: they would only tell the same fault again."""


IF_ALL_HELD: Final = IfAllHeld()

Clause = Holds | Becomes | Reads | Stays | IfAllHeld
Clauses = Iterator[Clause]
