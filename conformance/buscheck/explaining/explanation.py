"""All that is shown of one rule, at a terminal or on a page."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from buscheck.engine import catalog
from buscheck.engine.plan import aims
from buscheck.errors import NoVerdict
from buscheck.explaining import examples, places, telling
from buscheck.explaining.examples import Example
from buscheck.explaining.places import Chapter, Excerpt
from busspec.rules import Rule

SHORTENING_SECONDS = 3
ALL_SHORTENING_SECONDS = 15
MOST_EXCERPTS = 3
MOST_EVENTS = 16


class Explanation(NamedTuple):
    rule: Rule
    declared: tuple[Chapter, int]
    kinds: list[str]
    """Those of the checks that are aimed at it."""
    followers: list[str]
    """The rules that follow from it."""
    excerpts: list[Excerpt]
    elsewhere: list[Excerpt]
    """Those that there is room only to name."""
    example: Example | None
    why_not: str = ""
    """Why there is no example."""

    @property
    def told(self) -> dict[str, Any]:
        """The example in the shape of a failure, as reports and replay files hold one."""
        assert self.example
        last = self.example.moments[-1]
        (demand,) = (each for each in telling.demands(last) if each.rule == self.rule)
        observed = "" if last.timeline else "\n".join(telling.outcome(last, by_its_answer=not demand.words))
        words = {"expected": telling.cut(demand.words, 300), "observed": observed}
        return {
            "rule": self.rule.id,
            "model": self.example.model,
            "steps": self.example.steps,
            "story": [telling.cut(telling.title(each), 300) for each in self.example.moments],
            **{name: each for name, each in words.items() if each},
            "timeline": _abridged(last.timeline),
        }


def _abridged(timeline: list[list[str]]) -> list[list[str]]:
    half = MOST_EVENTS // 2
    if len(timeline) <= MOST_EVENTS + 1:
        return timeline
    return [*timeline[:half], ["", f"... {len(timeline) - MOST_EVENTS} more ..."], *timeline[-half:]]


def explain(rules: Sequence[str]) -> dict[str, Explanation]:
    """The examples are made on the reference. Each rule gets one, and only their shortening is timed."""
    found: dict[str, Example | str] = dict.fromkeys(rules, "")
    try:
        with examples.REFERENCE.connect() as connection:
            found |= examples.find(rules, connection)
            deadline = time.monotonic() + ALL_SHORTENING_SECONDS
            long = [each for each in found.values() if isinstance(each, Example)]
            for done, example in enumerate(long):
                share = min(SHORTENING_SECONDS, (deadline - time.monotonic()) / (len(long) - done))
                found[example.rule] = examples.shortened(example, connection, time.monotonic() + share)
    except NoVerdict as trouble:
        found |= {rule: str(trouble) for rule, each in found.items() if isinstance(each, str)}
    return {rule: of(catalog.rules()[rule], example) for rule, example in found.items()}


def of(rule: Rule, found: Example | str) -> Explanation:
    example, why_not = (None, found) if isinstance(found, str) else (found, "")
    excerpts = places.excerpts(rule, example.moments[-1].lines.get(rule.id) if example else None)
    return Explanation(
        rule,
        places.declaration(rule),
        list(dict.fromkeys(check.kind for check in catalog.checks().values() if rule.id in aims(check))),
        [each.id for each in catalog.rules().values() if rule.id in each.follows],
        excerpts[:MOST_EXCERPTS],
        excerpts[MOST_EXCERPTS:],
        example,
        why_not,
    )
