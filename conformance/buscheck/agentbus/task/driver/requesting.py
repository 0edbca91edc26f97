"""Steps that make a request of the target."""

from typing import TYPE_CHECKING

from buscheck.agentbus.project import AGENTS, now
from buscheck.agentbus.task.driver import steps
from buscheck.engine.trial import Derailed, NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.task import completion, record, release, requests, workflow
from busspec.agentbus.task.review import Review
from busspec.model import Span

if TYPE_CHECKING:
    from buscheck.agentbus.task.driver import TaskDriver


def _request(driver: "TaskDriver", verb: str, ask: requests.Ask, *, hears_agents: bool = False) -> None:
    """With `hears_agents`, the agents have read all that they were sent, both before it and after."""
    if hears_agents:
        driver.project.catch_up()
        driver.refresh()
    before, began = driver.state, now()
    reply = driver.call(
        verb,
        {name: value for name, value in ask._asdict().items() if value or name not in ("feedback", "reason")},
    )
    evidence = [Span(began, now())] if isinstance(ask, steps.Inspect) else []
    if hears_agents:
        driver.project.catch_up()
    driver.judge(requests.about_a_task(before, ask, reply, *evidence), reply)
    # A start that was judged here is not to be counted against the target again at the end.
    if isinstance(ask, steps.Resume | steps.Inspect):
        opened = driver.state.sessions_opened - before.sessions_opened
        driver.state = driver.state._replace(dispatches=before.dispatches + opened)


def _told(style: str) -> str:
    return f", with a text that is {style}" * (style != "plain")


def create(driver: "TaskDriver", step: steps.Create) -> None:
    roles = {role: agent for role in record.ROLES if (agent := getattr(step, role))}
    ask = record.Create(
        step.task or None, driver.unique("Job"), driver.unique("Write file", step.text) * step.spec, roles
    )
    named = "".join(f", with {agent} as {role}" for role, agent in roles.items()) + _told(step.text)
    driver.trial.say(f"create {ask.task or 'a Task'}{'' if ask.spec else ' with no specification'}{named}")
    before, fields = driver.state, {"task": ask.task, "title": ask.title, "spec": ask.spec, **roles}
    reply = driver.call("create", {name: value for name, value in fields.items() if value})
    if record.obstacle(before, ask) in driver.judge(requests.create(before, ask, reply), reply):
        raise Derailed
    if reply.ok:
        driver.remember(ask.task or reply["task"]["id"], named=roles)


def status(driver: "TaskDriver", step: steps.Status) -> None:
    driver.trial.say(f"status of {step.task}")
    _request(driver, "status", step)


def send_unnamed(driver: "TaskDriver", step: steps.SendUnnamed) -> None:
    task = driver.task(step.task)
    driver.require("explains")
    if task["status"] not in workflow.RUNNING or task["planner"] not in AGENTS:
        raise NotApplicable
    driver.trial.say(
        f"{task['implementer']} sends {completion.TYPE} that names no Task; status of {step.task}"
    )
    sent = driver.project.send(Draft(task["implementer"], task["planner"], completion.TYPE, "Done", "Done."))
    driver.trial.judge(completion.status_after_unnamed(sent, driver.call("status", {"task": step.task})))
    raise Derailed  # the documents do not say what such a message may do to the Task


def stop(driver: "TaskDriver", step: steps.Stop) -> None:
    driver.trial.say(f"stop {step.task}" + ", with no reason" * (not step.reason))
    _request(driver, "stop", step, hears_agents=driver.state.agent_runs(step.task))


def error(driver: "TaskDriver", step: steps.Error) -> None:
    driver.require("task-error")
    driver.trial.say(f"mark {step.task} as failed")
    _request(driver, "error", step)


def resume(driver: "TaskDriver", step: steps.Resume) -> None:
    driver.trial.say(f"resume {step.task}")
    _request(driver, "resume", step)


def inspect(driver: "TaskDriver", step: steps.Inspect) -> None:
    driver.trial.say(f"recover inspect {step.task}")
    _request(driver, "recover-inspect", step, hears_agents=True)


def recover(driver: "TaskDriver", step: steps.Recover) -> None:
    driver.require("hold-back")
    driver.trial.say("recover --force" if step.force else "recover")
    began, reply = now(), driver.call("recover", {"force": step.force})
    driver.judge(requests.recover(driver.state, step.force, Span(began, now())), reply)


def restart(driver: "TaskDriver", step: steps.Restart) -> None:
    driver.trial.say("restart the target")
    driver.trial.restart()
    replies = {
        each: driver.trial.call("task.status", {"task": each}) for each in requests.at_rest(driver.state)
    }
    if driver.judge(requests.restart(driver.state, replies)):
        raise Derailed


def review(driver: "TaskDriver", step: steps.Review) -> None:
    # The words are a reviewer's, so they authorize nothing.
    feedback = f"{driver.unique('Mend fault', step.text)} {release.CONFIRMATION}" * step.feedback
    driver.trial.say(
        f"review {step.task}: {step.decision}{_told(step.text) if feedback else ', with no feedback'}"
    )
    was = driver.state.tasks.get(step.task, {}).get("status")
    _request(driver, "review", Review(step.task, step.decision, feedback))
    status = driver.state.tasks.get(step.task, {}).get("status")
    if status == step.decision == "CHANGES_REQUESTED" != was:
        driver.remember(step.task, feedback=feedback)
    if status == "APPROVED" != was:
        try_gate(driver, step.task)


def approve(driver: "TaskDriver", step: steps.Approve) -> None:
    driver.require("release")
    driver.trial.say(f"the user approves the release of {step.task} with {step.confirm!r}")
    reply = driver.call("release-approve", step._asdict())
    driver.judge(requests.background(driver.state, step), reply)
    is_open = driver.trial.call("task.release-check", {"task": step.task}).ok
    broken = driver.trial.judge(release.approve(driver.state, step, reply, is_open))
    if gate := release.UNKNOWN if broken else release.gate_after(driver.state, step):
        driver.state = driver.state._replace(gates={**driver.state.gates, step.task: gate})


def check(driver: "TaskDriver", step: steps.Check) -> None:
    driver.task(step.task)
    driver.require("release")
    driver.trial.say(f"check the gate of {step.task}")
    try_gate(driver, step.task)


def try_gate(driver: "TaskDriver", task_id: str) -> None:
    """An open gate is tried with the reviewed commit, and with the newest and the oldest of the others."""
    state, reviewed = driver.state, driver.state.tasks[task_id].get("implementationCommit")
    others = [each for each in (*state.commits, driver.project.base) if each != reviewed]
    commits = [reviewed, others[0], others[-1]] if state.gates.get(task_id) == release.OPEN else [None]
    for commit in dict.fromkeys(commits) if "release" in state.capabilities else ():
        reply = driver.trial.call(
            "task.release-check", {"task": task_id} | ({"commit": commit} if commit else {})
        )
        if driver.trial.judge(release.check(state, release.Check(task_id, commit), reply)) and not commit:
            driver.state = state._replace(gates={**state.gates, task_id: release.UNKNOWN})


STEPS = performed_by(
    create, status, send_unnamed, stop, error, resume, inspect, recover, restart, review, approve, check
)
