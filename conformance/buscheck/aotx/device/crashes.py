"""Races: many threads append at once. A device keeps nothing over a crash."""

from buscheck.aotx.device.driver import DeviceDriver
from buscheck.aotx.device.driver.steps import LAST_SLOT, LETTERS, PAST_LAST_SLOT, Append, Batch, Drain, Storm
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check
from buscheck.engine.typed_steps import script
from buscheck.targets.connection import Connection
from busspec.aotx.device import batch

_TEXT = LETTERS[:160].hex()
_MIXED = Batch([0, 1024, LAST_SLOT, 4, PAST_LAST_SLOT], 256, _TEXT, kind=1, provenance=2)


def _batches(explorer: Explorer) -> None:
    from buscheck.aotx.device.machine import BatchMachine
    from buscheck.engine.search import search

    explorer.play(script(Batch([1024], 2, _TEXT)))
    explorer.play(script(Batch([4], 2, _TEXT)))
    explorer.play(script(Append(), Batch([1024], 256, _TEXT), Append()))
    explorer.play(script(_MIXED, Append(0), Drain()))
    search(explorer, BatchMachine, explorer.budget(20, 200, 4000))
    _storms(explorer)


def _storms(explorer: Explorer) -> None:
    """A plain `++` loses an update only within nanoseconds of another, which threads that append once seldom are."""
    scale = explorer.budget(1, 4, 16)
    # Short ones first, since a wide race is both quick to show and slow to run.
    for times in (200, 20_000, *[8_000_000] * scale):
        for step in (Storm(4, 4, times), Storm(1024, 4, times // 100)):
            if not explorer.outcome.failures:
                explorer.play(script(step))


def _lacks_batches(connection: Connection) -> str | None:
    return None if "batch" in connection.hello.capabilities else "the target lacks the `batch` capability"


CHECKS = [Check("device.race.batches", DeviceDriver, batch.RULES, _batches, _lacks_batches)]
