"""Which line came from which record.

A line does not name its record, and a drain under test may have left lines out, added some or got any
field wrong. So the two sequences are aligned by likeness, as a diff is. An alignment in which every required
record has a plausible line beats any other, so a correct drain is never blamed for an unlucky pairing.
"""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from busspec.aotx.drain.judges.busfile import Line, tick_of
from busspec.aotx.drain.judges.expectations import FORBIDDEN, OPTIONAL, REQUIRED, Expectation, Need

Pair = tuple[Expectation | None, Line | None]

_Steps = list[tuple[int, int]]
"""The index of a record and of its line. -1 stands for none."""

_WINDOW = 64
_LEAST_LIKENESS = 6
_NEED_BONUS = (0, 10, 30)


class _Traits(NamedTuple):
    agent: object
    text: str | None
    origin: tuple[int, str]
    seq: int


def pair(expectations: Sequence[Expectation], lines: Sequence[Line]) -> tuple[list[Pair], list[Line]]:
    """Every record and every line once, the records in order; and the lines that came too early."""
    if not lines or not expectations:
        return [*((each, None) for each in expectations), *((None, line) for line in lines)], []
    wanted, found = list(map(_of_record, expectations)), list(map(_of_line, lines))
    needs = [each.need for each in expectations]
    steps = (
        _plain(needs, [each[:3] for each in wanted], [each[:3] for each in found])
        or _plain(needs, [each[:2] for each in wanted], [each[:2] for each in found])
        or _aligned(expectations, lines, wanted, found)
    )
    if any(j >= 0 and (i < 0 or wanted[i][:3] != found[j][:3]) for i, j in steps):
        steps = _shuffled(needs, wanted, found) or steps
    order = [j for i, j in steps if j >= 0]
    early = [lines[j] for previous, j in pairwise(order) if j < previous]
    return [(None if i < 0 else expectations[i], None if j < 0 else lines[j]) for i, j in steps], early


def _of_record(expectation: Expectation) -> _Traits:
    record, text = expectation.record, expectation.text
    if text is None and expectation.content:
        text = _leading_text(json.loads(f"{{{expectation.content.fields}}}"))
    elif text is not None:
        text = text.partition("\n")[0].encode(errors="replace").decode()
    seq = expectation.message.writer_seq if expectation.message else 0
    return _Traits(expectation.name, text, (record.tick, f"{record.boot:016x}"), seq)


def _of_line(line: Line) -> _Traits:
    body = line.value["body"]
    origin = tick_of(line), str(body.get("boot")).lower()
    return _Traits(line.value["agent"], _leading_text(body), origin, line.value["seq"])


def _leading_text(body: dict[str, object]) -> str:
    for key in ("text", "claim", "basis", "path", "consumed"):
        if key in body:
            return str(body[key]).partition("\n")[0]
    return ""


def _plain(needs: list[Need], wanted: Sequence[object], found: Sequence[object]) -> _Steps | None:
    """The usual case, in linear time: the lines are just those of the records that they look like."""
    present = set(found)
    steps, j = [], 0
    for i, (need, traits) in enumerate(zip(needs, wanted, strict=True)):
        if need is FORBIDDEN or (need is not REQUIRED and traits not in present):
            steps.append((i, -1))
        elif j < len(found) and traits == found[j]:
            steps.append((i, j))
            j += 1
        else:
            return None
    return steps if j == len(found) else None


def _likeness(expectation: Expectation, line: Line, wanted: _Traits, found: _Traits) -> int:
    same_agent, same_origin = wanted.agent in (found.agent, None), wanted.origin == found.origin
    same_type = str(line.value.get("type")) in expectation.types
    points = (
        2 * same_agent
        + (wanted.agent == found.agent)
        + 4 * same_origin
        + 2 * same_type
        + (wanted.seq == found.seq)
    )
    if wanted.text == found.text:
        points += 6
    elif wanted.text and found.text and (wanted.text[:8] in found.text or found.text[:8] in wanted.text):
        points += 3
    elif expectation.text is None:
        points += 2
    if points < _LEAST_LIKENESS:
        return 0
    plausible = same_agent and same_origin and same_type
    # A line that only a *should* asks for must not take another record's, and be blamed for a *must* instead.
    need = min(expectation.need, OPTIONAL) if expectation.rule.level == "should" else expectation.need
    return points + (_NEED_BONUS[need] if plausible else need)


def _aligned(
    expectations: Sequence[Expectation], lines: Sequence[Line], wanted: list[_Traits], found: list[_Traits]
) -> _Steps:
    """The best alignment of a window at a time, of which the first half is kept."""
    steps: _Steps = []
    i = j = 0
    while i < len(wanted) and j < len(found):
        if expectations[i].need is REQUIRED and wanted[i] == found[j]:
            steps.append((i, j))
            i, j = i + 1, j + 1
            continue
        rows, columns = range(i, min(i + _WINDOW, len(wanted))), range(j, min(j + _WINDOW, len(found)))
        likeness = [
            [_likeness(expectations[r], lines[c], wanted[r], found[c]) for c in columns] for r in rows
        ]
        whole = rows.stop == len(wanted) and columns.stop == len(found)
        for takes_record, takes_line in _best_moves(likeness)[: None if whole else _WINDOW // 2]:
            steps.append((i if takes_record else -1, j if takes_line else -1))
            i, j = i + takes_record, j + takes_line
    return [*steps, *((r, -1) for r in range(i, len(wanted))), *((-1, c) for c in range(j, len(found)))]


def _best_moves(likeness: list[list[int]]) -> list[tuple[bool, bool]]:
    height, width = len(likeness), len(likeness[0])
    best = [[0] * (width + 1) for _ in range(height + 1)]
    for r in reversed(range(height)):
        for c in reversed(range(width)):
            best[r][c] = max(best[r + 1][c], best[r][c + 1], best[r + 1][c + 1] + likeness[r][c])
    moves, r, c = [], 0, 0
    while r < height and c < width:
        if likeness[r][c] and best[r][c] == best[r + 1][c + 1] + likeness[r][c]:
            move = True, True
        else:
            move = (True, False) if best[r][c] == best[r + 1][c] else (False, True)
        moves.append(move)
        r, c = r + move[0], c + move[1]
    return moves


def _shuffled(needs: list[Need], wanted: list[_Traits], found: list[_Traits]) -> _Steps | None:
    """The right lines in the wrong order, if that is all that is wrong."""
    waiting: dict[object, list[int]] = {}
    for j, traits in enumerate(found):
        waiting.setdefault(traits[:3], []).append(j)
    chosen = {}
    for i in sorted(range(len(needs)), key=lambda i: -needs[i]):
        if needs[i] is not FORBIDDEN and (alike := waiting.get(wanted[i][:3])):
            chosen[i] = min(alike[:_WINDOW], key=lambda j: found[j].seq != wanted[i].seq)
            alike.remove(chosen[i])
        elif needs[i] is REQUIRED:
            return None
    return [(i, chosen.get(i, -1)) for i in range(len(needs))] if len(chosen) == len(found) else None
