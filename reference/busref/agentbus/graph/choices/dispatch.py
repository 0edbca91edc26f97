"""Taking a slot for a subtask, telling its agent what to do, and giving up on it."""

from busref.agentbus.graph.choices import changes
from busspec.agentbus import envelope, instants
from busspec.agentbus.envelope import Failure
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.queue.message import Draft
from busspec.agentbus.records import Record
from busspec.refusal import Refused

MAX_INLINE_SPEC_BYTES = 16 * 1024


def require_open(graph: Record) -> None:
    if graph["state"] == lifecycle.APPROVED:
        raise changes.conflict(graph, f"{graph['id']} is APPROVED, which is final", recoverable=False)
    if graph["state"] == lifecycle.STOPPED:
        raise changes.conflict(graph, f"{graph['id']} is STOPPED; resume it first")


def claim(graph: Record, name: str, spec: str, head: str, earlier: list[str], now: int) -> Record:
    """The first step. A `spec` replaces the subtask's own. `earlier` are the ids of its completions so far."""
    subtask = record.subtask(graph, name)
    require_open(graph)
    if is_unfinished(subtask):
        return graph
    if subtask["state"] == lifecycle.RUNNING:
        raise Failure("TASK_ALREADY_RUNNING", f"{name} is running", taskId=graph["id"], subtaskId=name)
    if subtask["state"] != lifecycle.READY:
        raise changes.conflict(
            graph,
            f"{name} is {subtask['state']}, not READY. {subtask['reason'] or ''}".strip(),
            recoverable=subtask["state"] in (lifecycle.FAILED, lifecycle.STOPPED),
            subtaskId=name,
        )
    if not lifecycle.frontier(graph["subtasks"], graph["maxConcurrency"])["availableSlots"]:
        raise changes.conflict(graph, f"all {graph['maxConcurrency']} slots are taken", subtaskId=name)
    base = graph.get("baseCommit") or head
    number = round_of(subtask) + 1
    claimed = {
        "state": lifecycle.RUNNING,
        "reason": f"Dispatched to {subtask['implementer']}.",
        "spec": spec.strip() or subtask["spec"],
        "round": number,
        "baseCommit": base,
        "branch": record.branch(graph["id"], name),
        "ref": record.ref(graph["id"], name),
        "dispatch": {
            "implementer": subtask["implementer"],
            "dispatchedAt": instants.iso(now),
            "earlierCompletions": earlier,
        },
        **dict.fromkeys(("lastError", "conflict", "cleanup", "startCommit", "sessionId"), changes.ABSENT),
    }
    return changes.change(graph, now, {name: claimed}, baseCommit=base)


def is_unfinished(subtask: Record) -> bool:
    """Steps 1 to 4 are taken under the lock, so only a dispatcher that died leaves a subtask like this."""
    return subtask["state"] == lifecycle.RUNNING and not subtask.get("sessionId")


def start_of(subtask: Record) -> str | None:
    """None until the third step. An implementation that counts no rounds starts everything at the base."""
    return subtask.get("startCommit" if "round" in subtask else "baseCommit")


def round_of(subtask: Record) -> int:
    """Zero before the first dispatch. A record that another implementation wrote may not count rounds."""
    return subtask.get("round") or int("dispatch" in subtask)


def inputs(graph: Record, name: str) -> list[tuple[str, str]]:
    """The subtasks, with their commits, that are merged into the base to make a start."""
    subtask = record.subtask(graph, name)
    needed = [each for each in record.order(graph) if each in subtask["dependsOn"]]
    return [(each, record.subtask(graph, each).get("implementationCommit") or "") for each in needed]


def ended(session: Record | None) -> Failure:
    """Unlike a Task's, a subtask's agent fails by ending with no completion, whatever its exit code."""
    code = (session or {}).get("exitCode")
    how = f"exited with {code}" if code is not None else "is gone"
    return Failure(
        "AGENT_EXIT_NONZERO" if code else "AGENT_RUNTIME_ERROR",
        f"the agent {how}, and sent no completion",
        recoverable=True,
        stage="runtime",
        exitCode=code,
        signal=(session or {}).get("signal"),
    )


def fail(graph: Record, name: str, why: Refused, now: int, **fields: object) -> Record:
    error = envelope.error(why, taskId=graph["id"], subtaskId=name)
    failed = {"state": lifecycle.FAILED, "reason": record.reason(error["message"]), "lastError": error}
    return changes.change(graph, now, {name: {**failed, **fields}})


def dedupe_key(graph: Record, subtask: Record, purpose: str) -> str:
    """`purpose` is `implement` or `done`. Later rounds need keys of their own, or the bus would drop them."""
    number = round_of(subtask)
    return f"task:{graph['id']}:subtask:{subtask['id']}:{f'round:{number}:' if number > 1 else ''}{purpose}"


def spec_file(subtask: Record) -> str | None:
    """A specification that is too long to type, or to pass as an argument, is put on the worktree's bus."""
    long = len(subtask["spec"].encode(errors="replace")) > MAX_INLINE_SPEC_BYTES
    return f"specs/{subtask['id']}.md" if long else None


def order(graph: Record, subtask: Record) -> Draft:
    """The wording is free. Agents in the field look for the labelled lines."""
    parent, name, rework = graph["parentTask"], subtask["id"], subtask.get("rework") or {}
    paragraphs = [
        f"You are the implementer of one subtask of: {parent['title']}",
        f"Parent Task ID: {graph['id']}",
        f"Subtask ID: {name}",
        f"Task ID: {graph['id']}",
        f"Round: {round_of(subtask)}",
        f"Base Commit: {subtask['startCommit']}",
        f"Approved specification:\n{f'See .agent-bus/{path}' if (path := spec_file(subtask)) else subtask['spec']}",
        rework.get("feedback") and f"Review feedback from the previous round:\n{rework['feedback']}",
        *(
            f"Your work conflicts with other work in {', '.join(each['files'])}."
            f" Merge this commit into your branch, and resolve that:\nMerge Commit: {each['merge']}"
            for each in (rework, *(subtask.get("dispatch") or {}).get("merges", ()))
            if each.get("merge")
        ),
        "Work in this worktree, on its branch. Add commits, and rewrite none up to the base commit. Leave"
        " tagging, pushing, deploying and publishing to the user. When the work is tested and committed, send"
        f" IMPLEMENTATION_DONE from {subtask['implementer']} to {parent['planner']} on this worktree's bus."
        " Give the commit's hash as its related commit, and in its body the first two labelled lines above"
        " and your evidence.",
    ]
    return Draft(
        parent["planner"],
        subtask["implementer"],
        "IMPLEMENT",
        f"Implement {graph['id']}/{name}",
        "\n\n".join(filter(None, paragraphs)),
        dedupe_key(graph, subtask, "implement"),
    )
