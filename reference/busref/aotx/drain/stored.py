"""`busref drain PATH...`: render or list segments that are already on disk."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import google_crc32c

from busref.aotx.drain.clock import Clock
from busref.aotx.drain.drain import render_in_parts
from busref.aotx.drain.files import DailyFiles, segment_paths
from busref.aotx.drain.listing import Listing
from busspec.aotx.drain import journal
from busspec.aotx.drain.renderer import Renderer
from busspec.aotx.records import FRAME_HEADER, Record, frames, unpack_block
from busspec.refusal import Refused


def run(paths: list[str], root: str | None, selections: frozenset[str], clock: Clock) -> int:
    walks, total_bytes = _survey(paths)
    with ExitStack() as stack:
        write: Callable[[bytes], object]
        if root is None:
            renderer, write = Renderer(selections), sys.stdout.buffer.write
        else:
            days = DailyFiles(root)
            stack.callback(days.close)
            renderer, write = Renderer(selections, days.open_day), days.append
        reader = _Reader(renderer, lambda records: render_in_parts(renderer, records, clock, write))
        is_whole = reader.read(walks, total_bytes, prints=root is None)
    if refused := renderer.counters.refused:
        _warn(f"records refused: {refused}; --list shows which, and why")
    return 0 if is_whole else 1


def list_records(paths: list[str], selections: frozenset[str]) -> int:
    walks, total_bytes = _survey(paths)
    renderer = Renderer(selections)
    listing = Listing(renderer, selections)
    reader = _Reader(renderer, lambda records: sys.stdout.buffer.writelines(map(listing.row, records)))
    return 0 if reader.read(walks, total_bytes, prints=True) else 1


def _survey(paths: list[str]) -> tuple[list[list[str]], int]:
    """The walks and their size. A path that is missing is found here, before anything is written."""
    walks = [walk for path in paths for walk in _walks(path)]
    return walks, sum(os.path.getsize(path) for walk in walks for path in walk)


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
    def __init__(self, renderer: Renderer, take: Callable[[list[Record]], object]) -> None:
        self._renderer, self._take = renderer, take
        self._advance: Callable[[int], object] = lambda size: None
        self._boot: int | None = None

    def read(self, walks: list[list[str]], total_bytes: int, prints: bool) -> bool:
        """Whether all of them were whole."""
        with ExitStack() as stack:
            if sys.stderr.isatty() and not (prints and sys.stdout.isatty()):
                self._advance = stack.enter_context(_progress(total_bytes))
            whole = [self._walk(walk) for walk in walks]
        return all(whole)

    def _walk(self, segments: list[str]) -> bool:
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
                        self._renderer.start_boot()
                    self._take(records)
                    offset += FRAME_HEADER.size + len(block)
                    self._advance(FRAME_HEADER.size + len(block))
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
