"""No command hands git's repository variables to git or to an agent."""

import os
from pathlib import Path

import pytest

from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import eventually
from buscheck.agentbus.workspace import git
from busref.agentbus import Bus
from busref.agentbus.task.tasks import Tasks
from busspec.agentbus.environment import REPOSITORY_VARIABLES
from tests.graph.test_reference import ID, Project
from tests.support import command


def test_the_list_has_the_variables_that_git_calls_local():
    assert set(git(Path(os.sep), "rev-parse", "--local-env-vars").split()) - REPOSITORY_VARIABLES == {
        "GIT_CONFIG_COUNT"
    }


@pytest.mark.parametrize(
    "words",
    [
        f"task graph-run --id {ID} --until-done",
        "task dispatch --id task-one",
        "session open --agent teller",
        "launch --agent teller --once --prompt Go",
    ],
)
def test_an_agent_and_git_get_none_of_them(words, tmp_path):
    project, other, told = Project(tmp_path / "project"), Project(tmp_path / "other"), tmp_path / "told"
    script = f'env > "{told}.new" && mv "{told}.new" "{told}"'
    Bus(project.root).add_agent("teller", "generic-cli", command="sh", args=["-c", script])
    given = project.definition(a="")
    given["subtasks"][0]["implementer"] = "teller"
    project.graphs.create(given)
    Tasks(project.root).create("One", task_id="task-one", spec="Do it.", implementer="teller")
    before = workspace.snapshot(other.root)
    variables = dict.fromkeys(REPOSITORY_VARIABLES, str(other.root / ".git")) | {
        "GIT_AUTHOR_DATE": "@1 +0000"
    }
    settings = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "core.worktree",
        "GIT_CONFIG_VALUE_0": str(other.root),
    }
    done = command("busref", *words.split(), cwd=project.root, env=os.environ | variables | settings)
    assert eventually(told.exists, 30), done.stderr
    names = {line.partition("=")[0] for line in told.read_text().splitlines()}
    assert names & {*variables, *settings} == {*settings}
    assert workspace.snapshot(other.root) == before
