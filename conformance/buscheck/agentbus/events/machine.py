"""The search: a life on a sound journal, and then work that goes on while others harm it."""

from collections.abc import Iterator
from typing import Any, get_args

from hypothesis import strategies as st
from hypothesis.stateful import initialize

from buscheck.agentbus.events.driver import TASK_STANDING, EventsDriver, step_types
from buscheck.agentbus.events.driver.step_types import TASK, Append, Damage, Forge, Notes, Read, Text, Work
from buscheck.engine.machine import Machine, in_turn, in_turn_of, move
from buscheck.engine.typed_steps import Record
from busspec.agentbus.events.record import MAX_LINE_BYTES
from busspec.agentbus.events.state import State
from busspec.agentbus.queue.layout import NEW, PROCESSING

# A life is owed an event only while the journal is undisturbed. The first line is a boundary too.
OPENINGS = (
    [Work("send"), Work("claim"), Work("complete")],
    [Work("create"), Work("stop"), Work("resume"), Work("review")],
    [step_types.Session()],
    [Damage("tear"), Work("send")],
)
LIES = Damage("delete"), Forge(), Damage("empty"), Forge(2**32)
OTHER_WRITERS = (
    Notes(1, MAX_LINE_BYTES),
    Notes(101, dialect="western"),
    step_types.Contend("orphan"),
    step_types.Contend("hold"),
)
HARMS = *(Damage(how) for how in step_types.HARMS if Damage(how) not in LIES), *OTHER_WRITERS

SECRETS = [{"text": name} for name, (_, secret) in step_types.TEXTS.items() if secret]
SECRET_KEYS = {"key": "apiKey"}, {"key": "Cookie"}
WORDS = "", 'x "y"\\\n\0\u2028', "é€😀"
VALUES: list[object] = [*WORDS, None, True, 0, 1 - 2**53, 2**53 - 1, 1.5, [], {}]
TEXT, ABOUT = in_turn(*step_types.TEXTS), in_turn(None, TASK, f"{TASK}0")
TYPES, AFTER = in_turn(None, None, ["NOTE"], ["NOTE_2", "BUS_MESSAGE_SENT"]), in_turn(None, 0, 1, 5)


def ready(state: State) -> list[str]:
    """A review is left to the opening: a target may have its own reasons to refuse a planted one."""
    found = [op for op in ("create", "stop", "resume") if state.subjects.get(TASK) == TASK_STANDING[op]]
    found += [op for op, stage in (("claim", NEW), ("complete", PROCESSING)) if state.at(stage)]
    return ["send", *found]


def is_open(state: State) -> bool:
    return not state.is_blocked


def has_events(state: State) -> bool:
    return is_open(state) and bool(state.journal.events)


def around_the_journal(state: State) -> Iterator[Record]:
    yield from (Work(op) for op in get_args(Work.__annotations__["op"]) if op in ready(state))
    yield from (
        (step_types.Unblock(),) if state.is_blocked else (Append("NOTE"), Damage("tear"), Damage("delete"))
    )


class EventsMachine(Machine[State]):
    driver = EventsDriver
    length = 12

    @initialize(opening=in_turn(*OPENINGS), text=TEXT)
    def begin(self, opening: list[Any], text: Text) -> None:
        for step in opening:
            self.perform(step._replace(text=text) if isinstance(step, Work) else step)

    @move(share=1, data=st.data())
    def meet_new_situations(self, data: st.DataObject) -> None:
        self.wander(data, around_the_journal, 12)

    @move(share=4, op=in_turn_of(ready), text=TEXT)
    def work(self, op: str, text: Text) -> None:
        self.perform(op, text=text)

    @move(share=9, when=has_events, harm=in_turn(*HARMS), op=in_turn_of(ready), lift=in_turn(1, 1, 0))
    def work_after_harm(self, harm: object, op: str, lift: int) -> None:
        self.take(harm, op, "read", *["unblock"] * lift)

    @move(when=lambda state: state.is_blocked)
    def unblock(self) -> None:
        self.perform("unblock")

    @move(share=2, when=is_open, lie=in_turn(*LIES), look=in_turn("status", "status", "restart"))
    def mislead(self, lie: object, look: str) -> None:
        """With a claim and a waiting message there to be lost, the journal comes to tell another story."""
        for stage, ops in ((PROCESSING, ("send", "claim")), (NEW, ("send",))):
            for op in () if self.state.at(stage) else ops:
                self.perform(op)
        self.perform(lie)
        self.perform(look)

    @move(share=3, when=is_open, secret=in_turn(*SECRETS, *SECRET_KEYS), deep=in_turn(3, 5, 16))
    def append_a_secret(self, secret: dict[str, Any], deep: int) -> None:
        for depth in (deep % 3, deep):
            self.perform(Append("NOTE", depth=depth, **secret))

    @move(share=2, when=is_open, task=ABOUT, key=in_turn(*WORDS), value=in_turn(*VALUES))
    def append_small(self, task: str | None, key: str, value: object) -> None:
        self.perform(Append("NOTE_2", {key: value, "list": [value, {key: 1}]}, task=task))

    @move(when=is_open, task=ABOUT, big=in_turn(*step_types.BIG_DATA))
    def append_big(self, task: str | None, big: step_types.Big) -> None:
        self.perform(Append("NOTE", big=big, task=task))

    @move(share=2, when=has_events, task=ABOUT, types=TYPES, after=AFTER, limit=in_turn(None, 1, 2))
    def read(self, task: str | None, types: list[str] | None, after: int | None, limit: int | None) -> None:
        self.perform(Read(task, types, after, limit))
