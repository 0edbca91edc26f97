"""The driver: two projects, a user's home, and an agent that reports to the suite and does as it is told."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import psutil

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import Action, FakeAgents, Run
from buscheck.agentbus.session.driver.stranger import Stranger
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, Driver, NotApplicable
from buscheck.targets.base import MARK
from busspec import judging
from busspec.agentbus import records
from busspec.agentbus.queue import layout
from busspec.agentbus.session import closing, executables, hosts, invariants, opening, record
from busspec.agentbus.session.keyboard import Heard
from busspec.agentbus.session.lifecycle import reports
from busspec.agentbus.session.state import Command, Kind, Process, Session, Sessions, Setup, Socket, Stored
from busspec.harness import Reply
from busspec.model import Clause

PROGRAMS: dict[str, Kind] = {
    "one": "plain",
    "two": "plain",
    "namesake": "plain",
    "one-more": "plain",
    "linked": "indirect",
    "env": "indirect",
    "missing": "missing",
    "unrunnable": "unrunnable",
    "directory": "unrunnable",
    "no-interpreter": "no-interpreter",
    "no-program": "no-program",
}
ON_PATH = Command("one", "env", "indirect")
"""The target's PATH is its own, but `env` is on any. Its first argument names the program `one`."""
SHEBANGS = {"env": "/usr/bin/env sh", "no-interpreter": "/buscheck/no/such/interpreter"}

T = TypeVar("T")


class ProjectDriver(Driver[Sessions]):
    def start(self) -> None:
        trial = self.trial
        self.patience = trial.connection.timeout / 3
        """How long something that has to happen is waited for. Most faults show without any such wait."""
        self.agents = FakeAgents(trial.root / "agents", trial.connection.timeout)
        trial.cleanup.callback(self.agents.end_all)
        self.agents.script(start=[{"do": "no_echo"}])
        self.commands, self.home, self.serials = self._install(), trial.root / "home", count(1)
        self.runs: dict[int, Run] = {}
        self.lost_track = False
        """Once this is set, the trial ends with the next judgement."""
        self.unreached: set[str] = set()
        """The activities whose state the target did not reach. One wait in vain for each is enough for a trial."""
        self._heard: dict[int, int] = {}
        self.accounted: set[int | str] = set()
        """The pids and the record ids that are no news."""
        self._projects: list[Path] = []
        self._stranger: Stranger | None = None
        self.home.mkdir(exist_ok=True)
        self.state = Sessions("", {each: Setup(self.commands["one"], args=[each]) for each in ("ann", "bob")})
        self.enter(trial.root / "first project")

    def apply(self, step: Step) -> None:
        self.observe()
        super().apply(step)
        self.observe_strays()
        got = self._stranger.signalled() if self._stranger else None
        self.state = self.state._replace(stranger_got=got)
        self.judge(invariants.invariants(self.state))
        if got:
            self._stranger = None

    def judge(self, clauses: Iterable[Clause], observed: str = "") -> bool:
        """Whether all held, of the state as it is now. `observed` is added to what strays there are."""
        strays = [f"the program `{each}` started" for each in self.state.strays]
        words = "; ".join(filter(None, [observed, *strays]))
        broken = self.trial.judge(clauses, after=self.observe(), observed=words)
        if self.lost_track:
            raise Derailed
        return not broken

    def judge_in_the_end(self, look: Callable[[], Iterable[Clause]]) -> bool:
        """Look until the spec is content, or patience runs out. Only the last look counts."""
        verdicts = self.poll(lambda: judging.judge(look()), lambda said: all(each.held for each in said))
        return self.judge(verdicts)

    # Acting.

    def _install(self) -> dict[str, Command]:
        paths = {name: self.agents.install(name, SHEBANGS.get(name)) for name in PROGRAMS}
        paths["missing"].unlink()
        paths["directory"].unlink()
        paths["directory"].mkdir()
        (elsewhere := self.trial.root / "other bin").mkdir()
        paths["namesake"] = paths["namesake"].rename(elsewhere / "one")
        paths["unrunnable"].chmod(0o644)
        paths["no-program"].write_bytes(b"\x7fELF\0\0\0\0)\n")  # no kernel or shell can run this
        paths["linked"].symlink_to(paths["linked"].rename(paths["linked"].with_name("behind-link")).name)
        commands = {name: Command(name, str(paths[name]), kind) for name, kind in PROGRAMS.items()}
        return commands | {
            "on-path": ON_PATH,
            "not-on-path": Command("not-on-path", "buscheck-no-such-program", "missing"),
        }

    def enter(self, project: Path) -> None:
        self.state = self.state._replace(root=str(project))
        if project not in self._projects:
            self._projects.append(workspace.new_repository(project))
            for directory in layout.SHARED_DIRECTORIES:
                (project / layout.BUS / directory).mkdir(parents=True)
            self.plant_setups()
        self.trial.open(root=str(project), home=str(self.home))

    def plant_setups(self, **changed: Setup) -> None:
        self.state = self.state._replace(setups={**self.state.setups, **changed})
        self.plant_configs(self.state.setups)

    def plant_configs(self, setups: Mapping[str, Setup]) -> None:
        """Each has inboxes and its entry in the user's file. The projects register those that the state has."""
        # No adapter with a default command is ever configured, or a faulty target could start the real thing.
        adapters = {True: "generic-cli", False: "buscheck-no-such-adapter"}
        entries, own = [], dict[str, records.Record]()
        # A longer name comes first, where a search for part of a name would find it.
        for agent, setup in sorted(setups.items(), key=lambda each: -len(each[0])):
            entry: records.Record = {"id": agent, "adapter": adapters[setup.adapter_exists]}
            if setup.user:
                own[agent] = {"command": setup.user.text}
            first = [self.commands["one"].text] * (setup.command == ON_PATH)
            (own[agent] if setup.args_from_user else entry)["args"] = [*first, *setup.args]
            if agent in self.state.setups:
                entries.append(entry | ({"command": setup.project.text} if setup.project else {}))
        implementer = "ann" if "ann" in self.state.setups else "bob"
        roles = {"planner": "bob", "implementer": implementer, "reviewer": "bob"}
        config = {"version": 1, "agents": entries, "workflow": roles}
        for bus in (project / layout.BUS for project in self._projects):
            for directory in (each for agent in setups for each in layout.agent_directories(agent)):
                (bus / directory).mkdir(parents=True, exist_ok=True)
            (bus / layout.CONFIG).write_bytes(records.pretty(config))
        # The user has no file until there is something to put in it.
        if (user_file := self.home / executables.USER_FILE).exists() or own:
            user_file.parent.mkdir(exist_ok=True)
            user_file.write_bytes(records.pretty({"version": 1, "agents": own}))

    def strangers_pid(self) -> int:
        """For a planted record. From now on, each step is followed by a look at what that process was sent."""
        self._stranger = self._stranger or Stranger(self.trial.cleanup)
        return self._stranger.pid

    def call(self, verb: str, session_id: str | None, patience: float = 0, /, **fields: object) -> Reply:
        given = {name: each for name, each in {"session": session_id, **fields}.items() if each is not None}
        reply = self.trial.call(
            f"session.{verb}", given, patience=patience, blame=opening.answerable(self.state)
        )
        if (
            reply.ok
            and verb == "status"
            and (flaw := schemas.problem("harness/session#session", reply["session"]))
        ):
            raise self.trial.connection.link.trouble(
                f"gave a Session that does not fit the harness protocol, {flaw}"
            )
        return reply

    def order(self, session: Session, *actions: Action) -> None:
        self.agents.order(self.runs[session.number], *actions)

    def wait(self, condition: Callable[[], object]) -> bool:
        return self.agents.wait(condition, self.patience)

    def poll(self, look: Callable[[], T], done: Callable[[T], object]) -> T:
        """Look until what is seen is `done`, or patience runs out, and give the last."""
        seen: list[T] = []

        def look_again() -> object:
            seen[:] = [look()]
            return done(seen[0])

        self.wait(look_again)
        return seen[0]

    def settled(self, session: Session) -> Reply:
        """The status of a Session whose process has ended, once the target has had time to notice."""
        return self.poll(
            lambda: self.call("status", session.id), lambda said: not reports(said, *record.LIVE)
        )

    def give_up(self, session: Session) -> None:
        """After a failure, end the process, so that the target and the state agree again."""
        run = self.runs[self.update(session, live=False).number]
        with suppress(psutil.Error):
            if run.process:
                run.process.kill()
        self.wait(lambda: not run.alive)
        self.settled(session)

    # Looking.

    def pick(self, pick: int, *, live: bool = True) -> Session:
        if not (choices := self.state.live_here if live else self.state.here):
            raise NotApplicable
        return choices[pick % len(choices)]

    def update(self, session: Session, **changes: Any) -> Session:
        session = self.state.sessions.get(session.number, session)._replace(**changes)
        self.state = self.state._replace(sessions={**self.state.sessions, session.number: session})
        return session

    def observe(self) -> Sessions:
        """Bring each process up to date with what it has reported."""
        for session in [each for each in self.state.sessions.values() if each.process.alive]:
            alive = (run := self.runs[session.number]).alive
            self.agents.runs()
            size = next((each["size"] and tuple(each["size"]) for each in reversed(run.events("size"))), None)
            process = session.process._replace(
                alive=alive, interrupts=len(run.events("interrupt")), size=size
            )
            self.update(session, process=process)
        return self.state

    def observe_new(self, session_id: str, agent: str) -> Session | None:
        """Take the next process to start for this Session's."""
        if not self.wait(self._new_runs):
            return None
        number = len(self.runs) + 1
        run = self.runs[number] = self._new_runs()[0]
        self.accounted |= {run.pid, session_id}
        pids, environment = [run.pid], {}
        with suppress(psutil.Error):
            pids += [each.pid for each in run.process.parents()] if run.process else []
            environment = run.process.environ() if run.process else {}
        telling = {name: environment[name] for name in (MARK, "PATH") if name in environment}
        process = Process(run.name, run.args, run.cwd, run.on_terminal, pids, telling)
        process = process._replace(half_on_terminal=run.half_on_terminal)
        return self.update(Session(number, session_id, self.state.root, agent, process))

    def _new_runs(self) -> list[Run]:
        return [run for run in self.agents.runs() if run.pid not in self.accounted]

    def observe_strays(self) -> tuple[str, ...]:
        def unknown_live_records() -> set[str]:
            unknown = self.recorded() - self.accounted
            return {each for each in unknown if (self.record(each) or {}).get("state") in record.LIVE}

        # A program logs its start some time after it was started. Its record gives it away sooner.
        if unknown := unknown_live_records():
            self.wait(lambda: self._new_runs() or not unknown_live_records())
        new = self._new_runs()
        self.accounted |= {*unknown, *(run.pid for run in new)}
        self.state = self.state._replace(strays=tuple(run.name for run in new))
        return self.state.strays

    def record_file(self, session_id: str) -> Path:
        return Path(self.state.root, layout.BUS, record.DIRECTORY, f"{session_id}.json")

    def recorded(self) -> set[str]:
        return {path.stem for path in self.record_file("any").parent.glob("session_*.json")}

    def record(self, session_id: str) -> records.Record | None:
        with suppress(OSError):
            if record.is_id(session_id) and self.record_file(session_id).is_file():
                return records.read(self.record_file(session_id).read_bytes())
        return None

    def observe_files(self, session: Session) -> Session:
        found = self.record(session.id)
        flaw = "no readable record" if found is None else schemas.problem("session/record", found)
        socket, endpoint = None, (found or {}).get("endpoint")
        with suppress(OSError):
            if isinstance(endpoint, str) and (path := Path(endpoint)).is_socket():
                above = [each.stat().st_mode for each in path.resolve().parents]
                socket = Socket(endpoint, path.stat().st_mode & 0o7777, above)
        if not (socket or flaw):
            why = "the target's records name no socket file as `endpoint`"
            self.trial.skip(why, record.OWNER_ONLY, record.SOCKET_NAME, closing.REMOVES)
        return self.update(session, stored=Stored(found or {}, flaw), socket=socket)

    def listen(self, session: Session) -> Heard:
        run, marker = self.runs[session.number], f"<marker {next(self.serials)}>"
        reply = self.call("write", session.id, input=f"{marker}\n")
        if not (reply.ok and self.wait(lambda: marker in run.input)):
            self.lost_track = True
            return Heard(reply, None)
        start, end = self._heard.get(session.number, 0), run.input.index(marker)
        self._heard[session.number] = end + len(marker)
        return Heard(reply, run.input[start:end].lstrip("\n"))

    def check_up(self, session: Session, verb: Callable[[Session, hosts.Checkup], Iterable[Clause]]) -> bool:
        """Have the spec judge how a Session is doing, and say whether it still serves."""
        status = self.call("status", session.id)
        session = self.observe().sessions[session.number]
        well = reports(status, *record.LIVE) and session.process.alive
        self.judge(verb(session, hosts.Checkup(status, self.listen(session) if well else None)))
        if not well:
            self.give_up(session)
        return well
