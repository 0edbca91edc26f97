"""One request is killed, meets a failing disk or loses power. Then the bus has to be put to use again."""

import time
from collections.abc import Iterable
from functools import partial

from buscheck.agentbus import leftovers, workspace
from buscheck.agentbus.queue.crashes.requests import LONG_LEASE_SECONDS, RequestDriver
from buscheck.agentbus.queue.crashes.steps import AGENTS, Ask, Strike
from buscheck.agentbus.queue.driver import peer
from buscheck.agentbus.queue.driver.base import changes
from buscheck.engine.trial import NotApplicable
from buscheck.stepping import faults, power
from buscheck.stepping.actor import Request
from buscheck.stepping.calls import Call
from busspec.agentbus import records
from busspec.agentbus.queue import claiming, durability, invariants, locks, sending
from busspec.agentbus.queue.layout import BUS, PROCESSING
from busspec.agentbus.queue.state import Bus, key_of
from busspec.harness import Reply
from busspec.model import Clause
from busspec.rules import Rule

MAIL_IS_THERE = 5
"""The timeout of a `wait`."""


class Striking:
    def __init__(self, driver: RequestDriver, step: Strike) -> None:
        self._driver, self._trial, self._step = driver, driver.trial, step
        self._ask = Ask(step.verb, step.agent, step.key)
        asked = driver.asking(self._ask, timeout=MAIL_IS_THERE)
        if asked is None or (step.verb == "wait" and not self._deliverable(step.agent)):
            raise NotApplicable
        self._asked, self._before, self._verb = asked, driver.state, partial(driver.clauses, asked)
        self.locked_at: list[int] = []
        """The steps before which a lock was held, with its owner written down."""

    def run(self) -> None:
        match self._step.op:
            case "count":
                self._driver.strike(self._asked.request, faults.COUNT, self._step.at, self._watch)
            case "kill-and-hurry":
                self._hurry()
            case "power-cut":
                self._cut_power()
            case how:
                self._interrupt(how)

    def _deliverable(self, agent: str) -> int:
        return sum(each.fit for each in claiming.inbox(self._driver.state, agent).values())

    def _judge(self, clauses: Iterable[Clause], before: Bus) -> bool:
        after = self._driver.state
        return not self._trial.judge(
            clauses, before, after, lambda: "\n".join(changes(before.files, after.files))
        )

    # The kinds of trouble.

    def _watch(self, upcoming: Call | None) -> None:
        if self._step.verb != "clean":
            self._driver.stand_still()
            bus = self._driver.state
            if upcoming and any(records.read(bus.files.get(locks.owner_path(name))) for name in bus.locks):
                self.locked_at.append(len(self._driver.calls))

    def _interrupt(self, how: faults.How) -> None:
        driver, before = self._driver, self._before
        actor, reply = driver.strike(self._asked.request, how, self._step.at)
        if leftovers.locks_in(driver.directory):
            actor.kill()  # a process that could not release a lock has to be restarted
        driver.observe() if self._step.verb == "clean" else driver.stand_still()
        self._judge(durability.cut_short(before, self._verb), before)
        if reply:
            answer = driver.numbered(reply)
            self._judge(
                durability.answer_to_a_failing_disk(before, self._verb, answer, died=actor.died), before
            )
        if (driver.state.files, driver.state.directories) != (before.files, before.directories):
            self._resume()

    def _hurry(self) -> None:
        self._driver.strike(self._asked.request, faults.KILL, self._step.at)
        if leftovers.locks_in(self._driver.directory):
            time.sleep(0.02)
            self._trial.judge(locks.recovery_after_a_kill(self._do(Ask("recover", brief=True))))

    def _cut_power(self) -> None:
        driver, trial, before = self._driver, self._trial, self._before
        # Locks and scratch files are no concern here: a kill leaves those too.
        disk = power.Disk(driver.repository, BUS, leaving_out=(f"{BUS}/locks/", f"{BUS}/tmp/"))
        losses: dict[object, tuple[power.Loss, Call | None]] = {}

        def look(upcoming: Call | None) -> None:
            disk.observe(upcoming)
            for loss in disk.losses():
                files = frozenset((path, data) for path, data in loss.tree.items() if data is not None)
                losses.setdefault((files, upcoming is None, loss.of_bytes), (loss, upcoming))

        _, reply = driver.strike(self._asked.request, faults.COUNT, look=look)
        driver.observe()
        if not (driver.calls and reply and reply.ok):
            return
        timeline, answered = trial.timeline, (driver.numbered(reply), driver.state)
        for loss, upcoming in losses.values():
            trial.tally("power cuts")
            when = f"before `{upcoming}`" if upcoming else "after the answer"
            trial.timeline = [*timeline, ["power", f"is cut {when}; the disk loses {loss.words}"]]
            rule = durability.FILE_SYNCED if loss.of_bytes else durability.DIRECTORY_SYNCED
            power.restore(driver.repository, BUS, loss.tree)
            driver.state = before
            driver.observe()
            # Where nothing is lost this is a kill, which has rules of its own.
            worth_resuming = loss.matters and rule.id not in trial.outcome.failures
            clauses = durability.power_cut(before, self._verb, rule, None if upcoming else answered)
            if self._judge(clauses, before) and worth_resuming:
                self._resume(rule)

    # Putting the bus to use again.

    def _resume(self, instead: Rule | None = None) -> None:
        trial, survived = self._trial, self._trial.connection.survived
        if not invariants.all_whole(self._driver.state).held:
            return
        wreckage = (repr(trial.steps[:-1]), self._ask, instead, workspace.outline(self._driver.directory))
        if wreckage not in survived:
            self._use_again(instead)
            survived.update([] if trial.outcome.failures else [wreckage])

    def _use_again(self, instead: Rule | None) -> None:
        driver, verb = self._driver, self._step.verb
        leftovers.age_locks(driver.directory)
        self._trial.timeline.append(["later", "the locks have grown stale"])
        # Draining repeats a `wait`.
        if (
            (verb == "wait" or self._repeat(instead))
            and verb != "clean"
            and self._drain(instead)
            and not instead
        ):
            self._trial.judge(durability.sidecars(driver.state, driver.sent.values()))

    def _repeat(self, instead: Rule | None) -> bool:
        driver = self._driver
        again = (driver.asking(self._ask) if self._step.verb == "send" else None) or self._asked
        key = key_of(again.ask.draft) if isinstance(again.ask, sending.Send) and self._step.key else None
        before, reply = driver.state, self._call(again.request)
        verb = partial(driver.clauses, again)
        return self._judge(durability.repeated(before, self._step.verb, verb, reply, key, instead), before)

    def _drain(self, instead: Rule | None) -> bool:
        """Recover every claim, and then claim and complete every message."""
        driver, before, reply = self._driver, self._driver.state, Reply({"ok": True})
        if claims := before.inside(PROCESSING):
            peer.age_leases(driver, 2 * LONG_LEASE_SECONDS * 1000)
            for path in (
                path for each in claims.values() for path in driver.path(each.path).parent.iterdir()
            ):
                leftovers.age(path)
            self._trial.timeline.append(["later", "every lease has ended"])
        for pause in (0.002, 1.1):  # a claim's age may be kept in whole seconds
            if reply.ok and any(f"/{PROCESSING}/" in path for path in driver.state.files):
                time.sleep(pause)
                reply = self._do(Ask("recover", brief=True))
            if not driver.state.inside(PROCESSING):
                break
        for agent in AGENTS:
            for _ in range(self._deliverable(agent)):
                reply = self._do(Ask("wait", agent)) if reply.ok else reply
                if reply.ok and reply.get("path"):
                    reply = self._do(Ask("complete"), reply["path"])
        return self._judge(durability.drained(before, reply, instead), before)

    def _do(self, ask: Ask, *claims: str) -> Reply:
        asked = self._driver.asking(ask, claims, MAIL_IS_THERE)
        assert asked
        return self._call(asked.request)

    def _call(self, request: Request) -> Reply:
        reply = self._trial.call(request.op, request.fields, patience=request.patience, may_break=True)
        self._driver.observe()
        self._trial.timeline.append(
            ["then", f"{request.words} -> {reply}".replace(f"{self._driver.directory}/", "")]
        )
        return self._driver.numbered(reply)
