"""The reference on threads of this process, stopped in `busref/disk.py` and not by the kernel.

`Thread` stands in for the suite's `Actor`, so the same driver judges it. With the clock and the random names
fixed, a schedule always leads to the same state, and the search need go on from each state only once.
"""

import errno
import os
import random
import threading
import time
from queue import SimpleQueue
from types import SimpleNamespace
from unittest.mock import patch

from buscheck.agentbus import leftovers, scopes, workspace
from buscheck.engine.trial import Trial
from buscheck.stepping.actor import Actor
from buscheck.stepping.calls import Call
from buscheck.stepping.race import Race
from buscheck.targets.base import Link, Target
from buscheck.targets.connection import Connection
from busref import disk
from busref.agentbus import locks, repository
from busref.agentbus.events import journal
from busref.agentbus.queue import verbs
from busref.agentbus.store import Store
from busref.harness import Harness
from busspec.agentbus.queue import locks as lock_rules
from busspec.harness import Reply

STEPS = {"create": "create", "write_some": "write", "sync": "sync", "rename": "rename"}
STEPS |= {name: name for name in ("unlink", "mkdir", "rmdir")}
KILL = -1

here = threading.local()


class Killed(BaseException):
    pass


class Thread:
    hired: list["Thread"]
    stops_at_reads = False
    stops_at = staticmethod(lambda scope, call: scope.is_step(call))
    died = False
    slept = 0

    def __init__(self, trial, scope, looks=False, flocks=False):
        self.scope, self.alive, self.blocked = scope, True, False
        self.log = []
        """Each step and all that it has read, which together fix what it will do next."""
        self.random = random.Random(len(self.hired))
        self.paths = {}
        self._harness = Harness()
        self._harness.handle({"op": "open", **trial.opening})
        self._events, self._orders, self._held = SimpleQueue(), SimpleQueue(), None
        self._thread = None
        self.hired.append(self)
        trial.cleanup.callback(self.kill)

    def begin(self, request):
        def run():
            here.thread = self
            try:
                reply = self._harness.handle({"op": request.op, **request.fields})
            except Killed:
                return
            self.log.append("answered")
            self._events.put(Reply(reply))

        self.log.append("began")
        self._thread = threading.Thread(target=run)
        self._thread.start()

    def settle(self, glances=None, looks=None):
        if self._held:
            return self._held
        if self.blocked:
            self.blocked = False
            self._orders.put(0)
        event = self._events.get(timeout=60)
        self._held, self.blocked = event if isinstance(event, Call) else None, event is None
        return event

    def proceed(self, error=0, result=0):
        self._held = None
        self._orders.put(error)

    def kill(self):
        self.alive = False
        self._orders.put(KILL)
        if self._thread:
            self._thread.join()

    def stop(self, event):
        """On its own thread. Once it is killed, no handler of its gets to change the disk."""
        if self.alive:
            self._events.put(event)
            order = self._orders.get()
        if not self.alive:
            raise Killed
        if order:
            raise OSError(order, errno.errorcode[order])

    def reach(self, kind, *paths):
        call = Call(kind, *(os.path.relpath(path, self.scope.root) for path in paths))
        if self.stops_at(self.scope, call):
            self.log.append(call)
            self.stop(call)
        elif not self.alive:
            raise Killed


class _Direct(Target, Link):
    def __init__(self):
        Target.__init__(self, "", {})
        Link.__init__(self)
        self._harness = Harness()

    def connect(self, prefix=()):
        return self

    def exchange(self, request, timeout):
        return {"id": request["id"], **self._harness.handle(request)}

    def close(self):
        pass


def install(monkeypatch, *, mortal):
    """Returns a connection to the reference. With `mortal`, a thread's locks name a process that is gone."""

    def around(owner, name, wrapper):
        real = getattr(owner, name)

        def wrapped(*arguments):
            thread = getattr(here, "thread", None)
            return wrapper(thread, real, *arguments) if thread else real(*arguments)

        monkeypatch.setattr(owner, name, wrapped)

    def step(kind):
        def wrapper(thread, real, first, *rest):
            path = thread.paths.get(first, thread.scope.root) if isinstance(first, int) else first
            thread.reach(kind, path, *rest[: kind == "rename"])
            result = real(first, *rest)
            if kind == "create":
                thread.paths[result] = path
            return result

        return wrapper

    def read(thread, real, store, relative, *rest):
        if thread.stops_at_reads:
            thread.reach("read", store.path(relative))
        result = real(store, relative, *rest)
        thread.log.append(tuple(sorted(result)) if isinstance(result, list) else result)
        return result

    def take_lock(thread, real, *arguments):
        mark = len(thread.log)
        taken = real(*arguments)
        if not taken:
            del thread.log[mark:]  # it will start the attempt afresh
        return taken

    monkeypatch.setattr(disk, "sync", lambda descriptor: None)
    for name, kind in STEPS.items():
        around(disk, name, step(kind))
    for name in ("read", "names", "exists"):
        around(Store, name, read)
    around(locks, "_take", take_lock)
    around(os, "urandom", lambda thread, real, count: thread.random.randbytes(count))
    if mortal:
        around(
            lock_rules, "owner_record", lambda _, real, *given: real(*given) | {"pid": leftovers.NO_SUCH_PID}
        )
    else:
        now = time.time_ns() // 10**6
        monkeypatch.setattr(verbs, "system_clock", lambda: now)
        monkeypatch.setattr(time, "time_ns", lambda: now * 10**6)
    monkeypatch.setattr(
        locks, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: here.thread.stop(None))
    )
    is_shared = scopes.is_shared
    monkeypatch.setattr(scopes, "is_shared", lambda call: call.kind != "read" and is_shared(call))
    monkeypatch.setattr(journal, "write", lambda store, drafted: drafted)
    monkeypatch.setattr(repository, "locate", lambda root: repository.Repository(root, f"{root}/exclude"))
    monkeypatch.setattr(workspace, "new_repository", lambda root: root.mkdir() or root)
    monkeypatch.setattr(Thread, "hired", [], raising=False)
    monkeypatch.setattr(Actor, "hire", Thread)
    return Connection(_Direct(), timeout=60)


def every_interleaving(connection, driver, before, step):
    """Yields a trial for each way out of each state that two processes can reach."""
    seen, pending = set(), [[]]

    def turns(trial, path):
        taken, stuck = [], set()
        while ready := [who for who, each in enumerate(Thread.hired) if "answered" not in each.log[-1:]]:
            ready = [who for who in ready if who not in stuck] or ready
            if len(taken) < len(path):
                who = path[len(taken)]
            else:
                files = workspace.snapshot(trial.driver.directory, ("tmp",)).files
                state = (
                    frozenset(files.items()),
                    frozenset(stuck),
                    *(tuple(each.log) for each in Thread.hired),
                )
                if state in seen:
                    return
                seen.add(state)
                who, *others = ready
                pending.extend([*taken, other] for other in others)
            taken.append(who)
            yield {"who": who, "at_most": 1}
            stuck = {who} if Thread.hired[who].blocked else set()

    while pending:
        Thread.hired.clear()
        trial = Trial(connection, driver)
        # Each turn is chosen from where the last one led, so they cannot be listed in the step.
        chosen = turns(trial, pending.pop())
        with patch.object(
            Race, "take_turns", lambda race, _, chosen=chosen, take=Race.take_turns: take(race, chosen)
        ):
            trial.play([*before, {**step, "turns": []}])
        yield trial
