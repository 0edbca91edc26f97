"""Steps in a repository that uses more of git: hooks, submodules, and resets. Each is a trial's last."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from buscheck.agentbus import git_hooks, workspace
from buscheck.agentbus.graph.driver import agents, steps
from buscheck.agentbus.graph.driver.repository import ask_git
from buscheck.agentbus.workspace import git
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.graph import checkout, integration, recovery, review
from busspec.agentbus.graph.lifecycle import CREATED, READY, REVIEWING, SUCCEEDED
from busspec.agentbus.queue import layout
from busspec.harness import Reply

if TYPE_CHECKING:
    from buscheck.agentbus.graph.driver import GraphDriver

LIBRARY = "library"


def from_a_hook(driver: "GraphDriver", step: steps.FromAHook) -> None:
    trial, repository = driver.trial, driver.repository
    if reason := git_hooks.obstacle(trial):
        trial.skip(reason, checkout.FROM_A_HOOK, checkout.AGENT_FROM_A_HOOK)
        raise NotApplicable
    if driver.state.graph.state != CREATED or driver.bystander:
        raise NotApplicable
    name = driver.pick(0, READY)
    driver.open(root=str(repository.root), home=str(repository.home))
    call = git_hooks.started_from(trial, repository.root / ".git")
    trial.say("from a git hook:")

    def request(verb: str, **fields: object) -> Reply:
        trial.say(f"{verb};")
        before, reply = driver.state, call(f"graph.{verb}", {"task": steps.GRAPH, **fields})
        driver.observe_checkout()
        driver.judge(checkout.from_a_hook(), before, reply)
        return reply

    if request("dispatch", subtask=name, wait_ms=0).ok and repository.agents.wait(repository.agents.runs):
        _work(driver, name)
    else:
        trial.skip("the target starts no agent from a git hook", checkout.AGENT_FROM_A_HOOK)
    request("recover")
    request("integrate")
    request("review", decision=review.APPROVE)
    request("cleanup")
    raise Derailed


def _work(driver: "GraphDriver", name: str) -> None:
    """The agent runs git itself, in the environment that it was given."""
    fakes, before = driver.repository.agents, driver.state
    run = fakes.runs()[-1]
    head = ask_git(Path(run.cwd), "rev-parse", "HEAD")
    driver.trial.say(f"the agent of {name} commits;")
    fakes.order(run, {"do": "commit"})
    driver.observe_checkout()
    commit = ask_git(Path(run.cwd), "rev-parse", "HEAD")
    driver.judge(checkout.agent_commits(name, commit != head), before)
    fakes.order(run, agents.completion_of(steps.Work(name), name, 1, str(commit)))


def submodule(driver: "GraphDriver", step: steps.Submodule) -> None:
    trial, name, state = driver.trial, driver.pick(step.which, SUCCEEDED), driver.observe_agents()
    agent = state.agents[name]
    if state.paths.get(agent.directory or "") != "worktree" or agent.uncommitted:
        raise NotApplicable
    trial.say(f"someone adds a submodule in the worktree of {name}, and commits in both; cleanup {name}")
    worktree = Path(str(agent.directory))
    commit, files = _add_submodule(worktree, trial.root / LIBRARY), _files(worktree)
    reply = trial.call("graph.cleanup", {"task": steps.GRAPH, "subtask": name}, patience=30, may_break=True)
    driver.observe_checkout()
    driver.judge(checkout.leaves_alone(recovery.Cleanup(name)), state, reply)
    left = _files(worktree) if worktree.exists() else None
    trial.judge(recovery.with_a_submodule(files, left, _has(trial.root, commit)))
    raise Derailed


def _add_submodule(worktree: Path, origin: Path) -> str:
    """The commit that only the submodule has."""
    commit = ("-c", "user.name=buscheck", "-c", "user.email=suite@example.invalid", "commit", "--allow-empty")
    git(workspace.new_repository(origin), *commit, "--message", "Start")
    git(worktree, "-c", "protocol.file.allow=always", "submodule", "add", str(origin), LIBRARY)
    git(worktree / LIBRARY, *commit, "--message", "Mend the library")
    git(worktree, "commit", "--message", "Use the library", "--", ".gitmodules", LIBRARY)
    return git(worktree / LIBRARY, "rev-parse", "HEAD")


def _files(worktree: Path) -> list[str]:
    """Of its bus only the messages, since closing a Session changes the rest."""
    inboxes = workspace.snapshot(worktree / layout.BUS / "inbox").files
    messages = [f"the message {os.path.basename(path)}" for path in inboxes if layout.is_message(path)]
    return [*workspace.snapshot(worktree, (layout.BUS,)).files, *messages]


def _has(directory: Path, commit: str) -> bool:
    for path, file in workspace.snapshot(directory).files.items():
        home = (directory / path).parent
        if path.endswith("/HEAD") and (home / "objects").is_dir():
            if ask_git(home, "--git-dir=.", "--work-tree=.", "cat-file", "-e", commit) is not None:
                return True
        elif b" git bundle\n" in file.data[:20] and commit.encode() in file.data:
            return True
    return False


def rewind(driver: "GraphDriver", step: steps.Rewind) -> None:
    trial, name, state = driver.trial, driver.pick(step.which, SUCCEEDED), driver.observe_agents()
    place, base = state.agents[name].directory or "", state.graph.base.hash
    is_first = state.graph.state == REVIEWING and not state.graph.record.get("integration")
    if state.paths.get(place) != "worktree" or not base or not (is_first or review.awaits_decision(state)):
        raise NotApplicable
    trial.say(f"someone resets the branch of {name} to the base; {'integrate' if is_first else 'approve'}")
    git(Path(place), "reset", "--quiet", "--hard", base)
    if is_first:
        trial.judge(integration.with_a_stale_source(name, driver.call("graph.integrate")))
    else:
        reply = driver.call("graph.review", decision=review.APPROVE)
        driver.observe(reply if reply.ok else driver.call("graph.status"))
        driver.judge(review.with_a_stale_source(name), state, reply)
    raise Derailed


STEPS = performed_by(from_a_hook, submodule, rewind)
