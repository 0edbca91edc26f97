"""Fixed trials, which between them bring about the situation of every rule."""

from collections.abc import Iterator
from typing import Any

import busvectors
from buscheck.agentbus import dialects, texts
from buscheck.agentbus.project import NAMESAKES
from buscheck.agentbus.task.driver import TaskDriver, dispatching
from buscheck.agentbus.task.driver import steps as do
from buscheck.engine import typed_steps
from buscheck.engine.profile import Scenarios
from busspec.agentbus import task
from busspec.agentbus.task import (
    completion,
    letters,
)

A, B = "task-a1", "task-b2"
CREATE, STATUS, STOP, RESUME, INSPECT = do.Create(A), do.Status(A), do.Stop(A), do.Resume(A), do.Inspect(A)
DISPATCH, IDLES, SEND, CLAIM = do.Dispatch(A), do.Dispatch(A, "idles"), do.Send(A), do.Claim(A)
PASS_REVIEW, REQUEST_CHANGES = do.Review(A), do.Review(A, "CHANGES_REQUESTED")
WAITING, UNDER_REVIEW, FAILED = (do.Plant(A, each) for each in ("WAITING_IMPLEMENTER", "REVIEWING", "ERROR"))
BAD_IDS = ("task-x", "a1", "task-../../up", "task-a b", "task-" + "x" * 129)
WRONG_WORDS = (
    "",
    "release_approved",
    "REVIEW_APPROVED",
    "NOT RELEASE_APPROVED",
    "RELEASE_APPROVED\n",
    " RELEASE_APPROVED",
    "RELEASE",
    "RELEASE_APPROVED2",
)
RECASTS = (do.Recast("planner"), do.Recast("implementer"), do.Recast("reviewer"))
MATCHES = (do.Commit(A), do.Send(A, "none"), do.Send(A, "none", type="QUESTION"))

Trial = list[typed_steps.Record]


def _record_vectors() -> Iterator[Trial]:
    cases = busvectors.load("task/record")["cases"]
    for case in cases:
        if case["rule"] != "task.record.shape":
            yield [do.Store(record=case["value"], valid=case["valid"])]
    # A sound record that was copied under names which sort before and after its own.
    sound = next(case["value"] for case in cases if case["valid"])
    yield [do.Store(name, sound) for name in (sound["id"][:-1], f"{sound['id']}-copy")]


def _transition_vectors() -> Iterator[Trial]:
    """One trial for each status. Each case has a Task of its own."""
    asks: dict[str, typed_steps.Record] = {
        "approve": PASS_REVIEW,
        "request-changes": REQUEST_CHANGES,
        "dispatch": DISPATCH,
        "stop": STOP,
        "resume": RESUME,
    }
    trials: dict[str, Trial] = {}
    for case in busvectors.load("task/transitions")["cases"]:
        own = f"task-{case['event']}"
        trial = trials.setdefault(case["status"], [])
        trial += [do.Plant(own, case["status"]), asks[case["event"]]._replace(task=own)]
    return iter(trials.values())


def _completion_vectors() -> Iterator[Trial]:
    for case in busvectors.load("task/completion")["cases"]:
        if case["required"]:
            message = case["message"]
            body, key = message["body"], message["dedupe_key"]
            commit: Any = {"$COMMIT": "real", "$TREE": "tree", "": "none"}.get(
                message["related_commit"], "invented"
            )
            round = int(letters.labelled(body, "Round") or key.split(":")[3])
            about = letters.labelled(body, "Task ID") or A
            send = do.Send(about, commit, message["from"], message["type"], round, key=key, body=body)
            plant = WAITING._replace(round=2)
            yield [send, plant, STATUS] if case["early"] else [plant, send, STATUS]


CHECKS = Scenarios(task, TaskDriver)
CHECKS.play("vectors.record", "record.damaged record.read", *_record_vectors())
CHECKS.play(
    "vectors.completion",
    "completion.commit completion.counts completion.early completion.own-task completion.round"
    " completion.sender completion.type completion.visible",
    *_completion_vectors(),
)
CHECKS.play(
    "records",
    "harness.answers record.answered record.created record.damaged record.extra-keys record.id"
    " record.shape record.survives record.unique record.unknown resume.reopens roles.workflow stop.stops"
    " workflow.steady",
    [CREATE, STATUS, do.Create(), do.Create(B, spec=False), do.Restart(), CREATE],
    [do.Create(each) for each in BAD_IDS],
    [STATUS, DISPATCH, PASS_REVIEW, STOP, RESUME, INSPECT],
    [CREATE, do.Store(B), STATUS, do.Stop(B), do.Create("task-c3")],
    [UNDER_REVIEW, do.Plant(B, "ERROR"), do.Restart(), STOP, RESUME],
)
CHECKS.play("error", "error.marks", [CREATE, do.Error(A), RESUME])
CHECKS.play(
    "roles",
    "review.announced roles.named roles.registered",
    [do.Create(A, implementer="other"), DISPATCH, STATUS],
    [do.Create(A, planner="nobody"), IDLES],
    [do.Plant(A, "SPEC_READY", planner="nobody"), IDLES],
    [do.Plant(A, "REVIEWING", own_reviewer=True), REQUEST_CHANGES],
)
CHECKS.play(
    "two-rounds",
    "dispatch.feedback dispatch.prompted dispatch.reuses dispatch.sends dispatch.session"
    " release.no-action review.history workflow.rounds",
    [
        *(CREATE, DISPATCH, STATUS, REQUEST_CHANGES, do.Restart(), DISPATCH, STATUS, INSPECT),
        *(PASS_REVIEW, do.ImitateUser(A), do.Approve(A), do.Check(A)),
    ],
)
CHECKS.play(
    "dispatch",
    "dispatch.executable dispatch.needs-resume dispatch.needs-spec dispatch.once dispatch.waits"
    " resume.explicit stop.reason stop.session",
    [
        *(do.Create(A, spec=False), DISPATCH, do.Dispatch(A, "works", spec=True), INSPECT),
        *(DISPATCH, STOP, DISPATCH, RESUME, DISPATCH, STATUS),
    ],
    [CREATE, do.Install(present=False), DISPATCH, INSPECT],
)
CHECKS.play(
    "failures",
    "dispatch.exit-code dispatch.failure dispatch.lost-session dispatch.no-retry dispatch.replaces",
    [CREATE, do.Dispatch(A, "fails"), INSPECT, STATUS, STOP, RESUME, DISPATCH, STATUS],
    [CREATE, do.Dispatch(A, "fails", hurry=True), INSPECT, STATUS],
    [CREATE, DISPATCH, STATUS, REQUEST_CHANGES, do.AgentExits(A, 3), INSPECT, DISPATCH],
    [CREATE, do.Dispatch(A, "exits"), STOP, RESUME, do.LoseSession(A), DISPATCH],
)
CHECKS.play(
    "completions",
    "completion.any-stage completion.early completion.ended completion.own-task completion.redacted",
    [WAITING, do.Send(A, secret=True), STATUS],
    *([WAITING, do.Send(A, stage=stage), STATUS] for stage in ("processing", "processed")),
    [WAITING, do.SendUnnamed(A)],
    [WAITING, STOP, SEND, STATUS],
    [FAILED, SEND, STATUS],
    [CREATE, SEND, IDLES, STATUS],
    [WAITING, WAITING._replace(task="task-a10"), do.Send("task-a10"), do.Status("task-a10"), STATUS],
)
CHECKS.play(
    "reviews",
    "review.announced review.approves review.decision review.needs-completion review.needs-feedback"
    " review.remarks review.returns workflow.final",
    [
        UNDER_REVIEW,
        do.Review(A, "RELEASE_APPROVED"),
        do.Review(A, "MAYBE"),
        do.Review(A, "CHANGES_REQUESTED", False),
    ],
    [UNDER_REVIEW, REQUEST_CHANGES, PASS_REVIEW],
    [UNDER_REVIEW, do.Review(A, feedback=False), do.Error(A), REQUEST_CHANGES, RESUME, STOP],
    [WAITING, PASS_REVIEW, SEND, PASS_REVIEW],
)
CHECKS.play(
    "gate",
    "release.*",
    [UNDER_REVIEW, do.Approve(A), do.ImitateUser(A), PASS_REVIEW, do.ImitateUser(A)],
    [
        *(
            do.Plant(A, "APPROVED"),
            do.Plant(B, "APPROVED"),
            *(do.Approve(A, each) for each in WRONG_WORDS),
        ),
        *(do.Approve(A), do.Commit(A), do.Restart(), do.Check(A), do.Check(B)),
    ],
)
CHECKS.play(
    "recovery",
    "inspect.* recover.*",
    [WAITING, SEND, INSPECT],
    [FAILED, INSPECT],
    [CREATE, IDLES, INSPECT, do.AgentExits(A), INSPECT],
    [WAITING, CLAIM, INSPECT, do.Recover()],
    [CREATE, do.CommitFirst(A), IDLES, CLAIM, do.Recover()],
    *([WAITING, CLAIM, each, INSPECT, do.Recover(), do.Recover(force=True)] for each in MATCHES),
)
CHECKS.play(
    "vectors.transitions",
    "dispatch.needs-resume dispatch.once dispatch.sends resume.* review.approves review.needs-completion"
    " review.returns stop.stops workflow.final",
    *_transition_vectors(),
)

# The ways in which programs go wrong: by count, by size, and on a later round.

CHECKS.play(
    "counts",
    "completion.counts completion.own-task dispatch.sends review.announced record.created",
    [WAITING, do.Flood(2020), SEND, STATUS, PASS_REVIEW],
    [WAITING, SEND, do.Flood(220), STATUS, do.Create(), do.Create()],
    *(
        [
            do.Plant(A, "WAITING_IMPLEMENTER", round),
            do.Send(A, round=1),
            STATUS,
            SEND,
            STATUS,
            REQUEST_CHANGES,
            IDLES,
        ]
        for round in (10, 99)
    ),
)
CHECKS.play(
    "sizes",
    "record.created record.id dispatch.sends dispatch.prompted dispatch.feedback review.announced",
    [do.Create(A, text="odd"), DISPATCH, STATUS, REQUEST_CHANGES._replace(text="huge"), DISPATCH],
    [do.Create(A, text="huge"), DISPATCH, STATUS, REQUEST_CHANGES._replace(text="odd"), DISPATCH],
    [
        do.Create(each)
        for each in ("task-" + "x" * 128, "task-A_", "task-a1\n", "task-é1", "Task-a1", "task-a.b")
    ],
)
CHECKS.play(
    "rounds",
    "dispatch.sends dispatch.feedback dispatch.reuses dispatch.replaces review.* resume.* stop.stops",
    [
        CREATE,
        *[DISPATCH, STATUS, REQUEST_CHANGES, PASS_REVIEW] * 3,
        IDLES,
        PASS_REVIEW,
        STOP,
        RESUME,
        DISPATCH,
    ],
    [
        CREATE,
        *[do.Dispatch(A, "fails"), INSPECT, DISPATCH, STOP, RESUME] * 2,
        IDLES,
        STOP,
        RESUME,
        PASS_REVIEW,
    ],
)
CHECKS.play(
    "cast",
    "roles.workflow roles.registered",
    *([each, CREATE, do.Create(B, implementer="codex"), STATUS] for each in RECASTS),
    [do.Create(A, implementer="nobody"), IDLES],
    [
        CREATE,
        DISPATCH,
        STATUS,
        REQUEST_CHANGES,
        do.Recast("implementer"),
        DISPATCH,
        STATUS,
        do.Recast("reviewer"),
        PASS_REVIEW,
    ],
)
CHECKS.play(
    "alphabets",
    "completion.type completion.counts review.decision stop.stops",
    [
        *(WAITING, do.Send(A, type="QUESTION", name_ends="-r0badcafe.md"), STATUS),
        *(do.Send(A, type=f"{completion.TYPE}_2"), do.Send(A, type="ANSWER", name_ends="-note.md"), STATUS),
        *(do.Send(A, type="ANSWER", name_ends="-IMPLEMENTATION_DONE-0.md"), STATUS),
        *(do.Send(A, name_ends="-r0badcafe.md"), STATUS),
        *(
            do.Review(A, each)
            for each in ("review_approved", "APPROVED", "REVIEW_APPROVED_2", "REVIEW", "constructor")
        ),
        do.Stop(A, ""),
    ],
    [WAITING, do.Send(A, name_ends="-note.md"), STATUS],
)
CHECKS.play(
    "detours",
    "dispatch.feedback dispatch.failure completion.ended review.needs-completion inspect.*",
    [
        UNDER_REVIEW,
        REQUEST_CHANGES,
        STOP,
        RESUME,
        do.Error(A),
        INSPECT,
        RESUME,
        do.Restart(),
        IDLES,
        do.AgentExits(A, 130),
        INSPECT,
    ],
    [
        UNDER_REVIEW,
        REQUEST_CHANGES,
        do.Install(),
        DISPATCH,
        do.Install(present=True),
        RESUME,
        IDLES,
        SEND,
        STOP,
        INSPECT,
        STATUS,
    ],
)
NOT_ITS_OWN = (do.Send(A, from_="other"), do.Send(A, type="ANSWER"), do.Send(B))
CHECKS.play(
    "crowds",
    "completion.counts",
    [WAITING, SEND, *NOT_ITS_OWN, STATUS],
    [WAITING, *NOT_ITS_OWN, SEND, STATUS],
    [WAITING, SEND, SEND, STATUS],
)
LONGER = f"{A}0"
CHECKS.play(
    "namesakes",
    "completion.sender completion.type record.unknown release.shut roles.registered",
    [
        *(WAITING, *(do.Send(A, from_=each) for each in NAMESAKES.values())),
        *(do.Send(A, type="IMPLEMENTATION"), do.Send(A, type="DONE"), STATUS),
    ],
    [
        *(do.Plant(LONGER, "APPROVED"), STATUS, STOP, do.Approve(LONGER)),
        *(step for each in (A, f"{LONGER}0") for step in (do.Plant(each, "APPROVED"), do.Check(each))),
        *(do.Plant(B, "SPEC_READY", planner="code"), do.Dispatch(B, "idles")),
    ],
)
CHECKS.play(
    "bystanders",
    "dispatch.failure dispatch.reuses dispatch.session inspect.session",
    [
        *(CREATE, IDLES, do.AgentExits(A, 3), do.Create(B), do.Dispatch(B), INSPECT),
        *(do.Review(B, "CHANGES_REQUESTED"), do.Recast("implementer"), do.Create("task-c3")),
        *(do.Dispatch("task-c3", "idles"), do.Recast("implementer", "impl"), do.Dispatch(B, "idles")),
    ],
)
AS_BEFORE = do.Send(A, "same")
CHECKS.play(
    "leftovers",
    "completion.counts completion.same-commit review.approves review.needs-completion review.returns",
    [WAITING._replace(leftovers=True), PASS_REVIEW, AS_BEFORE, STATUS, PASS_REVIEW],
    [
        *(UNDER_REVIEW._replace(leftovers=True), REQUEST_CHANGES),
        *(do.Plant(B, "WAITING_IMPLEMENTER", leftovers=True), do.Send(B), do.Status(B)),
    ],
)
CHECKS.play("hosts", "inspect.session", [CREATE, IDLES, do.KillHost(A)])
CHECKS.play("hook", "hook.*", [CREATE, do.FromAHook(A)])
SAME_REQUEST = REQUEST_CHANGES._replace(text="repeated")
CHECKS.play(
    "repeats",
    "review.needs-completion review.returns review.announced dispatch.sends dispatch.prompted dispatch.failure",
    [
        *(UNDER_REVIEW, SAME_REQUEST, SAME_REQUEST, do.Dispatch(A, "idles", spec=True), SAME_REQUEST),
        *(SEND, SAME_REQUEST, do.Dispatch(A, "fails"), INSPECT),
    ],
)
CHECKS.play(
    "arguments",
    "dispatch.prompted dispatch.feedback dispatch.reuses",
    [
        *(do.PassByArgument(), do.Create(A, text="odd"), DISPATCH, STATUS, REQUEST_CHANGES, DISPATCH, STATUS),
        *(do.Create(B), do.Dispatch(B, "idles")),
    ],
)
CHECKS.play("slow-start", "dispatch.heard", [CREATE, dispatching.DispatchToEditor(A)])
CHECKS.play(
    "dialects",
    "record.read completion.counts completion.sender completion.own-task review.returns",
    *(
        [
            WAITING._replace(own_implementer=True, dialect=dialect),
            *(do.Send(A, from_="impl"), STATUS, SEND, STATUS, REQUEST_CHANGES),
            *(do.Plant(B, "ERROR", dialect=dialect), do.Inspect(B), do.Resume(B), do.Stop(B)),
        ]
        for dialect in dialects.ODD
    ),
    [
        *(do.Plant(B, "WAITING_IMPLEMENTER"), do.Plant("task-a10", "WAITING_IMPLEMENTER"), WAITING),
        do.Send(A, body=f"Task ID: {A}\n\nRound: 1\n\n{texts.wide(70_000)}\nIt builds on {B}."),
        *(do.Status(B), do.Status("task-a10"), STATUS),
    ],
)
