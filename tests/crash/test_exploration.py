"""Every crash point and every interleaving of two queue operations, through the reference's disk module."""

import os
from itertools import combinations_with_replacement

import pytest

from buscheck.agentbus.queue import crashes
from buscheck.agentbus.queue.crashes import (
    ADD,
    BUS,
    COMPLETE,
    EXPIRED,
    KEYED,
    RECOVER,
    SEND,
    STATE,
    STATUS,
    WAIT,
)
from buscheck.agentbus.queue.crashes.driver import SteppedDriver
from buscheck.engine.trial import Trial
from buscheck.stepping import faults
from busref.agentbus import locks
from tests.crash import in_process
from tests.crash.in_process import Thread
from tests.crash.queue_faults import no_guard

# Stopping at each read as well takes many times as long.
READS_EVERYWHERE = bool(os.environ.get("BUSSPEC_EXPLORE_READS"))

OPERATIONS = {"send": SEND, "keyed": KEYED, "wait": WAIT, "complete": COMPLETE, "recover": RECOVER}
OPERATIONS |= {"state": STATE, "add": ADD, "status": STATUS}
BUSY = [BUS, {**EXPIRED, "key": "k", "recorded": False}, crashes.WAITING]

PAIRS = {
    **{
        f"{a}-{b}": (BUSY, OPERATIONS[a], OPERATIONS[b])
        for a, b in combinations_with_replacement(OPERATIONS, 2)
    },
    **{
        f"{name}-{index}": pair[:3]
        for name, (_, pairs) in crashes.PAIRS.items()
        for index, pair in enumerate(pairs)
        if RECOVER not in pair or READS_EVERYWHERE  # `recover` meets each operation above
    },
}


def is_worth_a_stop(scope, call):
    """Scratch files are private, and making a directory of the layout commutes with everything."""
    matters = call.kind == "read" or (
        scope.is_shared(call) and (call.kind != "mkdir" or "/locks/" in call.path)
    )
    return matters and scope.is_step(call)


def explore(monkeypatch, before, one, other):
    connection = in_process.install(monkeypatch, mortal=False)
    monkeypatch.setattr(Thread, "stops_at", staticmethod(is_worth_a_stop))
    monkeypatch.setattr(Thread, "stops_at_reads", READS_EVERYWHERE)
    step = {"op": "race", "processes": [[one], [other]]}
    return in_process.every_interleaving(connection, SteppedDriver, before, step)


@pytest.mark.parametrize("pair", PAIRS)
def test_every_interleaving_keeps_the_rules(monkeypatch, record_property, pair):
    count = 0
    for trial in explore(monkeypatch, *PAIRS[pair]):
        assert trial.outcome.failures == {}
        assert trial.outcome.counts["queue.race.undisturbed"] == 2
        count += 1
    assert count > 1
    record_property("interleavings", count)


def test_the_search_finds_a_takeover_that_needs_two_pauses(monkeypatch):
    monkeypatch.setattr(locks, "_guard", no_guard)
    trials = explore(monkeypatch, [BUS, {"op": "lock", "lock": "dedupe"}], KEYED, KEYED)
    assert any("queue.dedupe.race" in trial.outcome.failures for trial in trials)


@pytest.mark.parametrize("how", [faults.KILL, *faults.ERRORS])
@pytest.mark.parametrize("group", crashes.CASES)
def test_every_crash_point_keeps_the_rules(monkeypatch, group, how):
    connection = in_process.install(monkeypatch, mortal=True)
    for before, request in crashes.CASES[group]:
        counted = Trial(connection, SteppedDriver).play([*before, {**request, "op": faults.COUNT}])
        assert counted.driver.calls
        for at in range(len(counted.driver.calls)):
            trial = Trial(connection, SteppedDriver).play([*before, {**request, "op": how, "at": at}])
            assert trial.outcome.failures == {}
            assert "queue.crash.harmless" in trial.outcome.counts
