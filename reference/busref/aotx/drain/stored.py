"""`busref drain PATH...`: render segments that are already on disk."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import google_crc32c

from busref.aotx.drain.clock import Clock
from busref.aotx.drain.drain import render_in_parts
from busref.aotx.drain.files import DailyFiles, segment_paths
from busspec.aotx.drain import journal
from busspec.aotx.drain.renderer import Renderer
from busspec.aotx.records import FRAME_HEADER, frames, unpack_block
from busspec.refusal import Refused


def run(paths: list[str], root: str | None, selections: frozenset[str], clock: Clock) -> int:
    walks = [walk for path in paths for walk in _walks(path)]
    total_bytes = sum(os.path.getsize(path) for walk in walks for path in walk)
    with ExitStack() as stack:
        if root is None:
            reader = _Reader(Renderer(selections), clock, sys.stdout.buffer.write)
        else:
            days = DailyFiles(root)
            stack.callback(days.close)
            reader = _Reader(Renderer(selections, days.open_day), clock, days.append)
        if sys.stderr.isatty() and (root is not None or not sys.stdout.isatty()):
            reader.advance = stack.enter_context(_progress(total_bytes))
        whole = [reader.walk(walk) for walk in walks]
    if refused := reader.renderer.counters.refused:
        _warn(f"records refused: {refused}")
    return 0 if all(whole) else 1


def _walks(path: str) -> list[list[str]]:
    """The segments to read, in runs that each end at their first damage: a file, or one boot's files."""
    if not os.path.isdir(path):
        return [[path]]
    if segments := segment_paths(path):
        return [segments]
    names = sorted(filter(journal.BOOT_NAME.fullmatch, os.listdir(path)))
    boots = [segment_paths(boot) for name in names if os.path.isdir(boot := os.path.join(path, name))]
    if not any(boots):
        raise Refused("no-segments", f"{path} holds no seg-NNNNNN.seg, and no boot directory that does")
    return sorted(filter(None, boots), key=_boot_time)


def _boot_time(segments: list[str]) -> int:
    for path in filter(os.path.getsize, segments):
        with open(path, "rb") as file, suppress(Refused):
            _, records = unpack_block(next(frames(file.read, google_crc32c.value)))
            if (wall_ns := journal.boot_time(records)) is not None:
                return wall_ns
        break
    return os.stat(os.path.dirname(segments[0])).st_ctime_ns


class _Reader:
    def __init__(self, renderer: Renderer, clock: Clock, write: Callable[[bytes], object]) -> None:
        self.renderer, self._clock, self._write = renderer, clock, write
        self.advance: Callable[[int], object] = lambda size: None
        self._boot: int | None = None

    def walk(self, segments: list[str]) -> bool:
        for done, path in enumerate(segments, start=1):
            if not self._read(path):
                if unread := segments[done:]:
                    _warn(f"that ends the boot; name its later segments, from {unread[0]}, to read them too")
                return False
        return True

    def _read(self, path: str) -> bool:
        offset = 0
        with open(path, "rb") as file:
            try:
                for block in frames(file.read, google_crc32c.value):
                    header, records = unpack_block(block)
                    if header.boot != self._boot:
                        self._boot = header.boot
                        self.renderer.start_boot()
                    render_in_parts(self.renderer, records, self._clock, self._write)
                    offset += FRAME_HEADER.size + len(block)
                    self.advance(FRAME_HEADER.size + len(block))
                    del block, records  # or two of the largest blocks would be in memory at once
            except Refused as damage:
                _warn(f"{path}: offset {offset}: {damage} [{damage.reason}]")
                return False
        return True


@contextmanager
def _progress(total_bytes: int) -> Iterator[Callable[[int], object]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Rendering", total=total_bytes or None)
        yield lambda size: progress.advance(task, size)


def _warn(remark: str) -> None:
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in remark)
    print(f"busref: {shown}", file=sys.stderr)
