"""The step in which a dispatch waits, and its agent fails meanwhile.

A target that answers RUNNING before its wait is over is wrong at any speed. One that does so afterwards may
only have been slow, so it is tried again with another subtask.
"""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import Run, eventually
from buscheck.agentbus.graph.world import World
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from busspec.agentbus import records
from busspec.agentbus.graph import dispatch
from busspec.agentbus.graph.states import FAILED, READY, RUNNING
from busspec.agentbus.queue import layout
from busspec.agentbus.session.record import ENDED

ATTEMPTS = 3

WAIT_SECONDS = dispatch.DEFAULT_WAIT_MS / 1000
"""A target that notices the failure answers at once, so a long wait costs it nothing."""

TIMER_SLACK_SECONDS = 0.1

SETTLING_SECONDS = 0.3
"""Lets a target finish starting an agent. Too short a time weakens the check, and never fails it."""


def do_watch(world: World, step: Step) -> None:
    trial = world.trial
    ready = [name for name, state in sorted(world.states.items()) if state == READY][: world.bound]
    if not ready or not world.is_open or RUNNING in world.states.values():
        raise NotApplicable
    overlooked = 0
    for name in ready[:ATTEMPTS]:
        trial.say(f"with {WAIT_SECONDS:.0f} s to wait, in which its agent exits with 3:")
        answered_after, failed_after = _attempt(world, name)
        state = world.states[name]
        early = state == RUNNING and answered_after < WAIT_SECONDS - TIMER_SLACK_SECONDS
        if failed_after is not None and failed_after < WAIT_SECONDS / 2:
            overlooked += state == RUNNING
        if early or overlooked == ATTEMPTS or (state != RUNNING and failed_after is not None):
            trial.equal(dispatch.WATCHES, name, FAILED, state)
            break
    else:
        trial.skip("no agent could be started and failed early enough in a dispatch's wait", dispatch.WATCHES)
    if RUNNING in world.states.values():
        raise Derailed


def _attempt(world: World, name: str) -> tuple[float, float | None]:
    """Seconds until the answer, and until the failure was there to be seen. Each is an upper bound."""
    agents, answered = world.project.agents, threading.Event()
    earlier, started = len(agents.runs()), time.monotonic()

    def fail_the_agent() -> float | None:
        # An agent that starts after the answer is ended too, or it would be taken for the next attempt's.
        agents.wait(lambda: agents.runs()[earlier:] or answered.is_set(), math.inf)
        if not agents.runs()[earlier:] and world.states[name] == RUNNING:
            agents.wait(lambda: agents.runs()[earlier:])
        if not agents.runs()[earlier:]:
            return None
        run = agents.runs()[earlier]
        agents.wait(lambda: run.events("handover") or answered.is_set(), WAIT_SECONDS / 5)
        answered.wait(SETTLING_SECONDS)
        agents.order(run, {"do": "exit", "code": 3})
        eventually(lambda: answered.is_set() or _is_known_to_have_ended(run), WAIT_SECONDS)
        return time.monotonic() - started

    with ThreadPoolExecutor(1) as pool:
        failing = pool.submit(fail_the_agent)
        try:
            world.call("dispatch", name, wait_ms=round(WAIT_SECONDS * 1000))
        finally:
            answered.set()
        answered_after = time.monotonic() - started
    return answered_after, failing.result()


def _is_known_to_have_ended(run: Run) -> bool:
    """A target may learn of it only from the Session's Host, which can be slow too."""
    files = workspace.snapshot(Path(run.cwd, layout.BUS, "sessions")).files
    sessions = [records.read(file.data) or {} for file in files.values()]
    return not run.alive and all(
        each.get("state") in ENDED for each in sessions if each.get("pid") == run.pid
    )
