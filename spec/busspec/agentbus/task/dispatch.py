"""`dispatch` hands a Task to its implementer. Holding the Task's lock:

1. Check the status and the specification. A refusal here changes nothing.
2. Check the roles and the executable. From here on, a failure puts the Task in ERROR.
3. Set the implementer's state, and publish the record as `begun`.
4. Send the `order`.
5. Reuse or open a Session, and give it the order's body, as an argument or as input but not both.
6. Publish the record as `handed_over`.

Then, without the lock, wait a short while for a completion or for the Session to end.

A dispatcher that dies after step 3 leaves `handingOver` in the record. The next dispatch takes it up at
step 4, where the dedupe key keeps the order from being sent twice.
"""

from busspec.agentbus import instants
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.agentbus.sources import OVERVIEW, SESSION_RUNTIME
from busspec.agentbus.task import letters, record, workflow
from busspec.rules import must, should

DEFAULT_GRACE_MS = 10_000

NEEDS_SPEC = should("task.dispatch.needs-spec", "A Task with no specification is not dispatched.")
NEEDS_RESUME = must(
    "task.dispatch.needs-resume",
    "A Task that is STOPPED or in ERROR is not dispatched until it has been resumed.",
    SESSION_RUNTIME,
)
ONCE = should(
    "task.dispatch.once", "A Task that is with its implementer or reviewer is not dispatched again."
)
EXECUTABLE = must(
    "task.dispatch.executable",
    "If the implementer's executable is missing, dispatch is refused before any message is sent.",
    SESSION_RUNTIME,
)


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
    return record.with_current_roles(task, config) | {"spec": spec}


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


SENDS = must(
    "task.dispatch.sends",
    "A dispatch sends one `IMPLEMENT` from the planner to the implementer, holding the specification.",
    OVERVIEW,
)
FEEDBACK = must(
    "task.dispatch.feedback",
    "After `CHANGES_REQUESTED`, the next dispatch gives the agent the feedback as well.",
    SESSION_RUNTIME,
)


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


# Steps 5 and 6.

SESSION = must(
    "task.dispatch.session",
    "A dispatched Task's `sessionId` names a Session of its implementer.",
    OVERVIEW,
)
PROMPTED = must(
    "task.dispatch.prompted",
    "The agent gets the specification once for each dispatch, as an argument or as input.",
    SESSION_RUNTIME,
)
REUSES = must(
    "task.dispatch.reuses",
    "After `CHANGES_REQUESTED`, a dispatch keeps the Task's Session while it is healthy.",
    OVERVIEW,
)
REPLACES = must(
    "task.dispatch.replaces",
    "If the Task's Session has ended, a dispatch starts another.",
    SESSION_RUNTIME,
)
LOST_RECORD = should(
    "task.dispatch.lost-session", "If the record of the Task's Session is gone, a dispatch starts another."
)


RESUMES = must(
    "task.crash.dispatch",
    "After a dispatch is cut short, another hands the Task over, if need be after `stop` and `resume`.",
    OVERVIEW,
)
ONCE_AFTER_CRASH = should(
    "task.crash.once", "A dispatch that is cut short and repeated gives the order only once in a round."
)
ONCE_IN_RACE = should("task.race.dispatch", "Two dispatches at the same time give the agent the order once.")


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


# The wait. How long it lasts is the implementation's choice, so an agent's failure may be reported by the
# dispatch or only later. An agent that exits with 0 may have left the work to another process, so the Task
# may go on waiting.

WAITS = must(
    "task.dispatch.waits",
    "While the implementer works and has sent no completion, the Task is WAITING_IMPLEMENTER.",
    SESSION_RUNTIME,
)
EXIT_CODE = should(
    "task.dispatch.exit-code",
    "If an agent's exit puts a Task in ERROR, `lastError` is `AGENT_EXIT_NONZERO`, with the `exitCode`.",
)
FAILURE = must(
    "task.dispatch.failure",
    "An agent that exits with an error is reported, by the Task's ERROR or by `recover inspect`.",
    OVERVIEW,
)
NO_RETRY = must(
    "task.dispatch.no-retry", "Only a dispatch starts the agent, and it does so at most once.", OVERVIEW
)
