"""Steps that do what a peer, an agent or the user would: records, messages, claims and commits."""

import os
from typing import TYPE_CHECKING

from buscheck import schemas
from buscheck.agentbus import dialects
from buscheck.agentbus.project import AGENTS, EMPTY_TREE, NAMESAKES, WORKFLOW, now
from buscheck.agentbus.task.driver import dispatching, requesting, steps
from buscheck.engine.trial import NotApplicable
from buscheck.engine.typed_steps import performed_by
from busspec.agentbus import instants, records
from busspec.agentbus.queue import layout
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.task import completion, letters, record, recovery, release, review, workflow
from busspec.agentbus.task.state import Report

if TYPE_CHECKING:
    from buscheck.agentbus.task.driver import TaskDriver

DAY_MS = 24 * 3600 * 1000
MAX_FLOOD = 4000
PEER_KEY, SECRET = "x-note", "made-up-4417"
NO_COMMITS = {
    "none": ("", " with no commit"),
    "invented": ("deadbeef" * 5, " with an invented commit"),
    "tree": (EMPTY_TREE, " with a tree's hash for its commit"),
}


def plant_task(driver: "TaskDriver", step: steps.Plant) -> None:
    if not record.is_id(step.task) or driver.state.is_taken(step.task) or step.status not in record.STATUSES:
        raise NotApplicable
    round = max(step.round, 1 + (step.status == "CHANGES_REQUESTED") + step.leftovers)
    began = instants.iso(now() - 60_000)
    driver.trial.say(f"a peer leaves {step.task} {step.status} in round {round}")
    task = {"schemaVersion": 1, "id": step.task, "title": driver.unique("Job"), "status": step.status}
    task |= {"round": round, **WORKFLOW, "createdAt": began, "updatedAt": began, **record.ABSENT}
    task |= {"spec": driver.unique("Write file"), PEER_KEY: "kept by a peer"}
    if step.own_reviewer:
        task["reviewer"] = "other"
    if step.own_implementer:
        driver.trial.say("with other as implementer")
        task["implementer"] = "other"
    if step.planner:
        driver.trial.say(f"with {step.planner} as planner")
        task["planner"] = step.planner
    if step.leftovers:
        driver.trial.say("with the commit, the review and the error of round 1 still in it")
        task |= _first_round(driver, task)
    task |= {} if step.status in record.UNSTARTED else _plant_work(driver, task)
    if step.dialect != "usual":
        driver.trial.say(dialects.WORDS[step.dialect])
        task = {key: value for key, value in task.items() if value is not None or key == "lastError"}
    _plant_record(driver, task, step.dialect)


def _first_round(driver: "TaskDriver", task: Record) -> Record:
    commit, at, feedback = driver.project.commit(task["id"]), task["createdAt"], driver.unique("Mend fault")
    entry = {"decision": review.CHANGES_REQUESTED, "feedback": feedback, "implementationCommit": commit}
    return {
        "implementationCommit": commit,
        "evidence": [
            {"type": completion.TYPE, "relatedCommit": commit, "details": "Try it.", "createdAt": at}
        ],
        "reviewDecision": review.CHANGES_REQUESTED,
        "reviewFeedback": feedback,
        "reviewHistory": [entry | {"round": 1, "decidedAt": at}],
        "lastError": {"code": "AGENT_RUNTIME_ERROR", "message": "it was down", "recoverable": True},
    }


def _plant_work(driver: "TaskDriver", task: Record) -> Record:
    """Send the order and make the commit that a Task of this status has behind it, and return the facts."""
    task_id, status = task["id"], task["status"]
    round = task["round"] - (status == "CHANGES_REQUESTED")
    body, key = (
        f"Task ID: {task_id}\n\nRound: {round}\n\n{task['spec']}",
        letters.key(task_id, round, "implement"),
    )
    driver.project.send(Draft(task["planner"], task["implementer"], "IMPLEMENT", "Implement", body, key))
    driver.remember(task_id, round=round, reports_before=len(driver.state.reports))
    at = instants.iso(now())
    facts: Record = {
        "updatedAt": at,
        "dispatch": {"round": round, "implementer": task["implementer"], "dispatchedAt": at},
    }
    if status == "ERROR":
        facts["lastError"] = {"code": "AGENT_TIMEOUT", "message": "it took too long", "recoverable": True}
    if status in ("REVIEWING", "CHANGES_REQUESTED", "APPROVED"):
        commit = task["implementationCommit"] or driver.project.commit(task_id)
        evidence = {"type": completion.TYPE, "relatedCommit": commit, "details": "It works.", "createdAt": at}
        facts |= {"implementationCommit": commit, "evidence": [*task["evidence"], evidence]}
    if status in ("CHANGES_REQUESTED", "APPROVED"):
        decision, feedback = review.APPROVED if status == "APPROVED" else status, driver.unique("Mend fault")
        driver.remember(task_id, feedback=feedback * (status != "APPROVED"))
        entry = {"decision": decision, "feedback": feedback, "implementationCommit": commit, "round": round}
        facts |= {
            "reviewDecision": decision,
            "reviewFeedback": feedback,
            "reviewHistory": [*task.get("reviewHistory", []), entry | {"decidedAt": at}],
        }
    return facts


def _plant_record(driver: "TaskDriver", task: Record, dialect: dialects.Dialect = "usual") -> None:
    driver.project.put(record.path(task["id"]), data := dialects.spelt(task, dialect))
    driver.remember(task["id"], peer_keys=(PEER_KEY,))
    driver.refresh(tasks={**driver.state.tasks, task["id"]: records.parse(data)})


def plant_file(driver: "TaskDriver", step: steps.Store) -> None:
    task_id = step.task or step.record.get("id", "")
    is_sound = step.valid and step.record.get("id") == task_id
    if (
        not record.is_id(task_id)
        or driver.state.is_taken(task_id)
        or (is_sound and schemas.problem("task/record", step.record))
    ):
        raise NotApplicable
    shown = records.compact(step.record).decode().strip() if step.record else "half a record"
    driver.trial.say(f"{record.path(task_id)} holds {shown};")
    if is_sound:
        _plant_record(driver, dict(step.record))
    else:
        data = records.pretty(step.record) if step.record else b'{\n  "schemaVersion": 1,\n  "id": "'
        driver.project.put(record.path(task_id), data)
        driver.refresh(damaged={**driver.state.damaged, task_id: data})
    requesting.status(driver, steps.Status(task_id))


def plant_completion(driver: "TaskDriver", step: steps.Send) -> None:
    task, reports = driver.state.tasks.get(step.task, {"round": 1, **WORKFLOW}), driver.state.reports
    round = task["round"] - step.earlier_round if step.round is None else step.round
    sender, secret = task["implementer"] if step.from_ is None else step.from_, SECRET * step.secret
    repeats, senders = step.commit == "same", (*AGENTS, *NAMESAKES.values())
    if not record.is_id(step.task) or round < 1 or sender not in senders or task["planner"] not in AGENTS:
        raise NotApplicable
    if repeats and task.get("implementationCommit") not in driver.state.commits:
        raise NotApplicable
    if sender not in driver.state.agents:
        driver.project.register(sender)
        driver.state = driver.state._replace(agents=(*driver.state.agents, sender))
    if repeats:
        commit, flaw = task["implementationCommit"], ""
    else:
        commit, flaw = NO_COMMITS.get(step.commit) or (driver.project.commit(step.task), "")
    body = f"Task ID: {step.task}\n\nRound: {round}\n\nThe tests pass." if step.body is None else step.body
    body += f"\nThey ran with password={secret} set." * step.secret
    key = letters.key(step.task, round, f"done-{len(reports) + 1}") if step.key is None else step.key
    draft = Draft(sender, task["planner"], step.type, "Done", body, key, commit)
    sent = driver.project.send(draft, step.stage, step.name_ends)
    report = Report(sent, step.task, round, sender, step.type, None if flaw else commit, step.stage, secret)
    driver.refresh(reports=(*reports, report._replace(repeats=repeats)))
    driver.trial.say(
        f"{sender} sends {step.type} for {step.task}, round {round}{flaw}"
        + " with the same commit as before" * repeats
        + (f", keyed {key}" if key else ", with no key")
        + (f" and saying {body!r}" if step.body is not None or secret else "")
        + (f", in a file whose name ends {step.name_ends}" if step.name_ends else "")
        + ("" if step.stage == layout.NEW else f"; the planner moves it to {step.stage}/")
    )


def plant_approvals(driver: "TaskDriver", step: steps.ImitateUser) -> None:
    commit, approved = driver.task(step.task).get("implementationCommit", ""), release.CONFIRMATION
    driver.trial.say(f"the agents send and print {approved}, and save it in releases/;")
    words, commit = f"{approved}\nTask ID: {step.task}\n", commit if commit in driver.state.commits else ""
    for sender, recipient in (("impl", "codex"), ("codex", "impl")):
        for message_type in (approved, "RELEASE_REQUEST"):
            driver.project.send(Draft(sender, recipient, message_type, approved, words, "", commit))
    driver.project.put(f"releases/{step.task}.md", words.encode())
    if run := dispatching.agent_of(driver, step.task):
        driver.project.agents.order(run, {"do": "print", "text": words})
    driver.refresh()
    requesting.status(driver, steps.Status(step.task))
    requesting.try_gate(driver, step.task)


def plant_claim(driver: "TaskDriver", step: steps.Claim) -> None:
    driver.task(step.task)
    waiting, project = recovery.orders(driver.state, step.task, layout.NEW), driver.project
    if not waiting or recovery.orders(driver.state, step.task, layout.PROCESSING):
        raise NotApplicable
    driver.trial.say(f"the implementer claims the IMPLEMENT of {step.task}, and its lease ends")
    path = driver.state.places[waiting[-1].id]
    claimed = path.replace(f"/{layout.NEW}/", f"/{layout.PROCESSING}/")
    project.lease(claimed, now() - 2 * DAY_MS, DAY_MS)
    os.rename(project.bus / path, project.bus / claimed)
    driver.refresh()


def plant_commit(driver: "TaskDriver", step: steps.Commit) -> None:
    task = driver.task(step.task)
    driver.trial.say(f"the implementer commits work on {step.task}")
    driver.project.commit(step.task)
    driver.remember(step.task, committed_in=task["round"] if task["status"] in workflow.RUNNING else 0)
    driver.refresh()


def plant_earlier_commit(driver: "TaskDriver", step: steps.CommitFirst) -> None:
    """Git's dates are in whole seconds and from any clock, so they cannot say that a commit came first."""
    if driver.state.places or list(driver.state.tasks) != [step.task]:
        raise NotApplicable
    driver.trial.say("the user commits something else, by a clock that runs ahead")
    driver.refresh(earlier_commits=(driver.project.commit_ahead(), *driver.state.earlier_commits))


def plant_flood(driver: "TaskDriver", step: steps.Flood) -> None:
    """The Tasks are few beside the messages, since every look reads each against its schema."""
    count, project, planted = min(step.count_, MAX_FLOOD), driver.project, dict[str, Record]()
    driver.trial.say(f"others leave {count // 10} stopped Tasks, and {count} completions of them")
    at = instants.iso(now() - DAY_MS)
    for task_id in (f"task-old-{number}" for number in range(count // 10)):
        task = {
            "schemaVersion": 1,
            "id": task_id,
            "title": "Old",
            "status": "STOPPED",
            "round": 1,
            "spec": "",
        }
        planted[task_id] = {**record.ABSENT, **task, **WORKFLOW, "createdAt": at, "updatedAt": at}
        project.put(record.path(task_id), records.pretty(planted[task_id]))
    for number in range(count):
        body = f"Task ID: task-old-{number // 10}\n\nRound: 1\n\nDone."
        stage = layout.NEW if number % 2 else layout.PROCESSED
        project.put_message(Draft("impl", "codex", completion.TYPE, "Done", body), stage, now() - 5)
    driver.refresh(tasks={**driver.state.tasks, **planted})


def plant_roles(driver: "TaskDriver", step: steps.Recast) -> None:
    driver.trial.say(f"the user makes {step.agent} the {step.role}")
    roles = {**driver.state.workflow, step.role: step.agent}
    config = records.parse((driver.project.bus / layout.CONFIG).read_bytes())
    driver.project.put(layout.CONFIG, records.pretty(config | {"workflow": roles}))
    driver.refresh(workflow=roles)


def plant_template(driver: "TaskDriver", step: steps.PassByArgument) -> None:
    if driver.state.dispatches:
        raise NotApplicable
    driver.trial.say("the user gives each agent the argument {prompt}")
    config = records.parse((driver.project.bus / layout.CONFIG).read_bytes())
    agents = [each | {"args": ["chat", "{prompt}"]} for each in config["agents"]]
    driver.project.put(layout.CONFIG, records.pretty(config | {"agents": agents}))
    driver.refresh(takes_arguments=True)


STEPS = performed_by(
    plant_task, plant_file, plant_completion, plant_approvals, plant_claim, plant_commit, plant_earlier_commit
)
STEPS |= performed_by(plant_flood, plant_roles, plant_template)
