"""One step in words: what the spec asked for, what was answered, and what changed."""

from collections.abc import Iterator
from typing import NamedTuple

from buscheck.explaining.watching import Moment
from busspec import harness, wording
from busspec.rules import Rule
from busspec.text import one_line, shown
from busspec.wording import Change

WIDTH = 110
FEW = 6
"""Changes. A state holds each file beside what it means, so there are often many more."""
FEW_LINES = 3
ENDLESS = 10**9


class Demand(NamedTuple):
    """All that one rule asked of a step."""

    rule: Rule
    words: str
    held: bool


def title(moment: Moment) -> str:
    return moment.words or shown(moment.step)


def demands(moment: Moment) -> list[Demand]:
    found = []
    for rule in dict.fromkeys(each.rule for each in moment.verdicts):
        own = [each for each in moment.verdicts if each.rule == rule]
        broken = [each for each in own if not each.held]
        words = dict.fromkeys(filter(None, map(wording.of_verdict, broken or own)))
        found.append(Demand(rule, moment.tidy("; ".join(words)), not broken))
    return found


def is_routine(demand: Demand) -> bool:
    """That the target answered at all goes without saying."""
    return demand.held and demand.rule == harness.answers(demand.rule.profile)


def freedoms(moment: Moment) -> list[str]:
    """The choices that no *must* settles."""
    said = (
        f"{wording.of_part(clause.part)}: {wording.of_choice(clause.values, old)}"
        for clause, old in moment.freedoms
    )
    return [moment.tidy(each) for each in dict.fromkeys(said)]


def answers(moment: Moment, *, whole: bool = False) -> list[str]:
    """Unless `whole`, the first that says something: the others are mostly the suite's own looks at the state."""
    telling, told = [(op, reply) for op, reply in moment.replies if reply.fields.keys() - {"id", "ok"}], []
    for op, reply in moment.replies if whole else (telling or moment.replies)[:1]:
        fields = {name: each for name, each in reply.fields.items() if name not in ("id", "ok")}
        words = f"ok {shown(fields, ENDLESS) if fields else ''}" if reply.ok else str(reply)
        told.append(cut(moment.tidy(f"{op}: {words}".rstrip()), ENDLESS if whole else WIDTH))
    return told


def changes(moment: Moment, *, whole: bool = False) -> list[str]:
    """Unless `whole`, the few that are easiest to read, and the names of the parts that have the others."""
    found = _changes(moment)
    written = [each for each in found if each.lines][:1]
    plain = (each for each in found if each.part[0] == found[0].part[0] or _is_short(each, moment))
    chosen = found if whole else [*written, *(each for each in plain if not each.lines)][:FEW]
    rest = dict.fromkeys(str(each.part[0]) for each in found if not whole and each not in chosen)
    lines = [line for each in chosen for line in _told(each, moment, whole=whole)]
    return lines + [f"and more in {', '.join(rest)}"] * bool(rest)


def outcome(moment: Moment, *, by_its_answer: bool = False) -> list[str]:
    """In short: the lines that were written, or else a refusal, or else what changed, or else the answer."""
    found = _changes(moment)
    if written := [each for each in found if each.lines]:
        return list(_told(written[0], moment, whole=False))
    if by_its_answer or not found or any(not reply.ok for _, reply in moment.replies[:1]):
        return answers(moment)
    own = [each for each in found if each.part[0] == found[0].part[0] or _is_short(each, moment)]
    return [line for each in own[:FEW_LINES] for line in _told(each, moment, whole=False)]


def _changes(moment: Moment) -> list[Change]:
    return list(wording.changes(moment.before, moment.after)) if moment.before is not None else []


def _is_short(change: Change, moment: Moment) -> bool:
    return len(moment.tidy(str(change))) < WIDTH * 2 // 3


def _told(change: Change, moment: Moment, *, whole: bool) -> Iterator[str]:
    yield cut(moment.tidy(str(change)), ENDLESS if whole else WIDTH)
    for line in change.lines if whole else change.lines[-FEW_LINES:]:
        yield f"  {cut(moment.tidy(line), ENDLESS if whole else 4 * WIDTH)}"


def cut(text: str, limit: int) -> str:
    return one_line(text if len(text) <= limit else f"{text[: limit - 3]}...", ENDLESS)
