"""`buscheck.play`: steps from a Python list, each with what the spec said of it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from buscheck.engine import replays
from buscheck.engine.plan import Plan
from buscheck.errors import NoVerdict, UsageError
from buscheck.explaining import by_hand, telling
from buscheck.explaining.watching import Moment, WatchedTrial
from buscheck.reports.steps import Narrator
from busspec.rules import Rule


@dataclass(frozen=True)
class Played:
    words: str
    """The step and its result. It is "" if the step made no sense in its state, and did nothing."""
    kept: tuple[Rule, ...] = field(repr=False)
    broken: tuple[Rule, ...] = field(repr=False)
    """The last step also has the rules that are judged once the steps are over."""
    state: Any = field(repr=False)
    """As it was observed afterwards."""
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text.rstrip()


def play(plan: Plan, steps: Iterable[Mapping[str, Any]]) -> list[Played]:
    listed = list(steps)
    if not all(isinstance(each, Mapping) and isinstance(each.get("op"), str) for each in listed):
        raise UsageError('each step has to be a mapping with an op, such as {"op": "send"}')
    stored = {"model": plan.profiles[0], "steps": json.loads(json.dumps(list(map(dict, listed))))}
    check = replays.as_check("file", replays.admit(stored, "the list"))
    narrator, played = Narrator(), list[Played]()

    def note(trial: WatchedTrial, moment: Moment) -> None:
        demands, text = telling.demands(moment), narrator.text(moment).plain
        kept, broken = (tuple(each.rule for each in demands if each.held is held) for held in (True, False))
        if moment.step:
            played.append(
                Played("" if moment.is_skipped else telling.title(moment), kept, broken, moment.after, text)
            )
        elif played:
            last = played.pop()
            broken = tuple(dict.fromkeys(last.broken + broken))
            kept = tuple(each for each in dict.fromkeys(last.kept + kept) if each not in broken)
            played.append(replace(last, kept=kept, broken=broken, state=moment.after, text=last.text + text))
        elif broken:
            raise NoVerdict(f"the target broke {broken[0].id} before the first step")

    with plan.connect() as connection:
        if hindrance := check.hindrance(connection):
            raise NoVerdict(hindrance)
        watcher = by_hand.Vetter(check, connection, plan, note)
        check.explore(watcher)
    is_doubtful = by_hand.withdraw_doubtful(watcher.outcome, check, plan)
    if (
        is_doubtful
        or len(played) < len(listed)
        or (watcher.outcome.unjudged and not watcher.outcome.failures)
    ):
        why = watcher.outcome.unjudged or f"the trial could not go on after step {len(played)}"
        raise NoVerdict("\n".join([why, *(str(each) for each in played if each.broken)]))
    return played
