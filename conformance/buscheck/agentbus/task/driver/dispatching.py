"""Steps with a real agent: dispatch, and what can happen to the agent and its Session."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import psutil

from buscheck.agentbus.fake_agent import LATE_LISTENER, Run, eventually, is_alive
from buscheck.agentbus.project import AGENTS, Project
from buscheck.agentbus.task.driver import steps
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.session.record import ENDED
from busspec.agentbus.task import completion, letters, requests, workflow
from busspec.agentbus.task import dispatch as spec
from busspec.agentbus.task.state import Report
from busspec.harness import Reply

if TYPE_CHECKING:
    from buscheck.agentbus.task.driver import TaskDriver

PATIENCE_SECONDS = 10
"""How long something that the target has already promised may take to show."""
LONGEST_GRACE_SECONDS = 60
CONDUCT = {
    "completes": "commits and sends its completion",
    "works": "goes on working",
    "exits": "exits with 0",
    "fails": "exits with 3",
}
EXIT_CODES = {"exits": 0, "fails": 3}


def stored(project: Project, task_id: str) -> Record:
    return records.read(project.task_files().get(task_id)) or {}


class Implementer:
    """Plays the agent while a dispatch is under way, whatever the wording around the specification."""

    def __init__(self, project: Project, task_id: str, words: str, conduct: str) -> None:
        self.project, self.task_id, self.words, self.conduct = project, task_id, words, conduct
        self.run: Run | None = None
        self.reports: list[Report] = []
        self.is_dismissed = threading.Event()
        self._before = project.heard(words)

    def hearers(self) -> list[Run]:
        """A process is listed once for each time that it has been given the specification."""
        heard = self.project.heard(self.words) if self.words else {}
        runs = self.project.agents.runs()
        return [run for run in runs for _ in range(self._before.get(run.pid, 0), heard.get(run.pid, 0))]

    def play(self) -> None:
        while not self.run and not self.is_dismissed.wait(0.005):
            self.run = next(iter(self.hearers()), None)
        if self.run and self.conduct in EXIT_CODES:
            _end(self.project, self.run, EXIT_CODES[self.conduct])
        elif self.run and self.conduct == "completes":
            self._complete(self.run, stored(self.project, self.task_id))

    def _complete(self, run: Run, task: Record) -> None:
        round, message_id = task.get("round", 1), os.urandom(16).hex()
        if task.get("planner") not in AGENTS:
            return
        send = {
            "do": "send",
            "sender": run.name,
            "to": task["planner"],
            "id": message_id,
            "subject": '"Done"',
        }
        send["dedupe_key"] = letters.key(self.task_id, round, "done")
        send["body"] = f"Task ID: {self.task_id}\n\nRound: {round}\n\nThe tests pass."
        self.project.agents.order(run, {"do": "commit", "text": f"{message_id}\n"}, send)
        if any(each["id"] == message_id for each in run.events("sent")):
            commit = run.events("commit")[-1]["commit"]
            self.reports.append(Report(message_id, self.task_id, round, run.name, completion.TYPE, commit))


def dispatch(driver: "TaskDriver", step: steps.Dispatch) -> None:
    project, task = driver.project, driver.state.tasks.get(step.task, {})
    ask = spec.Dispatch(step.task, driver.unique("Write another file") if step.spec else "")
    fields: Record = {"task": ask.task, "spec": ask.spec} if ask.spec else {"task": ask.task}
    can_hurry = "dispatch-wait" in driver.state.capabilities
    # To idle is to take the quickest way to a waiting Task.
    conduct = step.agent if step.agent != "idles" else "works" if can_hurry else "exits"
    if can_hurry:
        fields["wait_ms"] = 0 if conduct == "works" or step.hurry else 3000
    driver.trial.say(f"dispatch {step.task}{' with a new specification' * step.spec}")
    if is_ready := bool(task) and workflow.allows(task["status"], "dispatch"):
        driver.trial.say(f"to an agent that {CONDUCT[conduct]}")
        driver.remember(step.task, reports_before=len(driver.state.reports))
    agent = Implementer(project, step.task, spec.specification(driver.state, ask), conduct)
    with ThreadPoolExecutor(1) as pool:
        played = pool.submit(agent.play)
        try:
            reply = driver.call("dispatch", fields, LONGEST_GRACE_SECONDS)
            # An answer can come before the agent has even started.
            has_begun = stored(project, step.task).get("status") in (*workflow.RUNNING, "REVIEWING")
            if (
                is_ready
                and agent.words
                and (has_begun or project.sessions().keys() - driver.state.sessions.keys())
            ):
                eventually(lambda: agent.run or played.done(), driver.timeout)
        finally:
            agent.is_dismissed.set()
        played.result()
    project.catch_up()
    if (run := agent.run) and (feedback := driver.state.past(step.task).feedback):
        eventually(lambda: not run.alive or run.pid in project.heard(feedback), PATIENCE_SECONDS)
    handover = spec.Handover(times=len(agent.hearers()))
    if run:
        handover = handover._replace(
            process=run.pid, works=conduct == "works", exit_code=EXIT_CODES.get(conduct)
        )
    _judge(driver, ask, reply, handover, agent.reports)


def _judge(
    driver: "TaskDriver", ask: spec.Dispatch, reply: Reply, handover: spec.Handover, reports: list[Report]
) -> None:
    state = driver.state
    if handover.process and handover.exit_code is not None:
        state = state._replace(exit_codes={**state.exit_codes, handover.process: handover.exit_code})
    state = driver.state = state._replace(reports=(*state.reports, *reports), dispatches=state.dispatches + 1)
    broken = driver.judge(requests.about_a_task(state, ask, reply, handover), reply)
    if ask.task in state.tasks:
        if (obstacle := spec.obstacle(state, ask)) in broken:
            raise Derailed
        if not obstacle and (reply.ok or handover.process):
            driver.remember(ask.task, round=driver.task(ask.task)["round"], feedback="")
        driver.remember(ask.task, process=handover.process or state.past(ask.task).process)


class DispatchToEditor(NamedTuple):
    """Dispatch a new Task to an agent that starts slowly and then discards its input. The trial ends there."""

    task: str


def dispatch_to_editor(driver: "TaskDriver", step: DispatchToEditor) -> None:
    project, ask = driver.project, spec.Dispatch(step.task, driver.unique("Write another file"))
    if step.task not in driver.state.tasks or spec.obstacle(driver.state, ask) or project.agents.runs():
        raise NotApplicable
    driver.trial.say(f"dispatch {step.task}")
    driver.trial.say("to an agent that takes up to 1 s to start, and then discards its input")
    project.agents.script(start=LATE_LISTENER)
    hurry = {"wait_ms": 0} if "dispatch-wait" in driver.state.capabilities else {}
    reply = driver.call("dispatch", {"task": ask.task, "spec": ask.spec, **hurry}, LONGEST_GRACE_SECONDS)

    def status() -> str:
        return str(stored(project, step.task).get("status"))

    if not eventually(
        lambda: not reply.ok or project.heard(ask.spec) or status() == "ERROR", driver.timeout / 3
    ):
        driver.call("status", {"task": ask.task})
    project.catch_up()
    driver.trial.judge(spec.to_late_listener(reply, sum(project.heard(ask.spec).values()), status()))
    raise Derailed


def agent_of(driver: "TaskDriver", task_id: str) -> Run | None:
    """The process that the Task was last given to, if it is alive."""
    pid = driver.state.past(task_id).process
    return next((run for run in driver.project.agents.runs() if run.pid == pid and run.alive), None)


def _end(project: Project, run: Run, code: int) -> None:
    """Have the agent exit, and let its Host learn of it, so that no later step races with that."""
    sessions = [key for key, session in project.sessions().items() if session.get("pid") == run.pid]
    project.agents.order(run, {"do": "exit", "code": code})
    eventually(lambda: not psutil.pid_exists(run.pid), PATIENCE_SECONDS)
    eventually(lambda: all(project.sessions().get(key, {}).get("state") in ENDED for key in sessions), 2)


def agent_exits(driver: "TaskDriver", step: steps.AgentExits) -> None:
    if not (run := agent_of(driver, step.task)):
        raise NotApplicable
    driver.trial.say(f"the agent of {step.task} exits with {step.code}")
    _end(driver.project, run, step.code)
    driver.refresh(exit_codes={**driver.state.exit_codes, run.pid: step.code})


def kill_host(driver: "TaskDriver", step: steps.KillHost) -> None:
    run = agent_of(driver, step.task)
    if not (run and run.process and (host := run.host) and driver.trial.connection.target.started(host)):
        raise NotApplicable
    driver.trial.say(f"the Host of {step.task} and its agent are killed;")
    for process in (host, run.process):
        with suppress(psutil.Error):
            process.kill()
    eventually(lambda: not (is_alive(host) or run.alive), PATIENCE_SECONDS)
    driver.refresh(exit_codes={**driver.state.exit_codes, run.pid: 0})  # it has ended, and nobody saw how
    driver.steps[steps.Inspect](driver, steps.Inspect(step.task))
    raise Derailed


def lose_session(driver: "TaskDriver", step: steps.LoseSession) -> None:
    session_id = driver.task(step.task).get("sessionId")
    if driver.project.sessions().get(str(session_id), {}).get("state") not in ENDED:
        raise NotApplicable
    driver.trial.say(f"delete the record of the ended Session of {step.task}")
    time.sleep(0.1)  # a Host may write its record once more as it leaves
    (driver.project.bus / f"sessions/{session_id}.json").unlink()
    driver.refresh()


def install(driver: "TaskDriver", step: steps.Install) -> None:
    if step.present == driver.state.installed:
        raise NotApplicable
    driver.trial.say(f"{'put back' if step.present else 'delete'} the agents' executables")
    for path in map(driver.project.agents.install, AGENTS):
        if not step.present:
            path.unlink()
    driver.refresh(installed=step.present)


STEPS = performed_by(dispatch, dispatch_to_editor, agent_exits, kill_host, lose_session, install)
