"""Which line came from which record.

A line does not name its record, and a drain under test may have left lines out, added some or got any
field wrong. So the two sequences are aligned by likeness, as a diff is. An alignment in which every required
record has a plausible line beats any other, so a correct drain is never blamed for an unlucky pairing.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from buscheck.aotx.drain.busfile import Line, tick_of
from buscheck.aotx.drain.expectations import FORBIDDEN, REQUIRED, Expectation

Pair = tuple[Expectation | None, Line | None]

_WINDOW = 64
_LEAST_LIKENESS = 6
_NEED_BONUS = (0, 10, 30)


class _Traits(NamedTuple):
    agent: object
    origin: tuple[object, object]
    text: str | None
    seq: int


def pair(expectations: Sequence[Expectation], lines: Sequence[Line]) -> tuple[list[Pair], list[Line]]:
    """Every record and every line once, in order; and the lines that were paired out of order."""
    if not lines or not expectations:
        return [*((each, None) for each in expectations), *((None, line) for line in lines)], []
    wanted, found = list(map(_of_record, expectations)), list(map(_of_line, lines))
    steps = _plain(expectations, wanted, found)
    moved: list[Line] = []
    if steps is None:
        steps = _aligned(expectations, lines, wanted, found)
        steps, late = _reunite(steps, expectations, wanted, found)
        moved = [lines[index] for index in late]
    return [(None if i < 0 else expectations[i], None if j < 0 else lines[j]) for i, j in steps], moved


def _of_record(expectation: Expectation) -> _Traits:
    record, text = expectation.record, expectation.text
    if text is None and expectation.content:
        text = _leading_text(json.loads(f"{{{expectation.content.fields}}}"))
    elif text is not None:
        text = text.partition("\n")[0].encode(errors="replace").decode()
    seq = expectation.message.writer_seq if expectation.message else 0
    return _Traits(expectation.name, (record.tick, f"{record.boot:016x}"), text, seq)


def _of_line(line: Line) -> _Traits:
    body = line.value["body"]
    origin = tick_of(line), str(body.get("boot")).lower()
    return _Traits(line.value["agent"], origin, _leading_text(body), line.value["seq"])


def _leading_text(body: dict[str, object]) -> str:
    for key in ("text", "claim", "basis", "path", "consumed"):
        if key in body:
            return str(body[key]).partition("\n")[0]
    return ""


def _plain(
    expectations: Sequence[Expectation], wanted: list[_Traits], found: list[_Traits]
) -> list[tuple[int, int]] | None:
    """The usual case, in linear time: the lines are just those of the records that they look like."""
    present = {traits[:3] for traits in found}
    steps, j = [], 0
    for i, traits in enumerate(wanted):
        need = expectations[i].need
        if need is FORBIDDEN or (need is not REQUIRED and traits[:3] not in present):
            steps.append((i, -1))
        elif j < len(found) and traits[:3] == found[j][:3]:
            steps.append((i, j))
            j += 1
        else:
            return None
    return steps if j == len(found) else None


def _likeness(expectation: Expectation, line: Line, wanted: _Traits, found: _Traits) -> int:
    same_agent, same_origin = wanted.agent in (found.agent, None), wanted.origin == found.origin
    same_type = str(line.value.get("type")) in expectation.types
    points = 3 * same_agent + 4 * same_origin + 2 * same_type + (wanted.seq == found.seq)
    if wanted.text == found.text:
        points += 6
    elif wanted.text and found.text and (wanted.text[:8] in found.text or found.text[:8] in wanted.text):
        points += 3
    elif expectation.text is None:
        points += 2
    if points < _LEAST_LIKENESS:
        return 0
    plausible = same_agent and same_origin and same_type
    return points + (_NEED_BONUS[expectation.need] if plausible else expectation.need)


def _aligned(
    expectations: Sequence[Expectation], lines: Sequence[Line], wanted: list[_Traits], found: list[_Traits]
) -> list[tuple[int, int]]:
    """The best alignment of a window at a time, of which the first half is kept. -1 stands for none."""
    steps: list[tuple[int, int]] = []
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


def _reunite(
    steps: list[tuple[int, int]],
    expectations: Sequence[Expectation],
    wanted: list[_Traits],
    found: list[_Traits],
) -> tuple[list[tuple[int, int]], list[int]]:
    """Pair a record that was left without a line and a line that is just like it, but elsewhere."""
    strays: dict[object, list[int]] = {}
    for i, j in reversed(steps):
        if i < 0:
            strays.setdefault(found[j][:3], []).append(j)
    late = {}
    for i, j in steps:
        if j < 0 and expectations[i].need is not FORBIDDEN and (alike := strays.get(wanted[i][:3])):
            late[i] = alike.pop()
    taken = set(late.values())
    return [(i, late.get(i, j)) for i, j in steps if i >= 0 or j not in taken], sorted(taken)
