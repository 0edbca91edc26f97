"""The checks of the `device` profile."""

from buscheck.aotx.device import batches, kit, scenarios, steps
from buscheck.aotx.device.model import DeviceModel
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check, Profile, rules_in, scripted
from buscheck.targets.connection import Connection
from busspec.aotx import device
from busspec.aotx.device import append as spec
from busspec.rules import Rule

RULES = rules_in(device)
ONE_THREAD = [rule for rule in RULES if rule not in batches.RULES]


def _about(*topics: str) -> list[Rule]:
    return [rule for rule in RULES if rule.id.split(".")[1] in topics]


def _vectors(explorer: Explorer) -> None:
    for trial in scenarios.vectors():
        explorer.play(trial)


def _long_run(explorer: Explorer) -> None:
    explorer.play(scenarios.long_run(explorer.budget(3, 260, 65_540)))


def _random_appends(explorer: Explorer) -> None:
    from buscheck.aotx.device import moves

    for trial in explorer.generate(moves.APPENDS, explorer.budget(8, 80, 1600), 25):
        explorer.play([*trial, steps.DRAIN])


def _batches(explorer: Explorer) -> None:
    from buscheck.aotx.device import moves

    for trial in scenarios.BATCHES:
        explorer.play(trial)
    explorer.search(moves.BATCHES, explorer.budget(4, 40, 800), 6)


def _lacks_batches(connection: Connection) -> str | None:
    return None if "batch" in connection.hello.capabilities else "the target lacks the `batch` capability"


_VECTOR_RULES = {case["rule"] for case in scenarios.CASES}

PROFILE = Profile(
    "device",
    RULES,
    [
        Check("device.vectors.append", DeviceModel, [r for r in RULES if r.id in _VECTOR_RULES], _vectors),
        scripted("device.model.writers", DeviceModel, _about("writer", "refusal"), *scenarios.WRITERS),
        scripted(
            "device.model.kinds", DeviceModel, _about("kind", "provenance", "refusal"), *scenarios.KINDS
        ),
        scripted("device.model.counts", DeviceModel, _about("count", "seq", "refusal"), *scenarios.COUNTS),
        scripted("device.model.texts", DeviceModel, _about("text"), *scenarios.TEXTS),
        scripted("device.model.records", DeviceModel, _about("record"), *scenarios.RECORDS),
        scripted("device.model.drain", DeviceModel, [spec.DRAIN_LINES], *scenarios.END_TO_END),
        Check("device.model.long-run", DeviceModel, [spec.COUNT_NEXT, spec.SEQ_RISING], _long_run),
        Check("device.model.random", DeviceModel, ONE_THREAD, _random_appends),
        Check("device.race.batches", DeviceModel, batches.RULES, _batches, _lacks_batches),
    ],
    export=kit.export,
)
