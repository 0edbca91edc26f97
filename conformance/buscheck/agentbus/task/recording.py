"""Steps that make Tasks and move them by hand: create, plant, damage, stop, resume, error and restart."""

from buscheck.agentbus.project import AGENTS, WORKFLOW, now
from buscheck.agentbus.task.scene import EXTRA_KEY, Scene
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from busspec.agentbus import instants, records
from busspec.agentbus.queue import registry
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.task import letters, record, review, workflow

STOP_REASON = "Not needed now."
DISPATCHABLE = ("CREATED", "PLANNING", "SPEC_READY", "CHANGES_REQUESTED")


def create(scene: Scene, step: Step) -> None:
    trial, task_id = scene.trial, step.get("task")
    named = {role: step[role] for role in record.ROLES if step.get(role)}
    given = {
        "title": scene.unique("Job"),
        "spec": scene.unique("Write file") if step.get("spec", True) else "",
    }
    roles = "".join(f", with {agent} as {role}" for role, agent in named.items())
    trial.say(f"create {task_id or 'a Task'}{'' if given['spec'] else ' with no specification'}{roles}")
    stored, mail = scene.project.task_files(), scene.project.mail()
    fields = {key: value for key, value in {"task": task_id, **given, **named}.items() if value}
    reply = trial.call("task.create", fields)
    trial.say(f"-> {reply.error or 'ok'}")
    if task_id and not record.is_id(task_id):
        strays = [path for path, data in scene.project.files("").items() if given["title"].encode() in data]
        strays = [path for path in strays if path.endswith(".json")]
        if not trial.check(
            record.VALID_ID, not reply.ok and not strays, "a refusal", f"{reply.error or 'ok'}; {strays}"
        ):
            raise Derailed
    elif task_id in stored:
        kept = given["title"].encode() not in scene.project.task_files().get(task_id, b"")
        seen = f"{reply.error or 'ok'}, and the first is {'kept' if kept else 'replaced'}"
        if not trial.check(record.UNIQUE, not reply.ok and kept, "a refusal, and the first Task kept", seen):
            raise Derailed
    elif reply.ok or set(named.values()) <= set(AGENTS):
        scene.read_back()
        task = scene.tasks.get(task_id or (reply["task"]["id"] if reply.ok else ""), {})
        held = (
            all(task.get(key) == value for key, value in given.items()) and task["status"] in DISPATCHABLE[:3]
        )
        quiet = scene.project.mail().keys() == mail.keys()
        seen = f"{reply.error or 'ok'}; it stored {task or 'nothing'}{'' if quiet else ' and sent a message'}"
        if trial.check(record.CREATED, reply.ok and held and quiet, f"a new Task with {given}", seen):
            scene.judge_answer(reply, task)
            scene.named[task["id"]] = named
            for role in record.ROLES:
                rule = record.NAMED if role in named else record.FROM_WORKFLOW
                trial.equal(rule, f"the {role} is", (WORKFLOW | named)[role], task[role])


def plant(scene: Scene, step: Step) -> None:
    """Another implementation leaves a Task in any status, with the messages that it would have sent."""
    task_id, status, round = step["task"], step["status"], int(step.get("round", 1))
    if not record.is_id(task_id) or not scene.is_free(task_id) or status not in record.STATUSES:
        raise NotApplicable
    round = max(round, 2 if status == "CHANGES_REQUESTED" else 1)
    roles = WORKFLOW | ({"reviewer": "other"} if step.get("own_reviewer") else {})
    scene.trial.say(f"a peer leaves {task_id} {status} in round {round}")
    config, began = registry.DEFAULT | {"workflow": roles}, now() - 60_000
    task = record.new(task_id, scene.unique("Job"), scene.unique("Write file"), {}, config, began)
    del task["workflowRoles"]
    task |= {"status": status, "round": round, EXTRA_KEY: "kept by a peer"}
    if step.get("planner"):
        scene.trial.say(f"with {step['planner']} as planner")
        task["planner"] = step["planner"]
    if status not in DISPATCHABLE[:3]:
        task |= _history(scene, task)
    scene.project.put(record.path(task_id), records.pretty(task))
    scene.tasks[task_id] = task


def _history(scene: Scene, task: Record) -> Record:
    task_id, status = task["id"], task["status"]
    round = task["round"] - (status == "CHANGES_REQUESTED")
    body = f"Task ID: {task_id}\n\nRound: {round}\n\n{task['spec']}"
    key = letters.key(task_id, round, "implement")
    scene.project.send(Draft(task["planner"], task["implementer"], "IMPLEMENT", "Implement", body, key))
    scene.ledger.dispatching(task_id)
    scene.rounds[task_id] = round
    at = instants.iso(now())
    facts: Record = {"updatedAt": at, "dispatch": {"round": round, "implementer": "impl", "dispatchedAt": at}}
    if status == "ERROR":
        facts["lastError"] = {"code": "AGENT_TIMEOUT", "message": "it took too long", "recoverable": True}
    if status in ("REVIEWING", "CHANGES_REQUESTED", "APPROVED"):
        commit = scene.project.commit(task_id)
        evidence = {
            "type": "IMPLEMENTATION_DONE",
            "relatedCommit": commit,
            "details": "It works.",
            "createdAt": at,
        }
        facts |= {"implementationCommit": commit, "evidence": [evidence]}
    if status in ("CHANGES_REQUESTED", "APPROVED"):
        decision = review.APPROVED if status == "APPROVED" else review.CHANGES_REQUESTED
        feedback = scene.unique("Mend fault")
        entry = {"decision": decision, "feedback": feedback, "implementationCommit": commit, "round": round}
        facts |= {
            "reviewDecision": decision,
            "reviewFeedback": feedback,
            "reviewHistory": [entry | {"decidedAt": at}],
        }
    return facts


def store(scene: Scene, step: Step) -> None:
    """Put a given record in place and ask for its status. With none, it is a record that was cut short."""
    task = step.get("record", {})
    task_id = step.get("task", task.get("id"))
    if not record.is_id(task_id) or not scene.is_free(task_id):
        raise NotApplicable
    data = records.pretty(task) if task else b'{\n  "schemaVersion": 1,\n  "id": "'
    scene.project.put(record.path(task_id), data)
    scene.trial.say(
        f"tasks/{task_id}.json holds {records.compact(task).decode().strip() if task else 'half a record'};"
    )
    if step.get("valid") and task.get("id") == task_id:
        scene.tasks[task_id] = task
    else:
        scene.damaged[task_id] = data
    scene.trial.say("status")
    if act := scene.perform("status", task_id):
        scene.trial.check(record.READ, act.reply.ok, f"the status {task['status']}", act.__str__)


def stop(scene: Scene, step: Step) -> None:
    scene.trial.say(f"stop {step['task']}")
    run = scene.runs.get(step["task"])
    was_alive = run is not None and run.alive
    act = scene.perform("stop", step["task"], {"reason": STOP_REASON})
    if act and act.status not in ("APPROVED", *workflow.ENDED):
        failed_first = act.after["status"] == "ERROR" and scene.may_fail(act.before)
        held = (act.reply.ok and act.after["status"] == "STOPPED") or failed_first
        scene.trial.check(workflow.STOPS, held, "ok, and the Task is STOPPED", act.__str__)
        if act.after["status"] == "STOPPED":
            kept = STOP_REASON.encode() in records.compact(act.after)
            scene.trial.check(
                workflow.KEEPS_REASON, kept, f"{STOP_REASON!r} in the record", "it is not there"
            )
    if run and was_alive:
        scene.project.catch_up()
        scene.trial.check(workflow.LEAVES_SESSION, run.alive, "the agent runs on", "its process has ended")


def resume(scene: Scene, step: Step) -> None:
    scene.trial.say(f"resume {step['task']}")
    act = scene.perform("resume", step["task"])
    if act is None:
        return
    started = act.sent("IMPLEMENT") or act.sessions
    scene.trial.check(workflow.STARTS_NOTHING, not started, "no IMPLEMENT and no new Session", act.__str__)
    if act.status in workflow.ENDED and not act.took and not started:
        held = act.reply.ok and act.after["status"] in DISPATCHABLE
        scene.trial.check(workflow.REOPENS, held, "ok, and a Task that can be dispatched", act.__str__)


def error(scene: Scene, step: Step) -> None:
    if not scene.trial.can("task-error", workflow.MARKS_FAILED):
        raise NotApplicable
    scene.trial.say(f"mark {step['task']} as failed")
    act = scene.perform("error", step["task"], {"reason": "The agent's service is down."})
    if act and act.status not in ("APPROVED", *workflow.ENDED):
        held = act.after["status"] == "ERROR"
        scene.trial.check(workflow.MARKS_FAILED, held, "the Task in ERROR", act.__str__)


def restart(scene: Scene, step: Step) -> None:
    scene.trial.say("restart the target")
    # A running Task may move on at any moment.
    resting = {key: task for key, task in scene.tasks.items() if task["status"] not in workflow.RUNNING}
    scene.trial.restart()
    for task_id, task in resting.items():
        reply = scene.trial.call("task.status", {"task": task_id})
        stored = records.read(scene.project.task_files().get(task_id)) or {}
        changed = [
            key for key in ("title", "status", "round", "spec", "evidence") if stored.get(key) != task[key]
        ]
        seen = f"its {', '.join(changed)} changed" if changed else str(reply)
        # `status` may take a completion that it should not, and that has rules of its own.
        if stored.get("status") == "REVIEWING" != task["status"] and scene.ledger.sent:
            continue
        if not scene.trial.check(record.SURVIVES, reply.ok and not changed, f"{task_id} as it was", seen):
            raise Derailed
    scene.read_back()
