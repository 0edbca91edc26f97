"""The reference's own choices among the outcomes that the spec allows. Nothing here touches a file."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from busspec.agentbus import instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.queue import registry
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.task import completion, letters, record, review, workflow
from busspec.agentbus.task.letters import Letter

# Records and roles.


def workflow_roles(config: Record) -> dict[str, str]:
    holders = registry.DEFAULT["workflow"] | config.get("workflow", {})
    return {role: holders[role] for role in record.ROLES}


def with_current_roles(task: Record, config: Record) -> Record:
    """`workflowRoles` lists the roles that nobody named. Each dispatch looks them up again."""
    unnamed = task.get("workflowRoles") or []
    return task | {role: agent for role, agent in workflow_roles(config).items() if role in unnamed}


def require_registered(config: Record, task: Record, *roles: str) -> None:
    known = registry.agent_ids(config)
    for role in roles:
        if task[role] not in known:
            raise Failure(
                "INVALID_AGENT_CONFIG",
                f"the {role} {task[role]!r} is not registered; the agents are {', '.join(known)}",
            )


def new(task_id: str, title: str, spec: str, named: dict[str, str], config: Record, now: int) -> Record:
    if not record.text("title", title):
        raise record.conflict("a Task needs a title")
    require_registered(config, named, *named)
    return {
        "schemaVersion": 1,
        "id": task_id,
        "title": record.text("title", title),
        "status": "CREATED",
        "round": 1,
        **(workflow_roles(config) | named),
        "createdAt": instants.iso(now),
        "updatedAt": instants.iso(now),
        "spec": record.text("specification", spec),
        "implementationCommit": None,
        "evidence": [],
        "lastError": None,
        "sessionId": None,
        "workflowRoles": [role for role in record.ROLES if role not in named],
    }


def latest_first(tasks: list[Record]) -> list[Record]:
    return sorted(tasks, key=lambda task: (task["updatedAt"], task["id"]), reverse=True)


def default_choice(tasks: list[Record]) -> Record:
    """The Task that a command with no id means: the latest that is still open, or else the latest."""
    if not tasks:
        raise Failure("TASK_NOT_FOUND", "this repository has no Task")
    return min(latest_first(tasks), key=lambda task: task["status"] in ("APPROVED", "STOPPED"))


# Stopping and resuming.


def stop(task: Record, reason: str) -> Record:
    return workflow.move(task, "stop", stopReason=record.text("reason", reason) or None)


def fail(task: Record, error: Record) -> Record:
    return workflow.move(task, "fail", lastError=error)


def resume(task: Record) -> Record:
    resumed = workflow.move(task, "resume")
    if task["status"] not in workflow.ENDED:
        return resumed
    unplanned = {} if task["spec"] else {"status": "PLANNING"}
    return resumed | {"round": task["round"] + 1, "lastError": None} | unplanned


# Dispatch. The steps are those of the spec's chapter.

DEFAULT_GRACE_MS = 10_000


def is_unfinished(task: Record) -> bool:
    return task["status"] == "IMPLEMENTING" and bool((task.get("dispatch") or {}).get("handingOver"))


def admitted(task: Record, spec: str, config: Record) -> Record:
    """Step 1. A specification that is given now replaces the Task's own."""
    spec = record.text("specification", spec) or task["spec"]
    if is_unfinished(task) and spec == task["spec"]:
        return task
    workflow.move(task, "dispatch")
    if not spec.strip():
        raise record.conflict(f"{task['id']} has no specification; give one with the dispatch")
    return with_current_roles(task, config) | {"spec": spec}


def begun(task: Record, executable: Record, head: str | None, earlier: list[str], now: int) -> Record:
    """Step 3. `earlier` are the ids of the Task's completions so far; unlike times, they need no clock."""
    facts = {
        "round": task["round"],
        "implementer": task["implementer"],
        **{key: executable[key] for key in ("adapter", "command", "commandSource")},
        "dispatchedAt": instants.iso(now),
        "headCommit": head,
        "earlierCompletions": earlier,
        "handingOver": True,
    }
    return workflow.move(task, "dispatch", dispatch=facts)


def order(task: Record) -> Draft:
    """Step 4. The wording is free. Agents in the field look for the `Task ID:` and `Round:` lines."""
    task_id, round = task["id"], task["round"]
    feedback, commit = task.get("reviewFeedback"), task["implementationCommit"]
    paragraphs = [
        "You are the implementer of this Task.",
        f"Task ID: {task_id}",
        f"Round: {round}",
        f"Approved specification:\n{task['spec']}",
        feedback and f"Review feedback from the previous round:\n{feedback}",
        commit and f"The previous round ended at {commit}.",
        "Leave merging, tagging, pushing, deploying and publishing to the user. When the work is tested and"
        f" committed, send IMPLEMENTATION_DONE from {task['implementer']} to {task['planner']}. Give the"
        " commit's hash as its related commit, and in its body the two lines above and your evidence.",
    ]
    return Draft(
        task["planner"],
        task["implementer"],
        "IMPLEMENT",
        f"Implement {task_id} round {round}",
        "\n\n".join(filter(None, paragraphs)),
        letters.key(task_id, round, "implement"),
    )


def as_typed(body: str) -> str:
    """A terminal acts on control characters, Ctrl-C among them, so the agent is shown their escapes."""
    return "".join(
        f"\\x{ord(char):02x}" if (char < " " or "\x7f" <= char <= "\x9f") and char not in "\n\t" else char
        for char in body
    )


def handed_over(task: Record, session_id: str, reused: bool) -> Record:
    facts = {key: value for key, value in task["dispatch"].items() if key != "handingOver"}
    facts |= {"sessionId": session_id, "reusedSession": reused}
    return workflow.move(task, "hand-over", sessionId=session_id, dispatch=facts)


# Completions. Of several that count, the newest is taken.

REASONS = {
    "no-task": "it names no Task; add a line `Task ID: ID` to the body",
    "wrong-sender": "it is not from the Task's implementer",
    "wrong-recipient": "it is not addressed to the Task's planner",
    "wrong-round": "it is for another round",
    "before-dispatch": "it was sent before this round was dispatched",
    "no-commit": "it names no commit",
    "unknown-commit": "its commit is not the hash of a commit in this repository",
    "not-waiting": "the Task is not waiting for a completion",
    "superseded": "a newer completion was taken",
}

FindCommit = Callable[[str], str | None]
"""The full hash of the commit whose hash starts like this, if there is one."""


def objection(task: Record, letter: Letter, find_commit: FindCommit) -> str | None:
    """Why a completion that names this Task, or none, does not count."""
    commit = letters.commit_of(letter)
    if letters.task_of(letter) is None:
        return "no-task"
    if letter.sender != task["implementer"]:
        return "wrong-sender"
    if letter.recipient != task["planner"]:
        return "wrong-recipient"
    if letters.round_of(letter) not in (None, task["round"]):
        return "wrong-round"
    if _is_early(task, letter):
        return "before-dispatch"
    if commit is None:
        return "no-commit"
    if find_commit(commit) is None:
        return "unknown-commit"
    return None if workflow.allows(task["status"], "complete") else "not-waiting"


def _is_early(task: Record, letter: Letter) -> bool:
    earlier = (task.get("dispatch") or {}).get("earlierCompletions")
    return letter.id in earlier if isinstance(earlier, list) else letter.created_at < _dispatched_at(task)


def _dispatched_at(task: Record) -> int:
    return instants.read((task.get("dispatch") or {}).get("dispatchedAt") or task["createdAt"]) or 0


def concerning(task: Record, mail: Iterable[Letter]) -> list[Letter]:
    """The completions that may be meant for this Task and are not yet its evidence, newest first."""
    taken = [entry.get("id") for entry in task["evidence"]]

    def is_meant(letter: Letter) -> bool:
        named = letters.task_of(letter)
        if named is None and task["status"] in workflow.RUNNING:
            return letter.sender == task["implementer"] and letter.created_at >= _dispatched_at(task)
        return bool(named == task["id"])

    meant = {
        each.id: each
        for each in mail
        if each.type == completion.TYPE and each.id not in taken and is_meant(each)
    }
    return sorted(meant.values(), key=lambda letter: (letter.created_at, letter.id), reverse=True)


class Verdict(NamedTuple):
    task: Record
    """The Task as it now should be."""
    accepted: Letter | None
    ignored: list[Record]


def take_completion(task: Record, mail: Iterable[Letter], find_commit: FindCommit) -> Verdict:
    accepted, ignored = None, []
    for letter in concerning(task, mail):
        reason = objection(task, letter, find_commit) or ("superseded" if accepted else None)
        if reason:
            ignored.append({"id": letter.id, "path": letter.path, "reason": reason, "why": REASONS[reason]})
        else:
            accepted = letter
    if accepted:
        commit = find_commit(letters.commit_of(accepted) or "")
        task = workflow.move(
            task,
            "complete",
            implementationCommit=commit,
            evidence=[*task["evidence"], completion.evidence(accepted, commit)],
            implementationMessage={
                "id": accepted.id,
                "type": completion.TYPE,
                "from": accepted.sender,
                "to": accepted.recipient,
                "path": accepted.path,
            },
        )
    return Verdict(task, accepted, ignored)


# Review.


def decided(task: Record, decision: str, feedback: str, evidence: Record | None, now: int) -> Record:
    feedback = review.checked_feedback(decision, feedback, evidence)
    entry = {
        "decision": decision,
        "feedback": feedback,
        "implementationCommit": task["implementationCommit"],
        "evidence": evidence,
        "round": task["round"],
        "decidedAt": instants.iso(now),
    }
    return workflow.move(
        task,
        review.EVENTS[decision],
        round=task["round"] + (decision == review.CHANGES_REQUESTED),
        reviewDecision=decision,
        reviewFeedback=feedback,
        reviewHistory=[*task.get("reviewHistory", []), entry],
        announcing=True,
    )


def is_unannounced(task: Record) -> bool:
    entry = review.latest(task)
    return bool(task.get("announcing")) and entry.get("decision") in list(review.EVENTS) and "round" in entry


def announced(task: Record, message_path: str) -> Record:
    entry = review.latest(task) | {
        "evidence": review.latest(task).get("evidence") or {"messagePath": message_path}
    }
    rest = {key: value for key, value in task.items() if key != "announcing"}
    return rest | {"reviewHistory": [*task["reviewHistory"][:-1], entry]}


# Recovery.

ASK_FOR_COMMITS = ("IMPLEMENT", "CHANGES_REQUESTED")


def answers(claim: Letter, mail: Iterable[Letter]) -> list[Record]:
    """What the claimant has sent about the same Task since, unless it is about an earlier round."""
    task_id, round = letters.task_of(claim), letters.round_of(claim) or 0
    return [
        {"kind": "completion" if letter.type == completion.TYPE else "reply", "path": letter.path}
        for letter in mail
        if letter.sender == claim.recipient
        and letter.id != claim.id
        and letter.created_at >= claim.created_at
        and letters.task_of(letter) == task_id
        and (letters.round_of(letter) or round) >= round
    ]


def is_matching_commit(task_id: str, commit_message: str, on_head: bool) -> bool:
    """For a commit made since the claimed message.

    Only the implementer writes code, so a new commit in the checkout is its work unless it says otherwise.
    """
    named = letters.ids_in(commit_message)
    return task_id in named or (on_head and not named)


def next_step(task: Record, session_alive: bool, has_completion: bool) -> str:
    """The key of the entry in `STEPS` that moves the Task on."""
    status = task["status"]
    if status in workflow.ENDED:
        return "resume"
    if status in workflow.RUNNING and has_completion:
        return "status"
    if workflow.allows(status, "dispatch") or is_unfinished(task):
        return "dispatch"
    if status in workflow.RUNNING:
        return "wait" if session_alive or not task["sessionId"] else "stop"
    return "review" if status == "REVIEWING" else "release"


STEPS = {
    "dispatch": "dispatch the Task",
    "wait": "wait: the implementer has the Task",
    "status": "ask for the Task's status, which will take the completion that has arrived",
    "stop": "the Session has ended with no completion: stop the Task, resume it and dispatch it again",
    "resume": "mend the cause, then resume the Task and dispatch it again",
    "review": "review the commit",
    "release": "the review is done; a release is for the user to approve",
}


def claim_step(matches: list[Record]) -> str:
    if matches:
        return "the work may be done: check the matches, then complete the claim or recover it with --force"
    return "nothing matches: recover the claim"


def recommendation(task: Record, step: str) -> Record:
    ended = task["status"] in workflow.ENDED or step == "stop"
    return {
        "factsOnly": True,
        "resumeRequired": ended,
        "dispatchRequiredAfterResume": ended or task["status"] == "CHANGES_REQUESTED",
        "automaticRetry": False,
        "nextStep": step,
        "advice": STEPS[step],
    }
