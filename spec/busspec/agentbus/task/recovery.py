"""After a crash, look first. `recover inspect` gathers the facts, and the user chooses what to do."""

from collections.abc import Iterable

from busspec.agentbus.records import Record
from busspec.agentbus.sources import MCP, OVERVIEW, SESSION_RUNTIME
from busspec.agentbus.task import completion, dispatch, letters, workflow
from busspec.agentbus.task.letters import Letter
from busspec.rules import must, should

READ_ONLY = must(
    "task.inspect.read-only",
    "`recover inspect` changes no Task, message or state, even when a completion is waiting.",
    SESSION_RUNTIME,
)
INERT = must("task.inspect.inert", "`recover inspect` starts no agent and replays no input.", OVERVIEW)
FACTS = must("task.inspect.facts", "`recover inspect` gives the Task's status and its last error.", MCP)
SESSION = must(
    "task.inspect.session",
    "When the Task has a `sessionId`, `recover inspect` gives the state of that Session.",
    OVERVIEW,
)

# A stale claim may be work that was done by an agent that died before it completed the message. Taking the
# claim back would have the work done twice. The documents leave that check to the user; making it is a help.

HELD_BACK = should(
    "task.recover.held-back",
    "`recover` leaves a Task's stale claim alone if it has a matching completion, commit or reply.",
    OVERVIEW,
)
RETURNED = must(
    "task.recover.returned",
    "A Task's stale claim is recovered if it has no such match, or if `recover` is forced.",
    OVERVIEW,
)
EARLIER_COMMIT = should(
    "task.recover.earlier-commit",
    "A commit that was checked out before the dispatch, and names no Task, is no match, whatever its date.",
)
SHOWN = should(
    "task.recover.shown", "`recover inspect` shows each of the Task's stale claims with its matches."
)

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
    if workflow.allows(status, "dispatch") or dispatch.is_unfinished(task):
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
