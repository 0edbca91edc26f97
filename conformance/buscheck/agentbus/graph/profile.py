"""The `graph` profile."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from buscheck.agentbus.graph import damaging, scenarios, stepped, validation
from buscheck.agentbus.graph.defining import DefinitionModel
from buscheck.agentbus.graph.model import GraphModel
from buscheck.engine.outcome import Step
from buscheck.engine.profile import Check, Profile, Validator, rules_in, scripted
from busspec.agentbus import graph
from busspec.agentbus.graph import record
from busspec.rules import Rule

if TYPE_CHECKING:
    from buscheck.engine.explorer import Explorer

RULES = [rule for rule in rules_in(graph) if rule not in stepped.RULES]


def _rules(globs: str) -> list[Rule]:
    return [rule for rule in RULES if any(fnmatchcase(rule.id, f"graph.{glob}") for glob in globs.split())]


def _scenario(name: str, globs: str, *trials: Sequence[Step]) -> Check:
    return scripted(f"graph.model.{name}", GraphModel, _rules(globs), *trials)


def _search_definitions(explorer: "Explorer") -> None:
    from buscheck.agentbus.graph import moves

    explorer.play(scenarios.LIMITS)
    explorer.play(scenarios.LONG_TEXTS)
    explorer.search(moves.DEFINITIONS, explorer.budget(2, 8, 200), 10)


def _search_lives(explorer: "Explorer") -> None:
    from buscheck.agentbus.graph import moves

    trials = explorer.budget(2, 10, 150)
    graphs, lives = explorer.generate(moves.GRAPHS, trials, 1), explorer.generate(moves.LIFE, trials, 14)
    ending = moves.ENDING + [scenarios.RELEASE] * explorer.budget(0, 1, 1)
    for first, rest in zip(graphs, lives, strict=True):
        explorer.play([*first, *rest, *ending])


_OF_DEFINITIONS = _rules("definition.*")
_OF_LIVES = [rule for rule in RULES if rule not in [*_OF_DEFINITIONS, record.DAMAGED]]

PROFILE = Profile(
    "graph",
    rules_in(graph),
    [
        *stepped.CHECKS,
        scripted("graph.vectors.definitions", DefinitionModel, _OF_DEFINITIONS, *scenarios.vectors()),
        Check("graph.model.definitions", DefinitionModel, _OF_DEFINITIONS, _search_definitions),
        scripted("graph.model.damage", damaging.DamageModel, [record.DAMAGED], damaging.STEPS),
        _scenario(
            "naming",
            "completion.counts dispatch.starts dispatch.wave record.s* state.frontier",
            scenarios.NAMING,
        ),
        _scenario(
            "approval",
            "harness.* record.s* record.journaled restart.* checkout.* release.* completion.counts"
            " dispatch.starts dispatch.isolated integrate.whole integrate.separate review.approves review.only"
            " review.needs-aggregate review.announced cleanup.removes cleanup.noted",
            scenarios.APPROVAL,
        ),
        _scenario(
            "diamond",
            "state.* dispatch.inherits dispatch.wave integrate.clean integrate.exact integrate.idempotent"
            " integrate.whole review.final",
            scenarios.DIAMOND,
        ),
        _scenario(
            "slots", "state.* record.unique dispatch.bound dispatch.ready dispatch.fails", scenarios.SLOTS
        ),
        _scenario("rounds", "dispatch.orders completion.round", scenarios.ROUNDS),
        _scenario("watch", "dispatch.watches", scenarios.WATCH),
        _scenario(
            "verification",
            "completion.exists completion.own-* completion.counts integrate.verified integrate.finished",
            scenarios.UNVERIFIED,
            scenarios.NOT_ITS_WORK,
        ),
        _scenario(
            "conflict",
            "checkout.integrate integrate.whole integrate.conflict integrate.usable integrate.again review.untouched",
            scenarios.CONFLICT,
        ),
        _scenario(
            "rework",
            "resume.rework integrate.again review.returns review.only review.untouched review.current",
            scenarios.REWORK,
        ),
        _scenario("decisions", "review.history", scenarios.TWO_DECISIONS),
        _scenario("stopping", "stop.* resume.dispatchable cleanup.* checkout.others", scenarios.STOPPING),
        *(
            Check(f"graph.model.generated-{part}", GraphModel, _OF_LIVES, _search_lives)
            for part in (1, 2, 3, 4)
        ),
    ],
    Validator(validation.recognises, validation.findings),
)
