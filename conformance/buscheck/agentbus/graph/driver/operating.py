"""The user's and the reviewer's steps."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from buscheck.agentbus import workspace
from buscheck.agentbus.graph.driver import steps
from buscheck.agentbus.graph.driver.repository import SETTINGS, ask_git, commit_file
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.graph import (
    checkout,
    completion,
    integration,
    operations,
    past,
    record,
    recovery,
    review,
)
from busspec.agentbus.graph.lifecycle import FAILED, LIVE, STOPPED, SUCCEEDED
from busspec.agentbus.task.release import CONFIRMATION

if TYPE_CHECKING:
    from buscheck.agentbus.graph.driver import GraphDriver

TAMPERED = "tampered"


def recover(driver: "GraphDriver", step: steps.Recover) -> None:
    driver.request(completion.Recover())


def stop(driver: "GraphDriver", step: steps.Stop) -> None:
    _clean(driver, recovery.Stop(_named(driver, step.which, *LIVE)))


def cleanup(driver: "GraphDriver", step: steps.Cleanup) -> None:
    _clean(driver, recovery.Cleanup(_named(driver, step.which, SUCCEEDED, FAILED, STOPPED)))


def resume(driver: "GraphDriver", step: steps.Resume) -> None:
    usual = [FAILED, STOPPED, *[SUCCEEDED] * bool(driver.state.past.reworkable)]
    driver.request(recovery.Resume(_named(driver, step.which, *usual)))


def _named(driver: "GraphDriver", which: steps.Which | None, *usual: str) -> str | None:
    return None if which is None else driver.pick(which, *usual)


def _clean(driver: "GraphDriver", ask: recovery.Stop | recovery.Cleanup) -> None:
    driver.request(ask)
    if driver.state.verified:
        reachable = ask_git(driver.repository.root, "rev-list", "--glob=refs/*") or ""
        stored = [file.data for file in workspace.snapshot(driver.repository.bus).files.values()]
        driver.trial.judge(recovery.evidence_is_kept(driver.state, reachable.split(), stored))


def restart(driver: "GraphDriver", step: steps.Restart) -> None:
    before = driver.state
    driver.trial.say("restart the target;")
    driver.trial.restart()
    driver.request(operations.Status())
    driver.judge(record.restart(before), before)


def decide(driver: "GraphDriver", step: review.Review) -> None:
    if driver.request(step).ok and "reviewHistory" not in (driver.state.sound_record or {}):
        driver.trial.skip("the target keeps no Task Graph v1 record", review.HISTORY)


def release(driver: "GraphDriver", step: checkout.Release) -> None:
    trial, before = driver.trial, driver.state
    can = trial.can("release", checkout.RELEASE_REVIEWED, checkout.RELEASE_OPENS, checkout.RELEASE_ONE_COMMIT)
    if not can or before.past.released is None:
        raise NotApplicable
    trial.say(f"the user approves the release of the graph, which is {before.graph.state}")
    reply = driver.call("task.release-approve", confirm=CONFIRMATION)
    driver.observe_around()
    tried = checkout.commits(before.graph) if driver.state.gate else {}
    passes = {commit: driver.gate_passes(commit=commit) for commit in tried}
    driver.judge(checkout.release(before, reply, passes), before, reply)
    driver.judge(checkout.leaves_alone(step), before, reply)
    driver.state = past.after_release(driver.state, reply)


def move_on(driver: "GraphDriver", step: steps.MoveOn) -> None:
    if driver.state.checkout["an unfinished merge"]:
        raise NotApplicable
    driver.trial.say("the user commits something else in the checkout")
    driver.repository.move_on(f"later.{len(driver.trial.steps)}")
    driver.observe_checkout()


def configure(driver: "GraphDriver", step: steps.Configure) -> None:
    driver.trial.say(
        "the user's git hides untracked files, prints in colour, and merges only by fast-forward"
    )
    with open(driver.repository.root / ".git/config", "a") as config:
        config.write(SETTINGS)


def tidy(driver: "GraphDriver", step: steps.Tidy) -> None:
    driver.trial.say("the user throws away their uncommitted work" + ", and detaches HEAD" * step.detach)
    for words in ("reset --hard", "clean --force untracked.txt", *["checkout --detach"] * step.detach):
        ask_git(driver.repository.root, *words.split())
    if step.merging:
        driver.trial.say("and leaves a merge unfinished")
        ask_git(driver.repository.root, "merge", "--no-ff", "--no-commit", "refs/stash")
    driver.observe_checkout()


def wipe(driver: "GraphDriver", step: steps.Wipe) -> None:
    """Whatever the target makes of that, it has to leave the user's checkout alone. The trial ends here."""
    state, name = driver.observe_agents(), _named(driver, step.which, SUCCEEDED)
    theirs = {each.directory for each in (*state.agents.values(), state.bystander) if each}
    others = (path for path in driver.repository.worktrees() if path not in theirs)
    place = (state.agents[name].directory if name else next(others, "")) or ""
    if not place or not driver.repository.is_worktree(place) or state.graph.those(*LIVE):
        raise NotApplicable
    driver.trial.say(
        f"someone {'deletes' if step.wholly else 'empties'} the worktree of {name or 'the aggregate'};"
    )
    driver.repository.agents.end_all()
    shutil.rmtree(place, ignore_errors=True)
    if not step.wholly:
        Path(place).mkdir(exist_ok=True)
    for ask in (
        integration.Integrate(),
        review.Review(review.APPROVE),
        recovery.Cleanup(),
        integration.Integrate(),
    ):
        driver.trial.say(verb := type(ask).__name__.lower())
        before, fields = driver.state, {key: value for key, value in ask._asdict().items() if value}
        reply = driver.trial.call(
            f"graph.{verb}", {"task": steps.GRAPH, **fields}, patience=30, may_break=True
        )
        driver.observe_checkout()
        driver.judge(checkout.leaves_alone(ask), before, reply)
    raise Derailed


def tamper(driver: "GraphDriver", step: steps.Tamper) -> None:
    state = driver.observe_agents()
    place = (state.past.aggregate and state.past.aggregate.worktree) or ""
    if state.paths.get(place) != "worktree" or any(each.directory == place for each in state.agents.values()):
        raise NotApplicable
    file, words = ("edited.txt", "an edit to a file") if step.tracked else (f"{TAMPERED}.txt", "a file")
    driver.trial.say(f"someone {'commits' if step.commit else 'saves'} {words} in the aggregate's worktree")
    if step.commit:
        commit_file(Path(place), file, TAMPERED)
    else:
        Path(place, file).write_text(f"{TAMPERED}\n")
    driver.state = state._replace(past=state.past._replace(tampered=f"{place}/{file}"))


def discard(driver: "GraphDriver", step: steps.Discard) -> None:
    state, cleaned = driver.observe_agents(), []
    for name, agent in state.agents.items():
        if agent.uncommitted and _restore(driver, str(agent.directory), *agent.uncommitted):
            state = state.with_agent(name, agent._replace(uncommitted=()))
            cleaned.append(name)
    # An aggregate that is still up for review stays as it is, and so does one that someone has committed in.
    if state.past.tampered and not state.past.aggregate:
        place, commit = Path(state.past.tampered).parent, state.graph.aggregate.commit.hash
        is_unmoved = commit and place.is_dir() and ask_git(place, "rev-parse", "HEAD") == commit
        if is_unmoved and _restore(driver, str(place), f"{TAMPERED}.txt"):
            state = state._replace(past=state.past._replace(restored=str(place)))
            cleaned.append("the aggregate")
    if not cleaned:
        raise NotApplicable
    driver.trial.say(f"someone throws away the uncommitted work of {' and '.join(cleaned)}")
    driver.state = state


def _restore(driver: "GraphDriver", worktree: str, *untracked: str) -> bool:
    """Whether there was such a worktree."""
    if not driver.repository.is_worktree(worktree):
        return False
    workspace.git(Path(worktree), "reset", "--quiet", "--hard")
    workspace.git(Path(worktree), "clean", "--quiet", "--force", "--", *untracked)
    return True


STEPS = performed_by(
    tidy, wipe, configure, recover, decide, tamper, discard, release, stop, cleanup, resume, move_on, restart
)
