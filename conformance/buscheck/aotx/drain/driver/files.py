"""Reading a journal's files."""

import os
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

from busspec.aotx.drain import journal
from busspec.aotx.drain.judges.segments import Frame, Segment, read_frames
from busspec.aotx.records import FRAME_HEADER, MAX_BLOCK_BYTES
from busspec.model import Holds


def segment_sizes(directory: str | Path) -> dict[str, int]:
    """By path, in order."""
    names = sorted(
        filter(journal.SEGMENT_NAME.fullmatch, os.listdir(directory) if os.path.isdir(directory) else ())
    )
    return {path: os.path.getsize(path) for path in (os.path.join(directory, name) for name in names)}


def frames_in(path: str) -> Iterator[Frame | Holds]:
    with open(path, "rb") as source:
        yield from read_frames(path, source.read, google_crc32c.value)


def frame_at(path: str, offset: int) -> bytes:
    """As many bytes as the longest frame has."""
    with open(path, "rb") as source:
        source.seek(offset)
        return source.read(min(FRAME_HEADER.size + MAX_BLOCK_BYTES, os.path.getsize(path)))


def read_segments(directory: Path) -> list[Segment]:
    return [Segment(path, size, list(frames_in(path))) for path, size in segment_sizes(directory).items()]


def read_file(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def read_bus(root: Path) -> dict[str, bytes]:
    return {path.name: read_file(path) for path in (root / "bus").glob("*.jsonl")}
