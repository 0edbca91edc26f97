"""The steps of a drain trial.

Records gather into a block until a step that is not a record, and a drain is started when the first record needs
one. A text that is not UTF-8 is given as `hex`.
"""

import struct
from typing import Literal, NamedTuple

from busspec.aotx.drain import derived
from busspec.aotx.records import RecordType


class Message(NamedTuple):
    """A writer sends a message, whose `re` and `corrects` count back over the records that can give a line."""

    kind: int = 7
    text: str = "text"
    writer: int = 1024
    hex: str | None = None
    re: int = 0
    corrects: int = 0
    # Each of these is what a device would write, unless it is given.
    provenance: int | None = None
    writer_seq: int | None = None
    re_seq: int | None = None
    score: float | str | None = None
    length: int | None = None
    cut: int | None = None


class OtherRecord(NamedTuple):
    """The device writes a record of this type, with the text as its body."""

    type: int
    text: str = "text"
    writer: int = 0
    hex: str | None = None
    flags: int = 0
    op: Literal["record"] = "record"


class Raw(NamedTuple):
    """The device writes a record with exactly these bytes, and zeros after them."""

    hex: str


class Sample(NamedTuple):
    """The feeder samples its clock, which is so many microseconds behind."""

    ago_us: int


class Flood(NamedTuple):
    """An agent writes so many notes."""

    count_: int
    apart: bool = False
    """Whether each has a block to itself."""


class Fill(NamedTuple):
    """The device writes pad records, until a frame would end `over` bytes past the limit of the present segment."""

    over: Literal[8, 0, -8] = 8
    """Every frame's size is a multiple of 8, so no frame comes nearer."""


class Skip(NamedTuple):
    """Records are lost, until the next is `distance` after the one that is `back` lines back."""

    distance: int
    back: int = 1


class Tick(NamedTuple):
    """The tick ends, and its records go to the drain as a block."""

    commit: bool = True


class Gap(NamedTuple):
    """A block is lost."""


class Invalid(NamedTuple):
    """The drain is offered a block with this field wrong, and is then stopped."""

    field: str


class Clock(NamedTuple):
    """The clock is set or moved, if the target allows that."""

    by_us: int = 0
    wall_ns: str | None = None
    utc_offset_s: int | None = None


class Midnight(NamedTuple):
    """The clock reaches the next midnight, give or take some milliseconds."""

    by_ms: int = 0


class Zone(NamedTuple):
    """The time zone changes."""

    name: str


class PlantText(NamedTuple):
    """With no drain running, text is added to a daily file: today's, unless one is named."""

    text: str = "text"
    hex: str | None = None
    file: str | None = None
    op: Literal["append"] = "append"


class Start(NamedTuple):
    """Any drain stops, and another starts on a new boot or on the same one."""

    same_boot: bool = False
    derive: str | None = None
    boot: str | None = None
    small_ring: bool = False
    late: bool = False
    """Only once the ring has been closed."""
    dusk: bool = False
    """Just before midnight, for a drain that keeps its own clock."""


class Stop(NamedTuple):
    """The drain stops, and its run is judged."""


class Terminate(NamedTuple):
    """A drain on a ring gets SIGTERM once it has caught up, and its run is judged."""


class Layout(NamedTuple):
    """A drain starts on a ring of another layout version."""

    version: Literal[2, 0, 257] = 2


def text_of(step: Message | OtherRecord | PlantText) -> bytes:
    return step.text.encode() if step.hex is None else bytes.fromhex(step.hex)


def task(state: int, text: bytes = b"the result", slot: int = 1, number: int = 7) -> OtherRecord:
    body = derived.TASK.pack(number, slot, state, 0, 2, len(text), 30) + text
    return OtherRecord(RecordType.TASK.value, writer=1024 + slot, hex=body.hex())


def agent(event: int, slot: int = 1) -> OtherRecord:
    body = derived.AGENT.pack(slot, 2, 0, 3, event, 4, 5)
    return OtherRecord(RecordType.AGENT.value, writer=1024 + slot, hex=body.hex())


def sequence(event: int, ticks: int = 195) -> OtherRecord:
    return OtherRecord(
        RecordType.SEQUENCE.value, hex=derived.SEQUENCE.pack(1, event, 353, 256, ticks, 2).hex()
    )


def setting(value: int, scale: int) -> OtherRecord:
    return OtherRecord(
        RecordType.SETTING.value, writer=1, hex=derived.SETTING.pack(value, scale, 4, b"heat").hex()
    )


TOKEN = OtherRecord(
    RecordType.TOKEN.value,
    writer=1024,
    hex=struct.pack("<IIIIQQII152s", 0, 42, 0, 2, 7, 1, 2, 4, b"word").hex(),
)
