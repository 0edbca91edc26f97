"""How things stand between a device and its drain.

The documents do not say how soon a drain writes. So the state gathers what a run was offered, and the run is judged
once it has stopped.
"""

from collections.abc import Mapping
from typing import NamedTuple

from busspec.aotx.drain.envelope import Instant
from busspec.aotx.records import Record


class Run(NamedTuple):
    """One drain, from its start to its stop."""

    selected: frozenset[str]
    """The names that `--derive` gave."""
    is_late: bool = False
    """Whether the ring is closed before the drain sees it."""
    knows_offset: bool = True
    """False in a time zone whose offset is about to change."""
    blocks: tuple[bytes, ...] = ()
    """The valid blocks of records that it has been offered."""
    records: tuple[tuple[Record, Instant], ...] = ()
    """Their records, each with the earliest time at which the drain can have seen it."""
    pads: int = 0
    """The pad blocks among them."""
    gaps: int = 0
    """How often the block sequence has jumped."""
    invalid: bytes | None = None
    """A block that is not valid, which is the last that it is offered."""
    invalid_tick: int | None = None
    """The tick of that block's records."""
    is_terminated: bool = False
    """Whether it is stopped by SIGTERM, as aotx does it, after its cursor has passed every block."""
    ran_ahead: bool = False
    """Whether the cursor has been seen past a block that was not on disk."""


class Journal(NamedTuple):
    boot: int
    """The id of the device's current boot."""
    has_ring: bool = False
    """Whether blocks travel through a real ring, and not through a harness."""
    now: Instant | None = None
    """None where the drain keeps its own clock."""
    records: tuple[Record, ...] = ()
    """This boot's records of the types that can give a line, the oldest first."""
    unpublished: int = 0
    """How many records wait for the end of their tick."""
    run: Run | None = None
    """The drain that is running."""
    stored: tuple[bytes, ...] = ()
    """The blocks in this boot's segments when a drain last stopped."""
    files: Mapping[str, bytes] = {}
    """What each daily file held when it was last read, by name."""
