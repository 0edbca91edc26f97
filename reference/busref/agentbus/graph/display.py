"""A graph as text for a person."""

from collections.abc import Iterator, Mapping, Sequence

from busref.agentbus.graph.choices import integration
from busspec.agentbus.graph import lifecycle, record
from busspec.agentbus.records import Record

MAX_LANES = 12


def lanes(dependencies: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Draw subtasks that are in dependency order, as git draws commits: each one's row, and the row below.

    A subtask keeps a lane for as long as something that depends on it is still to come.
    """
    last_needed = {needed: name for name in dependencies for needed in dependencies[name]}
    held: list[str | None] = []
    rows = []
    for name, needed in dependencies.items():
        joined = [held.index(each) for each in needed]
        ending = [lane for lane in joined if last_needed[held[lane] or ""] == name]
        if not ending and None not in held:
            held.append(None)
        own = min(ending) if ending else held.index(None)
        left, right = min([own, *joined]), max([own, *joined])
        row = ""
        for lane, holder in enumerate(held):
            if lane in joined:
                cell = ("╰┴╯" if lane in ending else "├┼┤")[(lane > left) + (lane == right)]
            else:
                cell = "│" if holder else "─" if left < lane < right else " "
            row += ("●" if lane == own else cell) + ("─" if left <= lane < right else " ")
        held = [None if lane in ending else holder for lane, holder in enumerate(held)]
        held[own] = name if name in last_needed else None
        rows.append((row, "".join("│ " if holder else "  " for holder in held)))
    return rows


def describe(subtask: Record) -> str:
    state = subtask["state"]
    if state == lifecycle.SUCCEEDED:
        detail = (subtask.get("implementationCommit") or "")[:12]
    elif state in (lifecycle.READY, lifecycle.RUNNING):
        detail = subtask["implementer"]
    else:
        detail = subtask["reason"] or ""
    return f"{state:<9}  {detail}"


def lines(result: Record) -> Iterator[str]:
    graph = result["graph"]
    if "state" not in graph:
        yield f"{graph['parentTask']['id']} is valid: {len(graph['subtasks'])} subtasks"
        return
    yield f"{graph['id']}  {graph['state']}  {graph['parentTask']['title']}"
    yield from _drawing(graph)
    yield from (f"  {label:<11}{value}" for label, value in _facts(graph, result) if value)


def _drawing(graph: Record) -> Iterator[str]:
    subtasks = {name: record.subtask(graph, name) for name in record.order(graph)}
    drawn = lanes({name: subtask["dependsOn"] for name, subtask in subtasks.items()})
    indent, width = len(drawn[-1][0]), max(map(len, subtasks))
    if indent > 2 * MAX_LANES:  # a picture that wide shows nothing
        yield from (f"  {name:<{width}}  {describe(subtask)}" for name, subtask in subtasks.items())
        return
    for (name, subtask), (row, below) in zip(subtasks.items(), drawn, strict=True):
        yield f"  {row:<{indent}} {name:<{width}}  {describe(subtask)}"
        yield f"  {below}".rstrip()


def _facts(graph: Record, result: Record) -> Iterator[tuple[str, object]]:
    made, review = integration.current(graph), graph["review"] or {}
    if commit := integration.current_commit(graph):
        yield "aggregate", f"{commit[:12]} on {made.get('branch')}"
    elif made.get("conflict"):
        yield "aggregate", made.get("reason")
    if review:
        feedback = " ".join(str(review.get("feedback") or "").split())
        yield (
            "review",
            f"{review.get('decision')} of {str(review.get('integrationCommit'))[:12]} {feedback}".strip(),
        )
    for outcome in [*result.get("cleanup", []), result.get("integrationCleanup") or {}]:
        if outcome.get("status") in (record.KEPT, record.SKIPPED):
            yield "kept", f"{outcome.get('subtaskId', 'the aggregate')}: {outcome['reason']}"
    for name, session in result.get("sessions", {}).items():
        yield "session", session and f"{name}: {session['id']} ({session['state']})"
    if "plan" in result:
        yield "eligible", ", ".join(result["plan"]["eligible"]) or "none"
        yield "no slot", ", ".join(result["plan"]["capacityLimited"])
    yield "next", _next_step(graph)


def _is_cleaned(graph: Record) -> bool:
    owners = [*graph["subtasks"], graph["integration"] or {}]
    return all((each.get("cleanup") or {}).get("status") == record.CLEANED for each in owners)


def _next_step(graph: Record) -> str:
    frontier, review = lifecycle.frontier(graph["subtasks"], graph["maxConcurrency"]), graph["review"] or {}
    if graph["state"] == lifecycle.APPROVED:
        return "graph-cleanup; " * (not _is_cleaned(graph)) + "a release is for the user to approve"
    if graph["state"] == lifecycle.STOPPED:
        return "graph-resume"
    if frontier["eligible"]:
        return "graph-run"
    if frontier["running"]:
        return "wait for " + ", ".join(frontier["running"])
    if graph["state"] != lifecycle.REVIEWING:
        return "mend the cause, then graph-resume"
    commit = integration.current_commit(graph)
    if commit is None:
        return "graph-integrate"
    return (
        "graph-resume --subtask ID, to rework one"
        if review.get("integrationCommit") == commit
        else "graph-review"
    )
