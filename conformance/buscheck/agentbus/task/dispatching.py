"""Steps with a real agent: dispatch, and what can happen to the agent and its Session."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil

from buscheck.agentbus.fake_agent import Run, eventually
from buscheck.agentbus.project import AGENTS
from buscheck.agentbus.task.ledger import Sent
from buscheck.agentbus.task.recording import DISPATCHABLE
from buscheck.agentbus.task.scene import PATIENCE_SECONDS, Act, Scene
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from busspec.agentbus import records
from busspec.agentbus.records import Record
from busspec.agentbus.session.record import ENDED
from busspec.agentbus.task import completion, letters, record, workflow
from busspec.agentbus.task import dispatch as rules

CONDUCT = {
    "completes": "commits and sends its completion",
    "works": "goes on working",
    "exits": "exits with 0",
    "fails": "exits with 3",
}
EXIT_CODES = {"exits": 0, "fails": 3}
LONGEST_GRACE_SECONDS = 60


class Handover:
    """Plays the implementer while a dispatch is under way, whatever the wording around the specification."""

    def __init__(self, scene: Scene, task_id: str, spec: str, conduct: str) -> None:
        self.scene, self.task_id, self.spec, self.conduct = scene, task_id, spec, conduct
        self.run: Run | None = None
        self._heard = scene.project.heard(spec)
        self._stop = threading.Event()

    def times_heard(self) -> int:
        return sum(self.scene.project.heard(self.spec).values()) - sum(self._heard.values())

    @contextmanager
    def playing(self, expected: bool) -> Iterator[None]:
        sessions = self.scene.project.sessions().keys()
        with ThreadPoolExecutor(1) as pool:
            played = pool.submit(self._play)
            try:
                yield
                # An answer can come before the agent has even started.
                started = self.scene.project.sessions().keys() - sessions
                if expected and (started or self._stored().get("status") in (*workflow.RUNNING, "REVIEWING")):
                    eventually(lambda: self.run or played.done(), self.scene.timeout)
            finally:
                self._stop.set()
            played.result()

    def _stored(self) -> Record:
        return records.read(self.scene.project.task_files().get(self.task_id)) or {}

    def _play(self) -> None:
        project = self.scene.project
        while self.spec and not self._stop.wait(0.005):
            hearers = [
                pid for pid, count in project.heard(self.spec).items() if count > self._heard.get(pid, 0)
            ]
            if hearers:
                self.run = next(run for run in project.agents.runs() if run.pid == hearers[0])
                if self.conduct == "completes":
                    self._complete(self.run, self._stored())
                elif self.conduct in EXIT_CODES:
                    end(self.scene, self.run, EXIT_CODES[self.conduct])
                return

    def _complete(self, run: Run, task: Record) -> None:
        round, planner, message_id = task.get("round", 1), task.get("planner"), os.urandom(16).hex()
        if planner not in AGENTS:
            return
        header = {
            "id": message_id,
            "dedupe_key": letters.key(self.task_id, round, "done"),
            "subject": '"Done"',
        }
        body = f"Task ID: {self.task_id}\n\nRound: {round}\n\nThe tests pass."
        commit = {"do": "commit", "text": f"{message_id}\n"}
        self.scene.project.agents.order(
            run, commit, {"do": "send", "sender": run.name, "to": planner, "body": body, **header}
        )
        if any(each["id"] == message_id for each in run.events("sent")):
            made = run.events("commit")[-1]["commit"]
            self.scene.ledger.sent.append(
                Sent(message_id, self.task_id, round, run.name, completion.TYPE, made)
            )


def end(scene: Scene, run: Run, code: int) -> None:
    """Have the agent exit, and let its Host learn of it, so that no later step races with that."""
    sessions = [key for key, session in scene.project.sessions().items() if session.get("pid") == run.pid]
    scene.exits[run.pid] = code
    scene.project.agents.order(run, {"do": "exit", "code": code})
    eventually(lambda: not psutil.pid_exists(run.pid), PATIENCE_SECONDS)
    eventually(
        lambda: all(scene.project.sessions().get(key, {}).get("state") in ENDED for key in sessions), 2
    )


def dispatch(scene: Scene, step: Step) -> None:
    trial, task_id, conduct = scene.trial, step["task"], step.get("agent", "completes")
    task = scene.tasks.get(task_id, {})
    fields: Record = {"spec": scene.unique("Write another file")} if step.get("spec") else {}
    can_hurry = trial.can("dispatch-wait")
    if conduct == "idles":  # the quickest way to a waiting Task
        conduct = "works" if can_hurry else "exits"
    if conduct not in CONDUCT:
        raise NotApplicable
    if can_hurry:
        fields["wait_ms"] = 0 if conduct == "works" or step.get("hurry") else 3000
    spec = fields.get("spec") or task.get("spec", "")
    trial.say(f"dispatch {task_id}{' with a new specification' if step.get('spec') else ''}")
    ready = task.get("status") in DISPATCHABLE
    if ready:
        trial.say(f"to an agent that {CONDUCT[conduct]}")
        scene.ledger.dispatching(task_id)
    last_run = scene.runs.get(task_id)
    healthy = last_run is not None and last_run.alive
    lost = bool(task.get("sessionId")) and task["sessionId"] not in scene.project.sessions()
    handover = Handover(scene, task_id, spec, conduct)
    act = scene.perform(
        "dispatch", task_id, fields, patience=LONGEST_GRACE_SECONDS, meanwhile=handover.playing(ready)
    )
    if handover.run:
        scene.runs[task_id] = handover.run
    if act is None or _judge_refusal(scene, act, spec):
        return
    if not act.reply.ok and not handover.run:
        # A target may give an agent one Task at a time.
        others = [each for key, each in scene.tasks.items() if key != task_id]
        if not any(each["status"] in workflow.RUNNING for each in others):
            rule = rules.LOST_RECORD if lost else rules.REPLACES if last_run and not healthy else rules.SENDS
            trial.check(rule, False, "the Task is handed to its implementer", act.__str__)
        return
    _judge_order(scene, act, spec)
    _judge_delivery(scene, act, handover)
    if act.reply.ok:
        _judge_session(scene, act, last_run, healthy, lost)


def _judge_refusal(scene: Scene, act: Act, spec: str) -> bool:
    """Judge a dispatch that should not go ahead. Return whether this was one."""
    orders = act.sent("IMPLEMENT")
    refused = not act.reply.ok and not orders
    if act.before["status"] in workflow.ENDED:
        rule, held = rules.NEEDS_RESUME, refused and act.after["status"] in workflow.ENDED
    elif act.before["status"] not in DISPATCHABLE:
        rule, held = (
            workflow.FINAL if act.status == "APPROVED" else rules.ONCE,
            not orders and not act.sessions,
        )
    elif not spec:
        rule, held = rules.NEEDS_SPEC, refused
    elif not scene.installed:
        rule, held = rules.EXECUTABLE, refused
    elif not {act.before[role] for role in record.ROLES} <= set(AGENTS):
        rule, held = (
            record.REGISTERED,
            all({each.get("from"), each.get("to")} <= set(AGENTS) for each in orders),
        )
    else:
        return False
    if not scene.trial.check(rule, held, "a refusal, and no IMPLEMENT", act.__str__):
        raise Derailed
    return True


def _judge_order(scene: Scene, act: Act, spec: str) -> None:
    trial, task, orders = scene.trial, act.after, act.sent("IMPLEMENT")
    routes = [(each.get("from"), each.get("to"), spec in each.body) for each in orders]
    trial.check(
        rules.SENDS,
        routes == [(task["planner"], task["implementer"], True)],
        f"one IMPLEMENT from {task['planner']} to {task['implementer']}, holding the specification",
        f"{act}{'' if all(route[2] for route in routes) else ', without the specification'}",
    )
    for role, agent in scene.named.get(task["id"], {}).items():
        trial.equal(record.NAMED, f"the {role} is", agent, task[role])
    if last := scene.rounds.get(task["id"]):
        trial.check(workflow.ROUNDS, task["round"] > last, f"a round above {last}", f"round {task['round']}")
    scene.rounds[task["id"]] = task["round"]


def _judge_delivery(scene: Scene, act: Act, handover: Handover) -> None:
    trial, run, project = scene.trial, handover.run, scene.project
    project.catch_up()
    heard = [run.name if run else "nobody", handover.times_heard()]
    trial.equal(
        rules.PROMPTED, "who got the specification, and how often:", [act.after["implementer"], 1], heard
    )
    feedback = act.before.get("reviewFeedback")
    if run and run.alive and feedback and act.before["status"] == "CHANGES_REQUESTED":
        told = eventually(lambda: run.pid in project.heard(feedback), PATIENCE_SECONDS)
        trial.check(rules.FEEDBACK, told, f"the agent is told {feedback!r}", f"it got {run.input[-600:]!r}")
    if (
        run
        and handover.conduct == "works"
        and not act.took
        and not scene.ledger.faulty(act.after | {"status": "IMPLEMENTING"})
    ):
        held = act.reply.ok and act.after["status"] == "WAITING_IMPLEMENTER"
        trial.check(rules.WAITS, held, "ok, and the Task is WAITING_IMPLEMENTER", act.__str__)
    if run and handover.conduct == "fails" and act.after["status"] == "ERROR":
        error = act.after.get("lastError") or {}
        if trial.check(rules.FAILURE, error, "a `lastError`", "the Task has none"):
            codes = [error.get("code"), error.get("exitCode")]
            trial.equal(rules.EXIT_CODE, "the codes", ["AGENT_EXIT_NONZERO", EXIT_CODES["fails"]], codes)


def _judge_session(scene: Scene, act: Act, last_run: Run | None, healthy: bool, lost: bool) -> None:
    trial, old, new = scene.trial, act.before.get("sessionId"), act.after.get("sessionId")
    owner = scene.project.sessions().get(str(new), {}).get("agent")
    trial.check(
        rules.SESSION,
        owner == act.after["implementer"],
        f"a Session of {act.after['implementer']}",
        f"its sessionId is {new}, " + (f"a Session of {owner}" if owner else "which has no record"),
    )
    if healthy and act.before["status"] == "CHANGES_REQUESTED":
        held = new == old and scene.runs[act.after["id"]] is last_run
        trial.check(rules.REUSES, held, "the Session and the process of the last round", "another")
    elif old and last_run and not healthy:
        rule = rules.LOST_RECORD if lost else rules.REPLACES
        trial.check(rule, new != old, "another Session", "the Task names the one that has ended")


def agent_exits(scene: Scene, step: Step) -> None:
    run, code = scene.runs.get(step["task"]), int(step.get("code", 0))
    if run is None or not run.alive:
        raise NotApplicable
    scene.trial.say(f"the agent of {step['task']} exits with {code}")
    end(scene, run, code)


def lose_session(scene: Scene, step: Step) -> None:
    session_id = scene.task(step["task"]).get("sessionId")
    if scene.project.sessions().get(str(session_id), {}).get("state") not in ENDED:
        raise NotApplicable
    scene.trial.say(f"delete the record of the ended Session of {step['task']}")
    time.sleep(0.1)  # a Host may write its record once more as it leaves
    (scene.project.bus / f"sessions/{session_id}.json").unlink()


def install(scene: Scene, step: Step) -> None:
    wanted = bool(step.get("present"))
    if wanted == scene.installed:
        raise NotApplicable
    scene.trial.say(f"{'put back' if wanted else 'delete'} the agents' executables")
    scene.installed = wanted
    for agent in AGENTS:
        path = scene.project.agents.install(agent)
        if not wanted:
            path.unlink()


def judge_starts(scene: Scene) -> None:
    """A process that the target starts again inside one Session leaves no record, only a run."""
    if scene.dispatches:
        runs = len(scene.project.agents.runs())
        scene.trial.check(
            rules.NO_RETRY, runs <= scene.dispatches, f"at most {scene.dispatches} starts", f"{runs}"
        )
