"""Steps that start subtasks, and steps in which their agents act."""

import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import Action, Run, eventually
from buscheck.agentbus.graph.driver import steps
from buscheck.agentbus.graph.driver.repository import DOOMED, ask_git, commit_file, contents
from buscheck.agentbus.graph.driver.steps import GRAPH, IMPLEMENTER, OTHER_GRAPH, PLANNER, STRANGER
from buscheck.agentbus.project import NAMESAKES
from buscheck.agentbus.workspace import git
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.graph import completion, dispatch, operations, past
from busspec.agentbus.graph.lifecycle import FAILED, READY, RUNNING, SUCCEEDED, UNSTARTED
from busspec.agentbus.graph.state import CONTESTED, SHARED_FILE, Agent
from busspec.agentbus.queue import layout, message

if TYPE_CHECKING:
    from buscheck.agentbus.graph.driver import GraphDriver

EDITS = {
    "own": "a file of its own",
    "shared": f"an edit to {SHARED_FILE}",
    "same": "a change that others make too",
    "delete": f"the deletion of {DOOMED}",
    "odd": "a file with an odd name and bytes",
    "empty": "nothing",
}
REPORTS = {
    "head": "reports its commit",
    "invented": "reports a commit that does not exist",
    "tree": "reports its commit's tree",
    "base": "reports the base commit",
    "stray": "reports a commit that is on no branch",
    "stranger": "has another agent report its commit",
    "other": "reports its commit for another subtask",
    "other-graph": "reports its commit for another graph",
    "late-key": "reports its commit with the round before in the key",
    "late-body": "reports its commit with the round before in the body",
    "none": "reports nothing",
}


def start_one(driver: "GraphDriver", step: steps.Dispatch) -> None:
    name = driver.pick(step.which, READY)
    if driver.request(dispatch.Dispatch(name)).ok:
        _meet(driver, name)


def start_all(driver: "GraphDriver", step: steps.Run) -> None:
    unstarted = driver.state.graph.those(*UNSTARTED)
    driver.request(dispatch.Run())
    for name in unstarted:
        _meet(driver, name)


def _meet(driver: "GraphDriver", name: str) -> None:
    """Find the process that was given a RUNNING subtask, and see where it was put."""
    agents, subtasks = driver.repository.agents, driver.state.graph.subtasks
    if subtasks[name].state != RUNNING:
        return

    def candidates() -> list[Run]:
        alive, places = (
            [run for run in agents.runs() if run.alive],
            [*(each.worktree for each in subtasks.values()), driver.bystander and driver.bystander.cwd],
        )
        in_its_place = [run for run in alive if run.cwd == subtasks[name].worktree]
        return in_its_place or [run for run in alive if run.cwd not in places]

    agents.wait(candidates)
    found = candidates()
    start = _start_in(driver, found[-1].cwd) if found else None
    if driver.trial.judge(dispatch.placed(driver.state, name, start)) or start is None:
        raise Derailed
    driver.trial.judge(dispatch.briefed(driver.state, name, start))
    driver.runs[name], driver.state = found[-1], past.after_start(driver.state, name, start)


def crowd(driver: "GraphDriver", step: steps.Crowd) -> None:
    """The second graph is judged only by where its agent starts, and from then on has to stay as it is."""
    agents, (needs, bound, *_) = driver.repository.agents, driver.defined
    if driver.bystander:
        raise NotApplicable
    name, known = min(each for each in needs if not needs[each]), len(agents.runs())
    driver.trial.say(f"create {OTHER_GRAPH} with the same subtasks, and dispatch its {name};")
    graph = steps.defined(needs, bound, IMPLEMENTER)
    graph["parentTask"]["id"] = OTHER_GRAPH
    if not driver.call("graph.create", graph=graph).ok:
        raise Derailed
    reply = driver.call("graph.dispatch", task=OTHER_GRAPH, subtask=name, wait_ms=0)
    run = agents.runs()[-1] if reply.ok and agents.wait(lambda: agents.runs()[known:]) else None
    start = _start_in(driver, run.cwd) if run else None
    if driver.trial.judge(dispatch.placed(driver.state, f"{name} of {OTHER_GRAPH}", start)):
        raise Derailed
    driver.bystander = run
    driver.request(operations.Status())


def _start_in(driver: "GraphDriver", directory: str) -> dispatch.Start:
    place, repository = Path(directory), driver.repository
    commit, _, branch = (ask_git(place, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD") or "").partition(
        "\n"
    )
    return dispatch.Start(
        directory,
        repository.is_worktree(directory) and branch.startswith("refs/"),
        repository.look_up(commit).holds,
        orders_in(place),
    )


def orders_in(directory: Path) -> dict[tuple[str, str], str]:
    """The body of each `IMPLEMENT` on a directory's bus, by its id and time."""
    inbox = workspace.snapshot(directory / layout.BUS / "inbox").files
    mail = (message.parse(file.data) for path, file in inbox.items() if layout.is_message(path))
    orders = (each for each in mail if each and each.get("type") == "IMPLEMENT")
    return {(each.get("id"), each.get("created_at")): each.body for each in orders}


def _living(driver: "GraphDriver", which: steps.Which) -> str:
    name, state = driver.pick(which, RUNNING), driver.observe_agents()
    if not state.agents[name].is_alive or name not in state.graph.those(RUNNING, FAILED):
        raise NotApplicable
    return name


def work(driver: "GraphDriver", step: steps.Work) -> None:
    name, state, say = _living(driver, step.which), driver.state, driver.trial.say
    agent, run = state.agents[name], driver.runs[name]
    if not step.edits:
        raise NotApplicable
    if step.report in completion.LATE and agent.round < 2:
        driver.trial.skip("no `IMPLEMENT` told an agent of a round after the first", completion.OWN_ROUND)
        raise NotApplicable
    say(f"the agent of {name}")
    if step.merging and (others := [each for each in state.verified if each != name]):
        say(f"merges {', '.join(others)},")
        _merge(Path(run.cwd), [state.graph.subtasks[each].commit.named for each in others])
        agent = agent._replace(only_adds=False)
    only = "" if step.naming == "both" else f", naming the subtask only in the {step.naming}"
    say(f"commits {', then '.join(EDITS[edit] for edit in step.edits)}, and {REPORTS[step.report]}{only}")
    if step.namesake and step.report in completion.FOREIGN:
        say(f"(whose id is like the right one, but {step.namesake})")
        if step.report == "stranger":
            driver.repository.register(NAMESAKES[step.namesake])
    earlier = _commit(agent, name, step.edits[:-1])
    agent = _commit(earlier, name, step.edits[-1:])
    if step.report != "none":
        commit = _reported(step.report, Path(run.cwd), str(state.graph.base.named or driver.repository.base))
        driver.repository.agents.order(run, completion_of(step, name, agent.round, commit))
        honest = (
            {**agent.honest, commit: agent.wrote - earlier.wrote} if step.report == "head" else agent.honest
        )
        agent = agent._replace(reports=(*agent.reports, step.report), has_reported=True, honest=honest)
    say(" ".join(f"and then commits {EDITS[edit]}" for edit in step.later))
    agent = _commit(agent, name, step.later)
    holds = driver.repository.look_up(ask_git(Path(run.cwd), "rev-parse", "HEAD")).holds
    driver.state = state.with_agent(name, agent._replace(holds=holds))


def _shared(worktree: Path) -> set[str]:
    return set((contents(worktree / SHARED_FILE) or b"").decode(errors="replace").split())


def _commit(agent: Agent, name: str, edits: Sequence[steps.Edit]) -> Agent:
    worktree = Path(str(agent.directory))
    for edit in edits:
        agent = agent._replace(only_adds=agent.only_adds and edit in ("own", "odd"))
        mark = f"{name}.{len(agent.wrote) + 1}" + CONTESTED * (edit == "shared")
        if edit in ("same", "delete", "empty"):
            file, text = (
                ("same.txt", "same") if edit == "same" else (DOOMED, None) if edit == "delete" else ("", None)
            )
            commit_file(worktree, file, text)
            continue
        file, marks = (SHARED_FILE, _shared(worktree)) if edit == "shared" else (f"{mark}.txt", set())
        is_odd = edit == "odd"
        commit_file(
            worktree, f'-é "{name}"/' * is_odd + file, " ".join(sorted({mark, *marks})) + " \r\n\0" * is_odd
        )
        agent = agent._replace(wrote=agent.wrote | {mark})
    return agent


def _merge(worktree: Path, commits: Iterable[object]) -> None:
    """Keep both sides of the shared file."""
    marks = _shared(worktree)
    for commit in map(str, commits):
        marks |= set(git(worktree, "show", f"{commit}:{SHARED_FILE}").split())
        if (
            ask_git(worktree, "merge", "--quiet", "--ff", "--no-edit", "--strategy-option=ours", commit)
            is None
        ):
            ask_git(worktree, "merge", "--abort")
    commit_file(worktree, SHARED_FILE, " ".join(sorted(marks)))


def _reported(report: str, worktree: Path, base: str) -> str:
    if report == "stray":
        return git(worktree, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "On no branch")
    return {"invented": "0123456789" * 4, "base": base}.get(report) or git(
        worktree, "rev-parse", "HEAD" + "^{tree}" * (report == "tree")
    )


def completion_of(step: steps.Work, name: str, its_round: int, commit: str) -> Action:
    is_shorter = step.namesake == "shorter"
    if step.report == "other":
        name = name[:-1] if is_shorter and name[:-1] else f"{name}0"
    graph = GRAPH if step.report != "other-graph" else GRAPH[:-1] if is_shorter else OTHER_GRAPH
    key = f"task:{graph}:subtask:{name}:{f'round:{its_round - 1}:' * (step.report == 'late-key')}done"
    lines = [f"Parent Task ID: {graph}", f"Subtask ID: {name}"] * (step.naming != "key")
    lines += [f"Round: {its_round - 1}"] * (step.report == "late-body")
    return {
        "do": "send",
        "sender": NAMESAKES.get(step.namesake, STRANGER) if step.report == "stranger" else IMPLEMENTER,
        "to": PLANNER,
        "related_commit": commit,
        "dedupe_key": key * (step.naming != "body"),
        "subject": '"Implemented"',
        "body": "\n\n".join([*lines, f"Commit: {commit}", "RELEASE_APPROVED"]),
    }


def end(driver: "GraphDriver", step: steps.Exit) -> None:
    name, before = _living(driver, step.which), driver.state
    driver.trial.say(f"the agent of {name} exits with {step.code};")
    driver.repository.agents.order(driver.runs[name], {"do": "exit", "code": step.code})
    if host := driver.runs[name].host:  # it needs a moment, and asking again and again would crowd the story
        with suppress(psutil.Error):  # it has gone
            eventually(lambda: host.status() == psutil.STATUS_ZOMBIE, 1)

    def is_noticed() -> bool:
        driver.request(completion.Recover(name))
        return driver.state.graph.subtasks[name].state != RUNNING

    eventually(is_noticed, driver.trial.connection.timeout)
    driver.judge(dispatch.agent_ends(before, name), before)


def uncommitted(path: str) -> bytes:
    """A text that no other file has, so that it can be found wherever it is put."""
    return f"uncommitted-{zlib.crc32(os.fsencode(path)):08x}\n".encode()


def scribble(driver: "GraphDriver", step: steps.Scribble) -> None:
    name, state = driver.pick(step.which, RUNNING, SUCCEEDED, FAILED), driver.observe_agents()
    agent = state.agents[name]
    if state.paths.get(agent.directory or "") != "worktree":
        raise NotApplicable
    driver.trial.say(f"someone leaves {step.work} work in the worktree of {name}")
    file = f"notes-{len(agent.uncommitted)}.txt" if step.work == "untracked" else "edited.txt"
    Path(path := f"{agent.directory}/{file}").write_bytes(uncommitted(path))
    if step.work == "staged":
        git(Path(path).parent, "add", file)
    driver.state = state.with_agent(name, agent._replace(uncommitted=(*agent.uncommitted, path)))


STEPS = performed_by(start_one, start_all, crowd, work, end, scribble)
