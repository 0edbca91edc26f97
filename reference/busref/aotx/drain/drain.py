"""One run of a drain on one boot, wherever its blocks come from."""

import os
from collections.abc import Callable
from contextlib import ExitStack

import google_crc32c

from busref import disk
from busref.aotx.drain.clock import Clock
from busref.aotx.drain.files import AppendedFile, DailyFiles, Segments
from busref.aotx.drain.resume import Predecessor
from busspec.aotx.drain import envelope, journal
from busspec.aotx.drain.renderer import Renderer, clock_sample
from busspec.aotx.records import BlockKind, Record, pack_frame, unpack_block, unpack_block_header


class Drain:
    """`warn` is given each remark for the operator, and `echo` the console's text."""

    def __init__(
        self,
        root: str,
        boot: int,
        selections: frozenset[str],
        clock: Clock,
        warn: Callable[[str], object] = lambda remark: None,
        echo: Callable[[bytes], object] = lambda text: None,
    ) -> None:
        self._selections, self._clock, self._warn, self._echo = selections, clock, warn, echo
        self._expected_seq = 1
        directory = os.path.join(root, journal.boot_name(boot))
        with ExitStack() as files:
            self._days = DailyFiles(root)
            files.callback(self._days.close)
            disk.make_directory(directory)
            self._predecessor = Predecessor(directory)
            self._segments = Segments(directory)
            files.callback(self._segments.close)
            self._log = AppendedFile(os.path.join(directory, "console.log"))
            files.callback(self._log.close)
            self._console = journal.ConsoleLog(self._log.ends_mid_line())
            self._renderer = Renderer(selections, self._days.open_day)
            self._renderer.turn_to(envelope.day(envelope.timestamp(clock())))
            self._files = files.pop_all()
        self.counters = self._renderer.counters

    def take(self, block: bytes) -> None:
        header = unpack_block_header(block)
        records = [] if header.kind == BlockKind.PAD else unpack_block(block)[1]
        if header.seq != self._expected_seq:
            self.counters.gaps += 1
            self._warn(f"block sequence gap, expected {self._expected_seq} and found {header.seq}")
        self._expected_seq = header.seq + 1
        if header.kind == BlockKind.PAD:
            return
        if self._predecessor.stored(header, block):
            done = self._predecessor.already_rendered(block, self._selections, self._days.directory)
            samples = [record for record in records[:done] if clock_sample(record) is not None]
            self._render(samples + records[done:])
        else:
            self._store(pack_frame(block, google_crc32c.value))
            self._copy_console(records)
            self._render(records)
        self.counters.blocks_to = header.seq

    def sync(self) -> None:
        self._segments.sync()
        self._days.sync()

    def close(self) -> None:
        with self._files:
            self._show(self._console.close())

    def _store(self, frame: bytes) -> None:
        if not self._predecessor.finish_frame(frame):
            self._segments.append(frame)

    def _copy_console(self, records: list[Record]) -> None:
        if "console" in self._selections:
            self._show(self._console.add(records))

    def _show(self, text: bytes) -> None:
        if text:
            self._log.append(text)
            self._echo(text)

    def _render(self, records: list[Record]) -> None:
        render_in_parts(self._renderer, records, self._clock, self._days.append)


def render_in_parts(
    renderer: Renderer, records: list[Record], clock: Clock, write: Callable[[bytes], object]
) -> None:
    """Parts keep a large block's lines out of memory, and its timestamps true."""
    for start in range(0, len(records), 1024):
        write(renderer.render(records[start : start + 1024], clock()))
