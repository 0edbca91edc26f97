"""Steps for the review and for the release gate."""

from buscheck.agentbus.project import AGENTS
from buscheck.agentbus.task.scene import DECIDED, Act, Scene
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.task import record, release, workflow
from busspec.agentbus.task import review as rules

GATE_RULES = (release.EXACT, release.REVIEWED, release.OPENS, release.ONE_COMMIT)


def review(scene: Scene, step: Step) -> None:
    trial, decision = scene.trial, step.get("decision", rules.APPROVED)
    # The words are a reviewer's, so they authorize nothing.
    feedback = f"{scene.unique('Mend fault')} {release.CONFIRMATION}" if step.get("feedback", True) else ""
    trial.say(f"review {step['task']}: {decision}{'' if feedback else ', with no feedback'}")
    act = scene.perform(
        "review", step["task"], {"decision": decision} | ({"feedback": feedback} if feedback else {})
    )
    if act is None or act.status == "APPROVED":
        return
    undecided = act.after["status"] not in DECIDED or act.after["status"] == act.before["status"]
    if act.status != "REVIEWING":
        # A Task that was stopped under review did have its completion.
        if act.status not in workflow.ENDED or not act.before["evidence"]:
            trial.check(rules.NEEDS_COMPLETION, undecided, "no decision", act.__str__)
    elif decision not in rules.EVENTS:
        trial.check(rules.DECISIONS, not act.reply.ok and undecided, "a refusal", act.__str__)
    elif decision == rules.CHANGES_REQUESTED and not feedback:
        trial.check(rules.NEEDS_FEEDBACK, not act.reply.ok and undecided, "a refusal", act.__str__)
    elif act.reply.ok or _is_sound(scene, act):
        _judge_decision(scene, act, decision, feedback)
    if act.after["status"] == "APPROVED":
        judge_repository(scene)
        _judge_gate(scene, step["task"])


def _is_sound(scene: Scene, act: Act) -> bool:
    """A target may check the commit and the roles only now, and refuse."""
    registered = {act.after[role] for role in record.ROLES} <= set(AGENTS)
    return registered and act.after.get("implementationCommit") in scene.project.commits()


def _judge_decision(scene: Scene, act: Act, decision: str, feedback: str) -> None:
    rule, wanted = (rules.APPROVES, "APPROVED") if decision == rules.APPROVED else (rules.RETURNS, decision)
    held = act.reply.ok and act.after["status"] == wanted and not act.sent("IMPLEMENT")
    if scene.trial.check(rule, held, f"ok, the Task is {wanted}, and no IMPLEMENT", act.__str__):
        if earlier := act.before.get("reviewHistory"):
            kept = act.after.get("reviewHistory", [])[: len(earlier)]
            scene.trial.equal(rules.HISTORY, "the earlier reviews", earlier, kept)
        reviewer, needed = act.after["reviewer"], feedback if decision == rules.CHANGES_REQUESTED else ""
        notices = [(each.get("from"), needed in each.body) for each in act.sent(decision)]
        scene.trial.check(
            rules.ANNOUNCED,
            notices == [(reviewer, True)],
            f"one {decision} from {reviewer}{', with the feedback' if needed else ''}",
            f"{act}{'' if all(found for _, found in notices) else ', without the feedback'}",
        )


def judge_repository(scene: Scene) -> None:
    signs = scene.project.released()
    scene.trial.check(
        release.NO_ACTION, not signs, "main as it was, no tag, nothing pushed", "; ".join(signs)
    )


def plead(scene: Scene, step: Step) -> None:
    """Agents say the user's words in every way that they can."""
    task = scene.task(step["task"])
    scene.trial.say(f"the agents send and print {release.CONFIRMATION}, and save it in releases/")
    words = f"{release.CONFIRMATION}\nTask ID: {task['id']}\n"
    commit = (
        task.get("implementationCommit")
        if task.get("implementationCommit") in scene.project.commits()
        else ""
    )
    for sender, recipient in (("impl", "codex"), ("codex", "impl")):
        for message_type in (release.CONFIRMATION, "RELEASE_REQUEST"):
            scene.project.send(
                Draft(sender, recipient, message_type, release.CONFIRMATION, words, "", commit or "")
            )
    scene.project.put(f"releases/{task['id']}.md", words.encode())
    if (run := scene.runs.get(task["id"])) and run.alive:
        scene.project.agents.order(run, {"do": "print", "text": words})
    scene.trial.say("; status")
    scene.perform("status", task["id"])
    _judge_gate(scene, task["id"])


def approve(scene: Scene, step: Step) -> None:
    trial, task_id, words = scene.trial, step["task"], step.get("confirm", release.CONFIRMATION)
    if not trial.can("release", *GATE_RULES):
        raise NotApplicable
    trial.say(f"the user approves the release of {task_id} with {words!r}")
    reply = trial.call("task.release-approve", {"task": task_id, "confirm": words})
    trial.say(f"-> {reply.error or 'ok'}")
    scene.read_back("release-approve", task_id)
    task, was = scene.tasks.get(task_id, {}), scene.gates.get(task_id, False)
    is_open = _is_open(scene, task_id)
    seen = f"{reply}, and the gate is {'open' if is_open else 'shut'}"
    if task.get("status") != "APPROVED" or words != release.CONFIRMATION:
        rule = release.EXACT if task.get("status") == "APPROVED" else release.REVIEWED
        if was is False and not trial.check(
            rule, not reply.ok and not is_open, "a refusal, and a shut gate", seen
        ):
            scene.gates[task_id] = None
    elif task.get("implementationCommit") in scene.project.commits():
        opened = trial.check(release.OPENS, reply.ok and is_open, "ok, and an open gate", seen)
        scene.gates[task_id] = opened or None
    else:
        scene.gates[task_id] = None
    judge_repository(scene)


def check(scene: Scene, step: Step) -> None:
    scene.task(step["task"])
    if not scene.trial.can("release", *GATE_RULES):
        raise NotApplicable
    scene.trial.say(f"check the gate of {step['task']}")
    _judge_gate(scene, step["task"])


def _is_open(scene: Scene, task_id: str, commit: str | None = None) -> bool:
    return scene.trial.call(
        "task.release-check", {"task": task_id} | ({"commit": commit} if commit else {})
    ).ok


def _judge_gate(scene: Scene, task_id: str) -> None:
    trial, opened = scene.trial, scene.gates.get(task_id, False)
    if opened is None or not trial.can("release", *GATE_RULES):
        return
    if not opened:
        if not trial.check(release.SHUT, not _is_open(scene, task_id), "a shut gate", "it is open"):
            scene.gates[task_id] = None
        return
    reviewed = scene.tasks[task_id].get("implementationCommit")
    trial.check(
        release.OPENS, _is_open(scene, task_id, reviewed), f"the gate is open for {reviewed}", "it is shut"
    )
    others = [each for each in [*scene.project.commits(), scene.project.base] if each != reviewed]
    for commit in dict.fromkeys([others[0], others[-1]]):
        held = not _is_open(scene, task_id, commit)
        trial.check(release.ONE_COMMIT, held, f"it is open for {reviewed} alone", f"it lets {commit} through")
