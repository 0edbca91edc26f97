"""Chooses records, blocks, boots and clocks from the journal so far, leaning towards the boundaries."""

from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import initialize

from buscheck.aotx.drain import scenarios
from buscheck.aotx.drain.driver import DrainDriver
from buscheck.aotx.drain.driver import steps as ask
from buscheck.aotx.drain.driver.clock import ZONES
from buscheck.aotx.drain.driver.device import CORRUPTIONS
from buscheck.aotx.drain.driver.steps import Message, OtherRecord, Start, Stop
from buscheck.aotx.drain.scenarios import (
    ANSWER,
    CONSOLE_RECORD,
    COST,
    DAY_US,
    FINDING,
    HANDOFF,
    NOTE_RECORD,
    RANK,
)
from buscheck.engine.machine import Machine, in_turn, in_turn_of, move
from busspec.aotx.drain.references import WINDOW
from busspec.aotx.drain.state import Journal

KINDS = in_turn(7, 1, 2, 3, 4, 5, 6)
WRITERS = in_turn(1024, 1024, 1024, 1025, 1025, 0, 1, 2, 3, 1087, 1088, 1279)
_TEXTS = [
    "other text",
    'a "b"\t\\ %s',
    "a\0\x1b[0m\x7f\r",
    "é\u2028\xa0😀",
    "a\nb",
    "\na",
    " a ",
    "x" * 159 + "y",
]
_TEXTS += ["x" * 159 + '"', "x" * 159 + "\nz", "x" * 158 + "€", "x" * 157 + "😀"]
TEXTS = in_turn(*(text.encode().hex() for text in _TEXTS), "61ff62", "61eda08062")
BLANKS = in_turn("", " ", "\n", "", "\t\r\n", "\xa0", "\n \nx", " \nready")
BACK = in_turn_of(lambda journal: [1, *range(1, min(len(journal.records), 4) + 1), 99])
"""A recent record, or one that is yet to come."""

ODD_MESSAGES = [
    *(Message(writer=writer) for writer in (4, 1023, 1280, 65_536 + 1024, 2**32 - 1)),
    *(Message(FINDING, provenance=provenance) for provenance in (0, 5, 255)),
    *(Message(RANK, re=1, score=score) for score in (-1e-30, 1.0000001, "nan", "inf", "-inf", "-0.0")),
    *(Message(cut=cut) for cut in (0, 31, 32, 33)),
    *(Message(length=length) for length in (0, 1, 5, 161, 2**32 - 1)),
    *(Message(kind) for kind in (0, 8, 255)),
    Message(provenance=4),
    Message(writer_seq=0),
]
EVENTS = [
    *(ask.task(state, slot=state % 2 * 255, number=2**32 - 1 - state) for state in range(7)),
    *(ask.task(4, text) for text in (b"", b'"a"\nb')),
    *(ask.agent(event, slot=event % 2) for event in range(1, 5)),
    *(ask.sequence(event, ticks=2**64 - event) for event in range(1, 5)),
    ask.setting(-7000, 10_000),
    ask.TOKEN,
]
_LINE = scenarios.earlier_line("agent-0", 9)
LEFTOVERS = [_LINE, _LINE[:-1], _LINE[:70], _LINE[:1], scenarios.earlier_line("agent-1", 2**32)]
LEFTOVERS += ["\n", "not json\n{}\n", "\0\0\0\0", "x" * 9000 + "\n"]


def has_records(journal: Journal) -> bool:
    return bool(journal.records)


def sets_the_clock(journal: Journal) -> bool:
    return journal.now is not None


class DrainMachine(Machine[Journal]):
    driver = DrainDriver

    @initialize(small_ring=st.booleans())
    def start_on_a_ring(self, small_ring: bool) -> None:
        """Runs are few where each is a process, so what only a ring can show comes first."""
        if self.state.has_ring:
            self.take(ask.Layout(), Start(late=True), Message(), Start(small_ring=small_ring))

    # Messages.

    @move(share=4, kind=KINDS, hex=TEXTS, writer=WRITERS)
    def write(self, **fields: Any) -> None:
        self.perform(Message(**fields))

    @move(share=2, kind=in_turn(HANDOFF, COST), writer=WRITERS)
    def write_two_fields(self, kind: int, writer: int) -> None:
        for text in ("a", "a\nready", "a\nBlocked", "a\nb\nc"):
            self.perform(Message(kind, text, writer))

    @move(
        share=2, kind=in_turn(FINDING, 7), writer_seq=in_turn(1, 2, 7, 100, 2**31, 2**32 - 1), writer=WRITERS
    )
    def write_out_of_sequence(self, **fields: Any) -> None:
        self.perform(Message(**fields))

    @move(share=4, step=in_turn(*ODD_MESSAGES))
    def write_something_odd(self, step: Message) -> None:
        self.perform(step)

    @move(kind=KINDS, text=BLANKS, writer=WRITERS)
    def write_nothing_and_go_on(self, kind: int, text: str, writer: int) -> None:
        self.take(Message(kind, text, writer), Message(writer=writer))

    # References.

    @move(
        share=2, provenance=in_turn(1, 2, 3, 4), score=in_turn(0.5, 0, 1, 1 / 128, 0.1, 0.999), writer=WRITERS
    )
    def find_and_rank(self, provenance: int, score: float, writer: int) -> None:
        self.take(Message(FINDING, provenance=provenance), Message(RANK, writer=writer, re=1, score=score))

    @move(share=3, when=has_records, kind=in_turn(RANK, ANSWER), hex=TEXTS, writer=WRITERS, re=BACK)
    def refer(self, **fields: Any) -> None:
        self.perform(Message(**fields))

    @move(share=2, when=has_records, kind=KINDS, hex=TEXTS, writer=WRITERS, re=BACK, corrects=BACK)
    def correct(self, **fields: Any) -> None:
        self.perform(Message(**fields))

    @move(
        distance=in_turn(WINDOW - 1, WINDOW - 1, WINDOW, WINDOW + 1),
        between=in_turn(WINDOW // 2, WINDOW // 2, 1024),
    )
    def refer_far_back(self, distance: int, between: int) -> None:
        """The message between them takes the target's slot in a smaller map."""
        self.take(Message(), ask.Skip(between), Message(), ask.Skip(distance, back=2), Message(ANSWER, re=2))

    # Other records.

    @move(share=4, step=in_turn(*EVENTS))
    def report_an_event(self, step: OtherRecord) -> None:
        self.perform(step)

    @move(share=2, type=in_turn(CONSOLE_RECORD, CONSOLE_RECORD, NOTE_RECORD), hex=TEXTS, flags=in_turn(0, 2))
    def print_text(self, **fields: Any) -> None:
        self.perform(OtherRecord(writer=3, **fields))

    # Blocks.

    @move(share=2, when=lambda journal: journal.unpublished)
    def end_the_tick(self) -> None:
        self.perform(ask.Tick())

    @move(when=has_records, step=in_turn(ask.Gap(), *map(ask.Invalid, CORRUPTIONS), *[ask.Gap()] * 4))
    def lose_or_spoil_a_block(self, step: ask.Gap | ask.Invalid) -> None:
        self.perform(step)

    # Time.

    @move(share=2, ago_us=in_turn(0, 1, 12_500_250, -1500, -(10**8), 10**8))
    def sample_the_clock(self, ago_us: int) -> None:
        self.perform(ask.Sample(ago_us))

    @move(when=sets_the_clock, by_us=in_turn(1, 999, 999_999, -5 * 10**6, DAY_US, -DAY_US, 300 * DAY_US))
    def move_the_clock(self, by_us: int) -> None:
        self.perform(ask.Clock(by_us))

    @move(when=lambda journal: journal.now and journal.records, by_ms=in_turn(0, -1, 1))
    def refer_across_midnight(self, by_ms: int) -> None:
        self.take(ask.Midnight(by_ms), Message(ANSWER, re=1))

    @move(name=in_turn(*ZONES))
    def change_zone(self, name: str) -> None:
        self.perform(ask.Zone(name))

    # Runs.

    @move(share=2, when=has_records, same_boot=in_turn(True, False), small_ring=st.booleans())
    def restart_and_refer_back(self, same_boot: bool, small_ring: bool) -> None:
        newest = self.state.records[-1].seq
        self.take(Start(same_boot, small_ring=small_ring), Message(ANSWER, re_seq=newest))

    @move(derive=in_turn(*scenarios.DERIVES, "bus", "console,note", "note,sequence"), same_boot=st.booleans())
    def select_some_records(self, derive: str, same_boot: bool) -> None:
        self.take(Start(same_boot, derive), *scenarios.ONE_OF_EACH, Stop())

    @move(text=in_turn(*LEFTOVERS), first=in_turn([], [ask.TOKEN, ask.Tick()]))
    def inherit_a_file(self, text: str, first: list[Any]) -> None:
        self.take(ask.PlantText(text), *first, Message())
