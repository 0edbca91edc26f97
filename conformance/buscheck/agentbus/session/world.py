"""What the Session model knows: two projects, a user's home, and the Sessions that it has seen opened.

The suite's agent reports what it is started with and sent, and prints or exits when told to, so the model
never has to take the target's word for anything.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import FakeAgents, Run
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable, Trial
from buscheck.targets.replies import Json
from busspec.agentbus import records
from busspec.agentbus import session as profile
from busspec.agentbus.queue import layout
from busspec.agentbus.session import executables, record
from busspec.harness import Reply
from busspec.rules import Rule

AGENTS = ("ann", "bob")
WORKING, ORDINARY = ("one", "two"), ("linked", "env")
NO_INTERPRETER, NO_PROGRAM = "no-interpreter", "no-program"
BROKEN = {
    "missing": "EXECUTABLE_NOT_FOUND",
    "not-on-path": "EXECUTABLE_NOT_FOUND",
    "unrunnable": "EXECUTABLE_NOT_RUNNABLE",
}


@dataclass
class Setup:
    """The programs that the project and the user name for an agent."""

    project: str | None = "one"
    user: str | None = None
    args: list[str] = field(default_factory=list)
    unknown_adapter: bool = False

    @property
    def program(self) -> str:
        return self.project or self.user or "missing"


@dataclass
class Session:
    number: int
    id: str
    scope: tuple[Path, str, str]
    run: Run
    live: bool = True
    ending: Json | None = None
    """What the target reported once it had ended."""
    heard: int = 0
    """How much of the run's input has been judged."""
    printed: int = 0
    passed: int = 0
    """How many of the printed lines lie before `cursor`."""
    cursor: int = 0

    def __str__(self) -> str:
        return f"Session {self.number}"


class World:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.patience = trial.connection.timeout / 3
        """How long something that has to happen is waited for. Most faults show without any such wait."""
        self.agents = FakeAgents(trial.root / "agents", trial.connection.timeout)
        trial.cleanup.callback(self.agents.end_all)
        self.agents.script(start=[{"do": "no_echo"}])
        self.home = trial.root / "home"
        self.setups = {agent: Setup() for agent in AGENTS}
        self.sessions: list[Session] = []
        self.planted: set[str] = set()
        self.accounted: set[int] = set()
        self._awaited: set[str] = set()
        self._commands = self._install()
        self._projects: list[Path] = []
        self._serial = 0
        self.enter("first project")

    def _install(self) -> dict[str, str]:
        folder = self.agents.directory / "bin"
        for name in WORKING:
            self.agents.install(name)
        self.agents.install("env", "/usr/bin/env sh")
        self.agents.install(NO_INTERPRETER, "/buscheck/no/such/interpreter")
        self.agents.install(NO_PROGRAM).write_bytes(b"\x7fELF\0\0\0\0)\n")  # no kernel or shell can run this
        self.agents.install("unrunnable").chmod(0o644)
        self.agents.install("linked").rename(folder / "behind-link")
        (folder / "linked").symlink_to("behind-link")
        paths = {
            name: str(folder / name) for name in (*WORKING, *ORDINARY, *BROKEN, NO_INTERPRETER, NO_PROGRAM)
        }
        return paths | {"not-on-path": "buscheck-no-such-program"}

    def enter(self, name: str) -> None:
        self.project = self.trial.root / name
        if self.project not in self._projects:
            self._projects.append(workspace.new_repository(self.project))
            inboxes = (each for agent in AGENTS for each in layout.agent_directories(agent))
            for directory in (*layout.SHARED_DIRECTORIES, *inboxes):
                (self.project / layout.BUS / directory).mkdir(parents=True)
            self.write_setups()
        self.trial.open(root=str(self.project), home=str(self.home))

    def write_setups(self) -> None:
        # No adapter with a default command is ever configured, or a faulty target could start the real thing.
        entries = [
            {
                "id": agent,
                "adapter": "buscheck-no-such-adapter" if setup.unknown_adapter else "generic-cli",
                **self._named(setup.project),
                "args": [agent, *setup.args],
            }
            for agent, setup in self.setups.items()
        ]
        roles = {"planner": "bob", "implementer": "ann", "reviewer": "bob"}
        for project in self._projects:
            config = {"version": 1, "agents": entries, "workflow": roles}
            (project / layout.BUS / layout.CONFIG).write_bytes(records.pretty(config))
        own = {agent: self._named(setup.user) for agent, setup in self.setups.items() if setup.user}
        (self.home / executables.USER_FILE).parent.mkdir(parents=True, exist_ok=True)
        (self.home / executables.USER_FILE).write_bytes(records.pretty({"version": 1, "agents": own}))

    def _named(self, program: str | None) -> Json:
        return {"command": self._commands[program]} if program else {}

    def command(self, agent: str) -> str:
        return self._commands[self.setups[agent].program]

    def serial(self) -> int:
        self._serial += 1
        return self._serial

    def here(self) -> list[Session]:
        return [each for each in self.sessions if each.scope[0] == self.project]

    def pick(self, step: Step, *, live: bool = False) -> Session:
        """The step's Session in this project, counting from the newest."""
        choices = [each for each in reversed(self.here()) if each.live or not live]
        if not choices:
            raise NotApplicable
        return choices[int(step.get("pick", 0)) % len(choices)]

    def call(self, verb: str, session: Session | str, patience: float = 0, **fields: object) -> Reply:
        given = {name: value for name, value in fields.items() if value is not None}
        session_id = session if isinstance(session, str) else session.id
        reply = self.trial.call(f"session.{verb}", {"session": session_id, **given}, patience=patience)
        if (
            reply.ok
            and verb == "status"
            and (problem := schemas.problem("harness/session#session", reply["session"]))
        ):
            raise self.trial.connection.link.trouble(
                f"gave a Session that does not fit the harness protocol, {problem}"
            )
        return reply

    def wait(self, condition: Callable[[], object]) -> bool:
        return self.agents.wait(condition, self.patience)

    def expect_refusal(self, rule: Rule, reply: Reply, *codes: str) -> None:
        if self.trial.check(rule, not reply.ok, "a refusal", reply.__str__):
            self.trial.check(profile.CODES, reply.refused_with(*codes), " or ".join(codes), reply.__str__)

    def record_file(self, session_id: str) -> Path:
        return self.project / layout.BUS / record.DIRECTORY / f"{session_id}.json"

    def record_bytes(self, session_id: str) -> bytes | None:
        with suppress(OSError):
            if record.is_id(session_id) and self.record_file(session_id).is_file():
                return self.record_file(session_id).read_bytes()
        return None

    def unaccounted(self) -> list[Run]:
        return [run for run in self.agents.runs() if run.pid not in self.accounted]

    def strays(self) -> list[Run]:
        """The processes that have started since this was last asked, and that no Session accounts for."""
        # A program logs its start some time after it was started. Its record gives it away sooner.
        if unknown := self._unknown_live_records():
            self.wait(lambda: self.unaccounted() or not self._unknown_live_records())
            self._awaited |= unknown
        new = self.unaccounted()
        self.accounted |= {run.pid for run in new}
        return new

    def _unknown_live_records(self) -> set[str]:
        known = {each.id for each in self.sessions} | self.planted | self._awaited
        stored = {path.stem for path in (self.project / layout.BUS / record.DIRECTORY).glob("*.json")}
        return {
            each
            for each in stored - known
            if (records.read(self.record_bytes(each)) or {}).get("state") in record.LIVE
        }

    def give_up(self, session: Session) -> None:
        """After a failure, end the process, so that the target and the model agree again."""
        session.live = False
        with suppress(psutil.Error):
            if session.run.process:
                session.run.process.kill()
        self.wait(lambda: not session.run.alive)
        self.settled(session)

    def settled(self, session: Session) -> Reply:
        """The status of a Session whose process has ended, once the target has had time to notice."""
        replies = []

        def noticed() -> bool:
            replies.append(reply := self.call("status", session))
            return not reply.ok or reply["session"]["state"] in record.ENDED

        self.wait(noticed)
        return replies[-1]


def state_of(reply: Reply) -> str:
    """A reply about a Session, in a few words."""
    if not reply.ok:
        return str(reply)
    facts = [
        f"{key} {value}" for key in ("exitCode", "signal") if (value := reply["session"].get(key)) is not None
    ]
    return ", ".join([f"`{reply['session']['state']}`", *facts])
