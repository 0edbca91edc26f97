"""Steps that start subtasks, and steps in which their agents act."""

import re
from pathlib import Path

from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import Run, eventually
from buscheck.agentbus.graph.checkout import ask
from buscheck.agentbus.graph.worker import EDITS, LATE, NAMINGS, REPORTS, Worker, may_conflict
from buscheck.agentbus.graph.world import World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from busspec.agentbus.graph import completion, dispatch, recovery
from busspec.agentbus.graph.states import DERIVED_STATES, FAILED, READY, RUNNING, SUCCEEDED, WAITING
from busspec.agentbus.queue import layout, message


def pick(world: World, step: Step, *usual: str) -> str:
    """A step names its subtask, or counts among those that are in the usual states for it."""
    which = step["which"]
    if isinstance(which, str):
        among = [which] * (which in world.workers)
    else:
        among = [name for name, state in sorted(world.states.items()) if state in usual or not usual]
    if not among:
        raise NotApplicable
    return str(among[0 if isinstance(which, str) else which % len(among)])


def do_dispatch(world: World, step: Step) -> None:
    name, trial, before = pick(world, step, READY), world.trial, world.states
    has_slot = world.is_open and list(before.values()).count(RUNNING) < world.bound
    reply = world.call("dispatch", name, wait_ms=0)
    now = world.states
    if before[name] != READY:
        became_ready = before[name] == WAITING and all(now[each] == SUCCEEDED for each in world.needs[name])
        # A dispatch that goes ahead and fails is a refusal too.
        started = before[name] in DERIVED_STATES and now[name] not in DERIVED_STATES
        held = became_ready or not (reply.ok or started)
        trial.check(
            dispatch.ONLY_READY, held, f"a refusal, as {name} is {before[name]}", f"{name} dispatched"
        )
    elif has_slot:
        _judge_start(world, name, str(reply) if not reply.ok else f"{name} {now[name]}")
    _meet_agents(world, before, [name] * reply.ok)


def do_run(world: World, step: Step) -> None:
    before, was_open = world.states, world.is_open
    eligible = (world.graph.get("frontier") or {}).get("eligible")
    quiet = not any(world.workers[name].has_news for name in before if before[name] == RUNNING)
    world.call("run", wait_ms=0)
    started = sorted(
        name
        for name, state in world.states.items()
        if before[name] in DERIVED_STATES
        if state not in DERIVED_STATES
    )
    if quiet and was_open and world.trial.equal(dispatch.WAVE, "dispatched:", eligible, started):
        for name in started:
            _judge_start(world, name, f"{name} {world.states[name]}: {world.subtask(name).get('reason')}")
    _meet_agents(world, before, started)


def _judge_start(world: World, name: str, observed: str) -> None:
    inputs = world.verified(world.needs[name])
    if len(inputs) == len(world.needs[name]) and not may_conflict(
        [*inputs.values(), world.workers[name].contested]
    ):
        rule = recovery.RESUMES if name in world.resumed else dispatch.STARTS
        world.trial.check(rule, world.states[name] == RUNNING, f"{name} RUNNING", observed)


def _meet_agents(world: World, before: dict[str, str], started: list[str]) -> None:
    for name, state in world.states.items():
        if before[name] in DERIVED_STATES and state not in DERIVED_STATES:
            world.workers[name].reports.clear()
        if name in started and state == RUNNING:
            _meet(world, world.workers[name])


def _meet(world: World, worker: Worker) -> None:
    """Find the process that was given the subtask, and see where it was put."""
    trial, agents, name = world.trial, world.project.agents, worker.name
    paths = {each: world.subtask(each).get("worktreePath") or "" for each in world.workers}
    places = {each: str(Path(path).resolve()) for each, path in paths.items()}

    def candidates() -> list[Run]:
        alive = [run for run in agents.runs() if run.alive]
        return [run for run in alive if run.cwd == places[name]] or [
            run for run in alive if run.cwd not in places.values()
        ]

    if not agents.wait(candidates):
        trial.check(dispatch.STARTS, False, f"an agent for {name}", "no process of its executable")
        raise Derailed
    worker.run = candidates()[-1]
    directory = Path(worker.run.cwd)
    shared = any(other.directory == directory for other in world.workers.values() if other is not worker)
    apart = world.is_worktree(directory) and not shared and ask(directory, "symbolic-ref", "HEAD")
    if not trial.check(
        dispatch.ISOLATED, apart, f"{name} in a worktree and on a branch of its own", f"it in {directory}"
    ):
        raise Derailed
    worker.directory = directory
    _judge_order(world, worker)
    present = world.checkout.marks(ask(directory, "rev-parse", "HEAD")) or frozenset()
    worker.contested = present
    for needed, marks in world.verified(world.needs[name]).items():
        lacking = f"a start without {', '.join(sorted(marks - present))}"
        trial.check(
            dispatch.INHERITS, marks <= present, f"{name} to start with the work of {needed}", lacking
        )


def _judge_order(world: World, worker: Worker) -> None:
    inbox = workspace.snapshot(worker.worktree / layout.BUS / "inbox").files
    mail = (message.parse(file.data) for path, file in inbox.items() if layout.is_message(path))
    orders = {
        (each.get("id"), each.get("created_at")): each.body
        for each in mail
        if each and each.get("type") == "IMPLEMENT"
    }
    new = [body for key, body in orders.items() if key not in worker.orders]
    world.trial.check(dispatch.ORDERS, new, f"a new IMPLEMENT for {worker.name}", "none")
    worker.orders |= orders.keys()
    rounds = (re.search("^Round: ([0-9]{1,9})$", body, re.MULTILINE) for body in new)
    worker.round = max((int(found[1]) for found in rounds if found), default=1)


def _living(world: World, step: Step) -> Worker:
    worker = world.workers[pick(world, step, RUNNING)]
    if not worker.alive or world.states[worker.name] not in (RUNNING, FAILED):
        raise NotApplicable
    return worker


def do_work(world: World, step: Step) -> None:
    """`edits` are committed one by one, then comes the `report`, and then the edits in `later`."""
    worker, say = _living(world, step), world.trial.say
    edits, later, kind = step["edits"], step.get("later", []), step["report"]
    if not edits or not EDITS.keys() >= {*edits, *later} or kind not in REPORTS or worker.run is None:
        raise NotApplicable
    if (naming := step.get("naming", "both")) not in NAMINGS:
        raise NotApplicable
    if kind in LATE and worker.round < 2:
        world.trial.skip("no `IMPLEMENT` told an agent of a round after the first", completion.OWN_ROUND)
        raise NotApplicable
    say(f"the agent of {worker.name}")
    if step.get("merging") and (others := world.verified(world.workers.keys() - {worker.name})):
        say(f"merges {', '.join(sorted(others))},")
        worker.resolve(world.subtask(name)["implementationCommit"] for name in sorted(others))
    say(f"commits {', then '.join(EDITS[edit] for edit in edits)}, and {REPORTS[kind]}{NAMINGS[naming]}")
    for edit in edits:
        worker.commit(edit)
    if kind != "none":
        base = world.graph.get("baseCommit") or world.project.base
        world.project.agents.order(worker.run, worker.report(kind, base, naming))
    for edit in later:
        say(f"and then commits {EDITS[edit]}")
        worker.commit(edit)


def do_exit(world: World, step: Step) -> None:
    worker, trial = _living(world, step), world.trial
    assert worker.run is not None
    trial.say(f"the agent of {worker.name} exits with {step['code']};")
    host = worker.run.process.parent() if worker.run.process else None
    world.project.agents.order(worker.run, {"do": "exit", "code": step["code"]})
    if host:  # it needs a moment to notice, and asking again and again would crowd the story
        eventually(lambda: not host.is_running() or host.status() == "zombie", 1)

    def settled() -> bool:
        world.call("recover", worker.name)
        return world.states[worker.name] != RUNNING

    eventually(settled, trial.connection.timeout)
    if not worker.reports:
        trial.equal(dispatch.FAILS, worker.name, FAILED, world.states[worker.name])


def do_scribble(world: World, step: Step) -> None:
    worker = world.workers[pick(world, step, RUNNING, SUCCEEDED, FAILED)]
    if worker.directory is None or not world.is_worktree(worker.directory):
        raise NotApplicable
    world.trial.say(f"someone saves a file in the worktree of {worker.name}, and does not commit it")
    worker.scribble()


def do_recover(world: World, step: Step) -> None:
    due = [
        name
        for name, state in world.states.items()
        if state == RUNNING and world.workers[name].reports == ["head"]
    ]
    world.call("recover")
    for name in due:
        world.trial.equal(completion.COUNTS, name, SUCCEEDED, world.states[name])
