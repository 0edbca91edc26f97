"""The step in which a Task is dispatched from a git hook of another repository."""

from pathlib import Path
from typing import TYPE_CHECKING

from buscheck.agentbus import git_hooks, workspace
from buscheck.agentbus.fake_agent import Run
from buscheck.agentbus.task.driver import steps
from buscheck.agentbus.workspace import git
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.task import hooks, record

if TYPE_CHECKING:
    from buscheck.agentbus.task.driver import TaskDriver


def from_a_hook(driver: "TaskDriver", step: steps.FromAHook) -> None:
    trial, project = driver.trial, driver.project
    if reason := git_hooks.obstacle(trial):
        trial.skip(reason, hooks.RUNTIME, hooks.AGENT)
        raise NotApplicable
    if driver.task(step.task)["status"] not in record.UNSTARTED or project.agents.runs():
        raise NotApplicable
    other = workspace.new_repository(trial.root / "other")
    before = workspace.snapshot(other)
    trial.say(f"from a git hook of another repository, dispatch {step.task}")
    hurry = {"wait_ms": 0} if "dispatch-wait" in driver.state.capabilities else {}
    reply = git_hooks.started_from(trial, other / ".git")("task.dispatch", {"task": step.task, **hurry})
    trial.judge(hooks.dispatch(_changes(other, before)))
    if reply.ok and project.agents.wait(project.agents.runs):
        _commit(driver, project.agents.runs()[-1], other)
    else:
        trial.skip("the target starts no agent from a git hook", hooks.AGENT)
    raise Derailed


def _commit(driver: "TaskDriver", run: Run, other: Path) -> None:
    root = driver.project.root
    before, head = workspace.snapshot(other), git(root, "rev-parse", "HEAD")
    driver.trial.say("to an agent that commits")
    driver.project.agents.order(run, {"do": "commit"})
    driver.trial.judge(hooks.agent_commits(_changes(other, before), git(root, "rev-parse", "HEAD") != head))


def _changes(repository: Path, before: workspace.Snapshot) -> list[str]:
    """Objects come last, since they tell a reader least."""
    paths = {path for path, _ in before.files.items() ^ workspace.snapshot(repository).files.items()}
    return sorted(paths, key=lambda path: ("/objects/" in path, path))


STEPS = performed_by(from_a_hook)
