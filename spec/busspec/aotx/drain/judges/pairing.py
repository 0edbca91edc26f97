"""Which line came from which record.

A line does not name its record, and a drain under test may have left lines out, added some or got any
field wrong. So the two sequences are aligned by likeness, as a diff is. An alignment in which every required
record has a plausible line beats any other, so a correct drain is never blamed for an unlucky pairing.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from operator import ne

from busspec.aotx.drain import journal
from busspec.aotx.drain.judges.bodies import fields_of
from busspec.aotx.drain.judges.busfile import Line
from busspec.aotx.drain.judges.expectations import FORBIDDEN, OPTIONAL, REQUIRED, Expectation, Need

Pair = tuple[Expectation | None, Line | None]

_Steps = list[tuple[int, int]]
"""The index of a record and of its line. -1 stands for none."""

_WINDOW = 64
_LEAST_LIKENESS = 6
_NEED_BONUS = (0, 10, 30)
_boot_name = lru_cache(maxsize=1)(journal.boot_name)


_Traits = tuple[object, str | None, tuple[int, str]]
"""The writer's name, the first line of the text, and the tick and boot."""


def pair(
    expectations: Sequence[Expectation],
    lines: Sequence[Line],
    *,
    in_haste: bool = False,
    goes_on: bool = False,
) -> tuple[list[Pair], list[Line]]:
    """Every record and every line once, the records in order; and the lines that came too early.

    `in_haste` weighs only the pairs that are in doubt. With `goes_on`, the last lines may be of later records.
    """
    if not lines or not expectations:
        return [*((each, None) for each in expectations), *((None, line) for line in lines)], []
    if in_haste and (pairs := _by_count(expectations, lines, goes_on)):
        return pairs, []
    wanted, found = list(map(_of_record, expectations)), list(map(_of_line, lines))
    needs = [each.need for each in expectations]
    early = []
    if not (steps := _plain(needs, wanted, found, goes_on)):
        steps = _plain(needs, [each[:2] for each in wanted], [each[:2] for each in found])
        steps = steps or (_anchored if in_haste else _aligned)(expectations, lines, wanted, found)
        if any(j >= 0 and (i < 0 or wanted[i] != found[j]) for i, j in steps):
            steps = _shuffled(expectations, lines, wanted, found) or steps
        early = [lines[j] for previous, j in pairwise(j for _, j in steps if j >= 0) if j < previous]
    return [(None if i < 0 else expectations[i], None if j < 0 else lines[j]) for i, j in steps], early


def _by_count(expectations: Sequence[Expectation], lines: Sequence[Line], goes_on: bool) -> list[Pair] | None:
    """Each line in turn has the writer, tick and count of a message that is promised one.

    Where lines are missing, the rest may have been renumbered and only seem to fit, so their texts have to agree too.
    """
    pairs: list[Pair] = []
    rest, are_missing = iter(lines), False
    line = next(rest, None)
    for each in expectations:
        if each.need is FORBIDDEN:
            pairs.append((each, None))
        elif not (each.is_promised and (message := each.message)):
            return None
        elif (
            line
            and line.seq == message.writer_seq
            and line.agent == each.name
            and line.tick == each.record.tick
        ):
            pairs.append((each, line))
            line = next(rest, None)
        else:
            pairs.append((each, None))
            are_missing = True
    if line:
        return (
            None if are_missing or not goes_on else [*pairs, (None, line), *((None, line) for line in rest)]
        )
    if are_missing and any(
        _of_record(each)[1] != _leading_text(line.body) for each, line in pairs if each and line
    ):
        return None
    return pairs


def _of_record(expectation: Expectation) -> _Traits:
    record, text = expectation.record, expectation.text
    if text is not None:
        text = text.partition("\n")[0].encode("utf-8", "replace").decode()
    elif expectation.content:
        text = _leading_text(fields_of(expectation.content))
    return expectation.name, text, (record.tick, _boot_name(record.boot))


def _of_line(line: Line) -> _Traits:
    return line.agent, _leading_text(line.body), (line.tick, line.boot)


def _keeps_its_count(expectation: Expectation, line: Line) -> bool:
    return line.seq == (expectation.message.writer_seq if expectation.message else 0)


def _leading_text(body: dict[str, object]) -> str:
    for key in ("text", "claim", "basis", "path", "consumed"):
        if key in body:
            return str(body[key]).partition("\n")[0]
    return ""


def _plain(
    needs: list[Need], wanted: Sequence[object], found: Sequence[object], goes_on: bool = False
) -> _Steps | None:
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
    return steps + [(-1, c) for c in range(j, len(found))] if goes_on or j == len(found) else None


def _likeness(expectation: Expectation, line: Line, wanted: _Traits, found: _Traits) -> int:
    (name, text, origin), (agent, said, stated_origin) = wanted, found
    same_agent, same_origin = name in (agent, None), origin == stated_origin
    same_type = str(line.value.get("type")) in expectation.types
    points = (
        2 * same_agent
        + (name == agent)
        + 4 * same_origin
        + 2 * same_type
        + _keeps_its_count(expectation, line)
    )
    if text == said:
        points += 6
    elif text and said and (text[:8] in said or said[:8] in text):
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
        if (
            expectations[i].need is REQUIRED
            and wanted[i] == found[j]
            and _keeps_its_count(expectations[i], lines[j])
        ):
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


def _anchored(
    expectations: Sequence[Expectation], lines: Sequence[Line], wanted: list[_Traits], found: list[_Traits]
) -> _Steps:
    """A line that looks like just one record is that record's. Only what lies between such lines is aligned."""
    times = Counter(wanted) + Counter(found)
    index = {traits: j for j, traits in enumerate(found)}
    anchors = [
        (i, index[traits]) for i, traits in enumerate(wanted) if times[traits] == 2 and traits in index
    ]
    if any(later[1] < earlier[1] for earlier, later in pairwise(anchors)):
        return _shuffled(expectations, lines, wanted, found) or _aligned(expectations, lines, wanted, found)
    steps: _Steps = []
    for (top, left), (bottom, right) in pairwise([(-1, -1), *anchors, (len(wanted), len(found))]):
        if bottom - top > 1 or right - left > 1:
            rows, columns = slice(top + 1, bottom), slice(left + 1, right)
            between = expectations[rows], lines[columns], wanted[rows], found[columns]
            for i, j in _one_for_one(*between) or _aligned(*between):
                steps.append((i if i < 0 else i + rows.start, j if j < 0 else j + columns.start))
        steps.append((bottom, right))
    return steps[:-1]


def _one_for_one(
    expectations: Sequence[Expectation], lines: Sequence[Line], wanted: list[_Traits], found: list[_Traits]
) -> _Steps | None:
    """As many lines as records that may give one, and no line with more than one trait wrong."""
    writing = [i for i, each in enumerate(expectations) if each.need is not FORBIDDEN]
    if len(writing) != len(lines):
        return None
    if any(sum(map(ne, wanted[i], traits)) > 1 for i, traits in zip(writing, found, strict=True)):
        return None
    chosen = {i: j for j, i in enumerate(writing)}
    return [(i, chosen.get(i, -1)) for i in range(len(wanted))]


def _shuffled(
    expectations: Sequence[Expectation], lines: Sequence[Line], wanted: list[_Traits], found: list[_Traits]
) -> _Steps | None:
    """The right lines in the wrong order, if that is all that is wrong."""
    if not set(wanted).issuperset(found):
        return None
    waiting: dict[_Traits, list[int]] = {}
    for j, traits in enumerate(found):
        waiting.setdefault(traits, []).append(j)
    chosen = {}
    for i, each in sorted(enumerate(expectations), key=lambda entry: -entry[1].need):
        if each.need is not FORBIDDEN and (alike := waiting.get(wanted[i])):
            chosen[i] = next((j for j in alike[:_WINDOW] if _keeps_its_count(each, lines[j])), alike[0])
            alike.remove(chosen[i])
        elif each.need is REQUIRED:
            return None
    return [(i, chosen.get(i, -1)) for i in range(len(wanted))] if len(chosen) == len(found) else None
