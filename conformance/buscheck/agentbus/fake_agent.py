"""A scriptable agent, so that checks need no vendor's program.

`FakeAgents(directory).install(name)` makes an executable. Each time that a target starts one there is a new
`Run`. What it does is a list of actions, given by `script` for an occasion or by `order` for right now:

    {"do": "print", "text": "line {n}\\n", "times": 3, "first": 0}
    {"do": "drip", "text": "..."}                            print it a byte at a time
    {"do": "commit", "path": "work.txt", "text": "..."}      append, and commit in the working directory
    {"do": "send", "sender": "impl", "to": "codex"}          a completion; `body` or any header field overrides
    {"do": "exit", "code": 3}    {"do": "die"}               the second kills itself, with SIGKILL or the signal `of`
    {"do": "on_interrupt", "actions": [...]}                 for this run, in place of the script's
    {"do": "resist"}                                         ignore every signal that can be ignored
    {"do": "fork", "job": false}                             leave a child that does the same; a job has its own group
    {"do": "raw", "after": 1}                                discard its input and be an editor, which logs each `entry`
    {"do": "no_echo"}    {"do": "measure"}                   the second logs the terminal's size

The occasions are `start`, `interrupt`, and `handover`: `Task ID:` and `Round:` in its input or arguments. In
`commit` and `send`, `{task}`, `{round}` and `{commit}` stand for the last handover and the last commit.
"""

import json
import marshal
import os
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from buscheck.errors import NoVerdict
from busspec.agentbus.session import editors

Action = dict[str, Any]

PROGRAM = Path(__file__).with_name("fake_program.py")
LATE_LISTENER: list[Action] = [{"do": "raw", "after": 1}, {"do": "print", "text": "> "}]
"""The `start` of a full-screen program."""


def eventually(condition: Callable[[], object], seconds: float) -> bool:
    """Whether the condition comes to hold. It is tried once more after the time is up."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while True:
        late = time.monotonic() > deadline
        if condition():
            return True
        if late:
            return False
        time.sleep(pause)
        pause = min(pause * 1.3, 0.05)


class Run:
    """One process, as far as the log had been read at the last `FakeAgents.runs()`."""

    def __init__(self, start: dict[str, Any]) -> None:
        self.pid: int = start["pid"]
        self.name: str = start["name"]
        self.args: list[str] = start["args"]
        self.cwd: str = start["cwd"]
        self.on_terminal: bool = start["terminal"]
        self.half_on_terminal: bool = start["half_terminal"]
        self.log: list[dict[str, Any]] = []
        self.process: psutil.Process | None = None
        self.host: psutil.Process | None = None
        with suppress(psutil.Error):
            if str(PROGRAM) in (process := psutil.Process(self.pid)).cmdline():
                self.process = process
        with suppress(psutil.Error):
            # A target that is the agent's parent itself will not leave when the agent does.
            if (host := psutil.Process(start["parent"])).pid != 1 and host.ppid() != os.getpid():
                self.host = host

    def events(self, kind: str) -> list[dict[str, Any]]:
        """`input` (text), `interrupt`, `handover` (task, round), `commit` (commit), `sent` (name, id), `size`."""
        return [each for each in self.log if each["event"] == kind]

    @property
    def input(self) -> str:
        """All that it has been sent."""
        return _as_text("".join(each["text"] for each in self.events("input")))

    @property
    def entries(self) -> list[str]:
        return [_as_text(each["text"]) for each in self.events("entry")]

    @property
    def alive(self) -> bool:
        return is_alive(self.process)

    @property
    def has_a_child(self) -> bool:
        with suppress(psutil.Error):
            children = (psutil.Process(each["child"]) for each in self.events("child"))
            return any(is_alive(each) and str(PROGRAM) in each.cmdline() for each in children)
        return False


class FakeAgents:
    def __init__(self, directory: Path, timeout: float = 30) -> None:
        """`directory` is new, and outside the repository. Have `end_all` called when the trial ends."""
        self.directory = directory
        self._timeout = timeout
        self._runs: dict[int, Run] = {}
        self._read = 0
        self._script: dict[str, list[Action]] = {"start": [], "handover": [], "interrupt": [{"do": "exit"}]}
        (directory / "bin").mkdir(parents=True)
        (directory / "log").touch()
        self.script()

    def install(self, name: str, shebang: str | None = None) -> Path:
        """The executable `bin/NAME`. Its own shebang crosses no symbolic link, which some targets refuse."""
        shell = os.path.realpath("/bin/sh")
        shebang = shebang or (shell if shell.endswith("sh") else "/bin/sh")  # busybox goes by its link's name
        command = shlex.join([sys.executable, "-IS", str(PROGRAM), str(self.directory), name])
        path = self.directory / "bin" / name
        path.write_text(f'#!{shebang}\nexec {command} "$@"\n')
        path.chmod(0o755)
        return path

    def script(self, **occasions: list[Action]) -> None:
        """Set what every run does on these occasions from now on."""
        self._script |= occasions
        (self.directory / "draft").write_bytes(_marshalled(self._script))
        (self.directory / "draft").replace(self.directory / "script")

    def runs(self) -> list[Run]:
        """Every run so far, oldest first, each brought up to date."""
        with open(self.directory / "log", "rb") as log, suppress(EOFError):
            log.seek(self._read)
            while True:
                event, self._read = marshal.load(log), log.tell()
                if event["event"] == "start":
                    self._runs[event["pid"]] = Run(event)
                else:
                    self._runs[event["pid"]].log.append(event)
        return list(self._runs.values())

    def wait(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether the condition comes to hold, with the runs kept up to date."""

        def holds() -> object:
            self.runs()
            return condition()

        return eventually(holds, self._timeout if seconds is None else seconds)

    def order(self, run: Run, *actions: Action) -> None:
        """Have a run do these now. It returns when they are done, or the process has ended."""
        self.runs()
        before = len(run.events("done"))
        with suppress(OSError):  # no reader: it has ended
            orders = os.open(self.directory / f"{run.pid}.orders", os.O_WRONLY | os.O_NONBLOCK)
            os.set_blocking(orders, True)
            with open(orders, "wb") as pipe:
                pipe.write(_marshalled(actions).hex().encode() + b"\n")
        if not self.wait(lambda: len(run.events("done")) > before or not run.alive):
            raise NoVerdict("the suite's agent is stuck; does the target read the output of its processes?")

    def end_all(self) -> None:
        """Kill every run, and give whatever hosted one a moment to record that and leave."""
        # A run reads the script just after it logs its start, so one that is too late for the log ends there.
        (self.directory / "script").unlink(missing_ok=True)
        runs = self.runs()
        for run in runs:
            with suppress(psutil.Error):
                if run.process:
                    run.process.kill()
        eventually(lambda: not any(is_alive(run.host) for run in runs), 2)


def _as_text(keys: str) -> str:
    """Without the marks around a paste, and with each line end as a line feed."""
    unmarked = keys.replace(editors.PASTE_START, "").replace(editors.PASTE_END, "")
    return unmarked.replace("\r\n", "\n").replace("\r", "\n")


def _marshalled(value: object) -> bytes:
    return marshal.dumps(json.loads(json.dumps(value)))  # `marshal` takes no subclass of a plain type


def is_alive(process: psutil.Process | None) -> bool:
    with suppress(psutil.Error):
        return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
