"""The queue's state machine. Most moves go to one inbox, so that its messages meet."""

from collections.abc import Callable, Iterator
from typing import Any

from hypothesis import strategies as st

from buscheck.agentbus import dialects, texts
from buscheck.agentbus.queue.driver import QueueDriver
from buscheck.agentbus.queue.driver.locking import Contend, Outlast, Overtake
from buscheck.agentbus.queue.driver.mail import Churn, Complete, CompleteOther
from buscheck.agentbus.queue.driver.peer import (
    FORMS,
    LINKS,
    WITH_AN_ID,
    DamageDedupe,
    EditLease,
    PassTime,
    Respell,
    Save,
    SaveState,
    SaveStranger,
)
from buscheck.agentbus.queue.driver.surroundings import (
    AGENT,
    EditConfig,
    Interrupt,
    Link,
    LoseDirectory,
    Then,
    is_plain,
)
from buscheck.engine.machine import Machine, in_turn, in_turn_of, move
from buscheck.engine.typed_steps import Record
from busspec.agentbus.queue import layout, message, states
from busspec.agentbus.queue.claiming import Wait
from busspec.agentbus.queue.layout import NEW, PROCESSING
from busspec.agentbus.queue.lifetime import Clean, Init, Restart
from busspec.agentbus.queue.recovery import Recover
from busspec.agentbus.queue.registry import AgentAdd
from busspec.agentbus.queue.sending import Send
from busspec.agentbus.queue.state import Bus
from busspec.agentbus.queue.states import State, Status

BRIEF = 0.001
LEFT_FOR_GOOD = (("replaced", 86_400), ("blank", -86_400), ("zombie", 32), ("dead", -86_400))
AWKWARD = (' a "b": \\c ', "é😀 #{}\n\n", "- 'a'\t\r\n", "---\u2028")
BAD_IDS = ("Third", "a" * 65, "third\n", "../up", "", "a b")
ODD_IDS = ("a" * 64, "9a", "no", "con")

# Each of the bus's directories, with a request that writes there.
WRITES: tuple[tuple[str, Then], ...] = (
    (layout.folder(AGENT, NEW), "send"),
    (layout.folder(AGENT, PROCESSING), "wait"),
    (layout.folder(AGENT, layout.PROCESSED), "complete"),
    (layout.state_folder(AGENT), "state"),
    ("dedupe", "keyed send"),
    ("tmp", "agent-add"),
)
LOCKING: tuple[Then, ...] = ("wait", "keyed send", "recover", "agent-add")


def has(stage: str) -> Callable[[Bus], object]:
    return lambda bus: bus.inside(stage)


def recipients(bus: Bus) -> list[str]:
    return [AGENT, AGENT, *bus.agents]


def is_calm(bus: Bus) -> bool:
    """Whether no state can end a `wait`."""
    return all(states.ends_wait(bus, agent) is False for agent in bus.agents)


def around_the_newest(bus: Bus) -> Iterator[Record]:
    """Whatever can be done to the newest message, and a send that makes a newer one."""
    number = bus.next_number - 1
    message, draft = bus.messages.get(number), bus.pasts[number].draft if number in bus.pasts else None
    if not (message and draft and draft.dedupe_key) or message.stage not in (NEW, PROCESSING):
        yield Send(to="codex", dedupe_key=f"walk.{number}")
    if message and draft and draft.dedupe_key:
        yield from (Send(*draft), Recover(), Status(), Init())
        yield from (Wait(message.agent, seconds) for seconds in (BRIEF, 3600) if message.stage == NEW)
        yield from [EditLease(), EditLease(None, -1)] * (message.stage == PROCESSING)
        yield from (
            Complete(pick) for pick, each in enumerate(reversed(bus.claims)) if each.message == number
        )


class QueueMachine(Machine[Bus]):
    driver = QueueDriver
    length = 20

    def _claim(self, number: int, lease_seconds: float = 3600) -> None:
        """Claim messages until this one has left `new/`."""
        for _ in self.state.inside(NEW):
            if waiting := self.state.inside(NEW).get(number):
                self.perform(Wait(waiting.agent, lease_seconds))

    def _deliver(self, step: Send | Save, lease_seconds: float = 3600) -> int:
        """Add a message, and claim up to it. Returns its number."""
        number = self.state.next_number
        self.perform(step)
        self._claim(number, lease_seconds)
        return number

    def _give_work(self, then: Then) -> None:
        if then == "wait":
            self._claim(next(reversed(self.state.inside(NEW, AGENT)), 0))
            self.perform(Send())
        elif then in ("recover", "complete"):
            self._deliver(Send(), BRIEF if then == "recover" else 3600)

    def _fail_and_mend(self, failed: str) -> None:
        self.perform(State("ERROR", failed))
        for agent in self.state.agents:
            self.perform(Wait(agent))
        self.take(SaveState("STOPPED", failed), Wait("codex"))

    @move(share=3, data=st.data())
    def meet_new_situations(self, data: st.DataObject) -> None:
        self.wander(data, around_the_newest, 12)

    # Sending.

    @move(share=3, to=in_turn_of(recipients), from_=in_turn_of(recipients), kind=in_turn(*message.TYPES))
    def send(self, from_: str, to: str, kind: str) -> None:
        self.perform(Send(from_, to, kind))

    @move(
        share=2,
        subject=in_turn(*AWKWARD, texts.LINE, "x" * 200),
        body=in_turn(*AWKWARD),
        commit=in_turn("9fceb02", "0123456", "1e3"),
    )
    def send_awkward_text(self, subject: str, body: str, commit: str) -> None:
        self.take(Send(body=body, related_commit=commit), Send(subject=subject))

    @move(end=in_turn("\nforged: yes", "\rforged: yes", "\n---\ny"))
    def send_line_breaks(self, end: str) -> None:
        for field in ("subject", "type", "dedupe_key", "related_commit"):
            self.perform(Send(**{field: f"x{end}"}))

    @move(when=lambda bus: len(bus.pasts) > 8, length=in_turn(215, 205, 65))
    def send_a_long_type(self, length: int) -> None:
        number = self._deliver(Send(type="T" * length), BRIEF)
        self.perform(Recover())
        self._claim(number)
        self.perform(Complete())

    @move(share=2, key=in_turn("task:a:round:1", "k1"), by_peer=in_turn(False, False, True))
    def send_again_at_each_stage(self, key: str, by_peer: bool) -> None:
        number = self.state.next_number
        again = Send(dedupe_key=f"{key}.{number}")
        self.take(Save(dedupe_key=again.dedupe_key) if by_peer else again, again)
        self._claim(number, BRIEF)
        self.take(again, Recover(), again)
        self._claim(number)
        self.take(Complete(), again._replace(body="Other."))

    @move(form=in_turn(*WITH_AN_ID))
    def send_again_after_quarantine(self, form: str) -> None:
        again = Send(dedupe_key=f"bad.{self.state.next_number}")
        self._deliver(Save(form=form, dedupe_key=again.dedupe_key))
        self.take(again, CompleteOther("quarantined"))

    @move(key=in_turn("k1", "Key-2"))
    def send_like_keys(self, key: str) -> None:
        for other in (key, key.swapcase(), f"{key}0"):
            self.perform(Send(dedupe_key=other))
        self.take(Send(to="codex", dedupe_key=key), Send(from_=AGENT, dedupe_key=key))

    @move(when=lambda bus: bus.keys, text=in_turn(None, "", "{}"))
    def lose_a_dedupe_record(self, text: str | None) -> None:
        sender, recipient, key = list(self.state.keys)[-1]
        self.take(DamageDedupe(text), Send(sender, recipient, dedupe_key=key))

    # Claiming and completing.

    @move(share=4, agent=in_turn_of(recipients), lease_seconds=in_turn(3600, 60, BRIEF, 1e15))
    def wait(self, agent: str, lease_seconds: float) -> None:
        self.perform(Wait(agent, lease_seconds))

    @move(when=is_calm, agent=in_turn(AGENT, "codex"))
    def empty_an_inbox(self, agent: str) -> None:
        for _ in range(len(self.state.inside(NEW, agent)) + 1):
            self.perform(Wait(agent))

    @move(share=5, form=in_turn(*FORMS), age=in_turn(30, 7200, -30))
    def save_ahead_of_a_message(self, form: str, age: int) -> None:
        self.perform(Save(form=form, age_seconds=age))
        self._deliver(Send())

    @move(share=2, form=in_turn("a file with no header", "a file whose header never ends"))
    def save_a_bad_file(self, form: str) -> None:
        self.perform(Save(form=form, age_seconds=7200))
        self._deliver(Save(form="a message with another field"))

    @move(
        share=2, step=in_turn(*(Save(form=form) for form in LINKS), Save(name="note.md"), Save(namesake=True))
    )
    def save_an_odd_file(self, step: Save) -> None:
        self._deliver(step)

    @move(share=3, when=lambda bus: bus.claims, pick=in_turn(0, 1, 2), times=in_turn(2, 1))
    def complete(self, pick: int, times: int) -> None:
        for _ in range(times):
            self.perform(Complete(pick))

    @move(when=has(PROCESSING))
    def complete_what_is_no_claim(self) -> None:
        for what in ("waiting", "lease", "missing", "outside"):
            self.perform(CompleteOther(what))

    # Recovering.

    @move(share=2, when=has(PROCESSING), agent=in_turn(None, "codex", AGENT), age=in_turn(BRIEF, 30, 14_400))
    def recover(self, agent: str | None, age: float) -> None:
        self.perform(Recover(agent, age))

    @move(share=2, when=is_calm, seconds=in_turn(59, 61))
    def recover_near_the_end_of_a_lease(self, seconds: int) -> None:
        self._deliver(Send(), 60)
        self.take(PassTime(seconds), Recover("codex"), Recover())

    @move(when=is_calm)
    def complete_a_recovered_claim(self) -> None:
        number = self._deliver(Send(), BRIEF)
        self.take(Recover("codex"), Recover(), Complete())
        self._claim(number)
        held = [claim.message for claim in reversed(self.state.claims)]
        self.perform(Complete(held.index(number, 1) if number in held[1:] else 0))

    @move(
        share=2,
        when=has(PROCESSING),
        edit=in_turn(EditLease(), EditLease(""), EditLease("{}"), EditLease(None, -0.002)),
    )
    def edit_a_lease(self, edit: EditLease) -> None:
        self.take(edit, Recover(None, 14_400), Recover())

    @move(when=lambda bus: len(bus.pasts) > 8 and is_calm(bus))
    def keep_dying(self) -> None:
        self.take(Send(to="codex"), Churn(3, "codex", growing=True))

    # States and the registry.

    @move(
        share=2,
        agent=in_turn_of(recipients),
        first=in_turn(*states.STATES),
        details=in_turn(*AWKWARD),
        count=in_turn(2, 7),
    )
    def set_states(self, agent: str, first: str, details: str, count: int) -> None:
        for state in (first, *states.STATES[1:count]):
            self.perform(State(state, agent, details))
        self.perform(Status())

    @move(share=2, when=is_calm, failed=in_turn(AGENT, "codex"))
    def fail_and_mend(self, failed: str) -> None:
        self._fail_and_mend(failed)

    @move(when=is_calm, role=in_turn("reviewer", "planner"))
    def give_away_a_role(self, role: str) -> None:
        self.perform(AgentAdd("third", "run"))
        self.perform(EditConfig(change={"workflow": {**self.state.registry["workflow"], role: "third"}}))
        self._fail_and_mend(AGENT)

    @move(step=in_turn(SaveState(ahead_seconds=5), SaveState(text=""), SaveState(text='{"state": "ERROR"')))
    def save_an_odd_state(self, step: SaveState) -> None:
        self.take(step, Status(), State("IDLE"), Status())

    @move(share=2)
    def status(self) -> None:
        self.perform(Status())

    @move(share=2, agent=in_turn("third", "codex", *ODD_IDS), command=in_turn("my agent", None))
    def add_an_agent(self, agent: str, command: str | None) -> None:
        self.perform(AgentAdd(agent, command))
        for _ in range(2):
            self.perform(AgentAdd(f"agent-{self.state.next_number}", "run", ["-x", "{prompt}"]))
        self.perform(Init())

    @move(stranger=in_turn("nobody", "../inbox/codex"))
    def name_what_is_unknown(self, stranger: str) -> None:
        unknown = (
            Send(to=stranger),
            Send(stranger),
            Wait(stranger),
            Recover(stranger),
            State("IDLE", stranger),
        )
        self.take(*unknown, State("BUSY"), *(AgentAdd(each, "run") for each in BAD_IDS))

    @move(change=in_turn({"x": [1]}, {"owner": "me"}))
    def extend_the_registry(self, change: dict[str, Any]) -> None:
        self.perform(EditConfig(change=change, first_agent=change))

    @move(when=is_plain, text=in_turn("{", "", "[]"), then=in_turn("send", "init", "agent-add", "status"))
    def damage_the_registry(self, text: str, then: Then) -> None:
        self.perform(EditConfig(text, then=then))

    # The surroundings.

    @move(share=3, when=is_plain, then=in_turn(*LOCKING), age=in_turn(99, 0))
    def meet_a_live_lock(self, then: Then, age: int) -> None:
        self._give_work(then)
        self.perform(Contend("alive", then, age))

    @move(
        share=3,
        when=is_plain,
        then=in_turn(*LOCKING),
        owner=in_turn("blank", "remote", "torn", "dead"),
        age=in_turn(32, 2),
    )
    def meet_a_left_lock(self, then: Then, owner: Any, age: int) -> None:
        self._give_work(then)
        self.perform(Contend(owner, then, age))

    @move(when=is_plain, then=in_turn(*LOCKING), left=in_turn(*LEFT_FOR_GOOD))
    def meet_a_lock_that_looks_held(self, then: Then, left: tuple[Any, int]) -> None:
        self._give_work(then)
        self.perform(Contend(left[0], then, left[1]))

    @move(when=is_plain)
    def time_out_behind_a_lock(self) -> None:
        self._give_work("wait")
        self.perform(Outlast())

    @move(when=is_plain, then=in_turn(*LOCKING), same=in_turn(True, False, True))
    def be_overtaken(self, then: Any, same: bool) -> None:
        self._give_work(then)
        self.take(Send() if then == "wait" else None, Overtake(then, same))

    @move(share=2, when=is_calm, event=in_turn("message", "error", "late message", "damage", "new sender"))
    def interrupt_a_wait(self, event: Any) -> None:
        self._claim(next(reversed(self.state.inside(NEW, "codex")), 0))
        self.perform(Interrupt(event, "codex"))
        if event == "error":
            self.perform(State("IDLE"))

    @move(share=2, when=is_plain, place=in_turn(*WRITES))
    def link_and_lose_a_directory(self, place: tuple[str, Then]) -> None:
        self._give_work(place[1])
        self.take(Link(*place), LoseDirectory(*place))

    @move(
        path=in_turn(
            "README", f"inbox/{AGENT}/new/a.md.swp", f"inbox/{AGENT}/processing/a.txt", "state/codex/a"
        )
    )
    def save_a_stranger(self, path: str) -> None:
        self.perform(SaveStranger(path))

    @move(dialect=in_turn(*dialects.ODD))
    def meet_another_kind_of_peer(self, dialect: dialects.Dialect) -> None:
        self.perform(Respell(dialect))

    @move(when=has(PROCESSING))
    def restart(self) -> None:
        self.perform(Restart())

    @move(when=lambda bus: len(bus.pasts) > 4, damaged=in_turn(False, True))
    def clean(self, damaged: bool) -> None:
        for words in (layout.CONFIRMATION.lower(), f"{layout.CONFIRMATION} ", ""):
            self.perform(Clean(words))
        self.perform(Clean(layout.CONFIRMATION, damaged))
