"""Selections: which records are rendered. They never change what is stored.

A record that is not selected is not looked at, and so is never refused.
"""

from busspec.aotx.drain.sources import bus_schema
from busspec.aotx.records import RecordType
from busspec.refusal import Refused
from busspec.rules import must

__all__ = ["EVERYTHING", "NAMES", "SELECTED_BY", "parse", "selected_types"]

EXCLUDED = must(
    "drain.select.excluded",
    "A record gives no line unless `--derive` names its selection: console, note, bus or sequence.",
    bus_schema("The derived events"),
    follows=("drain.derived.nothing-else",),
)

NAMES = ("console", "note", "bus", "sequence", "requests", "bulk", "transcript", "tokens", "pages")
"""The last four select files that are no part of the bus."""

EVERYTHING = frozenset(NAMES)
"""What is selected when there is no `--derive`."""

SELECTED_BY: dict[int, set[str]] = {
    RecordType.CONSOLE: {"console"},
    RecordType.NOTE: {"note"},
    RecordType.BUS: {"bus"},
    RecordType.TASK: {"bus"},
    RecordType.AGENT: {"bus"},
    # aotx's pages disagree about this one, so a drain may heed either name or both.
    RecordType.SEQUENCE: {"bus", "sequence"},
    RecordType.TOOL_REQUEST: {"requests"},
    RecordType.SETTING: {"bus"},
    RecordType.CARD: {"bus"},
    RecordType.IMPORT: {"bus"},
    RecordType.REMOVE: {"bus"},
    RecordType.MODEL: {"bus"},
}


def parse(argument: str | None) -> frozenset[str]:
    """The value of `--derive`: `none`, or names joined by commas."""
    if argument is None:
        return EVERYTHING
    if argument in ("none", ""):
        return frozenset()
    names = argument.removesuffix(",").split(",")
    for name in names:
        if name not in NAMES:
            raise Refused("usage", f"there is no selection {name!r}; give none, or some of {','.join(NAMES)}")
    return frozenset(names)


def selected_types(selections: frozenset[str]) -> frozenset[int]:
    return frozenset(type for type, names in SELECTED_BY.items() if names & selections)
