"""A drain is killed, even mid-frame or mid-line, or its disk fails. Another takes over the same boot."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import PurePath
from typing import NamedTuple

import google_crc32c

from buscheck.aotx.drain.driver import files
from buscheck.aotx.drain.driver.clock import TrialClock
from buscheck.aotx.drain.driver.command_line import DrainCommand
from buscheck.aotx.drain.driver.device import FIRST_BOOT, RING_BYTES, Device
from buscheck.aotx.drain.driver.line_schema import misfits
from buscheck.aotx.drain.driver.steps import Message
from buscheck.aotx.drain.scenarios.vectors import starts_are_slow
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by, script
from buscheck.stepping import faults
from buscheck.stepping.actor import Actor, Request, Scope
from buscheck.stepping.calls import Call, writes_through
from busspec.aotx import drain
from busspec.aotx.drain import envelope, journal
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.judges import takeovers
from busspec.aotx.drain.judges.bus_directory import BusDirectory
from busspec.aotx.drain.judges.segments import Segment
from busspec.aotx.records import RecordType, pack_frame
from busspec.harness import Reply
from busspec.rules import Rule

TAKEOVER = [journal.STORED_AFTER_CRASH, journal.READABLE, journal.ONCE]
RULES = [*TAKEOVER, journal.SYNCED]

BATCH, MAX_MESSAGES = 4, 500
BOOT = journal.boot_name(FIRST_BOOT)
STOP = Request("stop", "drain.stop")

TAILS: dict[str, tuple[str, Callable[[bytes], bytes]]] = {
    "other": ("half the frame of another block", lambda frame: _spoilt(frame, 4)[: len(frame) // 2]),
    "zeros": ("a page of zeros", lambda frame: bytes(4096)),
    "garbled": (
        "half the next frame, with a wrong byte",
        lambda frame: _spoilt(frame[: len(frame) // 2], -1),
    ),
    "checksum": ("the next frame, with a wrong checksum", lambda frame: _spoilt(frame, 4)),
    "block": ("the next frame, with a wrong byte in its block", lambda frame: _spoilt(frame, -1)),
    "header": ("the first 3 bytes of the next frame", lambda frame: frame[:3]),
    "stray": ("3 stray bytes", lambda frame: b"\xff" * 3),
}
"""Each is made from the frame of the block that comes next."""


def _spoilt(data: bytes, at: int) -> bytes:
    changed = bytearray(data)
    changed[at] ^= 0xFF
    return bytes(changed)


class Strike(NamedTuple):
    """A drain is offered three blocks of so many messages, and is struck while it takes the second."""

    op: faults.How
    messages: int
    at: int = -1


class Relay(NamedTuple):
    """Drains are killed one after another in one batch, so the last finds it spread over their segments."""

    kills: Sequence[Sequence[int]]
    """Each is `[block, steps]`: the drain takes so many more steps once that block is in a whole frame."""
    messages: int = 2


class Tail(NamedTuple):
    """A drain finds a segment that ends in no whole frame. A power cut or a lost block can leave anything."""

    of: str


class Sync(NamedTuple):
    """A drain's system calls are watched while it takes two blocks."""


def went_well(reply: Reply | None) -> bool:
    return reply is not None and reply.ok and not reply.get("exit")


def _writes_a_frame(call: Call) -> bool:
    is_segment = journal.SEGMENT_NAME.fullmatch(PurePath(call.path).name)
    return bool(is_segment) and call.kind == "write" and call.name != "fallocate"


class TakeoverDriver(faults.Stepped):
    """Each step is a whole trial. Blocks are known by their sequence, from 1."""

    name = "drain.stepped"

    def start(self) -> None:
        super().start()
        self.scope = Scope(self.trial.root, lambda call: call.kind != "run", lambda call: call.kind != "sync")
        ring = {"ring_bytes": RING_BYTES} if self.trial.can("ring") else {}
        self._start = Request("start", "drain.start", {"boot": BOOT, "tz": "UTC", **ring})

    def strike_a_take(self, step: Strike) -> None:
        self._write_blocks(3, step.messages)
        actor = self._start_drain()
        if not went_well(actor.perform(self._take(1))):
            raise Derailed
        self.trial.say("a drain starts and takes block 1;")
        reply = self.strike(self._take(2), step.op, step.at, actor=actor).reply
        if step.op != faults.COUNT:
            # A drain without a ring may keep a block in memory until it is stopped.
            stored = went_well(reply) and (self.trial.can("ring") | went_well(actor.perform(STOP)))
            actor.kill()
            self._take_over("next drain", map(self._take, [3] if stored else [2, 3]))

    def relay(self, step: Relay) -> None:
        if len(step.kills) > BATCH or any(len(each) != 2 for each in step.kills):
            raise NotApplicable
        self._write_blocks(BATCH + 1, step.messages)
        offered, target = list(range(1, BATCH + 1)), self.trial.connection.target
        self.trial.say(f"drains are offered blocks 1 to {BATCH} at once, and {len(step.kills)} are killed")
        for number, (block, steps) in enumerate(step.kills, 1):
            if offered:
                self._kill_in_batch(f"drain {number}", self._take(*offered), block, steps)
                # A ring does not offer again what the cursor has passed. A harness's reply is lost.
                passed = target.last_block_passed if isinstance(target, DrainCommand) else 0
                offered = [each for each in offered if each > passed]
        self._take_over("last drain", [self._take(*offered, BATCH + 1)])

    def plant_tail(self, step: Tail) -> None:
        if step.of not in TAILS:
            raise NotApplicable
        words, make = TAILS[step.of]
        TrialClock(self.trial, self.trial.say).tell_target()
        self.trial.say(
            f"a drain stores block 1, the segment is left ending in {words}, and another takes over"
        )
        self._write_blocks(3, 1)
        if not self._run("first drain", [self._take(1)], drain.ANSWERS) or self._readable() != [1]:
            raise Derailed  # other checks say what is wrong with this drain
        with open([each.name for each in self.observe() if each.size][-1], "ab") as segment:
            segment.write(make(pack_frame(self._blocks[2], google_crc32c.value)))
        self._run("next drain", [self._take(2), self._take(3)], journal.ANY_TAIL)
        self.trial.judge(takeovers.after_a_damaged_tail(self._blocks, self.observe()))

    def sync(self, step: Sync) -> None:
        if not self.trial.can("ring", journal.SYNCED):
            raise NotApplicable
        self._write_blocks(2, 2)
        actor, is_synced = self._start_drain(), dict[str, bool]()
        target, unsynced = self.trial.connection.target, set[str]()

        def follow(block: int, call: Call | None) -> None:
            """The drain stands still before `call`, so a cursor that has moved did so without it."""
            ring = target.newest_ring if isinstance(target, DrainCommand) else None
            if call is None or (ring and ring.last_block_passed == block):
                unsynced.update(path for path in is_synced if not is_synced[path])
            if call and _writes_a_frame(call):
                is_synced[call.path] = is_synced.get(call.path, True) and writes_through(call)
            elif call and call.kind in ("sync", "syncfs"):
                is_synced.update(
                    {path: True for path in is_synced if call.kind == "syncfs" or path == call.path}
                )

        self.trial.say("a drain starts;")
        for block in self._blocks:
            run = self.strike(self._take(block), faults.COUNT, look=partial(follow, block), actor=actor)
            if not went_well(run.reply):
                raise Derailed
        if is_synced:
            self.trial.judge(takeovers.cursor_passed(unsynced))
        else:
            self.trial.skip("the suite saw no write to a segment", journal.SYNCED)

    def observe(self) -> list[Segment]:
        return files.read_segments(self.trial.root / BOOT)

    def _readable(self) -> list[int]:
        return takeovers.readable(self._blocks, self.observe())

    def _write_blocks(self, blocks: int, messages: int) -> None:
        self._blocks: dict[int, bytes] = {}
        self._texts: list[str] = []
        device = Device(FIRST_BOOT)
        device.add_boot(time.time_ns())
        for number in range(1, blocks + 1):
            # The first is the longest, so that half of a write ends inside a line.
            for index in range(min(messages, MAX_MESSAGES)):
                self._texts.append(f"note {len(self._texts) + 1}{' at length' * 8 * (index == 0)}")
                device.add_message(Message(text=self._texts[-1]))
            device.add(RecordType.CONSOLE, b"console text")
            device.commit()
            self._blocks[number] = device.end_tick()[1][-1]

    def _take(self, *numbers: int) -> Request:
        words = f"take block{'s' * (len(numbers) != 1)} {', '.join(map(str, numbers))}"
        return Request(words, "drain.take", {"blocks": [self._blocks[number].hex() for number in numbers]})

    def _start_drain(self) -> Actor:
        actor = Actor.hire(self.trial, self.scope)
        self.trial.cleanup.callback(actor.kill)
        if not went_well(actor.perform(self._start)):
            raise Derailed
        return actor

    def _kill_in_batch(self, who: str, request: Request, block: int, steps: int) -> None:
        actor = self._start_drain()
        faults.tell(self.trial, who, request.words)
        actor.begin(request)
        while isinstance(call := actor.settle(), Call):
            if self.scope.is_shared(call):
                steps -= block in self._readable()
                if steps < 0:
                    break
                faults.tell(self.trial, who, f"  {call}")
            actor.proceed()
        when = f"just before {call}" if isinstance(call, Call) else "after its last step"
        faults.tell(self.trial, who, f"killed {when}")
        self.trial.tally("crash points")
        actor.kill()

    def _run(self, who: str, requests: Iterable[Request], blame: Rule) -> bool:
        """A drain that nothing interrupts. Its lines are judged against whatever earlier ones left."""
        trial, bus = self.trial, BusDirectory(misfits, clock_slack_s=1)
        for name, data in files.read_bus(trial.root).items():
            bus.inherit(name, data)
        bus.hand_over()
        for request in (self._start, *requests, STOP):
            reply = trial.call(request.op, request.fields, blame=blame)
            trial.timeline.append([who, f"{request.words} -> {'ok' if went_well(reply) else reply}"])
            if not went_well(reply):
                break
        trial.judge(bus.judge(files.read_bus(trial.root), Instant(time.time_ns(), 0), is_final=True))
        return went_well(reply)

    def _take_over(self, who: str, requests: Iterable[Request]) -> None:
        self._run(who, requests, journal.STORED_AFTER_CRASH)
        self.trial.judge(takeovers.after_a_crash(self._blocks, self.observe()))
        if envelope.TORN_LINE.id not in self.trial.outcome.failures:  # glued lines cannot be counted
            self.trial.judge(
                takeovers.lines_after_a_crash(self._texts, files.read_bus(self.trial.root), misfits)
            )

    steps = performed_by(strike_a_take, relay, plant_tail, sync)


class RingTakeoverDriver(TakeoverDriver):
    name = "drain.synced"
    wants = "ring"


def _crash(explorer: Explorer) -> None:
    for messages in explorer.budget([2], [1, 3], [1, 2, 3, 10, 100]):
        faults.at_every_step(explorer, [], {"messages": messages})


def _relay(explorer: Explorer) -> None:
    usual = [[[1, 0], [3, 1]], [[2, 1], [2, 0], [4, 0]], [[1, 2], [2, 2], [3, 2]]]
    points = [[block, steps] for block in range(1, BATCH + 1) for steps in range(3)]
    pairs = [[first, second] for first, second in product(points, points) if first[0] <= second[0]]
    for kills in explorer.budget(usual[:1], usual, usual + pairs):
        explorer.play(script(Relay(kills)))
    # Blocks of over 64 KiB, which a reader with a fixed buffer could take for damage.
    explorer.play(script(Relay([[2, 0]], messages=300)))


def _tails(explorer: Explorer) -> None:
    for tail in list(TAILS)[: explorer.budget(2, None, None) if starts_are_slow(explorer) else None]:
        explorer.play(script(Tail(tail)))


CHECKS = [
    faults.check("drain.crash.take", TakeoverDriver, [*TAKEOVER, envelope.TORN_LINE], _crash),
    faults.check("drain.crash.relay", TakeoverDriver, TAKEOVER, _relay),
    faults.check(
        "drain.crash.sync", RingTakeoverDriver, [journal.SYNCED], lambda each: each.play(script(Sync()))
    ),
    Check("drain.model.tails", TakeoverDriver, [journal.ANY_TAIL], _tails),
]
