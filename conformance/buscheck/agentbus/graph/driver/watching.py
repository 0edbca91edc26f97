"""The step in which a dispatch waits, and its agent fails meanwhile."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from buscheck.agentbus import workspace
from buscheck.agentbus.fake_agent import Run, eventually
from buscheck.agentbus.graph.driver import steps
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import records
from busspec.agentbus.graph import dispatch
from busspec.agentbus.graph.lifecycle import READY, RUNNING
from busspec.agentbus.queue import layout
from busspec.agentbus.session.record import ENDED

if TYPE_CHECKING:
    from buscheck.agentbus.graph.driver import GraphDriver

WAIT_SECONDS = dispatch.DEFAULT_WAIT_MS / 1000
"""A target that notices the failure answers at once, so a long wait costs it nothing."""

SETTLING_SECONDS = 0.3
"""Lets a target finish starting an agent. Too short a time weakens the check, and never fails it."""


def watch(driver: "GraphDriver", step: steps.Watch) -> None:
    trial, graph, waits = driver.trial, driver.state.graph, []
    if not graph.those(READY) or not graph.is_open or graph.those(RUNNING):
        raise NotApplicable
    for name in graph.those(READY)[: min(graph.bound, dispatch.SLOW_WAITS)]:
        trial.say(f"with {WAIT_SECONDS:.0f} s to wait, in which its agent exits with 3:")
        waits.append(_attempt(driver, dispatch.Dispatch(name, round(WAIT_SECONDS * 1000))))
        if clauses := list(dispatch.watches(waits)):
            trial.judge(clauses)
            break
    else:
        trial.skip("no agent could be started and failed early enough in a dispatch's wait", dispatch.WATCHES)
    if driver.state.graph.those(RUNNING):
        raise Derailed


def _attempt(driver: "GraphDriver", ask: dispatch.Dispatch) -> dispatch.Wait:
    agents, answered = driver.repository.agents, threading.Event()
    earlier, started = len(agents.runs()), time.monotonic()

    def fail_the_agent() -> float | None:
        # An agent that starts after the answer is ended too, or it would be taken for the next attempt's.
        agents.wait(lambda: agents.runs()[earlier:] or answered.is_set(), math.inf)
        if not agents.runs()[earlier:] and ask.subtask in driver.state.graph.those(RUNNING):
            agents.wait(lambda: agents.runs()[earlier:])
        if not agents.runs()[earlier:]:
            return None
        run = agents.runs()[earlier]
        agents.wait(lambda: run.events("handover") or answered.is_set(), WAIT_SECONDS / 5)
        answered.wait(SETTLING_SECONDS)
        agents.order(run, {"do": "exit", "code": 3})
        eventually(lambda: answered.is_set() or _is_known_to_have_ended(run), WAIT_SECONDS)
        return (time.monotonic() - started) * 1000

    with ThreadPoolExecutor(1) as pool:
        failing = pool.submit(fail_the_agent)
        try:
            driver.request(ask)
        finally:
            answered.set()
        answered_ms = (time.monotonic() - started) * 1000
    return dispatch.Wait(ask, driver.state.graph.states[ask.subtask], answered_ms, failing.result())


def sessions_in(directory: Path) -> list[records.Record]:
    files = workspace.snapshot(directory / layout.BUS / "sessions").files
    return [records.read(file.data) or {} for file in files.values()]


def _is_known_to_have_ended(run: Run) -> bool:
    """A target may learn of it only from the Session's Host, which can be slow too."""
    return not run.alive and all(
        each.get("state") in ENDED for each in sessions_in(Path(run.cwd)) if each.get("pid") == run.pid
    )


STEPS = performed_by(watch)
