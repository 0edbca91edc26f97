"""The Session machine. A process is costly to start, so a move starts one only if it finds none to use."""

from collections.abc import Iterator

from hypothesis import strategies as st
from hypothesis.stateful import initialize

from buscheck.agentbus.session.driver import SessionDriver
from buscheck.agentbus.session.driver import steps as do
from buscheck.agentbus.session.scenarios import ON_A_LIVE_SESSION, RECORDS, TORN_RECORD, USER_FILES, VERBS
from buscheck.engine.machine import Machine, in_turn, in_turn_of, move
from buscheck.engine.typed_steps import Record
from busspec.agentbus.session import record
from busspec.agentbus.session.closing import Answer
from busspec.agentbus.session.credentials import Exposure
from busspec.agentbus.session.state import Sessions

ANN_OR_BOB = ("ann", "bob")
LIVE = in_turn_of(lambda state: range(len(state.live_here) or 1))


def ended(state: Sessions) -> list[int]:
    return [pick for pick, session in enumerate(state.here) if not session.live]


def around_the_newest(state: Sessions) -> Iterator[Record]:
    """Whatever can be done to the project's newest Session, or to its agent."""
    yield do.Open(state.here[0].agent if state.here else "ann")
    if state.here:
        yield from (do.Status(), do.Write(), do.Read(), do.Close(), do.NewCaller("restart"))
    if state.here and state.here[0].live:
        yield from (do.End(code=0), do.End(code=3), do.End(), do.Print())


class SessionMachine(Machine[Sessions]):
    driver = SessionDriver
    length = 24
    examples = 20

    def on_live(self, pick: int, *steps: Record) -> None:
        """Take these steps on one live Session, for as long as it lives."""
        if not self.state.live_here:
            self.perform(do.Open())
        for number in [each.number for each in self.state.live_here[pick : pick + 1]]:
            for step in steps:
                among = (
                    self.state.here
                    if isinstance(step, do.Status | do.Close | do.Write | do.Read)
                    else self.state.live_here
                )
                if (session := self.state.sessions[number]).live:
                    self.perform(step._replace(pick=among.index(session)))

    @move(share=2, data=st.data())
    def meet_new_situations(self, data: st.DataObject) -> None:
        self.wander(data, around_the_newest, 10)

    # Opening.

    @initialize(
        first=in_turn(do.OpenMisconfigured("no-program"), do.OpenMisconfigured("unknown-adapter")),
        text=in_turn(*USER_FILES),
    )
    def open_misconfigured(self, first: Record, text: str | None) -> None:
        self.perform(first)
        self.perform(do.OpenMisconfigured("damage-user-file", text))

    @move(
        share=3, agent=in_turn(*ANN_OR_BOB, "nobody"), prompt=in_turn(None, "Begin the work.", "- é界; `id`")
    )
    def open(self, agent: str, prompt: str | None) -> None:
        self.perform(do.Open(agent, prompt))

    @move(agent=in_turn("ann", "anna", "an"))
    def open_unregistered(self, agent: str) -> None:
        self.perform("open-unregistered", agent=agent)

    @move(pick=LIVE, prompt=in_turn(None, "Go on."), user=in_turn(False, True))
    def open_with_another_program(self, pick: int, prompt: str | None, user: bool) -> None:
        """The agent's Session is there to be reused, until its program is another."""
        self.on_live(pick)
        for session in self.state.live_here[pick : pick + 1]:
            other = "two" if session.process.program == "one" else "one"
            self.perform(do.Open(session.agent, prompt))
            self.perform("configure", agent=session.agent, **{"user" if user else "project": other})
            self.perform(do.Open(session.agent))

    @move(
        share=2,
        agent=in_turn(*ANN_OR_BOB),
        programs=in_turn(("one", "two"), ("two", "one"), ("linked", "one"), ("env", "two")),
        args=in_turn(
            ["two words", "$HOME", "*", "it's", "token=kqzvjxwm", "{root}/{agent}"], ["-é", "--ask={prompt}"]
        ),
        prompt=in_turn("Begin.", "Explain {root} and {agent}."),
    )
    def start_afresh(self, agent: str, programs: tuple[str, str], args: list[str], prompt: str) -> None:
        """Only a new process shows which program and arguments were chosen."""
        for pick, session in enumerate(self.state.here):
            if session.live and session.agent == agent:
                self.perform(do.Close(pick))
        self.perform("configure", agent=agent, project=programs[0], user=programs[1], args=args)
        self.perform(do.Open(agent, prompt))
        self.perform("configure", agent=agent, project=programs[0])

    @move(
        share=2,
        agent=in_turn(*ANN_OR_BOB),
        program=in_turn("missing", "unrunnable", "not-on-path", "no-interpreter"),
    )
    def open_what_cannot_run(self, agent: str, program: str) -> None:
        working = self.state.setups[agent].command.program
        self.perform("configure", agent=agent, project=program, user="two")
        self.perform(do.Open(agent))
        self.perform("configure", agent=agent, project=working)

    # Ending.

    @move(share=2, pick=LIVE, code=in_turn(0, None))
    def exit_or_die(self, pick: int, code: int | None) -> None:
        self.on_live(pick, do.End(code=code))

    @move(pick=LIVE, code=in_turn(3, 2, 130, 255, 1))
    def fail(self, pick: int, code: int) -> None:
        self.on_live(pick, do.End(code=code))

    @move(pick=LIVE, code=in_turn(130, 1, 255), child=in_turn(None, "child", "job"))
    def close(self, pick: int, code: int, child: str | None) -> None:
        self.on_live(pick, do.Close(answer=code, child=bool(child), job=child == "job"))

    @move(share=2, pick=LIVE, answer=in_turn("resist", "ignore"), graceful=in_turn(True, False))
    def close_by_force(self, pick: int, answer: Answer, graceful: bool) -> None:
        self.on_live(pick, do.Close(graceful=graceful, answer=answer))

    @move(share=2, when=ended, pick=in_turn_of(ended), op=in_turn("close", "read", "inspect"))
    def use_ended(self, pick: int, op: str) -> None:
        agent = self.state.here[pick].agent
        for each in (op, "write", "status"):
            self.perform(each, pick=pick)
        self.perform(do.Open(agent))

    # What a Session lives through.

    @move(share=2, op=in_turn("restart", "switch"))
    def new_caller(self, op: str) -> None:
        self.on_live(0)
        self.perform(op)

    @move(pick=LIVE, verbs=in_turn(["open", "write"], ["read", "close"], ["close", "open", "read"]))
    def copy(self, pick: int, verbs: list[str]) -> None:
        self.on_live(pick, do.Copy()._replace(verbs=verbs))  # type: ignore[arg-type]

    @move(
        pick=LIVE,
        step=in_turn(
            do.Activity("busy"), do.Activity("quiet"), do.Pause(), do.Pause(verb="open"), do.Abandon()
        ),
    )
    def wait(self, pick: int, step: Record) -> None:
        self.on_live(pick, step, do.Status())

    @move(
        pick=LIVE,
        activity=in_turn(do.Activity("quiet"), do.Activity("busy")),
        step=in_turn(*(each for each in ON_A_LIVE_SESSION if not isinstance(each, do.Open))),
    )
    def use_in_a_live_state(self, pick: int, activity: Record, step: Record) -> None:
        self.on_live(pick, activity, step)

    # Input and output.

    @move(
        share=3,
        pick=LIVE,
        text=in_turn("$(touch x); `id` | 'é界' \"*\"", "one\ntwo\n\nfour", "-n \\n %s\u00a0😀 "),
        submit=in_turn(True, False),
    )
    def write(self, pick: int, text: str, submit: bool) -> None:
        self.on_live(pick, do.Write(text=text, submit=submit))

    @move(pick=LIVE, text=in_turn("x", "界", "a line\n"), times=in_turn(4096, 1365, 4095, 30_000))
    def write_much(self, pick: int, text: str, times: int) -> None:
        self.on_live(pick, do.Write(text=text, times=times))

    @move(pick=LIVE, cols=in_turn(91, 20, 300), rows=in_turn(17, 5, 100))
    def use_terminal(self, pick: int, cols: int, rows: int) -> None:
        self.on_live(pick, do.Resize(cols=cols, rows=rows), do.Interrupt())

    @move(
        share=2,
        pick=LIVE,
        limit=in_turn(1, 2, 99, 200, 201),
        over=in_turn(1, 3, 0),
        op=in_turn("read", "inspect"),
    )
    def read_so_many_lines(self, pick: int, limit: int, over: int, op: str) -> None:
        self.on_live(pick, do.Print(lines=limit + over), do.Read(max_lines=limit)._replace(op=op))  # type: ignore[arg-type]

    @move(pick=LIVE, limit=in_turn(21, 1, 5, 20, 22, 100, 4096, 32_768, 32_769))
    def read_so_many_bytes(self, pick: int, limit: int) -> None:
        self.on_live(
            pick,
            do.Print(lines=limit // 20 + 2),
            do.Read("inspect", max_bytes=limit),
            do.Read(max_bytes=limit),
        )

    @move(pick=LIVE, lines=in_turn(3600, 6000, 12_000))
    def print_more_than_is_kept(self, pick: int, lines: int) -> None:
        self.on_live(pick, do.Print(lines=2), do.Read(), do.Print(lines=lines), do.Read())

    @move(
        share=3,
        pick=LIVE,
        form=in_turn("password", "token", "bearer"),
        how=in_turn("cut", "split"),
        other=in_turn("json", "flag", "url", "colour"),
    )
    def print_credentials(self, pick: int, form: do.Form, how: Exposure, other: do.Form) -> None:
        self.on_live(pick, do.Secret(form=form, how=how), do.Secret(form=other))

    # Records that the target did not write.

    @move(escape=in_turn(False, True))
    def ask_unknown(self, escape: bool) -> None:
        for verb in VERBS:
            self.perform("unknown", verb=verb, escape=escape != (verb == "read"))

    @move(share=3, verb=in_turn(*VERBS, "none"), state=in_turn(*record.LIVE), then_open=in_turn(False, True))
    def lose_a_host(self, verb: str, state: str, then_open: bool) -> None:
        self.perform("lost", verb=verb, state=state)
        if then_open:
            self.perform(do.Open())

    @move(
        share=2,
        sound=in_turn(*(each["value"] for each in RECORDS if each["valid"])),
        malformed=in_turn(*(each["value"] for each in RECORDS if not each["valid"])),
        odd=in_turn(TORN_RECORD, do.PlantLink(), do.PlantForeign(), do.PlantForeign(kind="file")),
        verb=in_turn(*VERBS),
    )
    def plant_records(self, sound: object, malformed: object, odd: Record, verb: do.Verb) -> None:
        ended = do.PlantRecord(value=sound, valid=True, verb=verb, own=True)
        self.take(ended, do.PlantRecord(value=malformed, verb=verb), odd)
