"""`busref launch`: an agent on the caller's own terminal, run once or supervised. It keeps no Session."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from busref.agentbus.queue import states
from busref.agentbus.session import choices
from busref.agentbus.session.choices import Next
from busref.agentbus.session.executables import Executable
from busref.agentbus.session.terminal import command_line, exit_facts
from busref.agentbus.store import Store
from busspec.agentbus import envelope, instants, records
from busspec.agentbus.envelope import Failure
from busspec.agentbus.environment import without_repository
from busspec.agentbus.queue import layout
from busspec.agentbus.records import Record
from busspec.agentbus.session.adapters import Activation, Policy

POLL_SECONDS = 0.1
GRACE_SECONDS = 2


class Launch:
    def __init__(self, store: Store, executable: Executable, timeout_ms: int | None, stdout: int) -> None:
        self._store, self._executable, self._timeout_ms, self._stdout = store, executable, timeout_ms, stdout
        self._agent = executable.agent
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped_by: int | None = None

    def run(self, prompt: str, language: str, *, once: bool) -> Record:
        adapter = self._executable.adapter
        policy = Policy.ONE_SHOT if once else adapter.policy
        activation = Activation(self._store.root, self._agent, self._executable.args, prompt, language)
        if self._state() in ("STOPPED", "ERROR"):  # that was an earlier launch's end, not this one's
            states.append(self._store, self._agent, "IDLE", "launched again", "")
        runs = fruitless = 0
        with self._forwarding_signals():
            try:
                while True:
                    before = self._inbox()
                    self._activate(adapter.launch_arguments(activation))
                    runs, fruitless = runs + 1, fruitless + 1 if before and self._inbox() == before else 0
                    if not self._await_work(policy, choices.pause_ms(fruitless)):
                        break
                    activation = activation._replace(prompt=adapter.resume_prompt(activation))
            except Failure as failure:
                self._report(failure)
                raise
        outcome = {"policy": policy, "activations": runs, "interruptedBy": self._stopped_by}
        return {"launch": self._executable.facts() | outcome}

    def _activate(self, arguments: list[str]) -> None:
        try:
            command = command_line(self._executable.path, *arguments)
            self._child = child = subprocess.Popen(
                command, cwd=self._store.root, env=without_repository(os.environ), stdout=self._stdout
            )
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            raise self._failure("SPAWN_FAILED", f"could not be started: {why}", stage="spawn") from None
        try:
            status = child.wait(self._timeout_ms and self._timeout_ms / 1000)
        except subprocess.TimeoutExpired:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
            child.kill()
            child.wait()
            raise self._failure("AGENT_TIMEOUT", f"was ended after {self._timeout_ms} ms") from None
        if status != 0 and self._stopped_by is None:
            code, name = exit_facts(status)
            how = f"was killed by {name}" if name else f"exited with {code}"
            raise self._failure("AGENT_EXIT_NONZERO", how, exitCode=code, signal=name)

    def _await_work(self, policy: Policy, pause_ms: int) -> bool:
        not_before, known = time.monotonic() + pause_ms / 1000, self._inbox()
        while self._stopped_by is None:
            inbox = self._inbox()
            verdict = choices.supervise(self._state(), len(inbox))
            if verdict is Next.FAIL:
                raise self._failure("AGENT_RUNTIME_ERROR", "reported the state ERROR")
            if verdict is Next.FINISH or policy is Policy.ONE_SHOT:
                break
            if verdict is Next.START and (inbox != known or time.monotonic() >= not_before):
                return True
            time.sleep(POLL_SECONDS)
        return False

    def _state(self) -> str | None:
        return (states.current(self._store, self._agent).record or {}).get("state")

    def _inbox(self) -> set[str]:
        folders = [layout.folder(self._agent, stage) for stage in (layout.NEW, layout.PROCESSING)]
        return {
            f"{each}/{name}"
            for each in folders
            for name in self._store.names(each)
            if layout.is_message(name)
        }

    def _failure(self, code: str, what: str, **facts: object) -> Failure:
        facts = {**self._executable.facts(), "stage": "runtime", **facts}
        return Failure(code, f"{self._agent} {what}", recoverable=True, **facts)

    def _report(self, failure: Failure) -> None:
        """Leave a log for `recover inspect`, and a state that ends the planner's `wait`."""
        now, error = self._store.now(), envelope.error(failure)
        log = error | {
            "canonicalCode": error["code"],
            "details": error["message"],
            "timestamp": instants.iso(now),
        }
        self._store.publish(f"logs/{instants.stamp(now)}-{self._agent}-ERROR.json", records.pretty(log))
        if self._state() != "ERROR":
            states.append(self._store, self._agent, "ERROR", error["message"], "")

    @contextmanager
    def _forwarding_signals(self) -> Iterator[None]:
        def forward(number: int, _: object) -> None:
            self._stopped_by = number
            # A terminal has sent its Ctrl-C to the agent already, and many agents take a second for "quit".
            if self._child and not (number == signal.SIGINT and _in_foreground()):
                self._child.send_signal(number)

        heeded = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        before = {
            each: signal.signal(each, forward) for each in heeded if signal.getsignal(each) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
