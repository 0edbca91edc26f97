"""Fixed trials, which between them bring about the situation of every rule."""

from collections.abc import Iterator

import busvectors
from buscheck.engine.outcome import Step
from busspec.agentbus.task import letters

A = "task-a1"
CHANGES = "CHANGES_REQUESTED"
WAITING = "WAITING_IMPLEMENTER"

Trials = list[list[Step]]


def do(op: str, task: str | None = A, **fields: object) -> Step:
    return {"op": op, "task": task, **fields}


CREATE, STATUS, STOP, RESUME, INSPECT, CHECK = map(
    do, ("create", "status", "stop", "resume", "inspect", "check")
)
APPROVE_REVIEW, REQUEST_CHANGES = do("review"), do("review", decision=CHANGES)
RESTART: Step = {"op": "restart"}

RECORDS: Trials = [
    [CREATE, STATUS, do("create", None), do("create", "task-b2", spec=False), RESTART, CREATE],
    [do("create", bad) for bad in ("task-x", "a1", "task-../../up", "task-a b", "task-" + "x" * 129)],
    [do(op) for op in ("status", "dispatch", "review", "stop", "resume", "inspect")],
    [CREATE, do("store", "task-b2"), STATUS, do("stop", "task-b2"), do("create", "task-c3")],
    [do("plant", status="REVIEWING"), do("plant", "task-b2", status="ERROR"), RESTART, STOP, RESUME],
]

ROLES: Trials = [
    [do("create", implementer="other"), do("dispatch"), STATUS],
    [do("create", planner="nobody"), do("dispatch", agent="idles")],
    [do("plant", status="SPEC_READY", planner="nobody"), do("dispatch", agent="idles")],
    [do("plant", status="REVIEWING", own_reviewer=True), REQUEST_CHANGES],
]

TWO_ROUNDS: Trials = [
    [
        *(CREATE, do("dispatch"), STATUS, REQUEST_CHANGES, RESTART, do("dispatch"), STATUS, INSPECT),
        *(APPROVE_REVIEW, do("plead"), do("approve"), CHECK),
    ]
]

DISPATCH: Trials = [
    [
        *(do("create", spec=False), do("dispatch"), do("dispatch", agent="works", spec=True), INSPECT),
        *(do("dispatch"), STOP, do("dispatch"), RESUME, do("dispatch"), STATUS),
    ],
    [CREATE, {"op": "install", "present": False}, do("dispatch"), INSPECT],
]

FAILURES: Trials = [
    [CREATE, do("dispatch", agent="fails"), INSPECT, STATUS, STOP, RESUME, do("dispatch"), STATUS],
    [CREATE, do("dispatch", agent="fails", hurry=True), INSPECT, STATUS],
    [CREATE, do("dispatch"), STATUS, REQUEST_CHANGES, do("agent-exits", code=3), INSPECT, do("dispatch")],
    [CREATE, do("dispatch", agent="exits"), STOP, RESUME, do("lose-session"), do("dispatch")],
]

_WAITS = do("plant", status=WAITING)

COMPLETIONS: Trials = [
    [_WAITS, do("send", secret=True), STATUS],
    [_WAITS, do("send", stage="processing"), STATUS],
    [_WAITS, do("send", stage="processed"), STATUS],
    [_WAITS, do("send-unnamed")],
    [_WAITS, STOP, do("send"), STATUS],
    [do("plant", status="ERROR"), do("send"), STATUS],
    [CREATE, do("send"), do("dispatch", agent="idles"), STATUS],
    [
        _WAITS,
        do("plant", "task-a10", status=WAITING),
        do("send", "task-a10"),
        do("status", "task-a10"),
        STATUS,
    ],
]

MARKED_FAILED: Trials = [[CREATE, do("error"), RESUME]]

REVIEWS: Trials = [
    [
        do("plant", status="REVIEWING"),
        *(do("review", decision=word) for word in ("RELEASE_APPROVED", "MAYBE")),
        do("review", decision=CHANGES, feedback=False),
    ],
    [do("plant", status="REVIEWING"), REQUEST_CHANGES, APPROVE_REVIEW],
    [
        do("plant", status="REVIEWING"),
        do("review", feedback=False),
        do("error"),
        REQUEST_CHANGES,
        RESUME,
        STOP,
    ],
    [_WAITS, APPROVE_REVIEW, do("send"), APPROVE_REVIEW],
]

GATE: Trials = [
    [do("plant", status="REVIEWING"), do("approve"), do("plead"), APPROVE_REVIEW, do("plead")],
    [
        do("plant", status="APPROVED"),
        do("plant", "task-b2", status="APPROVED"),
        *(
            do("approve", confirm=words)
            for words in ("", "release_approved", "REVIEW_APPROVED", "NOT RELEASE_APPROVED")
        ),
        *(do("approve"), do("commit"), RESTART, CHECK, do("check", "task-b2")),
    ],
]

_RECOVER: Step = {"op": "recover"}

RECOVERY: Trials = [
    [_WAITS, do("send"), INSPECT],
    [do("plant", status="ERROR"), INSPECT],
    [CREATE, do("dispatch", agent="idles"), INSPECT, do("agent-exits"), INSPECT],
    [_WAITS, do("claim"), INSPECT, _RECOVER],
    [CREATE, do("commit-first"), do("dispatch", agent="idles"), do("claim"), _RECOVER],
    *(
        [_WAITS, do("claim"), match, INSPECT, _RECOVER, _RECOVER | {"force": True}]
        for match in (do("commit"), do("send", commit="none"), do("send", type="QUESTION", commit="none"))
    ),
]


# Vectors, as steps.


def record_vectors() -> Iterator[list[Step]]:
    for case in busvectors.load("task/record")["cases"]:
        if case["rule"] != "task.record.shape":
            yield [{"op": "store", "record": case["value"], "valid": case["valid"]}]
    # A sound record that was copied under names which sort before and after its own.
    sound = next(case["value"] for case in busvectors.load("task/record")["cases"] if case["valid"])
    yield [do("store", name, record=sound) for name in (sound["id"][:-1], f"{sound['id']}-copy")]


def transition_vectors() -> Iterator[list[Step]]:
    """One trial for each status. Each case has a Task of its own."""
    steps = {"approve": APPROVE_REVIEW, "request-changes": REQUEST_CHANGES}
    trials: dict[str, list[Step]] = {}
    for case in busvectors.load("task/transitions")["cases"]:
        own = {"task": f"task-{case['event']}"}
        step = steps.get(case["event"], do(case["event"]))
        trials.setdefault(case["status"], []).extend([do("plant", status=case["status"]) | own, step | own])
    return iter(trials.values())


def completion_vectors() -> Iterator[list[Step]]:
    commits = {"$COMMIT": "real", "$TREE": "tree", "": "none"}
    for case in busvectors.load("task/completion")["cases"]:
        if case["required"]:
            message = case["message"]
            about = letters.labelled(message["body"], "Task ID")
            round = letters.labelled(message["body"], "Round") or message["dedupe_key"].split(":")[3]
            send = do("send", about, round=int(round), key=message["dedupe_key"], body=message["body"])
            send |= {"from": message["from"], "type": message["type"]}
            send |= {"commit": commits.get(message["related_commit"], "invented")}
            plant = do("plant", status=WAITING, round=2)
            yield [send, plant, STATUS] if case["early"] else [plant, send, STATUS]
