"""`buscheck validate` for bus files, segments and journal directories."""

import gc
import os
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from buscheck.aotx.drain.driver.files import frame_at, frames_in, segment_sizes
from buscheck.aotx.drain.validate.bus_files import SavedFile, bus_paths, lines_of_boot
from buscheck.aotx.drain.validate.mentions import last_mentions
from buscheck.engine.profile import Finding, Inspection, Validator
from buscheck.errors import UsageError
from busspec.aotx.device.stored import StoredRecords
from busspec.aotx.drain import journal, selections
from busspec.aotx.drain.judges.saved_boot import SavedBoot
from busspec.aotx.drain.judges.saved_segments import SavedSegments
from busspec.aotx.drain.judges.segments import Block
from busspec.aotx.drain.judges.verdicts import Found, Remark, Unsure, spoken
from busspec.aotx.records import BLOCK_MAGIC, FRAME_HEADER
from busspec.model import Holds
from busspec.refusal import Refused


def recognises(path: Path) -> bool:
    """A file is known by its name, so that damage gets a finding, or else by how it starts."""
    if path.is_dir():
        return bool(_boots(str(path)) or _bus_files(str(path)))
    if not path.is_file() or ".agent-bus" in path.resolve().parts:
        return False
    return path.suffix == ".jsonl" or _is_segment(path) or b'"aotx"' in _start(path)


def findings(inspection: Inspection) -> Iterator[Finding]:
    usual = gc.get_threshold()
    gc.set_threshold(500_000)  # judging makes no cycles, and looking for them would be a fifth of its time
    try:
        yield from _inspect(inspection)
    finally:
        gc.set_threshold(*usual)


def _inspect(inspection: Inspection) -> Iterator[Finding]:
    try:
        selected = None if inspection.derive is None else selections.parse(inspection.derive)
    except Refused as refusal:
        raise UsageError(f"--derive: {refusal}") from None
    path = str(inspection.path)
    if inspection.path.is_dir():
        boots, names = _boots(path), _bus_files(path)
    elif _is_segment(inspection.path):
        boots, names = {"": {path: os.path.getsize(path)}}, []
    else:
        boots, names = {}, [path]
    is_journal, mentions = bool(boots) and "" not in boots, cache(last_mentions)
    files = [SavedFile(name, frozenset(boots), mentions) for name in names]
    if files:
        inspection.tally("line", 0)  # so that lines are named first
    # In the order of their lines, so that each line is read once.
    order = [boot for name in names for boot in mentions(name) if boot in boots] if is_journal else []
    for boot in dict.fromkeys([*order, *boots]):
        segments = SavedSegments(boots[boot], frames_in, frame_at)
        yield from _findings(_records(segments))
        if is_journal:
            yield from _findings(SavedBoot(boot, segments, lines_of_boot(files, boot), selected).audit())
        inspection.tally("record", segments.records)
    for file in files:
        yield from _findings(file.rest())
        inspection.tally("line", file.file.lines)
        if is_journal and (unknown := [first for boot, first in file.boots.items() if boot not in boots]):
            yield Finding(
                file.file.path, unknown[0], None, "this line's boot has no segments to check it against"
            )
    if is_journal:
        inspection.derived()
    elif selected is not None:
        yield Finding(
            path, None, None, "--derive has no effect here: only a journal has both lines and records"
        )


def _records(segments: SavedSegments) -> Iterator[Remark]:
    device = StoredRecords()
    for each in segments.check():
        if isinstance(each, Block):
            yield from device.add(each)
        else:
            yield each
    yield from device.end()


def _findings(remarks: Iterable[Remark]) -> Iterator[Finding]:
    for each in remarks:
        if isinstance(each, Found):
            yield Finding(each.place.path, each.place.line, None, _words(each))
            continue
        clause = each if isinstance(each, Holds) else each.clause
        if not clause.held:
            assert isinstance(clause.observed, Found)
            place = clause.observed.place
            yield Finding(
                place.path,
                place.line,
                clause.rule,
                partial(_words, each),
                None if clause is each else "should",
            )


def _words(remark: Remark) -> str:
    if isinstance(remark, Unsure):
        return f"{_words(remark.clause)}; a correct drain that is cut short can leave this"
    found = remark if isinstance(remark, Found) else remark.observed
    assert isinstance(found, Found)
    words = spoken(found.words)
    if isinstance(remark, Holds):
        words = f"expected {spoken(remark.expected)}; found {words}"
    return words if found.place.offset is None else f"offset {found.place.offset}: {words}"


def _start(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(4096)


def _is_segment(path: Path) -> bool:
    return path.suffix == ".seg" or _start(path).startswith(BLOCK_MAGIC, FRAME_HEADER.size)


def _boots(directory: str) -> dict[str, dict[str, int]]:
    """The segments of a journal, or of a boot directory, by boot."""
    if segments := segment_sizes(directory):
        return {"": segments}
    names = sorted(filter(journal.BOOT_NAME.fullmatch, os.listdir(directory)))
    return {name: sizes for name in names if (sizes := segment_sizes(os.path.join(directory, name)))}


def _bus_files(directory: str) -> list[str]:
    return bus_paths(os.path.join(directory, "bus")) or bus_paths(directory)


VALIDATOR = Validator(recognises, findings)
