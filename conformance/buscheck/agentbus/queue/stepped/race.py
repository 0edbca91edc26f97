"""Several processes use one bus under a schedule. The files are judged after each step, the answers at the end."""

import os
import socket
import time
from collections import Counter
from collections.abc import Sequence

from buscheck.agentbus.queue.stepped.bench import AGENTS, Bench
from buscheck.agentbus.queue.stepped.history import History, told
from buscheck.agentbus.queue.view import stage_of
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed
from buscheck.stepping.actor import Request
from buscheck.stepping.calls import Call
from buscheck.stepping.race import Operation, Race, Racing, Script, name
from busspec import harness
from busspec.agentbus.queue import abstract, claiming, layout, locks, registry, sending


class RaceModel(Racing):
    """Its last step is `{"op": "race", "processes": [[REQUEST, ...], ...], "turns": [...]}`."""

    name = "queue.race"

    def start(self) -> None:
        self.bench = Bench(self.trial)
        self.scope = self.bench.scope
        self._holders: dict[str, int] = {}
        self._locks: dict[str, bytes | None] = {}

    def apply(self, step: Step) -> None:
        if step["op"] != "race":
            self.bench.give(step)
            return
        self.bench.look()
        self._locks, self._began = self._read_locks(), time.monotonic()
        self.race = Race(self.trial, self.scope, list(map(self._script, step["processes"])), self._after_step)
        self.race.run(step["turns"])
        if any(self.race.turns):
            self._judge(self.race.history)
        raise Derailed

    def _script(self, requests: Sequence[Step]) -> Script:
        left, upcoming = list(requests), dict[int, Request | None]()

        def script(done: Sequence[Operation]) -> Request | None:
            claims = [
                each.reply["path"]
                for each in done
                if each.request.op == "queue.wait" and each.reply.get("path")
            ]
            while left and not upcoming.get(len(done)):
                upcoming[len(done)] = self.bench.request(left.pop(0), claims)
            return upcoming.get(len(done))

        return script

    # Each step.

    def _read_locks(self) -> dict[str, bytes | None]:
        view = self.bench.view
        return {lock: view.tree.data(f"{lock}/{locks.OWNER_FILE}") for lock in view.locks}

    def _after_step(self, who: int, call: Call) -> None:
        assert self.race
        if time.monotonic() - self._began > locks.STALE_MS / 1000:
            raise Derailed  # on a machine this slow, a paused process's lock may rightly be taken for stale
        self.bench.judge_instant()
        before, self._locks = self._locks, self._read_locks()
        for lock, holder in list(self._holders.items()):
            if holder in self.race.running and len(self.race.running) > 1:
                self.trial.check(
                    locks.EXCLUSIVE,
                    who == holder or (lock in self._locks and self._locks[lock] == before[lock]),
                    f"the lock left alone while {name(holder)} holds it",
                    f"{name(who)} did `{call}`",
                )
            if lock not in self._locks:
                del self._holders[lock]
        self._holders |= dict.fromkeys(self._locks.keys() - before.keys(), who)
        path = call.changed.removeprefix(f"{layout.BUS}/")
        if call.kind == "rename" and (path == layout.CONFIG or (stage_of(path) and layout.is_message(path))):
            for lock in (lock for lock, holder in self._holders.items() if holder == who):
                self._judge_owner(lock)

    def _judge_owner(self, lock: str) -> None:
        if locks.EXCLUSIVE.id not in self.trial.outcome.failures:
            pid = locks.local_pid(self.bench.view.record(f"{lock}/{locks.OWNER_FILE}"), socket.gethostname())
            self.trial.check(
                locks.OWNED,
                pid and os.path.exists(f"/proc/{pid}"),
                "owner.json with this host's name and the pid of a running process",
                f"{lock}/{locks.OWNER_FILE} holds {self._locks[lock]!r}",
            )

    # The end.

    def _judge(self, history: Sequence[Operation]) -> None:
        trial, bench = self.trial, self.bench
        bench.look()
        for each in history:
            broke = each.reply.error == harness.BROKEN
            trial.check(
                abstract.UNDISTURBED, not broke, f"an answer to `{each.request.words}`", each.reply.__str__
            )
        self._judge_registrations([each for each in history if each.request.op == "queue.agent-add"])
        if not (self._keys_held(history) & self._claims_were_exclusive(history)):
            return  # no order could explain that, so there is no need to say it twice
        for agent in AGENTS:
            inbox = History(bench, history, agent)
            if inbox.events:
                legal, longest, stuck = inbox.verdict()
                trial.tally("histories given up", 1) if legal is None else trial.check(
                    abstract.LINEARIZABLE,
                    legal,
                    f"an order of the operations on {agent}'s inbox that the model allows",
                    f"the longest is [{'; '.join(map(told, longest))}], "
                    f"and it cannot go on with {' or '.join(map(told, stuck))}",
                )

    def _judge_registrations(self, additions: Sequence[Operation]) -> None:
        added = Counter(str(each.request.fields["agent"]) for each in additions if each.reply.ok)
        listed = self.bench.agents()
        for agent, times in added.items():
            self.trial.check(
                registry.LASTS,
                agent in listed and times == 1,
                f"{agent} in the registry, added once",
                f"the registry lists {', '.join(listed)}" if times == 1 else f"it was added {times} times",
            )

    def _keys_held(self, history: Sequence[Operation]) -> bool:
        sent = (
            each.request.fields for each in history if each.reply.ok and "dedupe_key" in each.request.fields
        )
        held = True
        for agent, key in dict.fromkeys((str(fields["to"]), str(fields["dedupe_key"])) for fields in sent):
            found = self.bench.with_key(agent, key)
            held &= self.trial.check(
                sending.ONCE_IN_RACE,
                len(found) == 1,
                f"one message with the key {key}",
                "\n".join(found) or "none",
            )
        return held

    def _claims_were_exclusive(self, history: Sequence[Operation]) -> bool:
        claims = Counter(
            self.bench.named_by(each.reply) for each in history if each.request.op == "queue.wait"
        )
        recoveries = sum(each.request.op == "queue.recover" for each in history)
        held = True
        for number, times in claims.items():
            if number is not None:
                held &= self.trial.check(
                    claiming.EXCLUSIVE,
                    times <= 1 + recoveries,
                    f"one claim of message {number}",
                    f"{times} claims",
                )
        return held
