"""Steps that send completions, good and bad, and ask what came of them."""

from buscheck.agentbus.project import AGENTS, EMPTY_TREE
from buscheck.agentbus.task.ledger import SECRET, Sent
from buscheck.agentbus.task.scene import Scene
from buscheck.engine.outcome import Step
from buscheck.engine.trial import Derailed, NotApplicable
from busspec.agentbus.queue import layout
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.task import completion, letters, record, workflow

COMMITS = {
    "real": "",
    "none": " with no commit",
    "invented": " with an invented commit",
    "tree": " with a tree's hash for its commit",
}
MADE_UP = {"none": "", "invented": "deadbeef" * 5, "tree": EMPTY_TREE}


def send(scene: Scene, step: Step) -> None:
    """A completion for `task`, which need not exist. Each further field spoils it, or varies it."""
    task_id, kind = step["task"], step.get("commit", "real")
    task = scene.tasks.get(task_id, {"round": 1, "implementer": "impl", "planner": "codex"})
    round = step.get("round", task["round"] - bool(step.get("earlier_round")))
    sender, message_type = str(step.get("from", task["implementer"])), step.get("type", completion.TYPE)
    if (
        not record.is_id(task_id)
        or round < 1
        or kind not in COMMITS
        or not {sender, task["planner"]} <= set(AGENTS)
    ):
        raise NotApplicable
    stage, secret = step.get("stage", layout.NEW), bool(step.get("secret"))
    commit = scene.project.commit(task_id) if kind == "real" else MADE_UP[kind]
    body = step.get("body", f"Task ID: {task_id}\n\nRound: {round}\n\nThe tests pass.")
    body += f"\nThey ran with password={SECRET} set." * secret
    key = step.get("key", letters.key(task_id, round, f"done-{len(scene.ledger.sent) + 1}"))
    message_id = scene.project.send(
        Draft(sender, task["planner"], message_type, "Done", body, key, commit), stage
    )
    sent = Sent(
        message_id, task_id, round, sender, message_type, commit if kind == "real" else None, stage, secret
    )
    scene.ledger.sent.append(sent)
    scene.trial.say(
        f"{sender} sends {message_type} for {task_id}, round {round}{COMMITS[kind]}"
        + (f", keyed {key}" if key else ", with no key")
        + (f" and saying {body!r}" if "body" in step or secret else "")
        + ("" if stage == layout.NEW else f"; the planner moves it to {stage}/")
    )


def send_unnamed(scene: Scene, step: Step) -> None:
    """A completion that names no Task. Only a target that explains itself is asked what it made of one."""
    trial, task = scene.trial, scene.tasks.get(step["task"])
    if not task or task["status"] not in workflow.RUNNING or task["planner"] not in AGENTS:
        raise NotApplicable
    if not trial.can("explains", completion.VISIBLE):
        raise NotApplicable
    trial.say(f"{task['implementer']} sends {completion.TYPE} that names no Task; status of {task['id']}")
    message_id = scene.project.send(
        Draft(task["implementer"], task["planner"], completion.TYPE, "Done", "Done.")
    )
    reply = trial.call("task.status", {"task": task["id"]})
    if reply.ok and reply["task"]["status"] in workflow.RUNNING:
        listed = message_id in [each["id"] for each in reply.get("ignoredCompletions", [])]
        trial.check(completion.VISIBLE, listed, "it among the ignored", "it is not listed")
    raise Derailed  # the documents do not say what such a message may do to the Task


def status(scene: Scene, step: Step) -> None:
    trial = scene.trial
    trial.say(f"status of {step['task']}")
    act = scene.perform("status", step["task"])
    if act is None:
        return
    if not trial.check(
        record.DAMAGED if scene.damaged else record.READ, act.reply.ok, "its status", act.__str__
    ):
        return
    if not act.took:
        failed = (
            act.after["status"] == "ERROR" and act.before["id"] in scene.runs and scene.may_fail(act.before)
        )
        scene.ledger.judge_leaving(act.before, failed)
        if act.after["status"] in workflow.RUNNING and trial.can("explains", completion.VISIBLE):
            scene.ledger.judge_listing(act.after, act.reply.get("ignoredCompletions", []))
