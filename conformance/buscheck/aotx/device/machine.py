"""Chooses appends from what the device holds, leaning towards the edges of each field."""

from collections.abc import Iterator
from typing import Any

from hypothesis import strategies as st

from buscheck.aotx.device import scenarios
from buscheck.aotx.device.driver import DeviceDriver
from buscheck.aotx.device.driver.steps import LAST_SLOT, LETTERS, PAST_LAST_SLOT, Append, Batch, Drain, Reboot
from buscheck.engine.machine import Machine, in_turn, in_turn_of, move
from buscheck.engine.typed_steps import Record
from busspec.aotx.device.state import Device

# A few writers come up again and again, so that counts grow and interleave.
WRITERS = in_turn(1024, 1024, 1025, 0, 1, 2, 3, 1055, LAST_SLOT)
ODD = [PAST_LAST_SLOT, *scenarios.UNUSED_WRITERS, *scenarios.SLOT_EDGES, *scenarios.WRAPPING_WRITERS]
KNOWN_WRITERS = in_turn_of(lambda device: list(device.counts) or [1024])
PLAIN_KINDS = in_turn(7, 3, 5, 6)
WIDE = in_turn(0, 1, 2**16, 2**32 - 1, 2**32, scenarios.WIDE, 2**64 - 1)
TARGETS = in_turn_of(lambda device: range(-1, -min(len(device.messages), 4) - 1, -1))

_BY_LENGTH = [LETTERS[:length] for length in (2, 80, 159, 160, 161, 192, 193, 256, 257, 320)]
_CUT_INSIDE = [LETTERS[:start] + end.encode() for start, end in enumerate(["😀b", "😀", "€", "é", "é"], 156)]
TEXTS = in_turn(
    *(text.hex() for text in (*_BY_LENGTH, *_CUT_INSIDE, *scenarios.FORGERIES, *scenarios.AWKWARD_TEXTS))
)


def around_one_writer(device: Device) -> Iterator[Record]:
    yield from (Append(kind=kind, provenance=int(kind == 1), re=-(kind in (2, 4))) for kind in range(1, 8))
    yield from (Append(kind=1), Append(provenance=1))


class DeviceMachine(Machine[Device]):
    driver = DeviceDriver

    @move(share=1, data=st.data())
    def meet_new_situations(self, data: st.DataObject) -> None:
        self.wander(data, around_one_writer, 10)

    @move(share=5, writer=WRITERS, kind=PLAIN_KINDS, text=TEXTS, tick=WIDE)
    def write(self, **fields: Any) -> None:
        self.perform(Append(**fields))

    @move(share=2, writer=WRITERS, provenance=in_turn(1, 2, 3, 4), tick=WIDE)
    def write_a_finding(self, **fields: Any) -> None:
        self.perform(Append(kind=1, **fields))

    @move(
        share=2,
        when=lambda device: device.messages,
        writer=WRITERS,
        re=TARGETS,
        score=in_turn(*scenarios.SCORES),
    )
    def rank(self, **fields: Any) -> None:
        self.perform(Append(kind=2, **fields))

    @move(when=lambda device: device.messages, writer=WRITERS, re=TARGETS, corrects=TARGETS)
    def answer_and_correct(self, **fields: Any) -> None:
        self.perform(Append(kind=4, **fields))

    @move(kind=in_turn(4, 7, 2), re=WIDE, corrects=WIDE, score=in_turn("0", "0.5"))
    def name_any_record(self, **fields: Any) -> None:
        self.perform(Append(**fields))

    @move(share=4, writer=in_turn(*ODD))
    def write_from_an_edge(self, writer: Any) -> None:
        self.perform(Append(writer))

    @move(share=2, writer=KNOWN_WRITERS, pair=in_turn(*scenarios.BAD_KINDS_AND_PROVENANCES))
    def be_refused_and_go_on(self, writer: int, pair: tuple[int, int]) -> None:
        self.take(Append(writer, kind=pair[0], provenance=pair[1], re=-(pair[0] in (2, 4))), Append(writer))

    @move(when=lambda device: len(device.messages) > 7, writer=KNOWN_WRITERS)
    def reboot_and_go_on(self, writer: int) -> None:
        self.take(Drain(), Reboot(), Append(writer))


class BatchMachine(Machine[Device]):
    """For the race check. Threads are kept out of the search, whose steps a seed has to repeat."""

    driver = DeviceDriver
    length = 6
    write = DeviceMachine.write

    @move(
        share=7,
        writers=in_turn(
            [1024], [1024, 1025], [0, LAST_SLOT, 4], [PAST_LAST_SLOT, 1024], [*range(5), 1023, 1024, 1055]
        ),
        count_=in_turn(2, 3, 32, 33, 64, 256),
        text=in_turn(*(LETTERS[:length].hex() for length in (1, 27, 160))),
        kind=PLAIN_KINDS,
        tick=WIDE,
    )
    def write_at_once(self, **fields: Any) -> None:
        self.perform(Batch(**fields))
