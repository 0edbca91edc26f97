"""An `open` or a dispatch that is cut short: what is allowed passes, and each planted fault is blamed and replays."""

import os
import tempfile

import pytest

from buscheck.stepping import gate
from tests.crash.support import blamed, outcome_of, replayed
from tests.session import crash_faults
from tests.support import ROOT

CHECK = "session.crash.open"


@pytest.fixture(autouse=True)
def sockets(monkeypatch):
    if reason := gate.unavailable():
        pytest.skip(reason)
    monkeypatch.chdir(ROOT)
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        monkeypatch.setenv("TMPDIR", directory)
        yield directory


def test_the_reference_passes_and_no_socket_stays(sockets):
    outcome = outcome_of(CHECK)
    assert not outcome.failures and set(crash_faults.FAULTS) <= set(outcome.counts)
    assert [name for name in os.listdir(sockets) if name.endswith(".sock")] == []


@pytest.mark.parametrize(
    ("rule", "fault"), [(rule, fault) for rule, named in crash_faults.FAULTS.items() for fault in named]
)
def test_a_planted_fault_is_blamed_and_replays(rule, fault):
    target = {"python": f"{crash_faults.__name__}:with_{fault}"}
    assert replayed(target, blamed(CHECK, target, rule, timeout=6), times=1, timeout=6) == 1


def test_a_dispatch_that_gives_its_host_no_key_can_give_its_order_once():
    """The second of the spec's two ways. The reference takes the first."""
    outcome = outcome_of("task.crash.dispatch", {"python": "tests.task.dispatch_faults:without_keys"})
    assert not outcome.failures and {"task.crash.dispatch", "task.crash.once"} <= set(outcome.counts)
