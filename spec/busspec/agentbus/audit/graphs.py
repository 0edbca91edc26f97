"""A subtask moves by `operations.MOVES`, only a review approves a graph, and what it approved stays as it was."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice

from busspec.agentbus.audit import facts
from busspec.agentbus.audit.facts import Remark, Step, Stored, Told, contradicts, of_event
from busspec.agentbus.events import hooks
from busspec.agentbus.graph import completion, lifecycle, operations, record, review
from busspec.agentbus.graph.lifecycle import (
    APPROVED,
    CREATED,
    FAILED,
    REVIEWING,
    RUNNING,
    SUCCEEDED,
    UNSTARTED,
)
from busspec.agentbus.records import Record
from busspec.agentbus.task import release
from busspec.rules import Rule

STATE_AFTER = {"TASK_GRAPH_CREATED": CREATED, "TASK_GRAPH_STATUS_CHANGED": None, review.APPROVE: APPROVED}
"""None where the event's data says it, as `to`."""


def follow(past: Told | None, event: Record, line: int) -> Step:
    data, graph_id, implied = event["data"], event["taskId"], STATE_AFTER[event["type"]]
    now = implied or facts.one_of(lifecycle.GRAPH_STATES, data.get("to"))
    if now is None:
        return past, None
    was = None if implied else facts.one_of(lifecycle.GRAPH_STATES, data.get("from"))
    told = Told(line, now, None, facts.hash_in(data.get("integrationCommit")) or (past and past.detail))
    if past and implied == CREATED:
        return Told(line, now), of_event(
            line, record.UNIQUE, lambda: f"{graph_id} is created, and was {past}"
        )
    if now != APPROVED and APPROVED in (was, past and past.state):
        return told, of_event(line, review.FINAL, f"{graph_id} goes from APPROVED to {now}")
    if now == APPROVED and was not in (None, REVIEWING, APPROVED):
        # A review may notice the last completion on its way, and integrate by itself.
        words = f"{graph_id} goes from {was} to APPROVED"
        return told, of_event(line, review.NEEDS_AGGREGATE, words, is_doubtful=was != CREATED)
    return told, None


def follow_subtask(past: Told | None, event: Record, line: int) -> Step:
    data, name = event["data"], f"{event['taskId']}/{event['subtaskId']}"
    now = facts.one_of(lifecycle.SUBTASK_STATES, data.get("to"))
    if now is None:
        return past, None
    was = facts.one_of(lifecycle.SUBTASK_STATES, data.get("from"))
    commit = facts.hash_in(data.get("implementationCommit")) if now == SUCCEEDED else None
    told = Told(line, now, facts.count_in(data.get("round")), commit)
    if was and now not in _by_one_operation(was):
        return told, of_event(line, operations.STEADY, f"{name} goes from {was} to {now}", is_doubtful=True)
    if was and past and was != past.state:
        return told, of_event(line, None, lambda: f"events are missing: {name} is {was}, and was {past}")
    return told, None


@cache
def _by_one_operation(was: str) -> frozenset[str]:
    """Any operation may find that a running subtask has ended, and then treat it as one that had."""
    starts = (was, SUCCEEDED, FAILED) if was == RUNNING else UNSTARTED if was in UNSTARTED else (was,)
    moved = [to for moves in operations.MOVES.values() for start in starts for to in moves.get(start, ())]
    return frozenset((*starts, *moved))


def ending(bus: Stored, graph_id: str, told: Told) -> Remark | None:
    """Of a graph that the journal tells of. One that has a record is judged by `of_record`."""
    if graph_id in bus.graphs or record.DIRECTORY in bus.hidden:
        return None
    return of_event(told.line, record.SURVIVES, lambda: f"{graph_id} was {told.state}, and now has no record")


def subtasks_of(bus: Stored) -> set[str]:
    return {
        f"{name}/{each['id']}" for name, graph in bus.graphs.items() if graph for each in graph["subtasks"]
    }


def subtask_ending(bus: Stored, name: str, told: Told) -> Remark | None:
    graph_id, _, subtask_id = name.partition("/")
    graph = bus.graphs.get(graph_id)
    if graph and all(each["id"] != subtask_id for each in graph["subtasks"]):
        return _of(graph, record.SURVIVES, f"it has no subtask {subtask_id}, which was {told}")
    return None


def of_record(
    bus: Stored, graph: Record, told: Told | None, subtasks: Mapping[str, Told]
) -> Iterator[Remark]:
    yield from islice(_state(graph, told), 1)
    if graph["state"] == APPROVED:
        yield from islice(_approved(bus, graph, told), 1)
    for each in graph["subtasks"]:
        yield from islice(_subtask(bus, graph, each, subtasks.get(each["id"])), 1)


def _state(graph: Record, told: Told | None) -> Iterator[Remark]:
    state = graph["state"]
    if told and state == CREATED != told.state:  # nothing leads back to it
        words = f"it is CREATED, and was already {told}"
        yield _of(graph, hooks.TRUTHFUL, words, is_doubtful=told.state != APPROVED)
    if told and told.state == APPROVED != state:
        yield _of(graph, review.FINAL, f"it is {state}, and was {told}")
    if state != APPROVED and (graph["review"] or {}).get("decision") == review.APPROVE:
        yield _of(graph, review.FINAL, f"it is {state}, though its last review approved it")
    if told and told.state != state:
        yield facts.lagging(record.path(graph["id"]), state, told)


def _approved(bus: Stored, graph: Record, told: Told | None) -> Iterator[Remark]:
    commit = (graph["review"] or {}).get("integrationCommit")
    if not commit:  # `review.shows_its_approval` has that
        return
    said = f"its review is of {commit}, but"
    if told and contradicts(told.detail, commit):
        yield _of(graph, review.APPROVES, f"{said} the journal approved {told.detail}")
    merged = {each.get("subtaskId"): each.get("commit") for each in _sources(graph)}
    for each in graph["subtasks"]:
        if contradicts(merged.get(each["id"]), own := each.get("implementationCommit")):
            yield _of(
                graph, review.CURRENT, f"{said} that holds {merged[each['id']]} of {each['id']}, not {own}"
            )
    if (approval := bus.approvals.get(graph["id"])) and contradicts(approval.get("commit"), commit):
        yield _of(graph, release.ONE_COMMIT, f"{said} its release is approved for {approval['commit']}")
    if bus.repository and facts.is_hash(commit) and commit not in bus.repository.commits:
        yield _of(graph, review.APPROVES, f"{said} the repository has no such commit", is_doubtful=True)


def _sources(graph: Record) -> list[Record]:
    listed = (graph["integration"] or {}).get("sourceRefs")
    sources = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return [each for each in sources if isinstance(each.get("subtaskId"), str)]


def _subtask(bus: Stored, graph: Record, subtask: Record, told: Told | None) -> Iterator[Remark]:
    name, state, commit = subtask["id"], subtask["state"], subtask.get("implementationCommit")
    round, base = subtask.get("round"), graph.get("baseCommit")
    if told and told.round and (round or 1) < told.round:
        words = f"{name} is in round {round or 1}, and was already {told}"
        yield _of(graph, hooks.TRUTHFUL, words, is_doubtful=True)
    if state == SUCCEEDED:
        said = f"{name} has succeeded with {commit or 'no commit'}"
        if not commit:
            yield _of(graph, completion.EXISTS, said)
        if told and told.round == round and contradicts(told.detail, commit):
            yield _of(
                graph, record.SURVIVES, f"{said}, but the journal gives {told.detail}", is_doubtful=True
            )
        if (git := bus.repository) and facts.is_hash(commit):
            if commit not in git.commits:
                yield _of(graph, completion.EXISTS, f"{said}, which the repository lacks", is_doubtful=True)
            elif (
                base
                and base in git.commits
                and not (contradicts(base, commit) and git.descends(commit, base))
            ):
                yield _of(
                    graph, completion.OWN_WORK, f"{said}, which is not after the base", is_doubtful=True
                )
    if told and told.state != state:
        yield _of(graph, None, f"events are missing: {name} is {state}, and was last told of as {told}")


def commits_of(graph: Record) -> list[object]:
    own = [each.get("implementationCommit") for each in graph["subtasks"]]
    return [*own, graph.get("baseCommit"), (graph["review"] or {}).get("integrationCommit")]


def _of(graph: Record, rule: Rule | None, words: str, *, is_doubtful: bool = False) -> Remark:
    return Remark(record.path(graph["id"]), None, rule, words, is_doubtful)
