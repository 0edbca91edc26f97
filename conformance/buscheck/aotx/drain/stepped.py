"""A drain is killed, even mid-frame or mid-line, or its disk fails. Another takes over the same boot."""

import os
from itertools import product
from pathlib import PurePath
from typing import ClassVar

from buscheck.aotx.drain.driver.command_line import DrainCommand
from buscheck.aotx.drain.succession import STOP, Succession, went_well
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.stepping import faults
from buscheck.stepping.actor import Actor, Scope
from buscheck.stepping.calls import Call, descriptor_state
from busspec.aotx.drain import envelope, journal

TAKEOVER = [journal.STORED_AFTER_CRASH, journal.READABLE, journal.ONCE]
RULES = [*TAKEOVER, journal.SYNCED]

BATCH = 4


class SteppedDrain(faults.Stepped):
    """Its one step takes three blocks, of `messages` each, and strikes at the second."""

    name = "drain.stepped"

    def start(self) -> None:
        super().start()
        self.scope = Scope(self.trial.root, lambda call: call.kind != "run", lambda call: call.kind != "sync")

    def apply(self, step: Step) -> None:
        boot = Succession(self.trial, 3, step["messages"])
        actor = self._start_drain(boot)
        if not went_well(actor.perform(boot.take(1))):
            raise Derailed
        self.trial.say("a drain starts and takes block 1;")
        _, reply = self.strike(boot.take(2), step["op"], step.get("at", -1), actor=actor)
        if step["op"] == faults.COUNT:
            return
        # A drain without a ring may keep a block in memory until it is stopped.
        stored = went_well(reply) and (self.trial.can("ring") | went_well(actor.perform(STOP)))
        actor.kill()
        boot.run("next drain", map(boot.take, [3] if stored else [2, 3]), journal.STORED_AFTER_CRASH)
        boot.judge_after_crash()

    def _start_drain(self, boot: Succession) -> Actor:
        actor = Actor.hire(self.trial, self.scope)
        self.trial.cleanup.callback(actor.kill)
        if not went_well(actor.perform(boot.start)):
            raise Derailed
        return actor


class RelayedBatch(SteppedDrain):
    """Drains are killed one after another in one batch, so the last finds it spread over their segments.

    Each of `kills` is `[block, steps]`: the drain takes so many more steps once that block is in a whole frame.
    """

    name = "drain.relayed"
    plain: ClassVar = {"relay": {"messages": 2}}

    def apply(self, step: Step) -> None:
        if step["op"] != "relay" or len(step["kills"]) > BATCH:
            raise NotApplicable
        boot = Succession(self.trial, BATCH + 1, step.get("messages", 2))
        offered = list(range(1, BATCH + 1))
        self.trial.say(f"drains are offered blocks 1 to {BATCH} at once, and {len(step['kills'])} are killed")
        for number, (block, steps) in enumerate(step["kills"], 1):
            if offered:
                self._kill_in_batch(f"drain {number}", boot, offered, block, steps)
                offered = [each for each in offered if each > self._acknowledged()]
        boot.run("last drain", [boot.take(*offered, BATCH + 1)], journal.STORED_AFTER_CRASH)
        boot.judge_after_crash()

    def _kill_in_batch(self, who: str, boot: Succession, offered: list[int], block: int, steps: int) -> None:
        actor, request = self._start_drain(boot), boot.take(*offered)
        faults.tell(self.trial, who, request.words)
        actor.begin(request)
        while isinstance(call := actor.settle(), Call):
            if self.scope.is_shared(call):
                steps -= block in boot.stored()
                if steps < 0:
                    break
                faults.tell(self.trial, who, f"  {call}")
            actor.proceed()
        when = f"just before {call}" if isinstance(call, Call) else "after its last step"
        faults.tell(self.trial, who, f"killed {when}")
        self.trial.tally("crash points")
        actor.kill()

    def _acknowledged(self) -> int:
        """A ring does not offer again what the cursor has passed. A harness has only its reply, which is lost."""
        target = self.trial.connection.target
        return target.last_block_passed if isinstance(target, DrainCommand) else 0


class SyncedDrain(SteppedDrain):
    """Once the cursor has passed a block, the segment is its only copy. A power cut must not take that."""

    name = "drain.synced"
    wants = "ring"

    def apply(self, step: Step) -> None:
        if step["op"] != "sync" or not self.trial.can("ring", journal.SYNCED):
            raise NotApplicable
        boot = Succession(self.trial, 2, 2)
        actor = self._start_drain(boot)
        self.trial.say("a drain starts;")
        self._unsynced: set[str] = set()
        self._wrote = False
        for request in (boot.take(1), boot.take(2)):
            if not went_well(self.strike(request, faults.COUNT, look=self._follow, actor=actor).reply):
                raise Derailed
        if self._wrote:
            observed = f"no sync after the last write to {', '.join(sorted(self._unsynced))}"
            self.trial.check(journal.SYNCED, not self._unsynced, "each segment synced", observed)
        else:
            self.trial.skip("the suite saw no write to a segment", journal.SYNCED)

    def _follow(self, call: Call | None) -> None:
        if call and call.kind == "write" and journal.SEGMENT_NAME.fullmatch(PurePath(call.path).name):
            self._wrote = True
            if not descriptor_state(call)[1] & os.O_DSYNC:
                self._unsynced.add(call.path)
        elif call and call.kind in ("sync", "syncfs"):
            self._unsynced -= {call.path} if call.kind == "sync" else self._unsynced


def _crash(explorer: Explorer) -> None:
    for messages in explorer.budget([2], [1, 3], [1, 2, 3, 10, 100]):
        faults.at_every_step(explorer, [], {"messages": messages})


def _relay(explorer: Explorer) -> None:
    usual = [[[1, 0], [3, 1]], [[2, 1], [2, 0], [4, 0]], [[1, 2], [2, 2], [3, 2]]]
    points = [[block, steps] for block in range(1, BATCH + 1) for steps in range(3)]
    pairs = [[first, second] for first, second in product(points, points) if first[0] <= second[0]]
    for kills in explorer.budget(usual[:1], usual, usual + pairs):
        explorer.play([{"op": "relay", "kills": kills}])
    # Blocks of over 64 KiB, which a reader with a fixed buffer could take for damage.
    explorer.play([{"op": "relay", "kills": [[2, 0]], "messages": 300}])


CHECKS = [
    faults.check("drain.crash.take", SteppedDrain, [*TAKEOVER, envelope.TORN_LINE], _crash),
    faults.check("drain.crash.relay", RelayedBatch, TAKEOVER, _relay),
    faults.check(
        "drain.crash.sync", SyncedDrain, [journal.SYNCED], lambda explorer: explorer.play([{"op": "sync"}])
    ),
]
