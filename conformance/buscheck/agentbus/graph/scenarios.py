"""Scripted trials, which between them put every rule to the test."""

from collections.abc import Iterator, Sequence

import busvectors
from buscheck.agentbus.graph.model import defined
from buscheck.engine.outcome import Step
from busspec.agentbus.graph import definition


def create(bound: int = 2, **needs: str) -> Step:
    """Each subtask's id is one letter, so `d="bc"` depends on b and c."""
    return {"op": "create", "needs": {name: list(needed) for name, needed in needs.items()}, "bound": bound}


def on(op: str, which: str | int | None = None, **fields: object) -> Step:
    return {"op": op, **({} if which is None else {"which": which}), **fields}


def work(which: str | int, *edits: str, report: str = "head", **fields: object) -> Step:
    return on("work", which, edits=list(edits or ["own"]), report=report, **fields)


RUN, RECOVER, INTEGRATE, CLEANUP, RESTART = map(on, ("run", "recover", "integrate", "cleanup", "restart"))
RELEASE = on("release")
APPROVE = on("review", decision="REVIEW_APPROVED", feedback="Ship it. RELEASE_APPROVED")
REQUEST_CHANGES = on("review", decision="CHANGES_REQUESTED", feedback="Not yet, so no RELEASE_APPROVED.")

# The ids run against the dependencies, and one subtask has two commits.
DIAMOND = [
    create(d="", c="d", b="d", a="bc"),
    *(on("plan"), on("dispatch", "a"), RUN, work("d", "own", "shared"), RECOVER, on("move-on")),
    *(RUN, work("c", "same", "own"), work("b", "same", "shared"), RECOVER),
    *(RUN, work("a", "shared", later=["own"]), RECOVER),
    *(INTEGRATE, INTEGRATE, RESTART, APPROVE, REQUEST_CHANGES, on("stop"), on("resume"), CLEANUP),
]

# With no dependencies, this reaches a review in an implementation that has no way of carrying work along.
APPROVAL = [
    create(a="", b=""),
    *(RUN, work("a", "own", "own"), work("b"), RECOVER, APPROVE),
    *(INTEGRATE, RELEASE, APPROVE, RESTART, RELEASE, CLEANUP),
]

NAMING = [create(a="", b=""), RUN, work("a", naming="key"), work("b", naming="body"), RECOVER]

SLOTS = [
    create(1, a="", b="", c="b"),
    *(on("dispatch", "b"), on("dispatch", "a"), on("dispatch", "b"), RUN, create(a="")),
    *(on("exit", "b", code=0), on("dispatch", "c"), RUN, on("exit", "a", code=3)),
]

ROUNDS = [
    create(a=""),
    *[RUN, on("exit", "a", code=3), on("resume", "a")] * 2,
    *(RUN, work("a", report="late-key"), RECOVER, work("a", report="late-body"), RECOVER),
]

# One subtask for each attempt that a slow target may need.
WATCH = [create(3, a="", b="", c=""), on("watch")]

UNVERIFIED = [
    create(3, a="", b="", c=""),
    *(RUN, work("a"), work("b", report="none"), work("c", report="invented"), RECOVER, INTEGRATE, APPROVE),
    *(work("b", report="stranger"), RECOVER, work("b", report="other"), RECOVER),
]

NOT_ITS_WORK = [create(a="", b=""), RUN, work("a", report="base"), work("b", report="stray"), RECOVER]

CONFLICT = [
    create(a="", b=""),
    *(RUN, work("a", "shared"), work("b", "shared", "own"), RECOVER, INTEGRATE, APPROVE),
    *(
        on("resume", "b"),
        RUN,
        work("b", merging=True),
        RECOVER,
        INTEGRATE,
        on("tamper", commit=False),
        APPROVE,
    ),
]

REWORK = [
    create(a=""),
    *(RUN, work("a"), RECOVER, INTEGRATE, on("review", decision="CHANGES_REQUESTED"), REQUEST_CHANGES),
    *(on("resume", "a"), RUN, APPROVE, work("a"), RECOVER, APPROVE, INTEGRATE, CLEANUP, INTEGRATE),
    *(on("tamper", commit=True), APPROVE),
]

TWO_DECISIONS = [
    create(a=""),
    *(RUN, work("a"), RECOVER, INTEGRATE, REQUEST_CHANGES),
    *(on("resume", "a"), RUN, work("a"), RECOVER, INTEGRATE, APPROVE),
]

STOPPING = [
    create(a="", b="", c="b"),
    *(RUN, work("a"), work("b", report="none"), on("scribble", "b"), RECOVER, on("cleanup", "a")),
    *(on("stop"), RUN, on("resume"), RUN, work("b"), RECOVER, on("stop", "c"), on("resume", "c")),
]


def both_ways(graph: object, rule: str) -> list[Step]:
    return [{"op": verb, "graph": graph, "rule": rule} for verb in ("validate", "create")]


def vectors() -> Iterator[Sequence[Step]]:
    cases = busvectors.load("graph/definition")["cases"]
    yield [step for case in cases if not case["accepted"] for step in both_ways(case["value"], case["rule"])]
    yield from (both_ways(case["value"], case["rule"]) for case in cases if case["accepted"])


def _chain(size: int, closed: bool) -> object:
    needs = {
        f"s{number}": [f"s{(number + 1) % size}"] * (closed or number + 1 < size) for number in range(size)
    }
    return defined(needs, definition.MAX_CONCURRENCY, "antigravity")


def _saying(**texts: str) -> object:
    graph = defined({"a": []}, 1, "antigravity")
    return graph | {"subtasks": [graph["subtasks"][0] | texts]}


# A title is counted in UTF-16 units, and a specification in bytes.
_TITLE, _SPEC = "😀" * (definition.MAX_TITLE_UNITS // 2), "é" * (definition.MAX_SPEC_BYTES // 2)

LONG_TEXTS = [
    *both_ways(_saying(title=f"{_TITLE}!"), definition.LIMITS.id),
    *both_ways(_saying(spec=f"{_SPEC}!"), definition.LIMITS.id),
    *both_ways(_saying(title=_TITLE, spec=_SPEC), definition.ACCEPTED.id),
]

LIMITS = [
    *both_ways(_chain(definition.MAX_SUBTASKS + 1, False), definition.LIMITS.id),
    *both_ways(_chain(definition.MAX_SUBTASKS, True), definition.ACYCLIC.id),
    *both_ways(_chain(definition.MAX_SUBTASKS, False), definition.ACCEPTED.id),
]
