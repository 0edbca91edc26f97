"""A drain is killed, even mid-frame or mid-line, or its disk fails. Another takes over the same boot."""

import struct
import time

import google_crc32c

from buscheck.aotx.drain.bus_directory import BusDirectory
from buscheck.aotx.drain.device import RING_BYTES, Device
from buscheck.aotx.drain.lines import check_line
from buscheck.aotx.drain.model import FIRST_BOOT, TrialVerdicts
from buscheck.aotx.drain.saved_blocks import segment_paths
from buscheck.engine.explorer import Explorer
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed
from buscheck.stepping import faults
from buscheck.stepping.actor import Actor, Request, Scope
from buscheck.targets.replies import Reply
from busspec.aotx.drain import envelope, journal
from busspec.aotx.records import RecordType, frames
from busspec.refusal import Refused

RULES = [journal.STORED_AFTER_CRASH, journal.READABLE, journal.ONCE]

MAX_MESSAGES = 100
STOP = Request("stop", "drain.stop")


def _went_well(reply: Reply | None) -> bool:
    return reply is not None and reply.ok and not reply.get("exit")


class SteppedDrain(faults.Stepped):
    """Its one step takes three blocks, of `messages` each, and strikes at the second."""

    name = "drain.stepped"

    def start(self) -> None:
        super().start()
        self.scope = Scope(self.trial.root, lambda call: call.kind != "run", lambda call: call.kind != "sync")
        self._device = Device(FIRST_BOOT)
        self._device.add(RecordType.BOOT, struct.pack("<Q8xQ", FIRST_BOOT, time.time_ns()))
        self._blocks: list[bytes] = []
        self._texts: list[str] = []

    def apply(self, step: Step) -> None:
        trial, boot = self.trial, journal.boot_name(FIRST_BOOT)
        ring = {"ring_bytes": RING_BYTES} if trial.can("ring") else {}
        start = Request("start", "drain.start", {"boot": boot, "tz": "UTC", **ring})
        first, second, third = (self._take(min(step["messages"], MAX_MESSAGES)) for _ in range(3))
        actor = Actor.hire(trial, self.scope)
        trial.cleanup.callback(actor.kill)
        if not (_went_well(actor.perform(start)) and _went_well(actor.perform(first))):
            raise Derailed
        trial.say("a drain starts and takes block 1;")
        _, reply = self.strike(second, step, actor=actor)
        if step["op"] == faults.COUNT:
            return
        # A drain without a ring may keep a block in memory until it is stopped.
        stored = _went_well(reply) and (bool(ring) | _went_well(actor.perform(STOP)))
        actor.kill()
        bus = self._inherit()
        for request in (start, *[second] * (not stored), third, STOP):
            reply = trial.call(request.op, request.fields, blame=journal.STORED_AFTER_CRASH)
            trial.timeline.append(
                ["next drain", f"{request.words} -> {'ok' if _went_well(reply) else reply}"]
            )
            if not _went_well(reply):
                break
        bus.new_lines(is_final=True)
        self._judge_segments(boot)
        self._judge_lines()

    def _take(self, messages: int) -> Request:
        # The first is the longest, so that half of a write ends inside a line.
        for index in range(messages):
            self._texts.append(f"note {len(self._texts) + 1}{' at length' * 8 * (index == 0)}")
            self._device.add_message({"text": self._texts[-1]})
        self._device.add(RecordType.CONSOLE, b"console text")
        self._device.commit()
        self._blocks += self._device.end_tick()[1]
        return Request(f"take block {len(self._blocks)}", "drain.take", {"blocks": [self._blocks[-1].hex()]})

    def _inherit(self) -> BusDirectory:
        """Have the next drain's lines judged against whatever the last one left."""
        bus = BusDirectory(self.trial.root, TrialVerdicts(self.trial), clock_slack_s=1)
        for path in sorted(self.trial.root.glob("bus/*.jsonl")):
            data = path.read_bytes()
            path.write_bytes(b"")
            bus.append(path.name, data)
        bus.hand_over()
        return bus

    def _judge_segments(self, boot: str) -> None:
        directory = self.trial.root / boot
        found: list[bytes] = []
        readable = None
        for path in segment_paths(str(directory)) if directory.is_dir() else ():
            with open(path, "rb") as file:
                try:
                    found.extend(frames(file.read, google_crc32c.value))
                except Refused:
                    readable = readable or list(found)
        for rule, blocks in ((journal.STORED_AFTER_CRASH, found), (journal.READABLE, readable or found)):
            numbers = [number for number, block in enumerate(self._blocks, 1) if block in blocks]
            if not self.trial.equal(rule, "the blocks that can be read:", [1, 2, 3], numbers):
                return

    def _judge_lines(self) -> None:
        files = list(self.trial.root.glob("bus/*.jsonl"))
        if len(files) != 1 or envelope.TORN_LINE.id in self.trial.outcome.failures:
            return  # midnight has passed, or lines are glued together
        lines = [
            raw for raw in files[0].read_bytes().splitlines(keepends=True) if check_line(raw)[0] is not None
        ]
        counts = [sum(f'"{text}"'.encode() in line for line in lines) for text in self._texts]
        self.trial.equal(journal.ONCE, "whole lines for each message:", [1] * len(counts), counts)


def _crash(explorer: Explorer) -> None:
    for messages in explorer.budget([2], [1, 3], [1, 2, 3, 10, MAX_MESSAGES]):
        faults.at_every_step(explorer, [], {"messages": messages})


CHECKS = [faults.check("drain.crash.take", SteppedDrain, [*RULES, envelope.TORN_LINE], _crash)]
