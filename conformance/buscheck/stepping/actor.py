"""One conversation with the target, whose requests advance only when the suite says so."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

import psutil

from buscheck.engine.trial import Trial, Unanswered
from buscheck.errors import NoVerdict, TargetDied
from buscheck.stepping.calls import UNFOLLOWED, Call, is_futile
from buscheck.stepping.gate import Gate, Held
from buscheck.targets.connection import Connection
from busspec import harness
from busspec.harness import Reply

CALLS = "system calls"
GLANCE_SECONDS = 0.004
QUICK_TO_JUDGE, SLOW_TO_JUDGE = 50, 400
"""How many glances have to find a process asleep before it counts as blocked, unless it is seen to poll."""
POLLS = 2
"""How often a process has to sleep and then try the same futile call again, to be taken for polling."""


class Scope(NamedTuple):
    root: Path
    is_step: Callable[[Call], bool]
    """Other calls run uncounted."""
    is_shared: Callable[[Call], bool]
    """Whether another process could notice this step. Syncs and scratch files are not worth a pause."""


class Request(NamedTuple):
    words: str
    op: str
    fields: Mapping[str, object] = {}
    patience: float = 0


class Actor:
    _trial: Trial
    _scope: Scope
    _shows_flocks: bool

    def __init__(self, connection: Connection, *, looks: bool = False) -> None:
        self._connection = connection
        self._gate = Gate(looks=looks)
        self._shows_looks = looks
        self.looked: list[Call] = []
        """Its looks at shared files since its last step, if it was hired to show them."""
        try:
            self._link, _ = connection.greet(self._gate.prefix)
        except BaseException:
            self._gate.close()
            raise
        self._events: SimpleQueue[Held | Reply | Exception] = SimpleQueue()
        self._caller: threading.Thread | None = None
        self._held: Held | None = None
        self._last_thread = 0
        self.slept = 0
        """How many glances of the last `settle` found it asleep."""
        self.alive = True
        self.died = False
        """Whether it ended by itself during a request."""

    @classmethod
    def hire(cls, trial: Trial, scope: Scope, *, looks: bool = False, flocks: bool = False) -> "Actor":
        """An actor for the rest of the trial. Starting one costs more than most trials, so they are kept."""
        spares = trial.connection.spares
        fitting = [each for each in spares if isinstance(each, cls) and each._shows_looks == looks]
        actor = fitting[-1] if fitting else cls(trial.connection, looks=looks)
        spares[:] = [each for each in spares if each is not actor]
        trial.cleanup.callback(
            lambda: spares.append(actor) if actor.alive and not actor._caller else actor.kill()
        )
        actor._trial, actor._scope, actor._shows_flocks = trial, scope, flocks
        try:
            if not actor._link.call("open", trial.opening, trial.connection.timeout).ok:
                raise actor._link.trouble("would not open a directory")
        except BaseException:
            actor.kill()
            raise
        return actor

    def begin(self, request: Request) -> None:
        def call() -> None:
            try:
                timeout = self._connection.timeout + request.patience
                self._events.put(self._link.call(request.op, request.fields, timeout))
            except Exception as error:
                self._events.put(error)

        self.looked = []
        self._gate.watch(str(self._scope.root), self._events.put)
        self._caller = threading.Thread(target=call, daemon=True)
        self._caller.start()

    def perform(self, request: Request) -> Reply:
        """Make a request and let it run to its end."""
        self.begin(request)
        while not isinstance(event := self.settle(), Reply):
            self.proceed()
        return event

    def settle(self, glances: float | None = None, looks: int | None = None) -> Call | Reply | None:
        """Let it run up to its next step, or to its reply. None if it is blocked, which needs `glances`.

        With `looks`, it stops at the look that comes after that many. A target that dies is taken to have replied
        `broken`.
        """
        if self._held and self._is_look(self._held.call) and len(self.looked) != looks:
            self._pass_look(self._held)
        next_glance, self.slept = time.monotonic() + GLANCE_SECONDS, 0
        polling = _Polling()
        while self._held is None:
            try:
                # By the clock, since a process that polls for a lock may never be quiet for that long.
                event = self._events.get(
                    timeout=None if glances is None else max(0, next_glance - time.monotonic())
                )
            except Empty:
                assert glances is not None
                if self._is_asleep():
                    self.slept += 1
                    if self.slept >= glances or (glances < SLOW_TO_JUDGE and polling.is_seen):
                        return None
                next_glance = time.monotonic() + GLANCE_SECONDS
                continue
            if not isinstance(event, Held):
                return self._conclude(event)
            if event.call.thread != self._last_thread and self._scope.is_step(event.call):
                self._let_last_call_end(event.call.thread)
            self._sort(event, looks, polling)
        return self._held.call

    def _sort(self, event: Held, looks: int | None, polling: "_Polling") -> None:
        """Hold the call, or let it by."""
        call, scope = event.call, self._scope
        if call.kind == "submit" or (call.kind == "map" and scope.is_step(call)):
            self._held = event
            raise NoVerdict(
                f"the target {UNFOLLOWED[call.kind]} (`{call}`), which the suite cannot stop half way;"
                " leave out the crash and race checks with --check vectors --check model"
            )
        if not scope.is_step(call):
            event.answer(0)
        elif self._is_look(call):
            if call.kind == "flock":
                polling.note(call, self.slept)
            # A listing takes several calls.
            goes_on = call.kind == "list" and [str(call)] == list(map(str, self.looked[-1:]))
            if goes_on or not (self._shows_looks and (scope.is_shared(call) or call.kind == "flock")):
                event.answer(0)
            elif len(self.looked) == looks:
                self._held = event
            else:
                self._pass_look(event)
        elif is_futile(call, str(scope.root)):
            polling.note(call, self.slept)
            event.answer(0)
        else:
            self._held = event
            self._trial.tally(CALLS)

    def _is_look(self, call: Call) -> bool:
        return call.is_look or (self._shows_flocks and call.kind == "flock")

    def _pass_look(self, look: Held) -> None:
        self._held = None
        self.looked.append(look.call)
        look.answer(0)

    def proceed(self, error: int = 0, result: int = 0) -> None:
        """Let the step that `settle` gave run, or give it an errno or a result."""
        assert self._held
        held, self._held = self._held, None
        self._last_thread, self.looked = held.call.thread, []
        held.answer(error, result)

    def kill(self) -> None:
        """End its processes where they stand, as SIGKILL does."""
        if not self.alive:
            return
        self.alive = False
        if self._held:
            # This one goes first, while its parent lives to reap it: a zombie would keep its locks alive.
            with suppress(psutil.Error, OSError):
                _kill_and_await_reaping(self._held.call.thread, self._gate.leader)
        while self._caller and self._caller.is_alive():
            with suppress(psutil.Error, OSError):
                if self._gate.leader and psutil.Process(self._gate.leader).ppid() == os.getpid():
                    os.killpg(self._gate.leader, signal.SIGKILL)
            self._caller.join(0.05)
        self._link.kill()
        self._gate.close()
        self._release_the_rest()

    def _conclude(self, event: Reply | Exception) -> Reply:
        self._gate.stand_open()
        self._caller, self._last_thread = None, 0
        self._release_the_rest()
        if isinstance(event, Exception):
            self.kill()
            if not isinstance(event, TargetDied):
                raise event
            self.died = True
            return Reply({"ok": False, "error": harness.BROKEN, "detail": str(event).partition("\n")[0]})
        if event.error == harness.UNSUPPORTED:
            raise Unanswered
        self._trial.tally(CALLS, 0)
        return event

    def _release_the_rest(self) -> None:
        while not self._events.empty():
            if isinstance(late := self._events.get(), Held):
                late.answer(0)

    def _let_last_call_end(self, upcoming: int) -> None:
        # The kernel does not say when a call returns. The same thread's next call shows it; another's does not.
        # A parent in `vfork` looks as if it were in that call still, until its child goes on.
        is_its_child = (
            self._last_thread
            and _state(self._last_thread) == "D"
            and upcoming in _children(self._last_thread)
        )
        deadline = time.monotonic() + (0 if is_its_child else 1)
        while self._last_thread and _state(self._last_thread) in "RD" and time.monotonic() < deadline:
            time.sleep(0.0001)
        self._last_thread = 0

    def _is_asleep(self) -> bool:
        """A process that only waits for a processor is not asleep, so a loaded machine changes no schedule."""
        assert self._caller
        leader, ours = self._gate.leader, [self._caller.native_id or 0, self._gate.thread.native_id or 0]
        return (
            all(_state(each) == "S" for each in chain([leader], _threads(leader), ours))
            and self._events.empty()
        )


class _Polling:
    """On a loaded machine a process can be found asleep for many reasons. Trying a lock again and again is proof."""

    def __init__(self) -> None:
        self._tried: dict[str, set[int]] = {}
        self.is_seen = False

    def note(self, futile: Call, glances_asleep: int) -> None:
        times = self._tried.setdefault(str(futile), set())
        times.add(glances_asleep)
        self.is_seen |= len(times) > POLLS


def process_of(thread: int) -> int:
    return int(Path(f"/proc/{thread}/status").read_text().partition("\nTgid:")[2].split()[0])


def _kill_and_await_reaping(thread: int, leader: int) -> None:
    process = psutil.Process(process_of(thread))
    if process.pid == leader:
        return
    process.kill()  # any step that its parent takes in answer is held at the gate
    deadline = time.monotonic() + 1
    while process.is_running() and time.monotonic() < deadline:
        time.sleep(0.001)


def _threads(pid: int) -> Iterator[int]:
    """Those of a process and of its descendants."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            yield int(thread)
            for child in _children(int(thread)):
                yield from _threads(child)


def _children(thread: int) -> list[int]:
    with suppress(OSError), open(f"/proc/{thread}/task/{thread}/children") as children:
        return list(map(int, children.read().split()))
    return []


def _state(thread: int) -> str:
    try:
        with open(f"/proc/{thread}/task/{thread}/stat", "rb", buffering=0) as file:
            return chr(file.read(512).rpartition(b") ")[2][0])
    except (OSError, IndexError):
        return "X"
