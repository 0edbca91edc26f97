import os

import pytest

from buscheck.agentbus.project import Project
from busref.agentbus import Tasks
from busref.agentbus.session import manager


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository whose agents codex, impl and other are all the suite's fake agent."""
    project = Project(tmp_path.resolve(), 60)
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    for name in ("HOME", "COORDINATE_AGENTS_HOME"):
        monkeypatch.setenv(name, str(project.home))
    monkeypatch.chdir(project.root)
    yield project
    # A test can end before its agent has started, and only the Session knows of that one.
    store = Tasks(project.root).store
    for session in manager.listing(store):
        manager.close(store, session["id"], graceful=False, timeout_ms=100)
    project.agents.end_all()


@pytest.fixture
def tasks(project):
    return Tasks(project.root)
