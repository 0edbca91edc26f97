"""References: which ones had to resolve, which could not, and to what."""

from dataclasses import dataclass

from busspec.aotx.drain import references
from busspec.aotx.drain.judges.busfile import BusFile, Line
from busspec.aotx.drain.judges.expectations import FORBIDDEN, Expectation
from busspec.aotx.drain.judges.verdicts import Judging, held, verdict
from busspec.aotx.drain.references import WINDOW
from busspec.model import Holds
from busspec.rules import Rule

_FAR = 1024
"""A target this far back, if forgotten, shows a map that is too small rather than one that is broken."""


@dataclass(slots=True)
class _Target:
    record_seq: int
    id: str
    rankable: bool
    file: BusFile | None
    era: int | None
    """Within this era a drain must remember it. None if it never has to."""


class Targets:
    """The lines of one boot, by record sequence."""

    def __init__(self) -> None:
        self._messages: dict[int, _Target] = {}
        self._others: dict[int, _Target] = {}
        self._displaced: dict[int, _Target] = {}
        """What each slot held before, for a drain that remembers more than it has to."""
        self._era = 0
        self._file: BusFile | None = None
        self.complete = True
        """False once a line could not be read, which might have been anyone's target."""

    def may_forget(self) -> None:
        """The drain has started again or changed files."""
        self._era += 1

    def turn_to(self, file: BusFile) -> None:
        if file is not self._file:
            self._file = file
            self.may_forget()

    def enter(self, expectation: Expectation, id: str, type: object, file: BusFile) -> None:
        """Its line has this id and type."""
        if file is not self._file:
            self.turn_to(file)
        seq, message = expectation.record.seq, expectation.message
        rankable = message.kind in references.RANKABLE if message else type == "handoff"
        era = self._era if message and expectation.need is not FORBIDDEN else None
        if seq:
            slots, slot = self._messages if message else self._others, seq % WINDOW
            if slot in slots:
                self._displaced[slot] = slots[slot]
            slots[slot] = _Target(seq, id, rankable, file, era)

    def enter_absent(self, expectation: Expectation) -> None:
        """A record that may have had a line, in a file that is not at hand."""
        if seq := expectation.record.seq:
            self._others[seq % WINDOW] = _Target(seq, f"record {seq}", True, None, None)

    def id_of(self, wanted: int, file: BusFile, to_rank: bool) -> str | None:
        """What the spec's own drain would name for that record. `judge` allows this, among others."""
        target = self._messages.get(wanted % WINDOW)
        if (
            target
            and target.record_seq == wanted
            and target.file is file
            and (target.rankable or not to_rank)
        ):
            return target.id
        return None

    def judge(
        self, rule: Rule, source: Expectation, line: Line, wanted: int, named: str | None, to_rank: bool
    ) -> Judging[bool]:
        """`named` is the id that the line gives for record `wanted`. Returns whether it owes a gap."""
        slot, distance = wanted % WINDOW, source.record.seq - wanted
        entries = (self._messages.get(slot), self._others.get(slot), self._displaced.get(slot))
        target = None
        for each in reversed(entries):
            if each and each.record_seq == wanted:
                target = each

        def check(rule: Rule, holds: bool, expected: str) -> Holds:
            if holds:
                return held(rule)
            return verdict(rule, holds, line.place, lambda: f"{source.describe()} {expected}", line.value)

        if target is None:
            if distance >= 2 * WINDOW and any(entries):  # its line is forgotten here, but it is none of these
                others = [each.id for each in entries if each and each.file is line.file]
                yield check(references.UNRESOLVED, named not in others, f"not to take {named} for {wanted}")
            elif self.complete:
                yield check(
                    references.UNRESOLVED, named is None, f"not to resolve {wanted}, which has no line"
                )
        elif to_rank and not target.rankable:
            yield check(
                references.RANK_TARGET, named is None, f"to be a note, as {target.id} cannot be ranked"
            )
            return False
        elif target.file is not line.file:
            if named is not None or target.file:
                yield check(
                    references.SAME_FILE, named is None, f"not to name {target.id}, which this file lacks"
                )
        elif named is not None or (target.era == self._era and 0 < distance < WINDOW):
            forgotten = named is None and distance >= _FAR
            yield check(
                references.REMEMBERED if forgotten else rule, named == target.id, f"to name {target.id}"
            )
            if named == target.id and distance == WINDOW - 1:
                yield held(references.REMEMBERED)
        return named is None
