"""`buscheck validate`, for the graphs on a bus."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from buscheck import schemas
from buscheck.agentbus import workspace
from buscheck.engine.profile import Finding, Inspection
from busspec.agentbus import records
from busspec.agentbus.graph import operations, record
from busspec.agentbus.graph.state import State, Stored, graph_of
from busspec.judging import judge
from busspec.refusal import Refused


def _findings(bus: Path, inspection: Inspection) -> Iterator[Finding]:
    folder = bus / record.DIRECTORY
    for path in [] if folder.is_symlink() else sorted(folder.glob("*.json")):
        inspection.tally("graph", 1)
        state = observe(path)
        for verdict in judge(chain(operations.invariants(state), operations.of_a_whole_record(state.graph))):
            if not verdict.held:
                yield Finding(
                    str(path), None, verdict.rule, f"expected {verdict.expected}: {verdict.observed}"
                )


def observe(path: Path) -> State:
    try:
        data = workspace.read_record(path, record.MAX_BYTES)
        found = records.parse(data, record.MAX_BYTES)
        if problem := schemas.first_problem("graph/record", found):
            return State(stored=Stored(found, problem))
        found = record.parse(data, path.stem)
    except (ValueError, Refused) as error:
        return State(stored=Stored(None, str(error)))
    needs = {each["id"]: each["dependsOn"] for each in found["subtasks"]}
    return State(graph_of(found, needs, found["maxConcurrency"]), stored=Stored(found))


VALIDATOR = workspace.validator(_findings)
