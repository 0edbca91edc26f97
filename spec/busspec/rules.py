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

    @property
    def profile(self) -> str:
        return self.id.partition(".")[0]


def must(id: str, statement: str, source: str) -> Rule:
    """A promise of the documents, or something that two implementations need in order to share files."""
    return Rule(id, "must", statement, source)


def should(id: str, statement: str, source: str = KEEPS_MEANING) -> Rule:
    """Not promised, but breaking it loses data or meaning. It fails a run only under `--strict`."""
    return Rule(id, "should", statement, source)
