"""`buscheck validate` for bus files, segments and journal directories."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from buscheck.aotx.drain.driver.files import frames_in, segment_sizes
from buscheck.aotx.drain.validate.bus_files import SavedFile, bus_paths, lines_of_boot
from buscheck.engine.profile import Finding, Inspection, Validator
from buscheck.errors import UsageError
from busspec.aotx.drain import journal, selections
from busspec.aotx.drain.judges.saved_boot import SavedBoot
from busspec.aotx.drain.judges.verdicts import Found, Place
from busspec.aotx.records import BLOCK_MAGIC, FRAME_HEADER
from busspec.model import Holds
from busspec.refusal import Refused
from busspec.rules import Rule


def recognises(path: Path) -> bool:
    """A file is known by its name, so that damage gets a finding, or else by how it starts."""
    if path.is_dir():
        return bool(_boots(str(path)) or _bus_files(str(path)))
    if not path.is_file() or ".agent-bus" in path.resolve().parts:
        return False
    return path.suffix == ".jsonl" or _is_segment(path) or b'"aotx"' in _start(path)


def findings(inspection: Inspection) -> Iterator[Finding]:
    try:
        selected = None if inspection.derive is None else selections.parse(inspection.derive)
    except Refused as refusal:
        raise UsageError(f"--derive: {refusal}") from None
    # A rule that a line breaks by itself is not reported again by the audit.
    reported: set[tuple[str, Place]] = set()
    path, is_directory = str(inspection.path), inspection.path.is_dir()
    if is_directory:
        boots, names = _boots(path), _bus_files(path)
    else:
        boots, names = (
            ({"": {path: os.path.getsize(path)}}, []) if _is_segment(inspection.path) else ({}, [path])
        )
    is_journal = bool(boots) and "" not in boots
    files = [SavedFile(name, frozenset(boots)) for name in names]
    for file in files:
        for rule, found in _faults(file.check()):
            if rule and is_journal:
                reported.add((rule.id, found.place))
            yield _finding(rule, found)
        inspection.tally("line", file.file.lines)
    for boot, segments in boots.items():
        saved = SavedBoot(segments, frames_in)
        for rule, found in _faults(_audit(saved, boot, files, selected) if is_journal else saved.check()):
            if not (rule and (rule.id, found.place) in reported):
                yield _finding(rule, found)
        inspection.tally("record", saved.records)
    for file in files if is_journal else ():
        if unknown := [stretch.first for boot, stretch in file.boots.items() if boot not in boots]:
            yield Finding(
                file.file.path, unknown[0], None, "this line's boot has no segments to check it against"
            )
    if is_journal:
        inspection.derived()
    elif selected is not None:
        yield Finding(
            path, None, None, "--derive has no effect here: only a journal has both lines and records"
        )


def _audit(
    saved: SavedBoot, boot: str, files: list[SavedFile], selected: frozenset[str] | None
) -> Iterator[Holds | Found]:
    holders = {file.file.day or "": file for file in files if boot in file.boots}
    raw_lines = ((day, raw) for day, file in holders.items() for _, raw in file.raw_lines_of(boot))
    if not saved.is_flawless(raw_lines, lambda day: holders[day].boots[boot].earlier_ids(), selected):
        yield from saved.check()
        all_were_read = not any(each.file.unreadable for each in files)
        yield from saved.audit(boot, lines_of_boot(files, boot), all_were_read, selected)


def _faults(verdicts: Iterable[Holds | Found]) -> Iterator[tuple[Rule | None, Found]]:
    for each in verdicts:
        if isinstance(each, Found):
            yield None, each
        elif not each.held:
            found = each.observed
            assert isinstance(found, Found)
            yield each.rule, Found(found.place, f"expected {each.expected}; found {found.words}")


def _finding(rule: Rule | None, found: Found) -> Finding:
    path, line, offset = found.place
    return Finding(path, line, rule, found.words if offset is None else f"offset {offset}: {found.words}")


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
