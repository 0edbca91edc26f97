import json
import os
import shlex
import shutil

import pytest

from buscheck.agentbus.fake_agent import FakeAgents, eventually
from buscheck.agentbus.workspace import new_repository
from busref.agentbus import Bus
from busref.agentbus.session import executables, manager
from tests.support import command


class Project:
    def __init__(self, directory):
        self.root = new_repository(directory / "project")
        self.home = directory / "home"
        self.agents = FakeAgents(directory / "agents")
        self.bus = Bus(self.root)
        self.store = self.bus.store
        self.add("ann", str(self.agents.install("ann")))

    def add(self, agent, program, *args, adapter="generic-cli"):
        self.bus.add_agent(agent, adapter, command=program, args=list(args))

    def resolve(self, agent):
        return executables.resolve(self.store.root, self.bus.init(), agent)

    def open(self, agent="ann", prompt="", **more):
        return manager.open_session(self.store, self.resolve(agent), prompt, **more).session["id"]

    def run(self):
        """The fake agent's first run, once it has started."""
        assert self.agents.wait(self.agents.runs)
        return self.agents.runs()[0]

    def shows(self, session, text):
        return eventually(lambda: text in manager.read(self.store, session)["output"], 30)

    def ended(self, session):
        assert eventually(lambda: manager.status(self.store, session)["pid"] is None, 30)
        return manager.status(self.store, session)

    def busref(self, *words):
        return command("busref", *words, cwd=self.root)

    def envelope(self, *words):
        return json.loads(self.busref(*words, "--json").stdout)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("COORDINATE_AGENTS_HOME", str(tmp_path / "home"))
    made = Project(tmp_path.resolve())
    yield made
    for session in manager.listing(made.store):
        manager.close(made.store, session["id"], graceful=False, timeout_ms=100)
    made.agents.end_all()


@pytest.fixture
def upstream():
    checkout = os.environ.get("BUSSPEC_COORDINATE_AGENTS")
    if not (checkout and shutil.which("node") and os.path.isdir(f"{checkout}/node_modules/node-pty")):
        pytest.skip("needs node, and BUSSPEC_COORDINATE_AGENTS naming a checkout after `npm ci`")
    return {"agent-bus-mcp": shlex.join(["node", f"{checkout}/mcp/server.mjs", "--stdio"])}
