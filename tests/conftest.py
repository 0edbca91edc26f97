import gc
import os
import signal
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from buscheck.agentbus.fake_agent import FakeAgents
from buscheck.stepping import gate

pytest.register_assert_rewrite("tests.support", "tests.crash.support")
ROOT = Path(__file__).parent.parent

gc.set_threshold(50_000)  # as `buscheck run` does

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Planted faults are imported by child processes, from any directory.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))

# `nohup` and `&` have these ignored. Children would inherit that, though not a handler, and tests signal them.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def git_repository(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    return (tmp_path / "repo").resolve()


@pytest.fixture
def slow_agents(monkeypatch):
    """The suite's agent takes as long to start as on an overloaded machine."""
    real = FakeAgents.install

    def install(*args, **named):
        path = real(*args, **named)
        path.write_text(path.read_text().replace("\nexec ", "\nsleep 0.5\nexec "))
        return path

    monkeypatch.setattr(FakeAgents, "install", install)


@pytest.fixture
def upstream_bus():
    """The words that run coordinate-agents' agent-bus.mjs."""
    if not (checkout := os.environ.get("BUSSPEC_COORDINATE_AGENTS")):
        pytest.skip("set BUSSPEC_COORDINATE_AGENTS to a checkout of hogancv/coordinate-agents at f15fd3d")
    return ["node", f"{checkout}/skills/coordinate-agents/scripts/agent-bus.mjs"]


@pytest.fixture
def controller():
    if reason := gate.unavailable():
        pytest.skip(reason)
