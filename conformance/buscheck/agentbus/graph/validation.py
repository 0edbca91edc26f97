"""`buscheck validate`, for the graphs on a bus."""

from collections.abc import Iterator
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.engine.profile import Finding, Inspection
from busspec.agentbus import records
from busspec.agentbus.graph import dispatch, record, review, states
from busspec.agentbus.records import Record
from busspec.refusal import Refused
from busspec.rules import Rule


def recognises(path: Path) -> bool:
    return workspace.bus_directory(path) is not None


def findings(inspection: Inspection) -> Iterator[Finding]:
    folder = (workspace.bus_directory(inspection.path) or inspection.path) / record.DIRECTORY
    for path in [] if folder.is_symlink() else sorted(folder.glob("*.json")):
        inspection.tally("graph", 1)
        yield from (Finding(str(path), None, rule, message) for rule, message in _faults(path))


def _faults(path: Path) -> Iterator[tuple[Rule, str]]:
    try:
        if path.is_symlink() or not path.is_file():
            raise ValueError("it is a link, or not a regular file")
        with open(path, "rb") as file:
            data = file.read(min(path.stat().st_size, record.MAX_BYTES) + 1)
        if problem := schemas.problem("graph/record", records.parse(data, record.MAX_BYTES)):
            yield record.SCHEMA, problem
            return
        yield from _contradictions(record.parse(data, path.stem))
    except (ValueError, Refused) as error:
        yield record.STORED, str(error)


def _contradictions(graph: Record) -> Iterator[tuple[Rule, str]]:
    now = {each["id"]: each["state"] for each in graph["subtasks"]}
    for each in graph["subtasks"]:
        derived = states.derive(each["dependsOn"], now)[0]
        if each["state"] in states.DERIVED_STATES and each["state"] != derived:
            yield states.DERIVED, f"{each['id']} is {each['state']}, and its dependencies make it {derived}"
    for key, expected in states.frontier(graph["subtasks"], graph["maxConcurrency"]).items():
        if key != "reasons" and graph["frontier"][key] != expected:
            yield states.FRONTIER, f"the frontier's {key} is {graph['frontier'][key]}, not {expected}"
    if (running := list(now.values()).count(states.RUNNING)) > graph["maxConcurrency"]:
        yield dispatch.BOUND, f"{running} subtasks are RUNNING, and the bound is {graph['maxConcurrency']}"
    if graph["state"] == states.APPROVED:
        decided, made = graph["review"] or {}, graph["integration"] or {}
        if decided.get("decision") != "REVIEW_APPROVED":
            yield review.ONLY_REVIEW, "the graph is APPROVED, and its review does not approve it"
        elif not made:
            yield review.NEEDS_AGGREGATE, "the graph is APPROVED, and was never integrated"
        elif decided["integrationCommit"] != made.get("aggregateCommit") or {*now.values()} != {
            states.SUCCEEDED
        }:
            yield review.CURRENT, "what was approved is not the aggregate of every subtask"
