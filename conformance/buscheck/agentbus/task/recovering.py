"""Steps for `recover inspect`, and for the stale claims of a Task."""

import os
from typing import NamedTuple

from buscheck.agentbus.project import Mail, now
from buscheck.agentbus.task.scene import Act, Scene
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus.queue import layout
from busspec.agentbus.session.record import ENDED, FAILED, LIVE
from busspec.agentbus.task import completion, dispatch, record, recovery, workflow

DAY_MS = 24 * 3600 * 1000


def inspect(scene: Scene, step: Step) -> None:
    trial, project = scene.trial, scene.project
    trial.say(f"recover inspect {step['task']}")
    project.catch_up()
    files, typed = _state_files(scene), [run.input for run in project.agents.runs()]
    act = scene.perform("recover-inspect", step["task"])
    if act is None:
        return
    changed = sorted({path for path, _ in files.items() ^ _state_files(scene).items()})
    moved = f"; the Task went from {act.before['status']} to {act.after['status']}" * (
        act.before != act.after
    )
    trial.check(recovery.READ_ONLY, not changed, "no file changes", f"it changed {', '.join(changed)}{moved}")
    project.catch_up()
    quiet = typed == [run.input for run in project.agents.runs()] and not act.sessions
    trial.check(recovery.INERT, quiet, "no new process and no input", "the agent was started or written to")
    if trial.check(recovery.FACTS, act.reply.ok, "the facts", act.__str__):
        _judge_facts(scene, act)
        _judge_session(scene, act)
        _judge_claims(scene, act)


def _state_files(scene: Scene) -> dict[str, bytes]:
    """Not the Sessions' records, which their Hosts rewrite at any time."""
    folders = (record.FOLDER, "inbox", "state")
    return {
        f"{folder}/{path}": data for folder in folders for path, data in scene.project.files(folder).items()
    }


def _judge_facts(scene: Scene, act: Act) -> None:
    shown, stored = act.reply["task"]["status"], act.after["status"]
    # It may show where a running Task is about to go.
    if stored not in workflow.RUNNING or shown not in ("REVIEWING", "ERROR"):
        scene.trial.equal(recovery.FACTS, "the status", stored, shown)
    if error := act.after.get("lastError"):
        given = act.reply.get("lastError") or act.reply["task"].get("lastError") or {}
        scene.trial.equal(recovery.FACTS, "the last error's code", error.get("code"), given.get("code"))


def _judge_session(scene: Scene, act: Act) -> None:
    session, run = act.reply.get("session") or {}, scene.runs.get(act.after["id"])
    state, code = session.get("state"), scene.exits.get(run.pid) if run else None
    if act.after.get("sessionId") in scene.project.sessions():
        is_own = code is not None and act.after["status"] != "ERROR"  # a failed dispatch may keep an older id
        states = ENDED if is_own else (*LIVE, *ENDED)
        held = session.get("id") == act.after["sessionId"] and state in states
        scene.trial.check(
            recovery.SESSION, held, f"its Session, {' or '.join(states)}", f"{session or 'no Session'}"
        )
    if (
        code
        and act.after["status"] in workflow.RUNNING
        and act.after.get("sessionId") in scene.project.sessions()
    ):
        held = state == FAILED or act.reply["task"]["status"] == "ERROR"
        scene.trial.check(dispatch.FAILURE, held, "a failed Session, or ERROR", f"the Session is {state}")


# Claims.


class Claim(NamedTuple):
    task: str
    mail: Mail
    matches: set[str]
    """The kinds of match that it surely has."""
    unmatched: bool
    """Nothing at all has happened that could be taken for a match."""
    predated: bool
    """Nothing has but the user's commits from before the dispatch."""


def _orders(scene: Scene, task_id: str, stage: str) -> list[Mail]:
    """The Task's `IMPLEMENT` messages in one stage, oldest first."""
    spec = scene.tasks[task_id]["spec"]
    found = [each for each in scene.project.mail().values() if each.path.split("/")[2] == stage]
    return [
        each for each in found if each.parsed.get("type") == "IMPLEMENT" and spec and spec in each.parsed.body
    ]


def claim(scene: Scene, step: Step) -> None:
    task = scene.task(step["task"])
    waiting = _orders(scene, task["id"], layout.NEW)
    if not waiting or _orders(scene, task["id"], layout.PROCESSING):
        raise NotApplicable
    scene.trial.say(f"the implementer claims the IMPLEMENT of {task['id']}, and its lease ends")
    claimed = waiting[-1].path.replace(f"/{layout.NEW}/", f"/{layout.PROCESSING}/")
    scene.project.lease(claimed, now() - 2 * DAY_MS, DAY_MS)
    os.rename(scene.project.bus / waiting[-1].path, scene.project.bus / claimed)


def commit(scene: Scene, step: Step) -> None:
    task = scene.task(step["task"])
    scene.trial.say(f"the implementer commits work on {task['id']}")
    scene.project.commit(task["id"])
    scene.committed[task["id"]] = task["round"] if task["status"] in workflow.RUNNING else 0


def commit_first(scene: Scene, step: Step) -> None:
    """Git's dates are in whole seconds and from any clock, so they cannot say that a commit came first."""
    scene.task(step["task"])
    if scene.project.mail() or len(scene.tasks) > 1:
        raise NotApplicable
    scene.trial.say("the user commits something else, by a clock that runs ahead")
    scene.earlier_commits.insert(0, scene.project.commit_ahead())


def _claims(scene: Scene) -> list[Claim]:
    found = []
    for task_id, task in scene.tasks.items():
        for mail in _orders(scene, task_id, layout.PROCESSING):
            own = [
                sent
                for sent in scene.ledger.since_dispatch(task_id)
                if (sent.task, sent.sender, sent.round) == (task_id, mail.parsed.get("to"), task["round"])
            ]
            matches = {"completion" if sent.type == completion.TYPE else "reply" for sent in own}
            matches |= {"commit"} if scene.committed.get(task_id) == task["round"] else set()
            alone = len(scene.project.mail()) == len(scene.tasks) == 1
            commits = scene.project.commits() if alone else []
            predated = bool(commits) and commits == scene.earlier_commits
            sure = matches if task["status"] in workflow.RUNNING else set()
            found.append(Claim(task_id, mail, sure, alone and not commits, predated))
    return found


def _judge_claims(scene: Scene, act: Act) -> None:
    shown = {os.path.basename(each["path"]): each["matches"] for each in act.reply.get("staleClaims", [])}
    for each in _claims(scene):
        if each.task == act.after["id"] and scene.trial.can("explains", recovery.SHOWN):
            listed = shown.get(os.path.basename(each.mail.path))
            kinds = {match["kind"] for match in listed or []}
            held = listed is not None and each.matches <= kinds and not (each.unmatched and kinds)
            seen = "it is not shown" if listed is None else f"it has {sorted(kinds)}"
            scene.trial.check(
                recovery.SHOWN, held, f"the claim, with the matches {sorted(each.matches)}", seen
            )


def recover(scene: Scene, step: Step) -> None:
    trial, force = scene.trial, bool(step.get("force"))
    if not trial.can("hold-back", recovery.HELD_BACK, recovery.RETURNED, recovery.EARLIER_COMMIT):
        raise NotApplicable
    trial.say("recover --force" if force else "recover")
    claims = _claims(scene)
    trial.call("task.recover", {"force": force})
    for each in claims:
        moved = scene.project.mail().get(each.mail.parsed.get("id"))
        stage = moved.path.split("/")[2] if moved else "no stage"
        if force or each.unmatched:
            trial.equal(recovery.RETURNED, "the IMPLEMENT is in", layout.NEW, stage)
        elif each.predated:
            trial.equal(recovery.EARLIER_COMMIT, "the IMPLEMENT is in", layout.NEW, stage)
        elif each.matches:
            trial.equal(
                recovery.HELD_BACK, f"with a {min(each.matches)}, the claim is in", layout.PROCESSING, stage
            )
    scene.read_back()
