"""The `drain` profile."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import busvectors
from buscheck.aotx.drain import scenarios, stepped, tails, validator
from buscheck.aotx.drain.model import DrainModel
from buscheck.aotx.drain.recordings import a_device_could_write, steps_of
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check, Profile, Validator, rules_in, scripted
from busspec.aotx import drain
from busspec.rules import Rule

if TYPE_CHECKING:
    from buscheck.engine.explorer import Explorer

RULES = [rule for rule in rules_in(drain) if rule not in stepped.RULES]


class RingModel(DrainModel):
    """The reference's harness has no ring, so these trials go to its command."""

    name = "drain.ring"
    wants = "ring"


def _rules(*globs: str) -> list[Rule]:
    return [rule for rule in RULES if any(fnmatchcase(rule.id, f"drain.{glob}") for glob in globs)]


def _scenario(name: str, globs: str, *trials: Sequence[Step]) -> Check:
    return scripted(f"drain.model.{name}", DrainModel, _rules(*globs.split()), *trials)


def _play_examples(explorer: "Explorer") -> None:
    # The other eight lines are written on the way to these two.
    for case in busvectors.load("drain/examples")["cases"]:
        if case["id"] in ("correction", "task-done"):
            explorer.play(steps_of(case))


def _play_recorded(explorer: "Explorer") -> None:
    cases = list(filter(a_device_could_write, busvectors.load("drain/recorded")["cases"]))
    if _starts_are_slow(explorer):
        cases = explorer.budget(explorer.random.sample(cases, 8), cases, cases)
    for case in cases:
        explorer.play(steps_of(case))


def _play_window(explorer: "Explorer") -> None:
    explorer.play(scenarios.WINDOW_EDGE)
    # With their ticks' commit records, 65,400 messages come within a hair of the window.
    explorer.play(scenarios.flooded_window(explorer.budget(2_100, 65_400, 65_400)))


def _search(explorer: "Explorer") -> None:
    from buscheck.aotx.drain.moves import MOVES

    trials = explorer.budget(2, 10, 100) if _starts_are_slow(explorer) else explorer.budget(8, 56, 800)
    for steps in explorer.generate(MOVES, trials, 40):
        explorer.play([*steps, scenarios.STOP])


def _starts_are_slow(explorer: "Explorer") -> bool:
    """On a real ring, each run is a new process."""
    return "ring" in explorer.connection.hello.capabilities


_OF_ANY_TRIAL = [
    rule for rule in RULES if rule not in _rules("segment.limit", "ring.layout", "crash.any-tail")
]
_EXAMPLED = _rules("line.bytes", "line.shape", "message.kind", "ref.resolved", "ref.correction")

PROFILE = Profile(
    "drain",
    rules_in(drain),
    [
        *stepped.CHECKS,
        _scenario(
            "kinds",
            "line.json line.shape line.no-extras line.writer line.origin line.order line.bytes message.* "
            "report.messages file.ended",
            scenarios.KINDS,
            scenarios.TEXTS,
        ),
        _scenario("refusals", "refuse.* seq.refusal report.refused", scenarios.REFUSALS),
        _scenario(
            "events", "derived.* console.* select.* segment.stored", scenarios.EVENTS, scenarios.SELECTIONS
        ),
        _scenario("references", "ref.[cgu]* ref.resolved ref.rank-target", scenarios.REFERENCES),
        Check("drain.model.window", DrainModel, _rules("ref.window"), _play_window),
        _scenario("numbers", "seq.* file.append-only file.torn-line", scenarios.NUMBERS, *scenarios.DAMAGE),
        _scenario(
            "time",
            "line.time line.lag file.daily file.local-date ref.same-file",
            scenarios.CLOCK,
            scenarios.MIDNIGHT,
        ),
        scripted(
            "drain.model.ring",
            RingModel,
            _rules("ring.*", "segment.[fkns]*", "report.gaps"),
            scenarios.PADS,
            scenarios.GAP,
            scenarios.LATE,
            scenarios.LAYOUT,
            *scenarios.INVALID,
        ),
        _scenario("full-segment", "segment.limit", scenarios.FULL_SEGMENT),
        Check("drain.model.tails", tails.Tails, _rules("crash.any-tail"), tails.play),
        Check("drain.vectors.examples", DrainModel, _EXAMPLED, _play_examples),
        Check("drain.vectors.recorded", DrainModel, _EXAMPLED, _play_recorded),
        *(Check(f"drain.model.search-{part}", DrainModel, _OF_ANY_TRIAL, _search) for part in (1, 2, 3, 4)),
    ],
    Validator(validator.recognises, validator.findings),
)
