"""One boot's blocks, taken by one drain after another, and the judgement of what they left between them."""

import struct
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import google_crc32c

from buscheck.aotx.drain.bus_directory import BusDirectory
from buscheck.aotx.drain.device import RING_BYTES, Device
from buscheck.aotx.drain.lines import check_line
from buscheck.aotx.drain.model import FIRST_BOOT, TrialVerdicts
from buscheck.aotx.drain.saved_blocks import segment_paths
from buscheck.engine.trial import Trial
from buscheck.stepping.actor import Request
from busspec.aotx.drain import envelope, journal
from busspec.aotx.records import RecordType, frames
from busspec.harness import Reply
from busspec.refusal import Refused
from busspec.rules import Rule

MAX_MESSAGES = 500
STOP = Request("stop", "drain.stop")


def went_well(reply: Reply | None) -> bool:
    return reply is not None and reply.ok and not reply.get("exit")


class Succession:
    """Blocks are known by their sequence, from 1."""

    def __init__(self, trial: Trial, blocks: int, messages: int) -> None:
        self._trial, self._boot = trial, journal.boot_name(FIRST_BOOT)
        ring = {"ring_bytes": RING_BYTES} if trial.can("ring") else {}
        self.start = Request("start", "drain.start", {"boot": self._boot, "tz": "UTC", **ring})
        self.blocks: dict[int, bytes] = {}
        self._texts: list[str] = []
        device = Device(FIRST_BOOT)
        device.add(RecordType.BOOT, struct.pack("<Q8xQ", FIRST_BOOT, time.time_ns()))
        for number in range(1, blocks + 1):
            # The first is the longest, so that half of a write ends inside a line.
            for index in range(min(messages, MAX_MESSAGES)):
                self._texts.append(f"note {len(self._texts) + 1}{' at length' * 8 * (index == 0)}")
                device.add_message({"text": self._texts[-1]})
            device.add(RecordType.CONSOLE, b"console text")
            device.commit()
            self.blocks[number] = device.end_tick()[1][-1]

    def take(self, *numbers: int) -> Request:
        words = f"take block{'s' * (len(numbers) != 1)} {', '.join(map(str, numbers))}"
        return Request(words, "drain.take", {"blocks": [self.blocks[number].hex() for number in numbers]})

    def run(self, who: str, requests: Iterable[Request], blame: Rule) -> bool:
        """A drain that nothing interrupts. Its lines are judged against whatever earlier ones left."""
        bus, is_well = self._inherit(), True
        for request in (self.start, *requests, STOP):
            reply = self._trial.call(request.op, request.fields, blame=blame)
            is_well = went_well(reply)
            self._trial.timeline.append([who, f"{request.words} -> {'ok' if is_well else reply}"])
            if not is_well:
                break
        bus.new_lines(is_final=True)
        return is_well

    def _inherit(self) -> BusDirectory:
        bus = BusDirectory(self._trial.root, TrialVerdicts(self._trial), clock_slack_s=1)
        for path in sorted(self._trial.root.glob("bus/*.jsonl")):
            data = path.read_bytes()
            path.write_bytes(b"")
            bus.append(path.name, data)
        bus.hand_over()
        return bus

    def segments(self) -> list[Path]:
        directory = self._trial.root / self._boot
        return list(map(Path, segment_paths(str(directory)))) if directory.is_dir() else []

    def stored(self, *, past_tears: bool = True) -> list[int]:
        """The blocks that are in whole frames, each once."""
        found: list[bytes] = []
        for path in self.segments():
            with open(path, "rb") as file:
                try:
                    found.extend(frames(file.read, google_crc32c.value))
                except Refused:
                    if not past_tears:
                        break
        return [number for number, block in self.blocks.items() if block in found]

    def holds(self, rule: Rule, stored: Sequence[int]) -> bool:
        return self._trial.equal(rule, "the blocks that can be read:", list(self.blocks), stored)

    def judge_after_crash(self) -> None:
        if self.holds(journal.STORED_AFTER_CRASH, self.stored()):
            self.holds(journal.READABLE, self.stored(past_tears=False))
        files = list(self._trial.root.glob("bus/*.jsonl"))
        if len(files) != 1 or envelope.TORN_LINE.id in self._trial.outcome.failures:
            return  # midnight has passed, or lines are glued together
        lines = [
            raw for raw in files[0].read_bytes().splitlines(keepends=True) if check_line(raw)[0] is not None
        ]
        counts = [sum(f'"{text}"'.encode() in line for line in lines) for text in self._texts]
        self._trial.equal(journal.ONCE, "whole lines for each message:", [1] * len(counts), counts)
