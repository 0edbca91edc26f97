"""`buscheck validate` for bus files, segments and journal directories."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from buscheck.aotx.drain.saved_blocks import SavedBoot, segment_paths
from buscheck.aotx.drain.saved_lines import SavedFile, bus_paths
from buscheck.aotx.drain.verdicts import Place, Verdicts
from buscheck.engine.profile import Finding, Inspection
from buscheck.errors import UsageError
from busspec.aotx.drain import journal, selections
from busspec.aotx.records import BLOCK_MAGIC, FRAME_HEADER
from busspec.refusal import Refused
from busspec.rules import Rule


class _Findings(Verdicts):
    def __init__(self) -> None:
        self._waiting: list[Finding] = []
        self._reported: set[tuple[str, Place]] = set()
        self.remember = False
        """Whether to remember which rules a line broke, so that the audit does not report them again."""

    def broken(self, rule: Rule, place: Place, expected: str, observed: str) -> None:
        if place.line and self.remember:
            self._reported.add((rule.id, place))
        elif (rule.id, place) in self._reported:
            return
        self._add(place, rule, f"expected {expected}; found {observed}")

    def note(self, place: Place, remark: str) -> None:
        self._add(place, None, remark)

    def _add(self, place: Place, rule: Rule | None, message: str) -> None:
        where = "" if place.offset is None else f"offset {place.offset}: "
        self._waiting.append(Finding(place.path, place.line, rule, where + message))

    def during(self, work: Iterable[object]) -> Iterator[Finding]:
        for _ in work:
            if self._waiting:
                yield from self.taken()
        yield from self.taken()

    def taken(self) -> list[Finding]:
        waiting, self._waiting = self._waiting, []
        return waiting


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
    path, found = str(inspection.path), _Findings()
    if inspection.path.is_dir():
        boots, names = _boots(path), _bus_files(path)
    else:
        boots, names = ({"": [path]}, []) if _is_segment(inspection.path) else ({}, [path])
    is_journal = bool(boots) and inspection.path.is_dir() and not segment_paths(path)
    files = [SavedFile(name, found, frozenset(boots)) for name in names]
    found.remember = is_journal
    for file in files:
        yield from found.during(file.check())
        inspection.tally("line", file.file.lines)
    found.remember = False
    for boot, segments in boots.items():
        saved = SavedBoot(segments, found)
        if not (is_journal and saved.is_flawless(boot, files, selected)):
            yield from found.during(saved.check())
            yield from found.during(saved.audit(boot, files, selected) if is_journal else ())
        inspection.tally("record", saved.records)
    for file in files if is_journal else ():
        if unknown := [stretch.first for boot, stretch in file.boots.items() if boot not in boots]:
            found.note(
                Place(file.file.path, unknown[0]), "this line's boot has no segments to check it against"
            )
    if selected is not None and not is_journal:
        found.note(Place(path), "--derive has no effect here: only a journal has both lines and records")
    yield from found.taken()


def _start(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(4096)


def _is_segment(path: Path) -> bool:
    return path.suffix == ".seg" or _start(path).startswith(BLOCK_MAGIC, FRAME_HEADER.size)


def _boots(directory: str) -> dict[str, list[str]]:
    """The segments of a journal, or of a boot directory, by boot."""
    if segments := segment_paths(directory):
        return {"": segments}
    names = sorted(filter(journal.BOOT_NAME.fullmatch, os.listdir(directory)))
    boots = ((name, os.path.join(directory, name)) for name in names)
    return {name: paths for name, boot in boots if os.path.isdir(boot) and (paths := segment_paths(boot))}


def _bus_files(directory: str) -> list[str]:
    return bus_paths(os.path.join(directory, "bus")) or bus_paths(directory)
