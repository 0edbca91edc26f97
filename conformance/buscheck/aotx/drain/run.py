"""One run of a drain as the model saw it, and the judgement of what it left besides lines."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from buscheck.aotx.drain import bodies
from buscheck.aotx.drain.busfile import Line
from buscheck.aotx.drain.expectations import FORBIDDEN, REQUIRED, Expectation, expect
from buscheck.aotx.drain.saved_blocks import read_frames, segment_paths
from buscheck.aotx.drain.verdicts import Json, Place, Verdicts, shown
from busspec.aotx.drain import journal, kinds, report, ring, selections
from busspec.aotx.drain.envelope import Instant
from busspec.aotx.drain.text import decode
from busspec.aotx.records import FRAME_HEADER, BlockKind, Record, RecordType
from busspec.rules import Rule

_PAD = BlockKind.PAD.to_bytes(2, "little")


@dataclass
class Run:
    selected: frozenset[str]
    directory: Path
    """The boot's."""
    earlier_blocks: list[bytes]
    console_start: int
    is_late: bool = False
    """The ring was closed before the drain saw it."""
    blocks: list[bytes] = field(default_factory=list)
    invalid: bytes | None = None
    invalid_tick: int | None = None
    pads: int = 0
    gaps: int = 0
    ran_ahead: bool = False
    """The cursor was seen past a block that was not on disk."""
    records: list[Record] = field(default_factory=list)
    published: dict[int, Instant] = field(default_factory=dict)
    lines: list[Line] = field(default_factory=list)
    seen: dict[int, Instant] = field(default_factory=dict)
    """These two give the time of a record and of a line, by its identity."""

    @property
    def rule_of_going_on(self) -> Rule:
        """What a drain breaks by losing the end of this run."""
        return ring.GAP if self.gaps else ring.CLOSED if self.is_late else journal.STORED

    def _segments(self) -> list[str]:
        return segment_paths(str(self.directory)) if self.directory.is_dir() else []

    def is_on_disk(self) -> bool:
        frames = sum(FRAME_HEADER.size + len(block) for block in self.blocks)
        return sum(Path(path).stat().st_size for path in self._segments()) >= frames

    def judge_segments(self, verdicts: Verdicts) -> list[bytes]:
        """Returns the blocks of records that the boot's segments now hold."""
        place, paths = Place(self.directory.name), self._segments()
        frames = [[block for _, block in read_frames(path, verdicts)] for path in paths]
        found = [block for segment in frames for block in segment]
        stored = [block for block in found if block[6:8] != _PAD and block != self.invalid]
        size = sum(Path(path).stat().st_size for path in paths)
        if size != sum(FRAME_HEADER.size + len(block) for block in found) or not (
            self.blocks or self.invalid
        ):
            return stored
        verdicts.held(journal.FRAMES)
        if size > journal.SEGMENT_BYTES:
            verdicts.held(journal.LIMIT)
        self._judge_filling(verdicts, dict(zip(paths, frames, strict=True)))
        if self.pads:
            pads = sum(block[6:8] == _PAD for block in found)
            verdicts.check(
                journal.NO_PADS, not pads, place, "no pad block in its segments", f"{pads} of them"
            )
        if self.invalid:
            verdicts.check(ring.INVALID_BLOCK, self.invalid not in found, place, "no invalid block", "stored")
        earlier, new = stored[: len(self.earlier_blocks)], stored[len(self.earlier_blocks) :]
        if self.earlier_blocks:
            expected = "the blocks of earlier runs, first and unchanged"
            if not verdicts.check(
                journal.KEPT, earlier == self.earlier_blocks, place, expected, _seqs(stored)
            ):
                return stored
        rule = self.rule_of_going_on if new == self.blocks[: len(new)] else journal.STORED
        changed = " with other bytes" if _seqs(new) == _seqs(self.blocks) else ""
        verdicts.check(rule, new == self.blocks, place, _seqs(self.blocks), _seqs(new) + changed)
        return stored

    def _judge_filling(self, verdicts: Verdicts, segments: dict[str, list[bytes]]) -> None:
        if len(self.blocks) > 1:
            verdicts.held(journal.FILLED)
        for ended, following in pairwise(filter(segments.get, segments)):
            size, frame = Path(ended).stat().st_size, FRAME_HEADER.size + len(segments[following][0])
            # The documents leave open whether a frame fits that would fill the segment exactly.
            if segments[ended][-1] in self.blocks and size + frame < journal.SEGMENT_BYTES:
                place = Place(f"{self.directory.name}/{Path(ended).name}")
                observed = f"a new segment for a frame of {frame:,} bytes, after {size:,}"
                verdicts.broken(journal.FILLED, place, "the frame in the same segment", observed)

    def judge_console(self, verdicts: Verdicts) -> None:
        records = [record for record in self.records if record.type == RecordType.CONSOLE]
        # The documents do not say whether a record that gives no line is logged.
        if not records or any(
            (each := expect(r, self.selected)) and each.need is not REQUIRED for r in records
        ):
            return
        log, path = journal.ConsoleLog(), self.directory / "console.log"
        wanted = log.add(records) + log.close()
        found = path.read_bytes()[self.console_start :] if path.is_file() else b""
        ours, theirs = (decode(text.replace(b"\x7f", b" ")).split("\n") for text in (wanted, found))
        same = len(ours) == len(theirs) and all(map(bodies.says, theirs, ours))
        verdicts.check(
            journal.CONSOLE, same, Place(f"{self.directory.name}/console.log"), shown(wanted), found
        )

    def judge_counters(
        self, verdicts: Verdicts, counters: Json, outcomes: list[tuple[Expectation, Line | None]]
    ) -> None:
        silent = [each for each, line in outcomes if line is None]
        refusals = sum(
            each.need is FORBIDDEN
            and each.rule in kinds.REFUSALS.values()
            and selections.SELECTED_BY[each.record.type] <= self.selected
            for each in silent
        )
        manifests = sum(record.type == RecordType.MANIFEST for record in self.records)
        messages = sum(each.record.type == RecordType.BUS for each, line in outcomes if line)
        # A drain that takes over a ring cannot know which block should come first.
        for rule, name, least, most in (
            (report.REFUSED, "refused", refusals, len(silent) + manifests),
            (report.MESSAGES, "messages", messages, messages),
            (report.GAPS, "gaps", self.gaps - self.is_resumed, self.gaps + self.is_resumed),
        ):
            if name in counters and (least > 0 or counters[name] > most):
                expected = f"`{name}` {least}" + (f" to {most}" if most > least else "")
                verdicts.check(
                    rule, least <= counters[name] <= most, Place("the report"), expected, counters[name]
                )

    @property
    def is_resumed(self) -> bool:
        return bool(self.blocks) and int.from_bytes(self.blocks[0][8:16], "little") > 1


def _seqs(blocks: list[bytes]) -> str:
    numbers = [str(int.from_bytes(block[8:16], "little")) for block in blocks]
    return f"blocks {', '.join(numbers)}" if numbers else "no blocks"
