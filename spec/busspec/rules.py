"""What a rule is.

A rule is declared beside the code that defines it. Its id is stable and starts with its profile's name.
Where the documents allow several outcomes, no rule chooses between them.
"""

from typing import Literal, NamedTuple

Level = Literal["must", "should"]

SHARING = "needed for two implementations to share files"
KEEPS_MEANING = "the documents are silent; breaking it loses data or meaning"


class Rule(NamedTuple):
    id: str
    level: Level
    statement: str
    source: str
    follows: tuple[str, ...] = ()
    """The ids of rules whose failure can break this one too. Where the same steps break both, that is one finding."""

    @property
    def profile(self) -> str:
        return self.id.partition(".")[0]


def must(id: str, statement: str, source: str, follows: tuple[str, ...] = ()) -> Rule:
    """A promise of the documents, or something that two implementations need in order to share files.

    Its source is a document's section, or else comes from `implied` or `shared`.
    """
    return Rule(id, "must", statement, source, follows)


def should(id: str, statement: str, source: str = KEEPS_MEANING, follows: tuple[str, ...] = ()) -> Rule:
    """Not promised, but breaking it loses data or meaning. It fails a run only under `--strict`."""
    return Rule(id, "should", statement, source, follows)


def implied(section: str, reason: str) -> str:
    """The source of a rule that no document states, but without which one of its promises would fail."""
    return f"follows from {section}, since {reason}"


def shared(reason: str) -> str:
    return f"{SHARING}, since {reason}"
